// A recording: raw output with timestamps. It is stored as binary frames, which need no encoding.
import { readRange } from "../files.ts";
import { listSegments, SegmentWriter } from "./segments.ts";

const SEGMENT_BYTES = 16 << 20;
/** A kind byte, the time as a double, and a 32-bit length. */
const HEADER_BYTES = 13;
const OUTPUT_FRAME = 0;
export const RESIZE_FRAME = 1;
/** Starts a segment, so that it can be replayed after the earlier segments are deleted. */
const SNAPSHOT = 2;

interface SnapshotSource {
  cols: number;
  rows: number;
  createSnapshot(): Uint8Array;
}

export class Recording {
  private readonly log: SegmentWriter;
  private readonly screen: SnapshotSource;

  constructor(dir: string, screen: SnapshotSource) {
    this.log = new SegmentWriter(dir, "recording");
    this.screen = screen;
    const resumed = this.log.offset > 0;
    // Starting a new segment also isolates any incomplete frame written by a killed process.
    this.log.rotate(SEGMENT_BYTES);
    this.recordResize();
    if (resumed) this.appendFrame(OUTPUT_FRAME, Buffer.from("\x1bc"));
  }

  /** Call after `bytes` have been written to the screen. */
  recordOutput(bytes: Uint8Array): void {
    this.appendFrame(OUTPUT_FRAME, bytes);
    if (this.log.size < SEGMENT_BYTES) return;
    this.log.rotate(SEGMENT_BYTES);
    this.recordResize();
    this.appendFrame(SNAPSHOT, this.screen.createSnapshot());
  }

  recordResize(): void {
    this.appendFrame(RESIZE_FRAME, Buffer.from(`${this.screen.cols}x${this.screen.rows}`));
  }

  save(): void {
    this.log.flush();
  }

  private appendFrame(kind: number, bytes: Uint8Array): void {
    const { log } = this;
    log.reserve(HEADER_BYTES + bytes.length);
    log.buffer[log.usedBytes] = kind;
    log.buffer.writeDoubleBE(Date.now(), log.usedBytes + 1);
    log.buffer.writeUInt32BE(bytes.length, log.usedBytes + 9);
    log.usedBytes += HEADER_BYTES;
    log.append(bytes);
  }
}

/** Yields the retained frames, oldest first. An incomplete frame ends its segment. */
export function* readFrames(dir: string): Generator<{ kind: number | undefined; time: number; bytes: Buffer }> {
  for (const [index, { path, start, end }] of listSegments(dir, "recording").entries()) {
    const file = readRange(path, 0, end - start);
    for (let offset = 0; offset + HEADER_BYTES <= file.length;) {
      const nextOffset = offset + HEADER_BYTES + file.readUInt32BE(offset + 9);
      if (nextOffset > file.length) break;
      const frame = {
        kind: file[offset],
        time: file.readDoubleBE(offset + 1),
        bytes: file.subarray(offset + HEADER_BYTES, nextOffset),
      };
      // After a power failure, a file can end with zeros in place of its last writes.
      if (frame.time === 0) break;
      if (frame.kind !== SNAPSHOT || index === 0) yield frame;
      offset = nextOffset;
    }
  }
}
