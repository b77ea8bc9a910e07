// The interface that both PTY backends implement: node-pty's addon and Bun.Terminal.
import type { Env } from "./exec.ts";

export interface PtyOptions {
  cwd: string;
  /** The complete environment. */
  env: Env;
  cols: number;
  rows: number;
  /** No more output is read while this runs, which applies backpressure to the program. */
  onData(bytes: Uint8Array): void;
}

export interface PtyBackendOptions extends PtyOptions {
  onExit(code: number): void;
  onEnd(): void;
}

export interface PtyBackend {
  readonly pid: number;
  write(bytes: Uint8Array): void;
  getBacklogBytes(): number;
  resize(cols: number, rows: number): void;
  close(): void;
}
