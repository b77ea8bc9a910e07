import { and, eq, inArray, sql } from "drizzle-orm";
import { attempts, jobs, locks } from "../../db/schema/jobs.ts";
import { cachePreparedQuery, type Store } from "../../db/store.ts";
import { GitmootError } from "../../platform/errors.ts";
import { isProcessAlive, type ProcessId } from "../../platform/identity.ts";
import type { Context, Job } from "../context.ts";
import { recordEvent } from "../event-log.ts";

const lockByKeyQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(locks)
    .where(eq(locks.key, sql.placeholder("key")))
    .prepare(),
);
const deleteAttemptLocksQuery = cachePreparedQuery((db) =>
  db
    .delete(locks)
    .where(eq(locks.attemptId, sql.placeholder("id")))
    .returning({ key: locks.key })
    .prepare(),
);

export function getConversationLockKey(runtime: string, ref: string): string {
  return `runtime:${runtime}:${ref}`;
}

export function isConversationLockKey(key: string): boolean {
  return key.startsWith("runtime:");
}

/** An attempt's lock is held until the attempt ends, whichever process owns it; a process's lock, until it exits. */
export function isLockHeld(store: Store, key: string): boolean {
  const lock = lockByKeyQuery(store).get({ key });
  return lock !== undefined && (lock.process === null || isProcessAlive(lock.process));
}

function upsertLock(store: Store, key: string, holder: { attemptId: number | null; process: string | null }): void {
  store.db
    .insert(locks)
    .values({ key, ...holder })
    .onConflictDoUpdate({ target: locks.key, set: holder })
    .run();
}

/** Call it in the transaction that found the keys free. */
export function acquireLocks(ctx: Context, job: Job, attemptId: number, keys: string[]): void {
  for (const key of keys) {
    upsertLock(ctx, key, { attemptId, process: null });
    if (isConversationLockKey(key)) recordEvent(ctx, job, "runtime_lock_acquired", key);
  }
}

export function releaseLocks(ctx: Context, job: Job, attemptId: number): void {
  for (const { key } of deleteAttemptLocksQuery(ctx).all({ id: attemptId })) {
    if (isConversationLockKey(key)) recordEvent(ctx, job, "runtime_lock_released", key);
  }
}

/** Locks a conversation against jobs while the process `holder` is alive. */
export function lockConversation(store: Store, runtime: string, ref: string, holder: ProcessId): void {
  const key = getConversationLockKey(runtime, ref);
  store.write(() => {
    if (isLockHeld(store, key)) {
      throw new GitmootError(`conversation ${ref} is in use`, "wait for its job or session to end");
    }
    upsertLock(store, key, { attemptId: null, process: holder });
  });
}

/** Whether one of `owner`'s jobs waits for a lock that this job holds, or for an instance of its type. */
export function isBlockingOwner(store: Store, job: Job, owner: ProcessId): boolean {
  const heldKeys = store.db
    .select({ key: locks.key })
    .from(locks)
    .innerJoin(attempts, eq(attempts.id, locks.attemptId))
    .where(eq(attempts.jobId, job.id))
    .all()
    .map(({ key }) => key);
  if (job.assignee.kind === "type") heldKeys.push(`type:${job.assignee.type}`);
  const waiting = and(eq(jobs.state, "queued"), eq(jobs.owner, owner), inArray(jobs.waitCondition, heldKeys));
  return store.db.select({ seq: jobs.seq }).from(jobs).where(waiting).get() !== undefined;
}
