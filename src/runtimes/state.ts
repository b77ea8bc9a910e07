// Finding and reading what an agent CLI keeps on disk.
import { appendFileSync, closeSync, globSync, lstatSync, openSync, readSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import type { Env } from "../platform/exec.ts";
import { readRange, readTail, readText } from "../platform/files.ts";
import { getUserHome } from "../platform/user-home.ts";

/** Only a tool's output makes a longer line, and no report needs that. */
const MAX_LINE_BYTES = 8 << 20;
const CHUNK_BYTES = 1 << 16;

/** Returns the directory in the environment variable `variable`, or else `fallback` under HOME. */
export function getCliStateDirectory(env: Env, variable: string, fallback: string): string {
  return env[variable] || join(getUserHome(env), fallback);
}

export function parseObject<T>(text: string | undefined): T | undefined {
  if (!text?.trimStart().startsWith("{")) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function readObject<T>(path: string): T | undefined {
  return parseObject(readText(path));
}

/** Yields the lines of `path` from byte offset `from`, skipping any over `MAX_LINE_BYTES`. A missing file has none. */
export function* readFileLines(path: string, from = 0): Generator<string> {
  if (!statSync(path, { throwIfNoEntry: false })) return;
  const fd = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    let start = from;
    for (let position = from; ;) {
      const chunk = buffer.subarray(0, readSync(fd, buffer, 0, CHUNK_BYTES, position));
      const readLine = (end: number): string =>
        (start >= position
          ? chunk.subarray(start - position, end - position)
          : readRange(path, start, end - start)
        ).toString();
      for (let index = chunk.indexOf(10); index >= 0; index = chunk.indexOf(10, index + 1)) {
        if (position + index - start <= MAX_LINE_BYTES) yield readLine(position + index);
        start = position + index + 1;
      }
      if (chunk.length === 0) {
        if (position > start && position - start <= MAX_LINE_BYTES) yield readLine(position);
        return;
      }
      position += chunk.length;
    }
  } finally {
    closeSync(fd);
  }
}

/** The first line of a JSON Lines file. */
export function readHeaderRecord<T>(path: string): T | undefined {
  const [first] = readFileLines(path);
  return parseObject(first);
}

/** Absolute paths of the files that match, most recently changed first. */
export function globNewestFirst(directory: string, pattern: string): string[] {
  if (!statSync(directory, { throwIfNoEntry: false })) return [];
  return globSync(pattern, { cwd: directory })
    .map((name) => join(directory, name))
    .flatMap((path) => {
      // Regular files only: opening a FIFO that an agent created here would block forever.
      const stat = statSync(path, { throwIfNoEntry: false });
      return stat?.isFile() ? { path, time: stat.mtimeMs } : [];
    })
    .sort((a, b) => b.time - a.time)
    .map(({ path }) => path);
}

/** Appends `record` to a CLI's own JSON Lines file. */
export function appendRecord(path: string, record: object): void {
  // A sandboxed CLI can write this directory, and could have created a symlink to a file that it cannot write.
  const stat = lstatSync(path);
  if (!stat.isFile()) throw new GitmootError(`${path} is not a regular file`, "restore it, or remove it");
  // A kill can leave an incomplete last line. Kimi ignores everything after such a line.
  if (readTail(path, 1) !== "\n") {
    const tail = readRange(path, -MAX_LINE_BYTES, MAX_LINE_BYTES);
    const end = tail.lastIndexOf("\n") + 1;
    if (end > 0 && !parseObject(tail.subarray(end).toString())) truncateSync(path, stat.size - tail.length + end);
    else appendFileSync(path, "\n");
  }
  appendFileSync(path, `${JSON.stringify(record)}\n`);
}

/** Runs `work` on a CLI's own SQLite database, if there is one. */
export async function withDatabase<T>(
  path: string | undefined,
  work: (db: import("node:sqlite").DatabaseSync) => T,
): Promise<T | undefined> {
  if (!path) return undefined;
  const db = new (await import("node:sqlite")).DatabaseSync(path);
  try {
    db.exec("pragma busy_timeout = 5000");
    return work(db);
  } finally {
    db.close();
  }
}
