// node-pty's native addon with our own I/O: its JavaScript wrapper loses output on Bun and cannot write on Deno.
import { closeSync, writeSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { loadLibc, setCloseOnExec } from "./deno-libc.ts";
import { getErrorCode } from "./errors.ts";
import type { PtyBackend, PtyBackendOptions } from "./pty-backend.ts";
import loadEmbedded from "./pty-native.cjs";

export interface Addon {
  fork(
    ...args: [
      file: string,
      args: string[],
      env: string[],
      cwd: string,
      cols: number,
      rows: number,
      uid: number,
      gid: number,
      utf8: boolean,
      helper: string,
      onExit: (code: number, signal: number) => void,
    ]
  ): { fd: number; pid: number };
  resize(fd: number, cols: number, rows: number, xPixels: number, yPixels: number): void;
}

/** The PTY's master side, in non-blocking mode. */
interface PtyMaster {
  /** Returns the number of bytes written, which is 0 when the terminal's input buffer is full. */
  write(bytes: Uint8Array): number;
  close(): void;
}

const isMacOs = process.platform === "darwin";

function getMacPrebuildPath(file: string): string {
  return fileURLToPath(import.meta.resolve(`node-pty/prebuilds/darwin-${process.arch}/${file}`));
}

export function loadAddon(): Addon {
  if (!isMacOs || typeof Bun !== "undefined") return loadEmbedded() as Addon;
  return process.getBuiltinModule("node:module").createRequire(import.meta.url)(getMacPrebuildPath("pty.node"));
}

/**
 * While output is available, Bun's reads resolve without yielding to the event loop, which starves input and timers.
 */
const MAX_READING_MS = 10;

function openMasterOnBun(fd: number, { onData, onEnd }: PtyBackendOptions): PtyMaster {
  const reader = Bun.file(fd).stream().getReader();
  // Linux reports the end of a PTY as EIO.
  const readChunk = (): Promise<Uint8Array | undefined> =>
    reader.read().then(
      ({ value }) => value,
      () => undefined,
    );
  const readLoop = (async () => {
    let lastYieldAt = performance.now();
    for (let bytes = await readChunk(); bytes; bytes = await readChunk()) {
      onData(bytes);
      if (performance.now() - lastYieldAt < MAX_READING_MS) continue;
      await new Promise(setImmediate);
      lastYieldAt = performance.now();
    }
    onEnd();
  })();
  return {
    write(bytes) {
      try {
        return writeSync(fd, bytes);
      } catch (error) {
        return getErrorCode(error) === "EAGAIN" ? 0 : bytes.length;
      }
    },
    close() {
      reader.cancel().catch(() => {});
      readLoop.then(() => closeSync(fd));
    },
  };
}

function openMasterOnDeno(fd: number, { onData, onEnd }: PtyBackendOptions): PtyMaster {
  // Otherwise later children inherit the master.
  setCloseOnExec(fd);
  const stream = new (process.getBuiltinModule("node:tty").ReadStream)(fd);
  let readingSinceMs = performance.now();
  function resumeReading(): void {
    readingSinceMs = performance.now();
    stream.resume();
  }
  // Deno reads for as long as there is data, so a program that never stops printing would starve the runner's socket.
  function handleData(bytes: Buffer): void {
    onData(bytes);
    if (performance.now() - readingSinceMs < MAX_READING_MS) return;
    stream.pause();
    setImmediate(resumeReading);
  }
  stream.on("data", handleData).on("error", onEnd).on("end", onEnd);
  return {
    // Deno's fs rejects descriptors that it did not open, and its tty stream hangs on a large write.
    write: (bytes) => Math.max(0, Number(loadLibc().write(fd, bytes, BigInt(bytes.length)))),
    close: () => void stream.destroy(),
  };
}

const MAX_RETRY_MS = 50;

export function spawnWithAddon(
  addon: Addon,
  [file = "", ...args]: readonly string[],
  options: PtyBackendOptions,
): PtyBackend {
  const { cwd, cols, rows } = options;
  const env = Object.entries(options.env).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
  const helper = isMacOs ? getMacPrebuildPath("spawn-helper") : "";
  const { fd, pid } = addon.fork(file, args, env, cwd, cols, rows, -1, -1, true, helper, (code, signal) =>
    options.onExit(signal ? 128 + signal : code),
  );
  const master = (typeof Bun === "undefined" ? openMasterOnDeno : openMasterOnBun)(fd, options);
  const queue: Uint8Array[] = [];
  let backlogBytes = 0;
  let retryTimer: ReturnType<typeof setTimeout> | undefined;

  // Neither Bun nor Deno reports when a PTY is writable again, so the write is retried with exponential backoff.
  function drainQueue(initialDelayMs: number): void {
    let delayMs = initialDelayMs;
    for (let bytes = queue[0]; bytes; bytes = queue[0]) {
      const writtenCount = master.write(bytes);
      if (writtenCount === 0) {
        retryTimer = setTimeout(drainQueue, delayMs, Math.min(delayMs * 2, MAX_RETRY_MS));
        return;
      }
      delayMs = 1;
      backlogBytes -= writtenCount;
      if (writtenCount < bytes.length) queue[0] = bytes.subarray(writtenCount);
      else queue.shift();
    }
  }

  return {
    pid,
    write(bytes) {
      backlogBytes += bytes.length;
      if (queue.push(bytes) === 1) drainQueue(1);
    },
    getBacklogBytes: () => backlogBytes,
    resize: (newCols, newRows) => addon.resize(fd, newCols, newRows, 0, 0),
    close() {
      clearTimeout(retryTimer);
      master.close();
    },
  };
}
