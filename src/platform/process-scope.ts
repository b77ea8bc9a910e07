// Ties the programs that an operation runs to that operation, without a parameter on every function in between.
import type { AsyncLocalStorage } from "node:async_hooks";

export interface ProcessScope {
  /** Aborting it terminates the interruptible programs, and makes their calls throw its reason. */
  signal: AbortSignal;
  /** Whether the operation's files are discarded after an abort, which makes every git command interruptible. */
  isDisposable: boolean;
  /** The file that records the running process trees, so that the next owner can terminate them after a crash. */
  recordPath: string;
}

let storage: AsyncLocalStorage<{ scope: ProcessScope | undefined } | undefined> | undefined;

/** Makes `scope` the current scope of `operation` and of everything that it awaits. */
export async function runInProcessScope<T>(scope: ProcessScope, operation: () => Promise<T>): Promise<T> {
  storage ??= new (process.getBuiltinModule("node:async_hooks").AsyncLocalStorage)();
  const state: { scope: ProcessScope | undefined } = { scope };
  try {
    return await storage.run(state, operation);
  } finally {
    // A timer that `operation` has set keeps its asynchronous context.
    state.scope = undefined;
  }
}

/** Runs `callback` without a scope. Use it to start work that is shared with other operations. */
export function runOutsideProcessScope<T>(callback: () => T): T {
  return storage ? storage.run(undefined, callback) : callback();
}

export function getProcessScope(): ProcessScope | undefined {
  return storage?.getStore()?.scope;
}
