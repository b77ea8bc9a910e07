// Lists and stages the changes in a worktree.

import { existsSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { readText } from "../platform/files.ts";
import { parseConfigList } from "./checkout.ts";
import { type GitOptions, getOptionsWithoutSecrets, runGit, tryGit } from "./run.ts";
import { buildAddAllArgs, isSubmoduleUnmoved, listUntrustedSubmodules } from "./submodules.ts";
import type { Worktree } from "./worktree.ts";

export interface FileChange {
  path: string;
  kind: "untracked" | "added" | "tracked" | "unmerged";
  /** For a submodule, the four-character state field of `git status --porcelain=v2`. */
  submodule?: string;
}

export function isNewFile({ kind }: Pick<FileChange, "kind">): boolean {
  return kind === "untracked" || kind === "added";
}

/** Maps the first character of a status line to the change's kind and the index of its path field. */
const STATUS_LINE_FORMATS = { "?": ["untracked", 1], "1": ["tracked", 8], u: ["unmerged", 10] } as const;

/** The path of a repository nested in the worktree has a trailing slash. */
export async function listChanges(worktree: Worktree, options = getOptionsWithoutSecrets()): Promise<FileChange[]> {
  const untrustedSubmodules = (await listUntrustedSubmodules(worktree)).map(
    (path): FileChange => ({ path: `${path}/`, kind: "untracked" }),
  );
  const submodulesFlag = `--ignore-submodules=${untrustedSubmodules.length > 0 ? "dirty" : "none"}`;
  const status = await runGit(
    worktree,
    ["status", "--porcelain=v2", "-z", "--no-renames", "-uall", submodulesFlag],
    options,
  );
  const changes = status.split("\0").flatMap((line): FileChange | [] => {
    const [kind, pathIndex] = STATUS_LINE_FORMATS[line[0] as keyof typeof STATUS_LINE_FORMATS] ?? [];
    if (!kind) return [];
    const fields = line.split(" ");
    const submodule = kind === "tracked" && fields[2]?.startsWith("S") ? fields[2] : undefined;
    const isAdded = kind === "tracked" && fields[1]?.includes("A");
    return { path: fields.slice(pathIndex).join(" "), kind: isAdded ? "added" : kind, submodule };
  });
  // After a merge that updates a submodule, its old commit is no change: staging it would undo the update.
  const outdatedSubmodules = new Set<FileChange>();
  for (const change of untrustedSubmodules.length > 0 ? [] : changes)
    if (change.submodule === "SC.." && (await isSubmoduleUnmoved(worktree, change.path)))
      outdatedSubmodules.add(change);
  return [...untrustedSubmodules, ...changes.filter((change) => !outdatedSubmodules.has(change))];
}

/** The entry of a list of paths that stands for the untracked files inside the submodule at `path`. */
export function formatSubmoduleFilesEntry(path: string): string {
  return `${path}/.`;
}

async function listSubmodulePaths(worktree: Worktree): Promise<string[]> {
  const file = join(worktree.path, ".gitmodules");
  if (!existsSync(file)) return [];
  const { stdout } = await tryGit(worktree, ["config", "-z", "--file", file, "--get-regexp", String.raw`\.path$`]);
  return parseConfigList(stdout).map(([, path]) => path);
}

/** Throws if a commit would silently omit or corrupt any of `changes`. */
async function checkCommittable(
  worktree: Worktree,
  changes: FileChange[],
  excludedPaths: ReadonlySet<string>,
): Promise<void> {
  const rejectCommit = (cause: string, next: string): never => {
    throw new GitmootError(cause, `${next} in ${worktree.path}`);
  };
  const rejectSubmoduleChange = (path: string): never =>
    rejectCommit(
      `the submodule ${path} has changes, which belong to another repo`,
      "push them from there, or undo them,",
    );
  for (const { path, kind, submodule } of changes) {
    const absolutePath = join(worktree.path, path);
    if (path.endsWith("/")) rejectCommit(`${path} is a nested git repository`, `remove ${path}.git`);
    if (kind === "unmerged" && /^<{7} /m.test(readText(absolutePath) ?? ""))
      rejectCommit(`${path} still has conflict markers`, "resolve the conflict");
    const hasUntrackedFiles = submodule?.[3] === "U" && !excludedPaths.has(formatSubmoduleFilesEntry(path));
    if (submodule?.[2] === "M" || hasUntrackedFiles) rejectSubmoduleChange(path);
    if (
      submodule?.[1] === "C" &&
      (await runGit(
        absolutePath,
        ["rev-list", "-1", "HEAD", "--not", "--remotes", "--tags"],
        getOptionsWithoutSecrets(),
      ))
    )
      rejectSubmoduleChange(path);
  }
  // Git ignores the directory of a submodule that is not checked out.
  for (const path of await listSubmodulePaths(worktree)) {
    const absolutePath = join(worktree.path, path);
    const names = lstatSync(absolutePath, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(absolutePath) : [];
    if (
      names.length > 0 &&
      !names.includes(".git") &&
      !(await runGit(worktree, ["ls-files", "--", `:(literal)${path}/*`]))
    )
      rejectSubmoduleChange(path);
  }
}

/** Stages every change, except the new files in `excludedPaths`. */
export async function stageChanges(
  worktree: Worktree,
  excludedPaths: ReadonlySet<string>,
  options: GitOptions,
): Promise<void> {
  const changes = await listChanges(worktree, options);
  const isExcluded = (change: FileChange): boolean => isNewFile(change) && excludedPaths.has(change.path);
  const includedChanges = changes.filter((change) => !isExcluded(change));
  await checkCommittable(worktree, includedChanges, excludedPaths);
  // `update-index` takes paths. Matching many pathspecs, as `git add` does, takes quadratic time.
  const updateIndex = async (flags: string[], entries: FileChange[]): Promise<unknown> => {
    const input = entries.map(({ path }) => `${path}\0`).join("");
    return input && runGit(worktree, ["update-index", ...flags, "-z", "--stdin"], { ...options, input });
  };
  // A file name that is not UTF-8 is corrupted by decoding, so `git add --all` must find that file.
  const shouldAddAll = includedChanges.some(({ path }) => path.includes("\uFFFD"));
  if (shouldAddAll) await runGit(worktree, await buildAddAllArgs(worktree), options);
  else await updateIndex(["--add", "--remove", "--replace"], includedChanges);
  await updateIndex(
    ["--force-remove"],
    changes.filter((change) => isExcluded(change) && (shouldAddAll || change.kind === "added")),
  );
}
