// Keeps the disk usage of old attempts, idle worktrees and clones within a budget.
import { existsSync } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { and, isNotNull, isNull, lt } from "drizzle-orm";
import { attempts, worktrees } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import { type Clone, getClonesDirectory } from "../../git/clone.ts";
import { collectGarbageIfDue } from "../../git/gc.ts";
import { repairGitFile } from "../../git/repair.ts";
import { locateWorktree, removeWorktree } from "../../git/worktree.ts";
import { getAttemptsRootDirectory } from "./paths.ts";
import { isPooledWorktree } from "./worktree-pool.ts";

const DAY_MS = 86_400_000;
export const DISK_BUDGET = { attempts: 5000, bytes: 1 << 30, maxAgeMs: 30 * DAY_MS, worktreeIdleMs: 3 * DAY_MS };
/** The minimum disk space of a file on most file systems. */
const BLOCK_BYTES = 4096;

const listIdsDescending = async (dir: string): Promise<number[]> =>
  (await readdir(dir).catch(() => []))
    .map(Number)
    .filter(Number.isInteger)
    .sort((a, b) => b - a);

/** The directory of an ended attempt never changes, so its size is measured once. */
const sizeCache = new Map<string, { bytes: number; at: number }>();

async function measureDirectory(dir: string): Promise<{ bytes: number; at: number }> {
  const files = await readdir(dir, { recursive: true });
  const sizes = await Promise.all(
    files.map(async (file) => (await stat(join(dir, file)).catch(() => undefined))?.size ?? 0),
  );
  return { bytes: sizes.reduce((sum, size) => sum + Math.max(size, BLOCK_BYTES), 0), at: (await stat(dir)).mtimeMs };
}

export async function pruneAttempts(store: Store, budget = DISK_BUDGET): Promise<void> {
  const root = getAttemptsRootDirectory(store.home);
  let [keptCount, keptBytes] = [0, 0];
  const groups = await listIdsDescending(root);
  for (const group of groups) {
    const ids = await listIdsDescending(join(root, String(group)));
    // Queried after the listing, so that an attempt that starts in between is either not in `ids` or in `liveAttempts`.
    const liveAttempts = store.db.select({ id: attempts.id }).from(attempts).where(isNotNull(attempts.owner)).all();
    const endedIds = ids.filter((id) => !liveAttempts.some((attempt) => attempt.id === id));
    for (const id of endedIds) {
      const dir = join(root, String(group), String(id));
      const size = keptCount < budget.attempts ? (sizeCache.get(dir) ?? (await measureDirectory(dir))) : undefined;
      // Only the attempt that exceeds the budget is removed: one huge output must not evict every older attempt.
      const isWithinBudget = size !== undefined && keptBytes + size.bytes <= budget.bytes;
      // The newest attempt is kept regardless of its size, because it is the most likely to be read.
      if (size && (isWithinBudget || keptCount === 0) && Date.now() - size.at < budget.maxAgeMs) {
        sizeCache.set(dir, size);
        keptCount++;
        if (isWithinBudget) keptBytes += size.bytes;
      } else {
        sizeCache.delete(dir);
        await rm(dir, { recursive: true, force: true });
      }
    }
    if (ids.length === 0 && liveAttempts.length === 0 && group !== groups[0])
      await rm(join(root, String(group)), { recursive: true });
  }
}

/** Lists every clone on disk, including those of removed and unregistered repos. */
async function listClones({ home }: Store): Promise<Clone[]> {
  const dirs = (await readdir(getClonesDirectory(home)).catch(() => [])).map((name) =>
    join(getClonesDirectory(home), name),
  );
  return dirs
    .map((dir) => ({ source: { name: "", path: "" }, dir, gitDir: join(dir, "git") }))
    .filter(({ gitDir }) => existsSync(gitDir));
}

/** Runs every one of `operations` sequentially, even after a failure, and then throws the first error. */
async function runAllSequentially(operations: (() => Promise<void>)[]): Promise<void> {
  const errors: unknown[] = [];
  for (const operation of operations) await operation().catch((error) => errors.push(error));
  if (errors.length > 0) throw errors[0];
}

/** Deletes the rows of worktrees idle for longer than `budget.worktreeIdleMs`, then each pool directory with no row. */
export async function pruneWorktrees(store: Store, budget = DISK_BUDGET): Promise<void> {
  const stale = and(isNull(worktrees.attemptId), lt(worktrees.usedAt, Date.now() - budget.worktreeIdleMs));
  store.write(() => store.db.delete(worktrees).where(stale).run());
  const removals: (() => Promise<void>)[] = [];
  for (const clone of await listClones(store)) {
    const names = (await readdir(join(clone.dir, "trees")).catch(() => [])).filter(isPooledWorktree);
    // A row is inserted before its directory is created, so a query after the listing cannot miss it.
    const storedNames = new Set(
      store.db
        .select()
        .from(worktrees)
        .all()
        .map(({ name }) => name),
    );
    for (const name of names)
      if (!storedNames.has(name)) removals.push(() => removeWorktree(locateWorktree(clone, name)));
  }
  await runAllSequentially(removals);
}

async function maintainClone(clone: Clone): Promise<void> {
  // A job repairs its own worktree, but a person may enter one that no job has opened since the home was moved.
  for (const name of await readdir(join(clone.dir, "trees")).catch(() => []))
    repairGitFile(locateWorktree(clone, name));
  await collectGarbageIfDue(clone);
}

export async function pruneClones(store: Store): Promise<void> {
  await runAllSequentially((await listClones(store)).map((clone) => () => maintainClone(clone)));
}
