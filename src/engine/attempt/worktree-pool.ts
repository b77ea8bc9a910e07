// The pool of reusable worktrees in which attempts run.
import { uptime } from "node:os";
import { basename, join } from "node:path";
import { and, desc, eq, isNull, sql } from "drizzle-orm";
import { insertRow, updateRows } from "../../db/rows.ts";
import { worktrees } from "../../db/schema/jobs.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import { getCheckoutRefs } from "../../git/checkout-refs.ts";
import { type Clone, ensureCommit, locateClone } from "../../git/clone.ts";
import { addForkWorktree } from "../../git/fork.ts";
import { isWorktreeLinked } from "../../git/repair.ts";
import { clearSetupState, undoSetup } from "../../git/setup-files.ts";
import { syncShallowCommits } from "../../git/shallow.ts";
import * as trees from "../../git/worktree.ts";
import { describeError } from "../../platform/errors.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import { AGENT_CONFIG_PATHS } from "../../runtimes/config-paths.ts";
import type { Attempt, Context, Job } from "../context.ts";
import { recordEvent } from "../event-log.ts";
import { getJob } from "../graph/queries.ts";
import { getAttemptDirectory } from "./paths.ts";

type WorktreeRow = typeof worktrees.$inferSelect;

const [id, sha] = [sql.placeholder("id"), sql.placeholder("sha")];
const worktreeByAttemptQuery = cachePreparedQuery((db) =>
  db.select().from(worktrees).where(eq(worktrees.attemptId, id)).prepare(),
);
const idleWorktreeQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(worktrees)
    .where(and(eq(worktrees.repo, sql.placeholder("repo")), isNull(worktrees.attemptId)))
    .orderBy(desc(eq(worktrees.sha, sha)), desc(worktrees.usedAt))
    .limit(1)
    .prepare(),
);

/** Distinguishes the pool's worktrees from those of tasks and runs, which are in the same directory. */
export function isPooledWorktree(worktreeName: string): boolean {
  return /^(pool|fork)-[0-9a-f]{8}$/.test(worktreeName);
}

export function isForkWorktree(worktreeName: string): boolean {
  return worktreeName.startsWith("fork-");
}

/** This process's pending releases, by clone directory. Waiting for one is faster than checking out a new worktree. */
const pendingReleases = new Map<string, Set<Promise<unknown>>>();

/**
 * Assigns an idle row to `attempt`, or a new one if `canCreate`, and sets its `sha` to `commit`. Returns the row with
 * its previous `sha`.
 */
function reserveWorktreeRow(
  ctx: Context,
  job: Job,
  attempt: Attempt,
  commit: string,
  canCreate: boolean,
): WorktreeRow | undefined {
  return ctx.runTransactionWithoutFsync(() => {
    const reservation = { attemptId: attempt.id, sha: commit, usedAt: Date.now() };
    const idle = job.forkBase ? undefined : idleWorktreeQuery(ctx).get({ repo: job.repo, sha: commit });
    if (idle) updateRows(ctx, worktrees, { name: idle.name }, reservation);
    if (idle || !canCreate) return idle;
    const row = { name: `${job.forkBase ? "fork" : "pool"}-${generateRandomHex(8)}`, repo: job.repo, ...reservation };
    insertRow(ctx, worktrees, row);
    return { ...row, sha: null };
  });
}

export async function acquireWorktree(
  ctx: Context,
  clone: Clone,
  job: Job,
  attempt: Attempt,
  commit: string,
): Promise<trees.Worktree> {
  const reservedRow = worktreeByAttemptQuery(ctx).get({ id: attempt.id });
  let row: WorktreeRow | undefined = reservedRow && { ...reservedRow, sha: null };
  while (!row) {
    const releases = job.forkBase ? [] : [...(pendingReleases.get(clone.dir) ?? [])];
    row = reserveWorktreeRow(ctx, job, attempt, commit, releases.length === 0);
    if (!row) await Promise.race(releases);
  }
  const worktree = trees.locateWorktree(clone, row.name);
  await ensureCommitCheckedOut(clone, job, worktree, row, commit);
  return worktree;
}

/** `previousRow` describes what `worktree` contained when it was released. */
async function ensureCommitCheckedOut(
  clone: Clone,
  job: Job,
  worktree: trees.Worktree,
  previousRow: WorktreeRow,
  commit: string,
): Promise<void> {
  const previousSha = isWorktreeLinked(worktree) ? previousRow.sha : null;
  // A job on a PR gets the PR's base branch instead, together with its diff.
  const checkoutRefs = job.pr ? undefined : await getCheckoutRefs(clone);
  const hadOtherSettings = previousSha !== null && (await trees.resetRepository(worktree, checkoutRefs));
  // After a power failure, neither the row nor the files are guaranteed to have reached the disk.
  const isClean = !hadOtherSettings && previousRow.usedAt > Date.now() - uptime() * 1000;
  if (isClean && previousSha === commit) return;
  // The reset may remove files that `setup` created.
  if (hadOtherSettings) clearSetupState(worktree);
  await ensureCommit(clone, commit, job.pr);
  if (job.forkBase) {
    await ensureCommit(clone, job.forkBase);
    await addForkWorktree(worktree, commit, job.forkBase, AGENT_CONFIG_PATHS);
  } else if (previousSha) {
    await syncShallowCommits(worktree);
    const moved = isClean ? trees.moveWorktree(worktree, previousSha, commit) : trees.resetWorktree(worktree, commit);
    await moved.catch(() => trees.addWorktree(worktree, commit));
  } else {
    await trees.addWorktree(worktree, commit);
  }
  if (checkoutRefs) trees.setInitialRefs(worktree, checkoutRefs);
}

/**
 * Records that a pooled worktree's changes were committed as `commit`, so that they are not saved as leftover changes.
 */
export function recordWorktreeCommit(ctx: Context, { path }: trees.Worktree, commit: string): void {
  updateRows(ctx, worktrees, { name: basename(path) }, { sha: commit });
}

/** Saves the agent's leftover changes as a patch and resets to `commit`. Returns whether `worktree` can be reused. */
async function cleanWorktree(
  ctx: Context,
  job: Job,
  attempt: Attempt,
  worktree: trees.Worktree,
  commit: string,
): Promise<boolean> {
  if (await trees.isWorktreeClean(worktree, commit)) return true;
  // If the changes made by `setup` cannot be undone, the patch contains them as well as the agent's.
  await undoSetup(worktree).catch(() => {});
  const patch = join(getAttemptDirectory(ctx.home, attempt), "changes.patch");
  if (await trees.savePatch(worktree, commit, patch)) {
    recordEvent(ctx, getJob(ctx, job.id), "changes_saved", `changes left in the worktree are saved in ${patch}`);
  }
  clearSetupState(worktree);
  await trees.resetWorktree(worktree, commit).catch(() => {});
  return trees.isWorktreeClean(worktree, commit);
}

/** Cleans the attempt's worktree, if it has one. `onRelease` runs in the transaction that returns it to the pool. */
export function releaseWorktree(ctx: Context, job: Job, attempt: Attempt, onRelease: () => unknown): Promise<void> {
  const row = worktreeByAttemptQuery(ctx).get({ id: attempt.id });
  if (!row) return Promise.resolve(void ctx.runTransactionWithoutFsync(onRelease));
  const clone = locateClone(ctx.home, { name: row.repo, path: "" });
  const pending = pendingReleases.getOrInsertComputed(clone.dir, () => new Set());
  const release = (async () => {
    const worktree = trees.locateWorktree(clone, row.name);
    const reusable =
      attempt.environment &&
      !isForkWorktree(row.name) &&
      row.sha !== null &&
      (await cleanWorktree(ctx, job, attempt, worktree, row.sha));
    // Files that cannot be removed, such as a container's, must not block the release. `pruneWorktrees` retries.
    if (!reusable) await trees.removeWorktree(worktree).catch((error) => ctx.log("warn", describeError(error)));
    ctx.runTransactionWithoutFsync(() => {
      if (reusable) updateRows(ctx, worktrees, { name: row.name }, { attemptId: null, usedAt: Date.now() });
      else ctx.db.delete(worktrees).where(eq(worktrees.name, row.name)).run();
      onRelease();
    });
  })();
  const settledRelease: Promise<unknown> = release.catch(() => {}).then(() => pending.delete(settledRelease));
  pending.add(settledRelease);
  return release;
}
