// Task worktrees contain work in progress. Unlike pooled worktrees, they are never reset, so no change is lost.
import { existsSync, lstatSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { readText } from "../platform/files.ts";
import { generateRandomHex } from "../platform/ids.ts";
import { listChanges } from "./changes.ts";
import type { Clone } from "./clone.ts";
import { isAncestor } from "./commit.ts";
import { MergeConflictError, mergeCommits } from "./merge.ts";
import { retainInClone, updateRefs } from "./refs.ts";
import { isWorktreeLinked, repairWorktree } from "./repair.ts";
import { formatGitFile, getCloneGitDir, type RefMap } from "./repository.ts";
import { runGit, tryGit } from "./run.ts";
import { listSetupFiles, undoSetupEdits } from "./setup-files.ts";
import { syncShallowCommits } from "./shallow.ts";
import { listUntrustedSubmodules } from "./submodules.ts";
import { addWorktree, getLfsMarkerPath, removeWorktree, SKIP_LFS_DOWNLOAD_CONFIG, type Worktree } from "./worktree.ts";

/** Written after all files are checked out: a partly populated worktree would look like a mass deletion. */
const getPopulatedMarkerPath = (worktree: Worktree): string => join(worktree.gitDir, "gitmoot-filled");

export function isWorktreePopulated(worktree: Worktree): boolean {
  return existsSync(getPopulatedMarkerPath(worktree)) && existsSync(worktree.path);
}

function moveToBackup(path: string, worktree: Worktree): string {
  const backupPath = `${worktree.path}.saved-${generateRandomHex(6)}`;
  renameSync(path, backupPath);
  return backupPath;
}

/** Opens the worktree, or creates it at `sha`. If unexpected files had to be moved away, returns their backup path. */
export async function ensureTaskWorktree(worktree: Worktree, sha: string): Promise<string | undefined> {
  const gitFile = join(worktree.path, ".git");
  if (isWorktreePopulated(worktree)) {
    await repairWorktree(worktree);
    await syncShallowCommits(worktree);
    if (isWorktreeLinked(worktree)) return undefined;
    const backupPath = lstatSync(gitFile, { throwIfNoEntry: false }) && moveToBackup(gitFile, worktree);
    writeFileSync(gitFile, formatGitFile(worktree));
    return backupPath;
  }
  const isOrphaned = existsSync(worktree.path) && !existsSync(worktree.gitDir);
  const backupPath = isOrphaned ? moveToBackup(worktree.path, worktree) : undefined;
  await addWorktree(worktree, sha);
  writeFileSync(getPopulatedMarkerPath(worktree), "");
  return backupPath;
}

/** Removes the marker first, so that a partly removed worktree counts as not populated. */
export async function removeTaskWorktree(worktree: Worktree): Promise<void> {
  rmSync(getPopulatedMarkerPath(worktree), { force: true });
  await removeWorktree(worktree);
}

function readHeadFile({ gitDir }: Worktree): string {
  return readText(join(gitDir, "HEAD"))?.trim() ?? "";
}

/** Runs git only if HEAD is neither detached nor on a loose ref. */
export async function readHeadSha(worktree: Worktree): Promise<string> {
  const head = readHeadFile(worktree);
  const value = head.startsWith("ref: ") ? readText(join(worktree.gitDir, head.slice("ref: ".length)))?.trim() : head;
  return value && /^[0-9a-f]{40,64}$/.test(value) ? value : runGit(worktree, ["rev-parse", "HEAD"]);
}

/** Points `branch` at the worktree's HEAD and makes it the current branch. Also sets `otherRefs`. */
export async function attachToBranch(worktree: Worktree, branch: string, otherRefs: RefMap = new Map()): Promise<void> {
  const [ref, sha] = [`refs/heads/${branch}`, await readHeadSha(worktree)];
  const isAttached = readHeadFile(worktree) === `ref: ${ref}`;
  // HEAD may be on one of `otherRefs`, and must not move with it.
  if (!isAttached && readHeadFile(worktree) !== sha) await runGit(worktree, ["update-ref", "--no-deref", "HEAD", sha]);
  const [failedRefs] = await Promise.all([
    updateRefs(worktree, new Map([...otherRefs, [ref, sha]])),
    // The clone's ref keeps the commit after the worktree is removed.
    retainInClone(getCloneGitDir(worktree), ref, sha),
  ]);
  // `ref` may conflict with a directory of other refs. The worktree then stays detached, which also works.
  if (!isAttached && !failedRefs.includes(ref)) await runGit(worktree, ["symbolic-ref", "HEAD", ref]);
}

/** Checks out `sha` and keeps uncommitted changes. Returns false if they prevent the checkout. */
export async function tryCheckOut(worktree: Worktree, sha: string): Promise<boolean> {
  const args = ["checkout", "--quiet", "--detach", "--no-recurse-submodules", sha];
  return (await tryGit(worktree, args, { config: SKIP_LFS_DOWNLOAD_CONFIG })).code === 0;
}

export async function listConflictedPaths(worktree: Worktree): Promise<string[]> {
  if (!existsSync(join(worktree.gitDir, "MERGE_HEAD"))) return [];
  return (await listChanges(worktree)).flatMap(({ path, kind }) => (kind === "unmerged" ? path : []));
}

/** Git requires an identity even for `merge --no-commit`. */
const PLACEHOLDER_IDENTITY = [
  ["user.name", "gitmoot"],
  ["user.email", "gitmoot@localhost"],
] as const;

/**
 * Merges `shas` into the worktree's HEAD. Returns the error that stopped the merge, if any. Conflict markers are
 * left in the files, for an agent or the user to resolve.
 */
export async function mergeIntoWorktree(
  clone: Clone,
  worktree: Worktree,
  shas: string[],
): Promise<GitmootError | undefined> {
  for (const sha of shas) {
    const head = await readHeadSha(worktree);
    if (await isAncestor(clone, sha, head)) continue;
    const dirtyWorktreeError = new GitmootError(`uncommitted changes prevent merging commit ${sha.slice(0, 7)}`);
    if (existsSync(join(worktree.gitDir, "MERGE_HEAD"))) return dirtyWorktreeError;
    try {
      if (!(await tryCheckOut(worktree, await mergeCommits(clone, [head, sha], `Merge ${sha.slice(0, 7)}`))))
        return dirtyWorktreeError;
    } catch (error) {
      if (!(error instanceof MergeConflictError)) throw error;
      if ((await listUntrustedSubmodules(worktree)).length > 0) return dirtyWorktreeError;
      rmSync(getLfsMarkerPath(worktree), { force: true });
      const config = [...PLACEHOLDER_IDENTITY, ...SKIP_LFS_DOWNLOAD_CONFIG];
      await tryGit(worktree, ["merge", "--quiet", "--no-commit", "--no-ff", sha], { config });
      return error;
    }
  }
  return undefined;
}

/** Whether the worktree has an uncommitted change, or one of `localRefs` has a commit that is not in `preservedSha`. */
export async function hasUnpushedChanges(
  worktree: Worktree,
  preservedSha: string | null,
  localRefs = ["HEAD", "--branches", "--glob=refs/stash*"],
): Promise<boolean> {
  if (!isWorktreePopulated(worktree)) return existsSync(worktree.path) && !existsSync(worktree.gitDir);
  await repairWorktree(worktree);
  await undoSetupEdits(worktree);
  const setupPaths = listSetupFiles(worktree);
  if ((await listChanges(worktree)).some(({ path }) => !setupPaths.has(path))) return true;
  if (!preservedSha) return true;
  return (await runGit(worktree, ["rev-list", "-1", ...localRefs, "--not", preservedSha, "--remotes", "--"])) !== "";
}
