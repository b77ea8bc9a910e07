// The session's text on disk: every line that has left the screen, then the last saved screen.
import { closeSync } from "node:fs";
import { openForReading, readBytesAt, readRange } from "../../platform/files.ts";
import { listSegments, SegmentWriter } from "../../platform/recording/segments.ts";
import { CELL_SIZE, getRowText, type Row } from "../runner/xterm-internals.ts";

const RETAINED_LINE_COUNT = 100_000;
/**
 * Two segments are retained. A segment is rotated at `min` if it has `RETAINED_LINE_COUNT` lines, otherwise at `max`.
 */
const SEGMENT_BYTES = { min: 8 << 20, max: 64 << 20 };
const CHUNK_BYTES = 1 << 18;
const SPACE = 0x20;
const NEWLINE = 0x0a;
/** A cell's code point, and its flag for combined characters. */
const CONTENT_MASK = 0x3fffff;

export class Scrollback {
  private readonly log: SegmentWriter;
  private lineCount = 0;

  constructor(dir: string) {
    this.log = new SegmentWriter(dir, "scrollback");
  }

  get offset(): number {
    return this.log.offset;
  }

  addText(text: string): void {
    this.log.append(Buffer.from(text));
    this.rotateIfFull(text.split("\n").length - 1);
  }

  /**
   * Equivalent to `addText(getRowText(...))`, but allocates no string for an ASCII row: it runs for every scrolled row.
   */
  addRow(row: Row, continues: boolean): void {
    const { log } = this;
    const cells = row._data;
    let length = row.length;
    while (length > 0 && ((cells[(length - 1) * CELL_SIZE] as number) & CONTENT_MASK & ~SPACE) === 0) length--;
    log.reserve(length + 1);
    const { buffer } = log;
    let offset = log.usedBytes;
    let combinedBits = 0;
    for (let x = 0; x < length; x++) {
      const code = (cells[x * CELL_SIZE] as number) & CONTENT_MASK;
      combinedBits |= code;
      buffer[offset++] = code || SPACE;
    }
    if (continues || combinedBits > 0x7f) {
      this.addText(getRowText(row, continues));
      return;
    }
    buffer[offset] = NEWLINE;
    log.usedBytes = offset + 1;
    this.rotateIfFull(1);
  }

  /** Flushes the buffered lines and `screen` to disk, so that they outlive the runner. */
  save(screen: string): void {
    this.log.flush(screen);
  }

  /** Runs on every append, because any amount of text can arrive between two saves. */
  private rotateIfFull(addedLineCount: number): void {
    this.lineCount += addedLineCount;
    const { size } = this.log;
    if (size < (this.lineCount > RETAINED_LINE_COUNT ? SEGMENT_BYTES.min : SEGMENT_BYTES.max)) return;
    this.log.rotate(size);
    this.lineCount = 0;
  }
}

export function getScrollbackEnd(dir: string): number {
  return listSegments(dir, "scrollback").at(-1)?.end ?? 0;
}

/** Yields the bytes between the offsets `from` and `to`, in chunks. Calls `onGap` first if `from` has been deleted. */
export function* readScrollback(dir: string, from: number, to: number, onGap?: () => void): Generator<Buffer> {
  // Open all segments now, so that a rotation cannot delete one before a slow consumer reads it.
  const openSegments = listSegments(dir, "scrollback").flatMap((segment) => {
    const fd = segment.end > from && segment.start < to ? openForReading(segment.path) : undefined;
    return fd === undefined ? [] : { ...segment, fd };
  });
  try {
    if ((openSegments[0]?.start ?? to) > from) onGap?.();
    for (const { fd, start, end } of openSegments) {
      const stop = Math.min(to, end);
      for (let offset = Math.max(from, start); offset < stop; offset += CHUNK_BYTES)
        yield readBytesAt(fd, offset - start, Math.min(CHUNK_BYTES, stop - offset));
    }
  } finally {
    for (const { fd } of openSegments) closeSync(fd);
  }
}

/** Returns the offset after the line break that has `lineBreakCount` more between it and `to`. Reads backwards. */
export function findLastLinesOffset(dir: string, to: number, lineBreakCount: number): number {
  let remainingCount = lineBreakCount;
  for (const { path, start, end } of listSegments(dir, "scrollback").reverse()) {
    for (let stop = Math.min(to, end); stop > start; stop -= CHUNK_BYTES) {
      const from = Math.max(start, stop - CHUNK_BYTES);
      const bytes = readRange(path, from - start, stop - from);
      for (let i = bytes.length - 1; i >= 0; i--)
        if (bytes[i] === NEWLINE && remainingCount-- === 0) return from + i + 1;
    }
  }
  return 0;
}
