// Gives a worktree the branches that its job compares its work with.
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { readText } from "../platform/files.ts";
import { type RefMap, writeLooseRef } from "./repository.ts";
import { type GitRepository, type GitTarget, tryGit } from "./run.ts";

/** Sets those of `refs` that differ. Returns the ones that git refused, such as a name that is also a directory. */
export async function updateRefs(target: Exclude<GitTarget, string>, refs: RefMap): Promise<string[]> {
  const isCurrent = (ref: string, sha: string): boolean => {
    const path = join(target.gitDir, ref);
    return existsSync(path) && statSync(path).isFile() && readText(path) === `${sha}\n`;
  };
  const staleRefs = [...refs].filter(([ref, sha]) => !isCurrent(ref, sha));
  const tryUpdate = async (entries: [string, string][]): Promise<boolean> => {
    const input = entries.map(([ref, sha]) => `update ${ref}\0${sha}\0\0`).join("");
    return (await tryGit(target, ["update-ref", "--no-deref", "-z", "--stdin"], { input })).code === 0;
  };
  if (staleRefs.length === 0 || (await tryUpdate(staleRefs))) return [];
  // One refusal fails the whole transaction.
  const failedRefs: string[] = [];
  for (const entry of staleRefs) if (!(await tryUpdate([entry]))) failedRefs.push(entry[0]);
  return failedRefs;
}

/**
 * Sets `ref` in a clone, so that `sha` is never pruned. A branch that the clone copied from the checkout is deleted if
 * its name is a directory of `ref`, as `runs` is of `runs/ID`. Returns whether git accepted `ref`.
 */
export async function retainInClone(gitDir: string, ref: string, sha: string): Promise<boolean> {
  const trySetRef = async (): Promise<boolean> => (await updateRefs({ gitDir }, new Map([[ref, sha]]))).length === 0;
  if (await trySetRef()) return true;
  for (const { index } of [...ref.matchAll(/\//g)].slice(2))
    await tryGit({ gitDir }, ["update-ref", "--no-deref", "-d", ref.slice(0, index)]);
  return trySetRef();
}

/** Returns a local and a remote-tracking ref for each branch in `tips`. */
export function buildBranchRefs(tips: Iterable<readonly [branch: string, sha: string]>): Map<string, string> {
  return new Map(
    [...tips].flatMap(([branch, sha]) => [
      [`refs/heads/${branch}`, sha],
      [`refs/remotes/origin/${branch}`, sha],
    ]),
  );
}

/** Creates `branch` and `origin/branch` without running git. For a pooled worktree, which has no loose refs yet. */
export function createBranchRefs(worktree: GitRepository, branch: string, sha: string): void {
  for (const ref of buildBranchRefs([[branch, sha]]).keys()) writeLooseRef(worktree, ref, sha);
}
