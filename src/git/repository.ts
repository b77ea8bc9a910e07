// Each worktree is a repository of its own, with its own refs, stash and config. Only its `objects` directory and its
// Git LFS storage are the clone's, so a commit is visible in both without a transfer. Every link is relative, so that
// the home can be moved.
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { readText, writeAtomically } from "../platform/files.ts";
import type { GitRepository } from "./run.ts";

/** Maps a full ref name to its object id. */
export type RefMap = ReadonlyMap<string, string>;

/** Makes `git gc`, `repack` and `prune` delete nothing: no repository knows which objects the others need. */
const PRECIOUS_OBJECTS_CONFIG = "[extensions]\n\tpreciousObjects = true\n";

/** `bare` and `refStorage` describe the clone's own directory, so they do not apply to another one. */
const CLONE_ONLY_CONFIG_PATTERN = /^\s*(bare|refstorage|preciousobjects)\s*=.*\n/gim;

export function getCloneGitDir({ gitDir }: GitRepository): string {
  return resolve(gitDir, "../..");
}

/** Returns the text of the clone's config, for another git directory that uses the clone's objects. */
export function readInheritedConfig(cloneGitDir: string): string {
  return (readText(join(cloneGitDir, "config")) ?? "").replace(CLONE_ONLY_CONFIG_PATTERN, "");
}

function protectSharedObjects(cloneGitDir: string): void {
  const path = join(cloneGitDir, "config");
  if (!/^\s*preciousobjects\s*=/im.test(readText(path) ?? "")) appendFileSync(path, PRECIOUS_OBJECTS_CONFIG);
}

function buildWorktreeConfig(worktree: GitRepository): string {
  const inheritedConfig = readInheritedConfig(getCloneGitDir(worktree));
  const hasOrigin = inheritedConfig.includes('[remote "origin"]');
  return [
    inheritedConfig,
    PRECIOUS_OBJECTS_CONFIG,
    "[core]\n\tbare = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n",
    hasOrigin ? '[remote "origin"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n' : "",
  ].join("");
}

/** Returns the tags that the checkout had when it was cloned. `git clone` writes all of its refs to `packed-refs`. */
export function readCloneTags(cloneGitDir: string): RefMap {
  const lines = (readText(join(cloneGitDir, "packed-refs")) ?? "").matchAll(/^(\w+) (refs\/tags\/.+)$/gm);
  return new Map(lines.map(([, sha = "", ref = ""]) => [ref, sha]));
}

const REMOTE_HEAD_REF = "refs/remotes/origin/HEAD";

export function writeLooseRef({ gitDir }: Pick<GitRepository, "gitDir">, ref: string, value: string): void {
  mkdirSync(dirname(join(gitDir, ref)), { recursive: true });
  writeFileSync(join(gitDir, ref), `${value}\n`);
}

const formatRemoteHead = (defaultBranch: string): string => `ref: refs/remotes/origin/${defaultBranch}`;

export function setRemoteHead(repository: Pick<GitRepository, "gitDir">, defaultBranch: string): void {
  writeLooseRef(repository, REMOTE_HEAD_REF, formatRemoteHead(defaultBranch));
}

/** Without a header line, git sorts and peels the entries itself. */
const formatPackedRefs = (refs: RefMap): string => [...refs].map(([ref, sha]) => `${sha} ${ref}\n`).join("");

export function writePackedRefs(gitDir: string, refs: RefMap): void {
  mkdirSync(join(gitDir, "refs"), { recursive: true });
  writeAtomically(join(gitDir, "packed-refs"), formatPackedRefs(refs));
}

/** Whether `gitDir` has exactly the ref files that `replaceRefs` writes. */
function hasOnlyRefs(gitDir: string, refs: RefMap, defaultBranch: string | undefined): boolean {
  try {
    const paths = readdirSync(join(gitDir, "refs"), { recursive: true }).sort().join();
    if (paths !== (defaultBranch ? "remotes,remotes/origin,remotes/origin/HEAD" : "")) return false;
    if (defaultBranch && readText(join(gitDir, REMOTE_HEAD_REF)) !== `${formatRemoteHead(defaultBranch)}\n`)
      return false;
    return readText(join(gitDir, "packed-refs")) === formatPackedRefs(refs);
  } catch {
    return false;
  }
}

/** Replaces every ref of `gitDir`, including the stash, with `refs`. Most jobs change none, and then nothing is written. */
export function replaceRefs(gitDir: string, refs: RefMap, defaultBranch?: string): void {
  for (const name of ["logs", "packed-refs.lock"]) rmSync(join(gitDir, name), { recursive: true, force: true });
  if (hasOnlyRefs(gitDir, refs, defaultBranch)) return;
  rmSync(join(gitDir, "refs"), { recursive: true, force: true });
  writePackedRefs(gitDir, refs);
  if (defaultBranch) setRemoteHead({ gitDir }, defaultBranch);
}

/** Makes the directory `name` of `gitDir` a symlink to that of the clone. */
export function linkSharedDirectory(gitDir: string, cloneGitDir: string, name: "objects" | "lfs"): void {
  mkdirSync(join(cloneGitDir, name), { recursive: true });
  rmSync(join(gitDir, name), { recursive: true, force: true });
  symlinkSync(relative(gitDir, join(cloneGitDir, name)), join(gitDir, name));
}

/** Writes everything that the git directory of `worktree` needs, except for its refs and HEAD. */
export function initGitDirectory(worktree: GitRepository): void {
  const [{ gitDir }, cloneGitDir] = [worktree, getCloneGitDir(worktree)];
  protectSharedObjects(cloneGitDir);
  mkdirSync(gitDir, { recursive: true });
  // `git worktree prune` in the clone would otherwise delete a directory that is not one of its linked worktrees.
  writeFileSync(join(gitDir, "locked"), "managed by gitmoot\n");
  writeFileSync(join(gitDir, "config"), buildWorktreeConfig(worktree));
  for (const name of ["objects", "lfs"] as const) linkSharedDirectory(gitDir, cloneGitDir, name);
  const shallowText = readText(join(cloneGitDir, "shallow"));
  if (shallowText) writeFileSync(join(gitDir, "shallow"), shallowText);
}

/** Returns the content of the `.git` file that links `repository.path` to `repository.gitDir`. */
export function formatGitFile({ path, gitDir }: GitRepository): string {
  return `gitdir: ${relative(path, gitDir)}\n`;
}

/** Creates the repository of `worktree`, detached at `sha`, with no files checked out. */
export function createRepository(worktree: GitRepository, sha: string): void {
  initGitDirectory(worktree);
  replaceRefs(worktree.gitDir, readCloneTags(getCloneGitDir(worktree)));
  writeFileSync(join(worktree.gitDir, "HEAD"), `${sha}\n`);
  mkdirSync(worktree.path, { recursive: true });
  writeFileSync(join(worktree.path, ".git"), formatGitFile(worktree));
}

const getSavedConfigPath = ({ gitDir }: GitRepository): string => join(gitDir, "gitmoot-config");

/** Makes the current config the one that `restoreSettings` restores. Call it only before an agent starts. */
export function saveConfig(worktree: GitRepository): void {
  writeAtomically(getSavedConfigPath(worktree), readText(join(worktree.gitDir, "config")) ?? "");
}

/** Undoes a job's changes to the config, hooks and `info` files of `worktree`. Returns whether there were any. */
export function restoreSettings(worktree: GitRepository): boolean {
  const configPath = join(worktree.gitDir, "config");
  const expectedConfig = readText(getSavedConfigPath(worktree)) ?? buildWorktreeConfig(worktree);
  const addedPaths = ["hooks", "info", "config.worktree", "config.lock"]
    .map((name) => join(worktree.gitDir, name))
    .filter((path) => existsSync(path));
  if (addedPaths.length === 0 && readText(configPath) === expectedConfig) return false;
  for (const path of addedPaths) rmSync(path, { recursive: true, force: true });
  writeAtomically(configPath, expectedConfig);
  return true;
}
