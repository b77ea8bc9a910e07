// Packs and prunes the objects that a clone shares with its worktrees. Their own `git gc` deletes nothing, so it runs
// in a temporary repository that has a ref to everything that any of them needs.
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { withFileLock } from "../platform/file-lock.ts";
import type { Clone } from "./clone.ts";
import { linkSharedDirectory, readInheritedConfig, replaceRefs } from "./repository.ts";
import { runGit } from "./run.ts";
import { writeShallowCommits } from "./shallow.ts";

/** The default `gc.auto` of 6,700 loose objects, in one of the 256 directories that hold them. */
const MAX_LOOSE_OBJECTS_PER_DIRECTORY = 27;

const listDirectory = (path: string): string[] => (existsSync(path) ? readdirSync(path) : []);

/** Applies the thresholds of `git gc --auto`, so that an idle clone's worktrees are not read every hour. */
async function isCollectionDue({ gitDir }: Pick<Clone, "gitDir">): Promise<boolean> {
  if (listDirectory(join(gitDir, "objects/17")).length > MAX_LOOSE_OBJECTS_PER_DIRECTORY) return true;
  const packLimit = Number(await runGit({ gitDir }, ["config", "--int", "--default=50", "gc.autoPackLimit"]));
  const packs = listDirectory(join(gitDir, "objects/pack")).filter((name) => name.endsWith(".pack"));
  return packLimit > 0 && packs.length > packLimit;
}

/** Returns the objects that the refs, reflogs (and so the stash) and index of `gitDir` name directly. */
async function listRootObjects(gitDir: string): Promise<string[]> {
  const rootFlags = ["--all", "--reflog", "--indexed-objects"];
  const outputFlags = ["--objects", "--no-object-names", "--no-walk", "--filter=tree:0", "--missing=allow-any"];
  try {
    return (await runGit({ gitDir }, ["rev-list", ...outputFlags, ...rootFlags])).split("\n").filter(Boolean);
  } catch (error) {
    // A worktree that has been removed meanwhile needs nothing. Any other failure must prevent the pruning.
    if (existsSync(join(gitDir, "HEAD"))) throw error;
    return [];
  }
}

async function createCollectionRepository(gitDir: string, cloneGitDir: string): Promise<void> {
  // The clone itself reports the roots of a worktree that is still linked to it.
  const worktreeGitDirs = listDirectory(join(cloneGitDir, "worktrees"))
    .map((name) => join(cloneGitDir, "worktrees", name))
    .filter((path) => !existsSync(join(path, "commondir")));
  const refs = new Map<string, string>();
  for (const path of [cloneGitDir, ...worktreeGitDirs])
    for (const sha of await listRootObjects(path)) refs.set(`refs/roots/${sha}`, sha);
  mkdirSync(gitDir);
  writeFileSync(join(gitDir, "config"), `${readInheritedConfig(cloneGitDir)}[core]\n\tbare = true\n`);
  writeFileSync(join(gitDir, "HEAD"), "ref: refs/heads/none\n");
  linkSharedDirectory(gitDir, cloneGitDir, "objects");
  replaceRefs(gitDir, refs);
  await writeShallowCommits(gitDir, cloneGitDir, worktreeGitDirs);
}

/**
 * Packs the objects of `clone`, and prunes those that nothing has needed since `expiry`. With the default, it is safe
 * while jobs are running.
 */
export function collectGarbage(clone: Pick<Clone, "dir" | "gitDir">, expiry = "2.weeks.ago"): Promise<void> {
  const gitDir = join(clone.dir, "gc");
  const removeRepository = (): void => rmSync(gitDir, { recursive: true, force: true });
  return withFileLock(`${gitDir}.lock`, async () => {
    removeRepository();
    await createCollectionRepository(gitDir, clone.gitDir);
    const config = [
      ["gc.cruftPacks", "true"],
      ["gc.packRefs", "false"],
    ] as const;
    await runGit({ gitDir }, ["gc", "--quiet", `--prune=${expiry}`], { config }).finally(removeRepository);
  });
}

export async function collectGarbageIfDue(clone: Pick<Clone, "dir" | "gitDir">): Promise<void> {
  if (await isCollectionDue(clone)) await collectGarbage(clone);
}
