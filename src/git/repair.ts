// Converts the linked worktrees of gitmoot 0.1.0, which shared the clone's refs, stash and config and stored absolute
// paths, to repositories of their own.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { readText, writeAtomically } from "../platform/files.ts";
import { formatGitFile, getCloneGitDir, initGitDirectory, readCloneTags, writePackedRefs } from "./repository.ts";
import { type GitRepository, runGit } from "./run.ts";

/** Returns the branches that HEAD of `worktree` is on or has been on. The clone's other branches are not its own. */
async function listVisitedBranches(worktree: GitRepository): Promise<Map<string, string>> {
  const reflog = readText(join(worktree.gitDir, "logs/HEAD")) ?? "";
  const visitedNames = new Set(reflog.matchAll(/\tcheckout: moving from (\S+) to (\S+)$/gm).flatMap((m) => m.slice(1)));
  const listing = await runGit(worktree, ["for-each-ref", "--format=%(HEAD)%(objectname) %(refname)", "refs/heads"]);
  const branches = new Map<string, string>();
  for (const [, headMarker, sha = "", name = ""] of listing.matchAll(/^(.)(\w+) refs\/heads\/(.+)$/gm))
    if (headMarker === "*" || visitedNames.has(name)) branches.set(name, sha);
  return branches;
}

/** Copies the entries of the clone's stash that were made on one of `branches`. The clone keeps all of them. */
function copyStash(worktree: GitRepository, branches: ReadonlyMap<string, string>): void {
  const entries = (readText(join(getCloneGitDir(worktree), "logs/refs/stash")) ?? "")
    .split("\n")
    .filter((line) => branches.has(/\t(?:WIP on|On) ([^:]+):/.exec(line)?.[1] ?? ""));
  const newestSha = entries.at(-1)?.split(" ")[1];
  if (!newestSha) return;
  mkdirSync(join(worktree.gitDir, "logs/refs"), { recursive: true });
  writeFileSync(join(worktree.gitDir, "logs/refs/stash"), `${entries.join("\n")}\n`);
  writeFileSync(join(worktree.gitDir, "refs/stash"), `${newestSha}\n`);
}

/** Git ignores the new files while `commondir` exists, so its removal is the one step that switches the layout. */
async function migrateLinkedWorktree(worktree: GitRepository): Promise<void> {
  const branches = await listVisitedBranches(worktree);
  const commondirPath = join(worktree.gitDir, "commondir");
  if (!existsSync(commondirPath)) return;
  initGitDirectory(worktree);
  const branchRefs = [...branches].map(([name, sha]) => [`refs/heads/${name}`, sha] as const);
  writePackedRefs(worktree.gitDir, new Map([...readCloneTags(getCloneGitDir(worktree)), ...branchRefs]));
  copyStash(worktree, branches);
  rmSync(commondirPath);
}

/** Whether the worktree's `.git` file still points to its repository. Agents sometimes delete or replace that file. */
export function isWorktreeLinked({ path, gitDir }: GitRepository): boolean {
  try {
    const link = readFileSync(join(path, ".git"), "utf8").trimEnd();
    return link.endsWith(`/worktrees/${basename(gitDir)}`) && existsSync(join(gitDir, "HEAD"));
  } catch {
    return false;
  }
}

/** Makes the `.git` file of `worktree` relative: an absolute one is wrong after the home is moved or copied. */
export function repairGitFile(worktree: GitRepository): void {
  const path = join(worktree.path, ".git");
  if (isWorktreeLinked(worktree) && readText(path) !== formatGitFile(worktree))
    writeAtomically(path, formatGitFile(worktree));
}

/** Brings `worktree` to the current layout. No job may be running in it. */
export async function repairWorktree(worktree: GitRepository): Promise<void> {
  if (existsSync(join(worktree.gitDir, "commondir"))) await migrateLinkedWorktree(worktree);
  // This file is what makes the clone list the directory as a linked worktree.
  rmSync(join(worktree.gitDir, "gitdir"), { force: true });
  repairGitFile(worktree);
}
