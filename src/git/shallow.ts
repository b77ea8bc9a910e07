// A shallow repository lists the commits whose parents it lacks. The clone and each worktree have a list of their own.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { readText, writeAtomically } from "../platform/files.ts";
import { getCloneGitDir } from "./repository.ts";
import { type GitRepository, getInheritedEnv, runGit, tryGit } from "./run.ts";

export function readShallowCommits(gitDir: string): string[] {
  const path = join(gitDir, "shallow");
  // Every job asks, and an ENOENT exception costs more than this check.
  return existsSync(path) ? (readText(path) ?? "").split("\n").filter(Boolean) : [];
}

/** Returns those of `shas` that the object store lacks, without fetching them into a partial clone. */
export async function listMissingObjects(gitDir: string, shas: readonly string[]): Promise<Set<string>> {
  if (shas.length === 0) return new Set();
  const options = { env: { ...getInheritedEnv(), GIT_NO_LAZY_FETCH: "1" }, input: `${shas.join("\n")}\n` };
  const { stdout } = await tryGit({ gitDir }, ["cat-file", "--batch-check=%(objectname)"], options);
  return new Set(shas).difference(new Set(stdout.split("\n")));
}

/** Returns the commits at which the history in the shared object store ends, as seen from any of `gitDirs`. */
async function listBoundaryCommits(gitDirs: readonly string[], cloneGitDir: string): Promise<string[]> {
  const lists = gitDirs.map(readShallowCommits);
  const candidates = [...new Set(lists.flat())];
  if (lists.every((list) => list.length === candidates.length)) return candidates;
  // One repository has fetched to another depth, so it may have the parents of the other's shallow commits.
  const missingCommits = await listMissingObjects(cloneGitDir, candidates);
  const parentsBySha = new Map<string, string[]>();
  for (const sha of candidates.filter((candidate) => !missingCommits.has(candidate))) {
    const [header = ""] = (await runGit({ gitDir: cloneGitDir }, ["cat-file", "commit", sha])).split("\n\n");
    parentsBySha.set(sha, header.match(/(?<=^parent )\w+$/gm) ?? []);
  }
  const missingParents = await listMissingObjects(cloneGitDir, [...parentsBySha.values()].flat());
  return [...parentsBySha].flatMap(([sha, parents]) =>
    parents.some((parent) => missingParents.has(parent)) ? sha : [],
  );
}

/** Writes the shallow list of `gitDir`, so that it sees all the history that the clone or one of `gitDirs` has. */
export async function writeShallowCommits(gitDir: string, cloneGitDir: string, gitDirs: string[]): Promise<void> {
  const shas = await listBoundaryCommits([cloneGitDir, ...gitDirs], cloneGitDir);
  if (shas.join() === readShallowCommits(gitDir).join()) return;
  if (shas.length === 0) rmSync(join(gitDir, "shallow"), { force: true });
  else writeAtomically(join(gitDir, "shallow"), `${shas.join("\n")}\n`);
}

/** Call it after a fetch into the clone, before `worktree` reads the fetched history. */
export function syncShallowCommits(worktree: GitRepository): Promise<void> {
  return writeShallowCommits(worktree.gitDir, getCloneGitDir(worktree), [worktree.gitDir]);
}
