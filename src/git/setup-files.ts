// Tracks the changes of a repo's `setup` command in a worktree. They often include secrets, so none may be committed.
import { cpSync, existsSync, lstatSync, mkdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { readText, writeAtomically } from "../platform/files.ts";
import { formatSubmoduleFilesEntry, isNewFile, listChanges } from "./changes.ts";
import { runGit, tryGit } from "./run.ts";
import type { Worktree } from "./worktree.ts";

interface SetupRecord {
  /** Set only while `setup` runs: the paths that were already modified when it started. */
  dirty?: string[];
  /** The files that `setup` created, except those that git ignores. */
  made: string[];
  /** The tracked files that `setup` modified. Copies of them are kept in `before/` and `after/`. */
  edited: string[];
  /** Like `edited`, but includes the files whose edits have since been undone. */
  everEdited: string[];
}

function getSetupStatePath(worktree: Worktree, ...path: string[]): string {
  return join(worktree.gitDir, "gitmoot-setup", ...path);
}

/** The marker file contains the commit and the command of the last successful setup. */
export function getSetupMarkerPath(worktree: Worktree): string {
  return getSetupStatePath(worktree, "done");
}

/** Call it before the worktree is reset. */
export function clearSetupState(worktree: Worktree): void {
  rmSync(getSetupStatePath(worktree), { recursive: true, force: true });
}

function readSetupRecord(worktree: Worktree): SetupRecord {
  return JSON.parse(readText(getSetupStatePath(worktree, "record.json")) ?? '{"made":[],"edited":[],"everEdited":[]}');
}

function writeSetupRecord(worktree: Worktree, record: SetupRecord): void {
  mkdirSync(getSetupStatePath(worktree), { recursive: true });
  writeAtomically(getSetupStatePath(worktree, "record.json"), JSON.stringify(record));
}

/**
 * Ignored files are too numerous for `SetupRecord`. While `setup` runs, the "own" list has those that an agent
 * created.
 */
function getIgnoredListPath(worktree: Worktree, owner: "setup" | "own"): string {
  return getSetupStatePath(worktree, `ignored-${owner}`);
}

function splitPaths(text = ""): string[] {
  return text.split("\0").filter(Boolean);
}

async function listIgnoredFiles(worktree: Worktree, excludedPaths: ReadonlySet<string>): Promise<string[]> {
  const listing = await runGit(worktree, ["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]);
  return splitPaths(listing).filter((path) => !excludedPaths.has(path));
}

/**
 * Returns every file that `setup` created. Ignored files are included, because an agent may change the ignore
 * rules.
 */
export function listSetupFiles(worktree: Worktree): Set<string> {
  return new Set([...readSetupRecord(worktree).made, ...splitPaths(readText(getIgnoredListPath(worktree, "setup")))]);
}

/** Encodes the type, executable bit and content of a file or symlink. Returns undefined if `path` is neither. */
function readComparableContent(path: string): string | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats?.isSymbolicLink()) return `link ${readlinkSync(path)}`;
  return stats?.isFile() ? `file ${stats.mode & 0o100} ${readFileSync(path, "latin1")}` : undefined;
}

function mirrorFile(from: string, to: string): void {
  if (readComparableContent(to) !== undefined) rmSync(to);
  if (readComparableContent(from) === undefined) return;
  mkdirSync(dirname(to), { recursive: true });
  cpSync(from, to, { verbatimSymlinks: true });
}

/** Reverts the setup's edits to the tracked file `path`, and keeps the agent's. */
async function undoEdit(worktree: Worktree, path: string): Promise<void> {
  const [file, before, after] = [
    join(worktree.path, path),
    getSetupStatePath(worktree, "before", path),
    getSetupStatePath(worktree, "after", path),
  ];
  const currentContent = readComparableContent(file);
  if (currentContent === readComparableContent(after)) return mirrorFile(before, file);
  if (currentContent === readComparableContent(before) || currentContent === undefined || !existsSync(after)) return;
  const merged = getSetupStatePath(worktree, "merged");
  mirrorFile(file, merged);
  if (currentContent.startsWith("file") && (await tryGit(worktree, ["merge-file", merged, after, before])).code === 0)
    return mirrorFile(merged, file);
  const next = `check that ${file} is safe to push, then delete ${after} to confirm`;
  throw new GitmootError(`the repo's setup and the agent changed the same part of ${path}`, next);
}

/** Reverts the setup's edits to tracked files. `setup` then runs again before the next agent. */
export async function undoSetupEdits(worktree: Worktree): Promise<void> {
  const record = readSetupRecord(worktree);
  if (record.edited.length === 0) return;
  rmSync(getSetupMarkerPath(worktree), { force: true });
  for (const path of record.edited) await undoEdit(worktree, path);
  writeSetupRecord(worktree, { ...record, edited: [] });
}

/** Reverts the setup's changes, so that `git status` shows only the agent's. */
export async function undoSetup(worktree: Worktree): Promise<void> {
  const files = listSetupFiles(worktree);
  for (const change of files.size > 0 ? await listChanges(worktree) : []) {
    if (isNewFile(change) && files.has(change.path))
      rmSync(join(worktree.path, change.path), { recursive: true, force: true });
  }
  await undoSetupEdits(worktree);
}

/** Calls `runSetup` and records the files that it creates and edits. Safe to repeat after an interruption. */
export async function trackSetupChanges<T>(worktree: Worktree, runSetup: () => Promise<T>): Promise<T> {
  if (!readSetupRecord(worktree).dirty) {
    await undoSetupEdits(worktree);
    const changes = await listChanges(worktree);
    for (const { path, kind } of changes) {
      if (kind !== "untracked") mirrorFile(join(worktree.path, path), getSetupStatePath(worktree, "before", path));
    }
    // Before the first setup, no agent whose files will be committed has run in this worktree.
    const agentIgnoredPaths = existsSync(getIgnoredListPath(worktree, "setup"))
      ? await listIgnoredFiles(worktree, listSetupFiles(worktree))
      : [];
    mkdirSync(getSetupStatePath(worktree), { recursive: true });
    writeAtomically(getIgnoredListPath(worktree, "own"), agentIgnoredPaths.join("\0"));
    writeSetupRecord(worktree, { ...readSetupRecord(worktree), dirty: changes.map(({ path }) => path) });
  }
  return runSetup().finally(() => recordSetup(worktree));
}

async function recordSetup(worktree: Worktree): Promise<void> {
  const record = readSetupRecord(worktree);
  if (!record.dirty) return;
  const [dirty, createdPaths, edited] = [new Set(record.dirty), new Set(record.made), [] as string[]];
  const previousSetupFiles = listSetupFiles(worktree);
  for (const { path, kind, submodule } of await listChanges(worktree)) {
    if ((kind === "untracked" && !dirty.has(path)) || (isNewFile({ kind }) && previousSetupFiles.has(path)))
      createdPaths.add(path);
    if (submodule?.[3] === "U" && !dirty.has(path)) createdPaths.add(formatSubmoduleFilesEntry(path));
    if (kind === "untracked" || submodule) continue;
    const [file, before] = [join(worktree.path, path), getSetupStatePath(worktree, "before", path)];
    if (!dirty.has(path))
      await runGit(worktree, [
        "checkout-index",
        "--force",
        `--prefix=${getSetupStatePath(worktree, "before")}/`,
        "--",
        path,
      ]);
    if (readComparableContent(file) === readComparableContent(before)) continue;
    mirrorFile(file, getSetupStatePath(worktree, "after", path));
    edited.push(path);
  }
  const ignored = await listIgnoredFiles(worktree, new Set(splitPaths(readText(getIgnoredListPath(worktree, "own")))));
  writeAtomically(getIgnoredListPath(worktree, "setup"), ignored.join("\0"));
  writeSetupRecord(worktree, {
    made: [...createdPaths],
    edited,
    everEdited: [...new Set([...record.everEdited, ...edited])],
  });
}

async function findPathInLog(worktree: Worktree, paths: string[], args: string[]): Promise<string | undefined> {
  if (paths.length === 0) return undefined;
  const log = await runGit(worktree, ["log", "--name-only", "-z", "-c", "--no-renames", "--format=", ...args, "--"]);
  const names = new Set(log.split("\0"));
  return paths.find((path) => names.has(path));
}

/** Returns a file that `setup` created and that a commit in `range` adds. */
function findAddedSetupFile(worktree: Worktree, range: string): Promise<string | undefined> {
  return findPathInLog(worktree, [...listSetupFiles(worktree)], ["--diff-filter=A", range]);
}

/** Whether the commits in `range` may contain a file or an edit from `setup`. */
export async function mayContainSetupChanges(worktree: Worktree, range: string): Promise<boolean> {
  const { everEdited } = readSetupRecord(worktree);
  return Boolean(
    (await findAddedSetupFile(worktree, range)) ??
      (await findPathInLog(worktree, everEdited, ["--first-parent", range])),
  );
}
