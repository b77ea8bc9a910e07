// Detects changes in a small directory tree from ctimes, without reading a file or spawning a process.
import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";

/** Above this entry count, `lstat` blocks longer than git does. */
const MAX_ENTRIES = 1000;

/** The ctime of each path, which programs cannot set. A directory's ctime changes when an entry is added or removed. */
export type ChangeTimeSnapshot = ReadonlyMap<string, number>;

/** A second change within the file system's timestamp resolution, which can be 1 s, would leave the ctime the same. */
function isOlderThanClockResolution(changedAt: number): boolean {
  return Date.now() - changedAt > (changedAt % 1000 === 0 ? 2000 : 50);
}

function collectChangeTimes(roots: string[]): ChangeTimeSnapshot | "too_recent" | "unsupported" {
  const snapshot = new Map<string, number>();
  const paths = [...roots];
  for (const path of paths) {
    const stat = lstatSync(path);
    if (!isOlderThanClockResolution(stat.ctimeMs)) return "too_recent";
    snapshot.set(path, stat.ctimeMs);
    const names = stat.isDirectory() ? readdirSync(path) : [];
    if (paths.length + names.length > MAX_ENTRIES) return "unsupported";
    paths.push(...names.map((name) => join(path, name)));
  }
  return snapshot;
}

/**
 * Records the ctime of `roots` and everything under them. Returns `too_recent` if an entry has only just changed, so
 * that a later call can succeed, and `unsupported` if the tree is too large or unreadable.
 */
export function snapshotChangeTimes(roots: string[]): ChangeTimeSnapshot | "too_recent" | "unsupported" {
  try {
    return collectChangeTimes(roots);
  } catch {
    return "unsupported";
  }
}

export function isSnapshotCurrent(snapshot: ChangeTimeSnapshot): boolean {
  try {
    return [...snapshot].every(([path, changedAt]) => lstatSync(path).ctimeMs === changedAt);
  } catch {
    return false;
  }
}
