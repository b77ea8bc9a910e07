// Merges commits in the private clone with the user's identity. Safe to repeat after a crash.
import { GitmootError } from "../platform/errors.ts";
import { generateRandomHex } from "../platform/ids.ts";
import { redactSecrets } from "../platform/redact.ts";
import { type Clone, readCommitConfig } from "./clone.ts";
import { isAncestor, requireCommitIdentity } from "./commit.ts";
import { type GitOptions, runGit, tryGit } from "./run.ts";
import { addWorktree, locateWorktree, removeWorktree } from "./worktree.ts";

export class MergeConflictError extends GitmootError {
  constructor(paths: string[]) {
    const omittedSuffix = paths.length > 10 ? ` and ${paths.length - 10} more` : "";
    super(`the changes conflict in ${paths.slice(0, 10).join(", ")}${omittedSuffix}`);
  }
}

/** Fallback for git before 2.38, which cannot merge without a worktree. */
async function mergeInWorktree(clone: Clone, ours: string, theirs: string, options: GitOptions): Promise<string> {
  const worktree = locateWorktree(clone, `merge-${generateRandomHex(8)}`);
  try {
    await addWorktree(worktree, ours);
    const { code, stderr } = await tryGit(worktree, ["merge", "--quiet", "--no-commit", "--no-ff", theirs], options);
    if (code === 0) return await runGit(worktree, ["write-tree"]);
    const paths = (await runGit(worktree, ["diff", "--name-only", "-z", "--diff-filter=U"]))
      .split("\0")
      .filter(Boolean);
    throw paths.length > 0 ? new MergeConflictError(paths) : new GitmootError(`git merge failed: ${stderr.trim()}`);
  } finally {
    await removeWorktree(worktree);
  }
}

async function writeMergedTree(clone: Clone, ours: string, theirs: string, options: GitOptions): Promise<string> {
  const mergeArgs = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
  const { code, stdout } = await tryGit(clone, mergeArgs, options);
  const [tree, ...paths] = stdout.split("\0").filter(Boolean);
  if (!tree) return mergeInWorktree(clone, ours, theirs, options);
  if (code !== 0) throw new MergeConflictError(paths);
  return tree;
}

/** Returns a commit that contains all of `shas`, creating merge commits if needed. Throws `MergeConflictError`. */
export async function mergeCommits(clone: Clone, shas: readonly string[], message: string): Promise<string> {
  const [first = "", ...rest] = new Set(shas);
  let merged = first;
  for (const sha of rest) {
    if (await isAncestor(clone, sha, merged)) continue;
    if (await isAncestor(clone, merged, sha)) {
      merged = sha;
      continue;
    }
    const config = await requireCommitIdentity(clone, await readCommitConfig(clone));
    const tree = await writeMergedTree(clone, merged, sha, { config });
    // Unlike commit, commit-tree does not read this setting itself.
    const shouldSign =
      (await tryGit(clone, ["config", "--bool", "commit.gpgsign"], { config })).stdout.trim() === "true";
    const commitArgs = ["commit-tree", ...(shouldSign ? ["-S"] : []), "-p", merged, "-p", sha, tree];
    merged = await runGit(clone, commitArgs, { config, input: redactSecrets(message) });
  }
  return merged;
}
