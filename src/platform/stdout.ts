// Writes a command's output. `console.log` would ignore a full disk and a closed pipe, and buffer without bound.
import { fstatSync, writeSync } from "node:fs";
import { describeError, GitmootError, getErrorCode } from "./errors.ts";
import { retryWhileBlocked } from "./files.ts";

const READER_CHECK_INTERVAL_MS = 250;

/** The error of the write that failed. All later output is discarded. */
let writeError: unknown;
let onClosed: (() => void) | undefined;

/**
 * Blocks until `text` is written. A failed write does not interrupt the command, which may be halfway through a change,
 * such as a restart: `assertOutputWritten` reports it at the end.
 */
export function writeOutput(text: string): void {
  const bytes = Buffer.from(text);
  try {
    for (let offset = 0; !writeError && offset < bytes.length;)
      offset += retryWhileBlocked(() => writeSync(1, bytes, offset));
  } catch (error) {
    writeError = error;
  }
  if (!writeError || !onClosed) return;
  assertOutputWritten();
  onClosed();
}

/** Throws if output was lost. A reader that closes its pipe, as `head` does, has not lost any. */
export function assertOutputWritten(): void {
  if (!writeError || ["EPIPE", "ECONNRESET"].includes(getErrorCode(writeError) ?? "")) return;
  throw new GitmootError(`cannot write to stdout: ${describeError(writeError)}`, "redirect the output elsewhere");
}

/** For a command that only reads: exits with `exitCode` once its reader has gone, and makes a failed write throw. */
export function exitWhenOutputCloses(exitCode = 0): void {
  onClosed = () => process.exit(exitCode);
  const stat = fstatSync(1);
  if (!stat.isFIFO() && !stat.isSocket()) return;
  // A command that follows a quiet source would otherwise notice only at its next write.
  const checkReader = async (): Promise<unknown> => (await import("./peer-status.ts")).isPeerClosed(1) && onClosed?.();
  setInterval(checkReader, READER_CHECK_INTERVAL_MS).unref();
}
