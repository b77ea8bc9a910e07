// Finds the last `{"gitmoot_result": …}` envelope in output of any size.
import { open } from "node:fs/promises";
import { describeError } from "../../platform/errors.ts";
import { readRange } from "../../platform/files.ts";

export const MAX_RESULT_BYTES = 4 << 20;
/** The maximum number of nested envelopes for which the enclosing envelope is still detected. */
const MAX_NESTED_ENVELOPES = 16;
const MARKER = /[{,]\s{0,200}"gitmoot_result"\s{0,200}:/g;

export type EnvelopeSearchResult = { value: unknown } | { problem: string } | undefined;

/** The index after the bracket that closes the object opened at `start`, or -1. */
function findObjectEnd(text: string, start: number): number {
  let depth = 1;
  let inString = false;
  for (let i = start + 1; i < text.length; i++) {
    const char = text[i];
    if (inString) {
      if (char === "\\") i++;
      else if (char === '"') inString = false;
    } else if (char === '"') inString = true;
    else if (char === "{" || char === "[") depth++;
    else if ((char === "}" || char === "]") && --depth === 0) return i + 1;
  }
  return -1;
}

function parseEnvelope(text: string, start: number, end: number): NonNullable<EnvelopeSearchResult> {
  if (end < 0 || end - start > MAX_RESULT_BYTES) {
    const tooLong = text.length - start > MAX_RESULT_BYTES;
    return {
      problem: tooLong ? "the result is larger than 4 MiB" : 'the JSON is truncated: a closing } or " is missing',
    };
  }
  try {
    // The marker may start at the comma after an earlier key.
    return { value: JSON.parse(`{${text.slice(start + 1, end)}`).gitmoot_result };
  } catch (error) {
    return { problem: `the result is not valid JSON: ${describeError(error)}` };
  }
}

export function findEnvelope(text: string): EnvelopeSearchResult {
  const starts: number[] = [];
  for (const { index } of text.matchAll(MARKER)) if (starts.push(index) > MAX_NESTED_ENVELOPES + 1) starts.shift();
  const last = starts.pop();
  if (last === undefined) return undefined;
  for (const start of starts) {
    const end = findObjectEnd(text, start);
    const outer = end > last ? parseEnvelope(text, start, end) : undefined;
    if (outer && "value" in outer) return outer;
  }
  return parseEnvelope(text, last, findObjectEnd(text, last));
}

const CHUNK_BYTES = 1 << 20;

/** Scans the file backwards in chunks, and decodes only the range around the last marker. */
export async function findEnvelopeInFile(path: string): Promise<EnvelopeSearchResult> {
  const firstChunk = readRange(path, 0, CHUNK_BYTES);
  if (firstChunk.length < CHUNK_BYTES) return findEnvelope(firstChunk.toString());
  const file = await open(path);
  try {
    // The overlap catches a marker that straddles two chunks.
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES + 512);
    for (let end = (await file.stat()).size; end > 0; end -= CHUNK_BYTES) {
      const start = Math.max(0, end - CHUNK_BYTES);
      const chunk = buffer.subarray(0, (await file.read(buffer, 0, buffer.length, start)).bytesRead);
      if (!chunk.includes("gitmoot_result") || chunk.toString("latin1").search(MARKER) < 0) continue;
      const from = Math.max(0, start - MAX_RESULT_BYTES);
      return findEnvelope(readRange(path, from, end + MAX_RESULT_BYTES + 1 - from).toString());
    }
    return undefined;
  } finally {
    await file.close();
  }
}
