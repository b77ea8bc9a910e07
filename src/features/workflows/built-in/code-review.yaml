description: Review this branch's changes, if there is anything to review
params:
  FOCUS:
    type: text
    default: correctness, security and missing tests
    description: What the review should look at hardest
steps:
  # A command computes the diff exactly, and saves an agent's turn when the diff is empty.
  probe:
    run: |
      head=$(git rev-parse HEAD)
      base=
      for trunk in origin/HEAD origin/main origin/master main master; do
        base=$(git -C "$GITMOOT_CHECKOUT" merge-base "$trunk" "$head" 2>/dev/null) && break
      done
      # On the trunk itself, take the last commit; in a new repo, everything.
      if [ -z "$base" ] || [ "$base" = "$head" ]; then
        base=$(git rev-parse --verify --quiet HEAD^) || base=$(git hash-object -t tree /dev/null)
      fi
      git diff --no-ext-diff --no-color "$base" "$head" >"$GITMOOT_ARTIFACTS/changes.diff" || exit
      if [ -s "$GITMOOT_ARTIFACTS/changes.diff" ]; then ok=true; else ok=false; fi
      printf '{"ok": %s, "base": "%s"}\n' "$ok" "$base"
    output:
      ok: { type: bool, description: Whether anything has changed }
      base: { type: string, description: The commit that the changes start from }
    artifacts: [changes.diff]

  review:
    needs: [probe]
    when: { probe.ok: true }
    inputs: { FOCUS: params.FOCUS, BASE: probe.base }
    prompt: |
      Review the changes from the commit in the input BASE to HEAD, looking hardest at the input FOCUS.
      Their diff is probe/changes.diff in the run's results folder.

      Read the code around each change, and its callers, before you judge it. Follow the project's own conventions
      where it states them. Report only what you can back with a concrete failure: an input or a sequence of
      events, and what goes wrong. Leave style to the formatter, and change nothing.

      List each problem in `findings`, worst first, with its file, line, consequence and the smallest fix.
      Decide `changes_requested` if any must be fixed before merging, else `approved`. Finding nothing is a fine result.
