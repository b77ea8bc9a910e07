import { join } from "node:path";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import { drizzle, type NodeSQLiteDatabase } from "drizzle-orm/node-sqlite";
import { describeError, GitmootError, getErrorCode } from "../platform/errors.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";
import { runOutsideProcessScope } from "../platform/process-scope.ts";
import { applyMigrations } from "./migrate.ts";

export type Db = NodeSQLiteDatabase;

export interface Store {
  readonly home: Home;
  /** Synchronous: end a query with `.get()`, `.all()` or `.run()`. */
  readonly db: Db;
  /** Runs `callback` in a write transaction, or as part of the one that is open. `callback` must be synchronous. */
  write<T>(callback: () => T): T;
  /**
   * Like `write`, but does not fsync or notify listeners. The commit survives a process crash, but a power failure may
   * undo it: use it only for writes that recovery would repeat.
   */
  runTransactionWithoutFsync<T>(callback: () => T): T;
  /** Runs `callback` in a read transaction, so that its queries see one snapshot. */
  read<T>(callback: () => T): T;
  /**
   * Calls `listener` in a microtask after this process commits a change (`here`), and after `notifyExternalChange`
   * (`elsewhere`). Calls are coalesced, and do not say what changed. Returns a function that unsubscribes.
   */
  onChange(listener: (origin: "here" | "elsewhere") => void): () => void;
  /** Notifies listeners that another process may have committed. */
  notifyExternalChange(): void;
  close(): void;
}

const MAX_CACHED_STATEMENTS = 500;

/** Caches `client.prepare` by SQL text, because Drizzle prepares a query again on every execution. */
function cacheStatements(client: DatabaseSync): void {
  const prepare = client.prepare.bind(client);
  const cache = new Map<string, StatementSync>();
  client.prepare = (sql: string): StatementSync => {
    if (cache.size > MAX_CACHED_STATEMENTS) cache.clear();
    return cache.getOrInsertComputed(sql, prepare);
  };
}

function openDatabase(home: Home, busyTimeoutMs: number): DatabaseSync {
  const path = join(ensureStateDirectory(home), "state.db");
  // The directory may have been created by the Go gitmoot, readable by other users. SQLite gives the WAL and
  // shared-memory files the database file's mode.
  const umask = process.umask(0o077);
  const deadline = Date.now() + busyTimeoutMs;
  try {
    const client = new DatabaseSync(path);
    for (;;) {
      try {
        client.exec(`pragma busy_timeout = ${busyTimeoutMs}; pragma journal_mode = wal; pragma synchronous = full`);
        return client;
      } catch (error) {
        // The switch to WAL ignores `busy_timeout` while other processes are creating the store.
        if (!/locked/.test(String(error)) || Date.now() > deadline) throw error;
      }
    }
  } catch (error) {
    throw new GitmootError(`cannot open ${path}: ${describeError(error)}`, "check the file, or pass another --home");
  } finally {
    process.umask(umask);
  }
}

/** `busyTimeoutMs` is how long a write waits for another process to release the write lock. */
export function openStore(home: Home, busyTimeoutMs = 60_000): Store {
  const client = openDatabase(home, busyTimeoutMs);
  applyMigrations(client, home);
  cacheStatements(client);
  const db = drizzle({ client });
  const listeners = new Set<Parameters<Store["onChange"]>[0]>();
  const pendingOrigins = new Set<"here" | "elsewhere">();
  const getTotalChanges = (): number => Number(client.prepare("select total_changes() as n").get()?.n);
  let isWriting = false;

  function notifyListeners(origin: "here" | "elsewhere"): void {
    if (pendingOrigins.has(origin)) return;
    pendingOrigins.add(origin);
    queueMicrotask(() => {
      pendingOrigins.delete(origin);
      // A listener starts other jobs' work, which must not be aborted with the operation that made this change.
      for (const listener of [...listeners]) runOutsideProcessScope(() => listener(origin));
    });
  }

  function runTransaction<T>(callback: () => T): T {
    client.prepare("begin immediate").run();
    isWriting = true;
    try {
      const value = callback();
      client.prepare("commit").run();
      return value;
    } finally {
      isWriting = false;
      if (client.isTransaction) client.exec("rollback");
    }
  }

  return {
    home,
    db,
    write(callback) {
      if (isWriting) return callback();
      const before = getTotalChanges();
      const value = runTransaction(callback);
      if (getTotalChanges() !== before) notifyListeners("here");
      return value;
    },
    runTransactionWithoutFsync(callback) {
      if (isWriting) return callback();
      client.exec("pragma synchronous = normal");
      try {
        return runTransaction(callback);
      } finally {
        client.exec("pragma synchronous = full");
      }
    },
    read: (callback) => (client.isTransaction ? callback() : db.transaction(callback as () => never)),
    onChange(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    notifyExternalChange: () => notifyListeners("elsewhere"),
    close: () => client.close(),
  };
}

/** Memoizes `build` per store: for a hot query, Drizzle's building costs more than SQLite's execution. */
export function cachePreparedQuery<Query>(build: (db: Db) => Query): (store: Store) => Query {
  const queryCache = new WeakMap<Db, Query>();
  return ({ db }) => queryCache.getOrInsertComputed(db, build);
}

/** Whether `error` is temporary, such as a held write lock or a full disk, so that a later retry can succeed. */
export function isTransientSystemError(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  if (["ENOSPC", "EDQUOT", "EMFILE", "ENFILE", "EAGAIN"].includes(getErrorCode(error) ?? "")) return true;
  const isTransientSqliteError =
    getErrorCode(error) === "ERR_SQLITE_ERROR" && /locked|is full|I\/O error/.test(error.message);
  return isTransientSqliteError || isTransientSystemError(error.cause);
}
