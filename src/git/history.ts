// Deepens a shallow clone until two commits can be compared.
import { GitmootError } from "../platform/errors.ts";
import { type Clone, fetchFromOrigin, withCloneLock } from "./clone.ts";
import { runGit } from "./run.ts";
import { readShallowCommits } from "./shallow.ts";

/** A checkout is usually shallow because the repo is large, so the whole history is the last resort. */
const DEEPEN_FLAGS = ["--deepen=50", "--deepen=1000", "--unshallow"];

/** Whether history is missing between the commits and their merge base. Git would then find none, or a wrong one. */
async function isRangeTruncated(clone: Clone, first: string, second: string): Promise<boolean> {
  const shallowCommits = new Set(readShallowCommits(clone.gitDir));
  if (shallowCommits.size === 0 || first === second) return false;
  const range = await runGit(clone, ["rev-list", `${first}...${second}`, "--"]);
  return range.split("\n").some((sha) => shallowCommits.has(sha));
}

/** Fetches the history of `first` and `second`, which the clone and the remote have, down to their merge base. */
export async function ensureMergeBase(clone: Clone, first: string, second: string): Promise<void> {
  if (!(await isRangeTruncated(clone, first, second))) return;
  await withCloneLock(clone, async () => {
    for (const flag of DEEPEN_FLAGS) {
      if (!(await isRangeTruncated(clone, first, second))) return;
      const { code, stderr } = await fetchFromOrigin(clone, [first, second], [flag]);
      if (code === 0) continue;
      const next = `check that git fetch works in ${clone.source.path}`;
      throw new GitmootError(`cannot deepen the shallow history of ${clone.source.name}: ${stderr.trim()}`, next);
    }
  });
}
