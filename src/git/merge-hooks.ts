// Runs the hooks of `git merge` on the commits of `mergeCommits`, which has no worktree for them to run in.
import { readSigningFlags, recoverWorktree, writeCommit } from "./commit.ts";
import type { CommitContext } from "./commit-context.ts";
import { removeHookTempDirectory } from "./hook-repository.ts";
import { runCommitHooks } from "./hooks.ts";
import { copyCheckoutRules } from "./ignore.ts";
import { readHistory } from "./outgoing.ts";

/**
 * Runs the merge hooks on each merge between `base` and the worktree's HEAD that has `mergeMessage`. Returns the tip,
 * which differs from HEAD if a hook changed a message. Throws `HookFailedError`.
 */
export async function verifyMergeCommits(context: CommitContext, base: string, mergeMessage: string): Promise<string> {
  await recoverWorktree(context);
  copyCheckoutRules(context);
  const { tips, outgoingCommits } = await readHistory(context, { base, includesLocalBranches: true });
  const replacements = new Map<string, string>();
  const getReplacement = (sha: string): string => replacements.get(sha) ?? sha;
  try {
    for (const original of outgoingCommits) {
      const commit = { ...original, parents: original.parents.map(getReplacement) };
      const needsHooks = commit.parents.length > 1 && commit.message.trim() === mergeMessage;
      // As in `git merge`, a hook cannot change the tree.
      const { message } = (needsHooks && (await runCommitHooks(context, commit, "merge"))) || commit;
      if (message.trim() !== original.message.trim() || original.parents.some((sha) => replacements.has(sha)))
        replacements.set(
          original.sha,
          await writeCommit(context, { ...commit, message }, await readSigningFlags(context)),
        );
    }
    return getReplacement(tips[0] ?? base);
  } finally {
    removeHookTempDirectory(context.worktree);
  }
}
