// The order in which a process wrote to its stdout and stderr files.
//
// The two stay separate files, because only stdout holds a result, and the process writes to them directly, so that it
// needs no relay process and outlives its supervisor. The supervisor samples their sizes, and appends a line to an
// index whenever the output has switched from one to the other. Output that is not in the index is ordered by mtime.
import { appendFileSync, statSync } from "node:fs";
import { readRange, readText } from "../files.ts";

const STREAMS = ["stdout", "stderr"] as const;
const NEWLINE = 0x0a;
/** A switch is moved back to a line break within this distance, so that no line is split by the other stream. */
const MAX_PARTIAL_LINE_BYTES = 1 << 16;

export type StreamName = (typeof STREAMS)[number];
/** The path of each stream's file. */
export type OutputPaths = Record<StreamName, string>;
export type StreamOffsets = Record<StreamName, number>;

/** The bytes of `stream` from offset `start` to offset `end`. */
export interface OutputSegment {
  stream: StreamName;
  start: number;
  end: number;
}

interface StreamStatus {
  stream: StreamName;
  size: number;
  mtimeMs: number;
}

const getIndexPath = ({ stdout }: OutputPaths): string => `${stdout}.order`;

function statStreams(paths: OutputPaths): StreamStatus[] {
  return STREAMS.map((stream) => {
    const { size = 0, mtimeMs = 0 } = statSync(paths[stream], { throwIfNoEntry: false }) ?? {};
    return { stream, size, mtimeMs };
  });
}

/**
 * Returns the bytes after `offsets`, as at most one segment for each stream, in the order of their last writes. If the
 * mtimes are equal, the longer segment is first: a short message is more likely to follow bulk output than precede it.
 */
function listNewSegments(statuses: StreamStatus[], offsets: StreamOffsets): OutputSegment[] {
  return statuses
    .map(({ stream, size, mtimeMs }) => ({ stream, start: offsets[stream], end: size, mtimeMs }))
    .filter(({ start, end }) => end > start)
    .sort((a, b) => a.mtimeMs - b.mtimeMs || b.end - b.start - (a.end - a.start));
}

function appendToIndex(paths: OutputPaths, { stream, end }: OutputSegment): void {
  const start = Math.max(0, end - MAX_PARTIAL_LINE_BYTES);
  const lineEnd = start + readRange(paths[stream], start, end - start).lastIndexOf(NEWLINE) + 1;
  try {
    if (lineEnd > start) appendFileSync(getIndexPath(paths), `${stream} ${lineEnd}\n`);
  } catch {
    // A full disk must not interrupt the supervision. The output is then ordered by mtime.
  }
}

/** Returns a function that samples the files, updates the index and returns the sum of their sizes. */
export function createOrderRecorder(paths: OutputPaths): () => number {
  const offsets: StreamOffsets = { stdout: 0, stderr: 0 };
  let lastSegment: OutputSegment | undefined;
  return () => {
    const statuses = statStreams(paths);
    for (const segment of listNewSegments(statuses, offsets)) {
      if (lastSegment && lastSegment.stream !== segment.stream) appendToIndex(paths, lastSegment);
      lastSegment = segment;
      offsets[segment.stream] = segment.end;
    }
    return statuses.reduce((sum, { size }) => sum + size, 0);
  };
}

/** Returns the output after `from`, in the order in which it was written. */
export function listOutputSegments(paths: OutputPaths, from: StreamOffsets): OutputSegment[] {
  const newSegments = listNewSegments(statStreams(paths), from);
  if (newSegments.length < 2) return newSegments;
  const sizes = Object.fromEntries(newSegments.map(({ stream, end }) => [stream, end])) as StreamOffsets;
  const indexEntries = [...(readText(getIndexPath(paths)) ?? "").matchAll(/^(stdout|stderr) (\d+)\n/gm)].map(
    ([, stream, end]) => ({ stream: stream as StreamName, end: Number(end) }),
  );
  const offsets = { ...from };
  return [...indexEntries, ...newSegments].flatMap(({ stream, end }) => {
    const segment = { stream, start: offsets[stream], end: Math.min(end, sizes[stream]) };
    if (segment.end <= segment.start) return [];
    offsets[stream] = segment.end;
    return segment;
  });
}

/** Returns the offset of the first line that starts in the last `byteCount` bytes, or of those bytes if none does. */
export function findTailOffset(path: string, size: number, byteCount: number): number {
  if (size <= byteCount) return 0;
  return size - byteCount + Math.max(0, readRange(path, size - byteCount - 1, byteCount).indexOf(NEWLINE));
}

/**
 * Returns at most `maxBytes` from the end of the output, in the order in which it was written. Each stream may use half
 * of them, so that bulk output on one does not displace an error message on the other.
 */
export function readOutputTail(paths: OutputPaths, maxBytes: number): string {
  const getSize = (stream: StreamName): number => statSync(paths[stream], { throwIfNoEntry: false })?.size ?? 0;
  const findStart = (stream: StreamName, otherStream: StreamName): number =>
    findTailOffset(paths[stream], getSize(stream), Math.max(maxBytes >> 1, maxBytes - getSize(otherStream)));
  return listOutputSegments(paths, { stdout: findStart("stdout", "stderr"), stderr: findStart("stderr", "stdout") })
    .map(({ stream, start, end }) =>
      readRange(paths[stream], start, end - start)
        .toString()
        .replace(/\n$/, ""),
    )
    .join("\n")
    .trim();
}
