import { DatabaseSync } from "node:sqlite";
import { getProcessScope } from "./process-scope.ts";
import { pollUntil } from "./wait.ts";

export type ReleaseLock = () => void;

// Keeps the handles reachable, because a garbage-collected handle releases its lock.
const lockHandles = new Set<DatabaseSync>();

/**
 * Tries to acquire an inter-process lock, which the OS releases when the process exits. It uses SQLite, as neither Bun
 * nor Deno has a portable flock. Never open `path` in any other way: closing that descriptor would release the lock.
 */
export function tryAcquireFileLock(path: string): ReleaseLock | undefined {
  const db = new DatabaseSync(path);
  try {
    db.exec("pragma busy_timeout = 0; pragma journal_mode = off; begin exclusive");
  } catch (error) {
    db.close();
    if (/locked|busy/i.test(String(error))) return undefined;
    throw error;
  }
  lockHandles.add(db);
  return () => {
    if (lockHandles.delete(db)) db.close();
  };
}

const queues = new Map<string, Promise<unknown>>();

/** Runs `callback` with the lock on `path`. Callers in this process wait in a FIFO queue, without polling. */
export function withFileLock<T>(path: string, callback: () => Promise<T>): Promise<T> {
  const scope = getProcessScope();
  const result = (queues.get(path) ?? Promise.resolve()).then(async () => {
    const tryAcquire = (): ReleaseLock | undefined => {
      const releaseLock = tryAcquireFileLock(path);
      // The holder may be another process whose git command hangs.
      if (!releaseLock && scope?.isDisposable) scope.signal.throwIfAborted();
      return releaseLock;
    };
    const release = await pollUntil(tryAcquire, { maxIntervalMs: 20 });
    try {
      return await callback();
    } finally {
      release?.();
    }
  });
  queues.set(
    path,
    result.catch(() => {}),
  );
  return result;
}
