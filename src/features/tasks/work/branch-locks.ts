// Branch locks: one agent at a time owns a task's branch, from its first job until the task ends.

import { and, eq, type SQL } from "drizzle-orm";
import { type BranchLock, branchLocks, type Task } from "../../../db/schema/tasks.ts";
import type { Store } from "../../../db/store.ts";
import { type Context, publishEvent } from "../../../engine/index.ts";
import { GitmootError } from "../../../platform/errors.ts";
import { quoteShellWord } from "../../../platform/exec.ts";
import { isSameName } from "../../../platform/text.ts";

type BranchKey = Pick<Task, "repo" | "branch">;

function matchBranchLock({ repo, branch }: BranchKey): SQL | undefined {
  return and(eq(branchLocks.repo, repo), eq(branchLocks.branch, branch));
}

export function findBranchLock(store: Store, branch: BranchKey): BranchLock | undefined {
  return store.db.select().from(branchLocks).where(matchBranchLock(branch)).get();
}

export function getBranchLock(store: Store, branchKey: BranchKey): BranchLock {
  const lock = findBranchLock(store, branchKey);
  if (!lock)
    throw new GitmootError(`${branchKey.repo} has no lock on ${branchKey.branch}`, "gitmoot lock list shows them");
  return lock;
}

/** Throws unless the branch is unlocked or its lock is owned by one of `agents`. */
export function checkBranchLock(store: Store, branchKey: BranchKey, agents: string[]): void {
  const lock = findBranchLock(store, branchKey);
  if (!lock || agents.some((agent) => isSameName(agent, lock.owner))) return;
  const { repo, branch, owner } = lock;
  const release = `gitmoot lock release ${repo} ${quoteShellWord(branch)} --owner ${owner}`;
  throw new GitmootError(`branch ${branch} is locked by ${owner}`, `give the work to ${owner}, or run ${release}`);
}

/** Does nothing if the branch is already locked. */
export function acquireBranchLock(ctx: Context, { repo, branch, id }: Task, owner: string): void {
  if (findBranchLock(ctx, { repo, branch })) return;
  const lock = { repo, branch, owner, taskId: id, since: Date.now() };
  ctx.db.insert(branchLocks).values(lock).run();
  publishEvent(ctx, { type: "branch_lock_changed", lock, kind: "acquired", message: `for task ${id}` });
}

export function deleteBranchLock(
  ctx: Context,
  lock: BranchLock,
  kind: "released" | "force_released",
  message: string,
): void {
  ctx.db.delete(branchLocks).where(matchBranchLock(lock)).run();
  publishEvent(ctx, { type: "branch_lock_changed", lock, kind, message });
}

/** Releases a lock at a user's request. If `owner` is undefined, the release is forced. */
export function releaseBranchLock(ctx: Context, branch: BranchKey, owner: string | undefined): BranchLock {
  return ctx.write(() => {
    const lock = getBranchLock(ctx, branch);
    if (owner !== undefined && !isSameName(owner, lock.owner)) {
      const next = `pass --owner ${lock.owner}, or --force`;
      throw new GitmootError(`the lock on ${lock.branch} is owned by ${lock.owner}, not ${owner}`, next);
    }
    deleteBranchLock(ctx, lock, owner === undefined ? "force_released" : "released", "by gitmoot lock release");
    return lock;
  });
}
