import { closeSync, fstatSync, lstatSync, openSync, readFileSync, readSync, renameSync, writeFileSync } from "node:fs";
import { GitmootError, getErrorCode } from "./errors.ts";
import { generateRandomHex } from "./ids.ts";

/** Returns the file's text without a BOM, or undefined if it does not exist. */
export function readText(path: string): string | undefined {
  try {
    return new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Repeats a synchronous read or write while it fails with EAGAIN, as on a pipe that its creator made non-blocking. */
export function retryWhileBlocked(transfer: () => number): number {
  for (let delayMs = 0.05; ; delayMs = Math.min(delayMs * 2, 20)) {
    try {
      return transfer();
    } catch (error) {
      if (getErrorCode(error) !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, delayMs);
    }
  }
}

/** Reads `fd` to its end, or returns undefined as soon as it exceeds `maxBytes`. A pipe or device has no size to check. */
export function readWithLimit(fd: number, maxBytes: number): Buffer | undefined {
  // Pages that are never written take no memory.
  const buffer = Buffer.allocUnsafe(maxBytes + 1);
  for (let length = 0; length <= maxBytes;) {
    const count = retryWhileBlocked(() => readSync(fd, buffer, length, buffer.length - length, null));
    if (count === 0) return buffer.subarray(0, length);
    length += count;
  }
  return undefined;
}

/** Call it when `path` gave ENOENT. A symlink there is a broken file, for which no default may be substituted. */
export function rejectDanglingSymlink(path: string): undefined {
  if (lstatSync(path, { throwIfNoEntry: false }))
    throw new GitmootError(`${path} is a symlink whose target does not exist`, "correct it, or remove it");
}

/** Returns the text of a file that a user wrote, without a BOM, or undefined if it does not exist. */
export function readUserFile(path: string, maxBytes: number): string | undefined {
  const fd = openForReading(path);
  if (fd === undefined) return rejectDanglingSymlink(path);
  try {
    const bytes = readWithLimit(fd, maxBytes);
    const limit = maxBytes % (1 << 20) === 0 ? `${maxBytes >> 20} MiB` : `${maxBytes >> 10} KiB`;
    if (!bytes) throw new GitmootError(`${path} is larger than ${limit}`, "shorten it");
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    if (error instanceof TypeError) throw new GitmootError(`${path} is not valid UTF-8`, "save it as UTF-8");
    if (getErrorCode(error) === "EISDIR") throw new GitmootError(`${path} is a directory`, "name a file");
    throw error;
  } finally {
    closeSync(fd);
  }
}

/** Returns a read-only file descriptor, or undefined if the file does not exist. */
export function openForReading(path: string): number | undefined {
  try {
    return openSync(path, "r");
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Reads up to `length` bytes at offset `start`. A negative `start` is relative to the end of the file. */
export function readBytesAt(fd: number, start: number, length: number): Buffer {
  const { size } = fstatSync(fd);
  const from = start < 0 ? Math.max(0, size + start) : start;
  const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, size - from)));
  return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, from));
}

/** Like `readBytesAt`, but opens `path`. Returns an empty buffer if the file does not exist. */
export function readRange(path: string, start: number, length: number): Buffer {
  const fd = openForReading(path);
  if (fd === undefined) return Buffer.alloc(0);
  try {
    return readBytesAt(fd, start, length);
  } finally {
    closeSync(fd);
  }
}

export function readTail(path: string, bytes: number): string {
  return readRange(path, -bytes, bytes).toString();
}

/** Replaces `path` by a rename, so that readers never see partial content. */
export function writeAtomically(path: string, content: string | Uint8Array): void {
  // Create a new file exclusively: in a directory that an agent can write to, an existing name could be a symlink.
  const temporaryPath = `${path}.${generateRandomHex(8)}.tmp`;
  writeFileSync(temporaryPath, content, { mode: 0o600, flag: "wx" });
  renameSync(temporaryPath, path);
}
