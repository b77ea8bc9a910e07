// `git status`, `add` and `merge` enter submodules and run the filters in their config, which an agent may have written.
import { lstatSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { readText } from "../platform/files.ts";
import { type GitRepository, tryGit } from "./run.ts";

/** Returns each gitlink of `repository` whose directory has a `.git`. `name` is its path in `repository`. */
export async function listCheckedOutSubmodules(
  repository: GitRepository,
): Promise<(GitRepository & { name: string })[]> {
  const { stdout } = await tryGit(repository, ["ls-files", "-z", "--stage"]);
  const submodules = [];
  for (const [, name = ""] of `\0${stdout}`.matchAll(/\0(?:160000) [^\t]+\t([^\0]+)/g)) {
    const path = join(repository.path, name);
    if (!lstatSync(path, { throwIfNoEntry: false })?.isDirectory()) continue;
    if (!lstatSync(join(path, ".git"), { throwIfNoEntry: false })) continue;
    submodules.push({ name, path, gitDir: await resolveGitDir(path) });
  }
  return submodules;
}

/** Returns "" if `path` has no valid `.git`. */
async function resolveGitDir(path: string): Promise<string> {
  return (await tryGit("/", ["rev-parse", "--resolve-git-dir", join(path, ".git")])).stdout.replace(/\n$/, "");
}

async function findUntrustedSubmodules(repository: GitRepository, rootWorktree: GitRepository): Promise<string[]> {
  const untrustedPaths: string[] = [];
  for (const submodule of await listCheckedOutSubmodules(repository)) {
    const isTrusted = submodule.gitDir.startsWith(join(realpathSync(rootWorktree.gitDir), "modules/"));
    if (!isTrusted || (await findUntrustedSubmodules(submodule, rootWorktree)).length > 0)
      untrustedPaths.push(submodule.name);
  }
  return untrustedPaths;
}

/** Returns the submodules that git must not enter: those whose repository is outside the worktree's git directory. */
export function listUntrustedSubmodules(worktree: GitRepository): Promise<string[]> {
  return findUntrustedSubmodules(worktree, worktree);
}

/** The marker file contains the commit that gitmoot last checked out in the submodule whose git directory is `gitDir`. */
export function getSubmoduleMarkerPath(gitDir: string): string {
  return join(gitDir, "gitmoot-checked-out");
}

/** Whether the submodule at `path` is still where gitmoot put it, although a merge may have recorded another commit. */
export async function isSubmoduleUnmoved(worktree: GitRepository, path: string): Promise<boolean> {
  const gitDir = await resolveGitDir(join(worktree.path, path));
  const checkedOutSha = gitDir && readText(getSubmoduleMarkerPath(gitDir));
  return Boolean(checkedOutSha) && readText(join(gitDir, "HEAD"))?.trim() === checkedOutSha;
}

/** Returns the `git add` arguments that stage every file and exclude untrusted submodules. */
export async function buildAddAllArgs(worktree: GitRepository, ...flags: string[]): Promise<string[]> {
  const untrustedPaths = await listUntrustedSubmodules(worktree);
  return ["add", "--all", ...flags, "--", ".", ...untrustedPaths.map((path) => `:(exclude,literal)${path}`)];
}
