import { RESIZE_FRAME, readFrames } from "./frames.ts";

export interface AsciicastOptions {
  title: string;
  /** The header's start time and size, if the recording has no frames. */
  createdAt: number;
  defaultSize: { cols: number; rows: number };
}

/** Yields the recording in `dir` as the lines of an asciicast, version 2. */
export function* generateAsciicast(
  dir: string,
  { title, createdAt, defaultSize }: AsciicastOptions,
): Generator<string> {
  const frames = readFrames(dir);
  const first = frames.next().value;
  let size = first?.bytes.toString() ?? `${defaultSize.cols}x${defaultSize.rows}`;
  const [width, height] = size.split("x").map(Number);
  const startedAt = first?.time ?? createdAt;
  const header = { version: 2, width, height, timestamp: Math.floor(startedAt / 1000), idle_time_limit: 2 };
  yield `${JSON.stringify({ ...header, title, env: { TERM: "xterm-256color" } })}\n`;

  const decoder = new TextDecoder();
  let seconds = 0;
  for (const { kind, time, bytes } of frames) {
    // The system clock can go backwards, but an asciicast's timestamps must not.
    seconds = Math.max(seconds, (time - startedAt) / 1000);
    if (kind !== RESIZE_FRAME) yield `${JSON.stringify([seconds, "o", decoder.decode(bytes, { stream: true })])}\n`;
    else if (bytes.toString() !== size) {
      size = bytes.toString();
      yield `${JSON.stringify([seconds, "r", size])}\n`;
    }
  }
}
