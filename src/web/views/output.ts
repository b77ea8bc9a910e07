// Reads a job's output in chunks of bounded size, so that the cost of a poll does not depend on the log's length.
import { statSync } from "node:fs";
import { type Attempt, type Context, isAttemptPruned, listOutputFiles, type OutputFile } from "../../engine/index.ts";
import { readRange } from "../../platform/files.ts";
import { findTailOffset, listOutputSegments, type StreamOffsets } from "../../platform/recording/output-order.ts";
import { stripControlCharacters } from "../../platform/text.ts";

const MAX_TEXT_BYTES = 128 << 10;
/** Larger than `MAX_TEXT_BYTES`, because a CLI's JSON event lines are many times longer than their rendered text. */
const MAX_EVENT_BYTES = 2 << 20;
const NEWLINE = 10;

export interface OutputChunk {
  text: string;
  /** Pass it in the next request to get only newer output. */
  cursor: string;
  /** Whether output before `text` was omitted. */
  skipped: boolean;
  /** Whether the attempt has ended, so that no more output will follow. */
  done: boolean;
  /** Whether the output files have been deleted, which happens some time after the job ends. */
  pruned: boolean;
}

interface ProcessOutput {
  text: string;
  offsets: StreamOffsets;
  skipped: boolean;
}

/** Returns the offset from which to read `path`: `offset`, or the start of a line in its last `maxBytes`. */
function findReadOffset(path: string, offset: number, maxBytes: number): number {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  return size - offset > maxBytes ? findTailOffset(path, size, maxBytes) : offset;
}

function readFromOffsets(files: OutputFile, previous: StreamOffsets, done: boolean): ProcessOutput {
  const offsets = {
    stdout: findReadOffset(files.stdout, previous.stdout, files.render ? MAX_EVENT_BYTES : MAX_TEXT_BYTES),
    stderr: findReadOffset(files.stderr, previous.stderr, MAX_TEXT_BYTES),
  };
  const skipped = offsets.stdout > previous.stdout || offsets.stderr > previous.stderr;
  const texts = listOutputSegments(files, offsets).map(({ stream, start, end }) => {
    const render = stream === "stdout" ? files.render : undefined;
    const bytes = readRange(files[stream], start, end - start);
    // A file that is still being written may end with a partial event line or a partial UTF-8 sequence.
    const lastCompleteIndex = render ? bytes.lastIndexOf(NEWLINE) : bytes.findLastIndex((byte) => byte < 0x80);
    const length = done ? bytes.length : lastCompleteIndex + 1;
    offsets[stream] = start + length;
    const raw = bytes.toString("utf8", 0, length);
    const renderedLines = render && raw.split("\n").flatMap((line) => (line && render(line)) || []);
    return renderedLines?.map((line) => `${line}\n`).join("") ?? raw;
  });
  return { text: texts.join(""), offsets, skipped };
}

export function readOutputChunk(ctx: Context, attempt: Attempt | undefined, cursor = ""): OutputChunk {
  if (!attempt) return { text: "", cursor: "", skipped: false, done: true, pruned: false };
  // A cancelled attempt's process may still be writing output until `owner` is cleared.
  const done = attempt.endedAt !== null && attempt.owner === null;
  const offsets = cursor.split(".").map(Number);
  const chunks = listOutputFiles(ctx, attempt).map((files, index) =>
    readFromOffsets(files, { stdout: offsets[2 * index] || 0, stderr: offsets[2 * index + 1] || 0 }, done),
  );
  const text = chunks.map((chunk) => chunk.text).join("");
  return {
    text: stripControlCharacters(text.slice(-2 * MAX_TEXT_BYTES).toWellFormed()),
    cursor: chunks.flatMap((chunk) => [chunk.offsets.stdout, chunk.offsets.stderr]).join("."),
    skipped: text.length > 2 * MAX_TEXT_BYTES || chunks.some(({ skipped }) => skipped),
    done,
    pruned: isAttemptPruned(ctx, attempt),
  };
}
