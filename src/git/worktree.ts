import { existsSync, readFileSync, realpathSync, renameSync, rmSync } from "node:fs";
import { chmod, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { type ChangeTimeSnapshot, isSnapshotCurrent, snapshotChangeTimes } from "../platform/change-times.ts";
import type { CheckoutRefs } from "./checkout-refs.ts";
import type { Clone } from "./clone.ts";
import { isWorktreeLinked, repairWorktree } from "./repair.ts";
import { createRepository, getCloneGitDir, readCloneTags, replaceRefs, restoreSettings } from "./repository.ts";
import { createDiskFullError, type GitOptions, getOptionsWithoutSecrets, isDiskFull, runGit, tryGit } from "./run.ts";
import { buildAddAllArgs, listCheckedOutSubmodules, listUntrustedSubmodules } from "./submodules.ts";

/** A worktree of a private clone. It is also a `GitTarget`. */
export interface Worktree {
  path: string;
  gitDir: string;
}

/** `name` is unique in the clone and made of letters, digits and dashes. */
export function locateWorktree(clone: Clone, name: string): Worktree {
  return { path: join(clone.dir, "trees", name), gitDir: join(clone.gitDir, "worktrees", name) };
}

/** Whether `relativePath` exists in the directory `root`, and none of its components is a symlink. */
export function isRealPathInside(root: string, relativePath: string): boolean {
  const path = join(root, relativePath);
  return existsSync(path) && realpathSync(path) === join(realpathSync(root), relativePath);
}

/** Makes a checkout write Git LFS pointers, which `populateWorktree` replaces before a job starts. */
export const SKIP_LFS_DOWNLOAD_CONFIG = [["lfs.fetchexclude", "*"]] as const;

/** The marker file contains the commit at which no Git LFS pointer was left. */
export function getLfsMarkerPath({ gitDir }: Worktree): string {
  return join(gitDir, "gitmoot-lfs");
}

async function makeWritable(dir: string): Promise<void> {
  await chmod(dir, 0o700);
  for (const entry of await readdir(dir, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeWritable(join(dir, entry.name));
  }
}

export async function removeWorktree(worktree: Worktree): Promise<void> {
  cleanSnapshots.delete(worktree.path);
  const removeDirectory = (): Promise<void> => rm(worktree.path, { recursive: true, force: true, maxRetries: 3 });
  // Some tools, such as Go's module cache, create read-only directories.
  await removeDirectory().catch(() => makeWritable(worktree.path).then(removeDirectory));
  // Without HEAD, the garbage collector no longer takes the directory for a repository.
  rmSync(join(worktree.gitDir, "HEAD"), { force: true });
  await rm(worktree.gitDir, { recursive: true, force: true });
}

/** Creates the worktree, detached at `sha`, replacing anything at its path. */
export async function addWorktree(worktree: Worktree, sha: string, config?: GitOptions["config"]): Promise<void> {
  await removeWorktree(worktree);
  createRepository(worktree, sha);
  await checkOutDetached(worktree, sha, config);
}

/** Detached, because a plain reset would move whatever branch the agent checked out. */
async function checkOutDetached(worktree: Worktree, sha: string, settings: GitOptions["config"] = []): Promise<void> {
  const config = [["checkout.workers", "0"] as const, ...SKIP_LFS_DOWNLOAD_CONFIG, ...settings];
  rmSync(getLfsMarkerPath(worktree), { force: true });
  await runGit(worktree, ["checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", sha], { config });
}

const UNFINISHED_OPERATION_FILES = [
  "MERGE_HEAD",
  "rebase-merge",
  "rebase-apply",
  "sequencer",
  "BISECT_LOG",
  "index.lock",
];

/** The ctime snapshots of clean worktrees, by path. Most jobs change nothing, and then `git status` can be skipped. */
const cleanSnapshots = new Map<string, ChangeTimeSnapshot | "unsupported">();

function matchesCleanSnapshot({ path }: Worktree): boolean {
  const snapshot = cleanSnapshots.get(path);
  return typeof snapshot === "object" && isSnapshotCurrent(snapshot);
}

function saveCleanSnapshot({ path, gitDir }: Worktree): void {
  if (cleanSnapshots.get(path) === "unsupported") return;
  const snapshot = snapshotChangeTimes([path, join(gitDir, "HEAD"), join(gitDir, "index")]);
  if (snapshot === "too_recent") cleanSnapshots.delete(path);
  else cleanSnapshots.set(path, snapshot);
}

/** Whether the worktree is unchanged since `checkOutDetached(worktree, sha)`, except for ignored files. */
export async function isWorktreeClean(worktree: Worktree, sha: string): Promise<boolean> {
  if (!isWorktreeLinked(worktree) || UNFINISHED_OPERATION_FILES.some((name) => existsSync(join(worktree.gitDir, name))))
    return false;
  if (readFileSync(join(worktree.gitDir, "HEAD"), "utf8").trim() !== sha) return false;
  if (matchesCleanSnapshot(worktree)) return true;
  if ((await listUntrustedSubmodules(worktree)).length > 0) return false;
  const statusArgs = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
  const { code, stdout } = await tryGit(worktree, statusArgs, getOptionsWithoutSecrets());
  if (code !== 0 || stdout !== "") return false;
  saveCleanSnapshot(worktree);
  return true;
}

/** Writes all differences from `sha`, committed or not, to the patch `file`. Returns whether there were any. */
export async function savePatch(worktree: Worktree, sha: string, file: string): Promise<boolean> {
  // Any index lock is stale: a worktree is released only after its whole process group has exited.
  rmSync(join(worktree.gitDir, "index.lock"), { force: true });
  const added = await tryGit(worktree, await buildAddAllArgs(worktree, "--ignore-errors"), getOptionsWithoutSecrets());
  // A previous call wrote the patch, and some files may have been reset before the process crashed.
  if (existsSync(file)) return true;
  const partialFile = `${file}.part`;
  const diffArgs = ["diff-index", "--cached", "--patch", "--binary", "--exit-code", `--output=${partialFile}`, sha];
  const changed = (await tryGit(worktree, diffArgs, getOptionsWithoutSecrets())).code === 1;
  // On a full disk, git omits files or truncates the patch, and may not report an error.
  if (isDiskFull(worktree, added.stderr)) throw createDiskFullError(`no space left to save ${file}`);
  if (changed) renameSync(partialFile, file);
  else rmSync(partialFile, { force: true });
  return changed;
}

/** Checks out `to` in a worktree that is clean at `from`. `git clean` doubles the time, so it runs only if needed. */
export async function moveWorktree(worktree: Worktree, from: string, to: string): Promise<void> {
  // A file that is no longer ignored, or a removed submodule, would remain as untracked.
  const ignoreDiffArgs = ["diff-tree", "-r", "--quiet", from, to, "--", ":(glob)**/.gitignore", ".gitmodules"];
  const [{ code }] = await Promise.all([tryGit(worktree, ignoreDiffArgs), checkOutDetached(worktree, to)]);
  if (code !== 0) await removeUntrackedFiles(worktree);
}

async function removeUntrackedFiles(worktree: Worktree): Promise<void> {
  await runGit(worktree, ["clean", "--quiet", "-ffd"]);
}

/** Also cleans submodules, so call it only on a clean worktree, which has no untrusted one. */
export async function removeIgnoredFiles(worktree: Worktree): Promise<void> {
  await runGit(worktree, ["clean", "--quiet", "-ffdx"]);
  for (const submodule of existsSync(join(worktree.gitDir, "modules")) ? await listCheckedOutSubmodules(worktree) : [])
    await removeIgnoredFiles(submodule);
}

/** Gives `worktree` only `checkoutRefs`, or by default only the clone's tags. */
export function setInitialRefs(worktree: Worktree, checkoutRefs?: CheckoutRefs): void {
  const refs = checkoutRefs?.refs.size ? checkoutRefs.refs : readCloneTags(getCloneGitDir(worktree));
  replaceRefs(worktree.gitDir, refs, checkoutRefs?.defaultBranch);
}

/**
 * Discards the refs, stash and settings that the previous job left in `worktree`, whose HEAD is detached. Returns
 * whether it had changed a setting, which may have hidden changes to files.
 */
export async function resetRepository(worktree: Worktree, checkoutRefs?: CheckoutRefs): Promise<boolean> {
  await repairWorktree(worktree);
  setInitialRefs(worktree, checkoutRefs);
  // The index of a sparse checkout would keep the omitted files omitted.
  if (existsSync(join(worktree.gitDir, "info/sparse-checkout")))
    rmSync(join(worktree.gitDir, "index"), { force: true });
  return restoreSettings(worktree);
}

/** Keeps ignored files, so that the next job finds its dependencies installed. */
export async function resetWorktree(worktree: Worktree, sha: string): Promise<void> {
  await checkOutDetached(worktree, sha);
  await removeUntrackedFiles(worktree);
}
