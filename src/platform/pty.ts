import { describeError, GitmootError } from "./errors.ts";
import { type Addon, loadAddon, spawnWithAddon } from "./pty-addon.ts";
import type { PtyBackend, PtyBackendOptions, PtyOptions } from "./pty-backend.ts";

export interface Pty {
  /** The process is the leader of its own session and process group. */
  readonly pid: number;
  readonly backend: "node-pty" | "Bun.Terminal";
  /** Resolves to the exit status (128 + N for signal N) after all output has been delivered. */
  readonly exited: Promise<number>;
  /** Never blocks: data that does not fit in the terminal's input buffer is queued. */
  write(data: string | Uint8Array): void;
  /** Returns the number of queued bytes. With Bun.Terminal, it is the number written since the queue was last empty. */
  getBacklogBytes(): number;
  resize(cols: number, rows: number): void;
}

function spawnWithBun(argv: readonly string[], options: PtyBackendOptions): PtyBackend {
  const { cwd, env, cols, rows, onData, onEnd, onExit } = options;
  let backlogBytes = 0;
  const resetBacklog = (): void => {
    backlogBytes = 0;
  };
  const child = Bun.spawn([...argv], {
    cwd,
    env,
    terminal: { cols, rows, data: (_, bytes) => onData(bytes), drain: resetBacklog, exit: onEnd },
  });
  child.exited.then(onExit);
  return {
    pid: child.pid,
    write(bytes) {
      backlogBytes += bytes.length;
      child.terminal?.write(bytes);
    },
    getBacklogBytes: () => backlogBytes,
    resize: (newCols, newRows) => child.terminal?.resize(newCols, newRows),
    close: () => child.terminal?.close(),
  };
}

/** The addon needs glibc and libstdc++. Without them this returns undefined, and Bun.Terminal is the fallback. */
function findAddon(): Addon | undefined {
  try {
    return loadAddon();
  } catch (error) {
    if (typeof Bun !== "undefined") return undefined;
    throw new GitmootError(`cannot load node-pty: ${describeError(error)}`, "run npm ci, or use the gitmoot binary");
  }
}

/** A background child can keep the terminal open after the program exits. Output is read for this many more ticks. */
const OUTPUT_GRACE_PERIOD = { tickCount: 10, tickMs: 20 };

/** Runs a program in a new pseudo-terminal. */
export function spawnPty(argv: readonly string[], options: PtyOptions, backend?: Pty["backend"]): Pty {
  const exit = Promise.withResolvers<number>();
  const end = Promise.withResolvers<void>();
  const events = { ...options, onExit: exit.resolve, onEnd: () => end.resolve() };
  const addon = backend === "Bun.Terminal" ? undefined : findAddon();
  const child = addon ? spawnWithAddon(addon, argv, events) : spawnWithBun(argv, events);
  let isOpen = true;

  const exited = exit.promise.then(async (code) => {
    // Counts timer ticks instead of elapsed time, so that a CPU-starved process still reads the buffered output.
    let ticks = 0;
    const graceTimer = setInterval(
      () => ++ticks >= OUTPUT_GRACE_PERIOD.tickCount && end.resolve(),
      OUTPUT_GRACE_PERIOD.tickMs,
    );
    await end.promise;
    clearInterval(graceTimer);
    isOpen = false;
    child.close();
    return code;
  });

  return {
    pid: child.pid,
    backend: addon ? "node-pty" : "Bun.Terminal",
    exited,
    getBacklogBytes: child.getBacklogBytes,
    write(data) {
      if (isOpen && data.length > 0) child.write(typeof data === "string" ? Buffer.from(data) : data);
    },
    resize(cols, rows) {
      if (isOpen) child.resize(cols, rows);
    },
  };
}
