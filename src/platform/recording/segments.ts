// An append-only byte stream of which only the end is retained, in files named `<kind>-<offset of the first byte>`.
import {
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  openSync,
  readdirSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";

export interface Segment {
  path: string;
  start: number;
  end: number;
}

/** Oldest first. */
export function listSegments(dir: string, kind: string): Segment[] {
  return readdirSync(dir)
    .filter((name) => name.startsWith(`${kind}-`))
    .map((name) => {
      const path = join(dir, name);
      const start = Number(name.slice(kind.length + 1));
      return { path, start, end: start + (statSync(path, { throwIfNoEntry: false })?.size ?? 0) };
    })
    .sort((a, b) => a.start - b.start);
}

const BUFFER_BYTES = 1 << 18;

/** A buffered writer. A failed write, for example on a full disk, discards the buffered bytes and does not throw. */
export class SegmentWriter {
  /** Callers may write to it directly: call `reserve`, write at `usedBytes`, then increase `usedBytes`. */
  buffer: Buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  usedBytes = 0;
  private readonly dir: string;
  private readonly kind: string;
  private start: number;
  private fd: number;
  private writtenBytes: number;
  private fileSize: number;

  constructor(dir: string, kind: string) {
    this.dir = dir;
    this.kind = kind;
    this.start = listSegments(dir, kind).at(-1)?.start ?? 0;
    this.fd = this.open(this.start);
    this.writtenBytes = fstatSync(this.fd).size;
    this.fileSize = this.writtenBytes;
  }

  /** Bytes in the current segment. */
  get size(): number {
    return this.writtenBytes + this.usedBytes;
  }

  get offset(): number {
    return this.start + this.size;
  }

  reserve(length: number): void {
    if (this.usedBytes + length <= this.buffer.length) return;
    this.flush();
    if (length > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(length);
  }

  append(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.buffer.set(bytes, this.usedBytes);
    this.usedBytes += bytes.length;
  }

  /** Writes the buffer, then `temporarySuffix`, which the next flush overwrites. */
  flush(temporarySuffix = ""): void {
    const pending = this.buffer.subarray(0, this.usedBytes);
    const bytes = temporarySuffix ? Buffer.concat([pending, Buffer.from(temporarySuffix)]) : pending;
    this.usedBytes = 0;
    try {
      if (writeSync(this.fd, bytes, 0, bytes.length, this.writtenBytes) < bytes.length) return;
      const end = this.writtenBytes + bytes.length;
      this.writtenBytes += pending.length;
      if (end < this.fileSize) ftruncateSync(this.fd, end);
      this.fileSize = end;
    } catch {}
  }

  /** Starts a new segment, and deletes those that contain none of the last `retainedBytes` bytes. */
  rotate(retainedBytes: number): void {
    this.flush();
    const start = this.offset;
    try {
      const fd = this.open(start);
      closeSync(this.fd);
      Object.assign(this, { fd, start, writtenBytes: 0, fileSize: 0 });
      for (const old of listSegments(this.dir, this.kind)) if (old.end <= start - retainedBytes) rmSync(old.path);
    } catch {}
  }

  private open(start: number): number {
    return openSync(join(this.dir, `${this.kind}-${start}`), constants.O_WRONLY | constants.O_CREAT, 0o600);
  }
}
