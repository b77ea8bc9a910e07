import { readRange } from "./files.ts";

const CHUNK_BYTES = 256 << 10;
const MAX_LINE_LENGTH = 1 << 20;

/** Returns a reader for a growing file. Each call yields the text appended since the previous call, in chunks. */
function createTextReader(path: string, offset = 0): () => Generator<string> {
  const decoder = new TextDecoder();
  let position = offset;
  return function* () {
    // Stops at the first short read, so that a fast writer cannot block the caller indefinitely.
    for (let isFullChunk = true; isFullChunk;) {
      const bytes = readRange(path, position, CHUNK_BYTES);
      position += bytes.length;
      isFullChunk = bytes.length === CHUNK_BYTES;
      if (bytes.length > 0) yield decoder.decode(bytes, { stream: true });
    }
  };
}

/**
 * Returns a function that takes a chunk of text and returns the lines that it completes. Once an incomplete line
 * exceeds `maxLength`, the rest of it is discarded and `onTooLong` is called.
 */
export function createLineSplitter(maxLength = MAX_LINE_LENGTH, onTooLong?: () => void): (text: string) => string[] {
  let partial = "";
  return (text) => {
    const lines = text.split("\n");
    lines[0] = partial.length <= maxLength ? partial + lines[0] : partial;
    partial = lines.pop() ?? "";
    if (partial.length > maxLength) onTooLong?.();
    return lines;
  };
}

/** Like `createTextReader`, but yields complete lines. A longer line is truncated to about 1 MiB. */
export function createLineReader(path: string, offset = 0): () => Generator<string> {
  const [readChunks, splitLines] = [createTextReader(path, offset), createLineSplitter()];
  return function* () {
    for (const text of readChunks()) yield* splitLines(text);
  };
}
