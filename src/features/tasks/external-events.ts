// Handles external changes to a task: a new PR head, a closed or merged PR, or a dismissal.

import { and, eq, isNull } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import type { Task } from "../../db/schema/tasks.ts";
import { type Job, killTree, queueEffect } from "../../engine/index.ts";
import type { Pull } from "../../forge/forge.ts";
import type { FeatureContext } from "../context.ts";
import { getThreadOrderingKey } from "../context.ts";
import type { PullKey } from "./effect-kinds.ts";
import { DELETE_BRANCH_EFFECT } from "./effect-kinds.ts";
import { deleteMerge, scheduleMergeEvaluation } from "./merge/records.ts";
import { isJobStale, reconcileTask } from "./reconcile.ts";
import {
  abbreviateSha,
  findOpenTaskByPull,
  getTask,
  isAutomaticJob,
  listUnsettledWorkJobs,
  recordTaskEvent,
  transitionTask,
  updateTask,
} from "./records.ts";
import { deleteBranchLock, findBranchLock } from "./work/branch-locks.ts";

function listAutomaticJobs(ctx: FeatureContext, task: Task): Job[] {
  const unsettled = and(eq(jobs.taskId, task.id), isNull(jobs.outcome));
  return ctx.db.select().from(jobs).where(unsettled).all().filter(isAutomaticJob);
}

/** Cancels the queued review and fix jobs that target an older head. */
export function cancelStaleJobs(ctx: FeatureContext, task: Task): void {
  for (const job of listAutomaticJobs(ctx, task)) {
    if (job.state === "queued" && isJobStale(job, task)) killTree(ctx, job.id, "a newer head");
  }
}

/** Stores `sha` as the PR head, unless the head changed since `taskSnapshot` was read. Starts no agent. */
export function recordPullHead(ctx: FeatureContext, taskSnapshot: Task, sha: string): void {
  ctx.write(() => {
    const { pullHeadSha, publishingSha, endedAt, pr } = getTask(ctx, taskSnapshot.id);
    if (!pr || endedAt || publishingSha || pullHeadSha !== taskSnapshot.pullHeadSha || pullHeadSha === sha) return;
    const task = updateTask(ctx, taskSnapshot.id, { pullHeadSha: sha });
    recordTaskEvent(ctx, task, "head_moved", `someone else moved ${task.branch} to ${abbreviateSha(sha)}`);
    cancelStaleJobs(ctx, task);
    scheduleMergeEvaluation(ctx, task);
    reconcileTask(ctx, task.id);
  });
}

/** Cancels the task's jobs and releases its branch lock. Its worktree is removed after the jobs have exited. */
export function endTask(
  ctx: FeatureContext,
  task: Task,
  state: "merged" | "dismissed",
  reason: string,
  cleanupMode: Task["cleanupMode"] = "safely",
): void {
  const unsettledJobs = [...listUnsettledWorkJobs(ctx, task), ...listAutomaticJobs(ctx, task)];
  updateTask(ctx, task.id, { endedAt: Date.now(), cleanupMode, publishingSha: null });
  transitionTask(ctx, task.id, state, reason);
  for (const root of new Set(unsettledJobs.map(({ rootId }) => rootId)))
    killTree(ctx, root, `the end of task ${task.id}`);
  deleteMerge(ctx, task);
  const lock = findBranchLock(ctx, task);
  if (lock?.taskId === task.id) deleteBranchLock(ctx, lock, "released", `task ${task.id} is ${state}`);
}

export interface PullCloseDetails {
  /** The head that was merged; null if the PR was only closed. */
  mergedSha: string | null;
  /** A branch that gitmoot created, although this store may have no task for it. */
  ownBranch?: string;
  reason?: string;
  owner?: string | null;
}

export function handlePullClosed(
  ctx: FeatureContext,
  key: PullKey,
  { mergedSha, ownBranch, reason, owner }: PullCloseDetails,
): void {
  const { repo, pr } = key;
  ctx.write(() => {
    deleteMerge(ctx, key);
    const task = findOpenTaskByPull(ctx, repo, pr);
    if (task)
      endTask(
        ctx,
        task,
        mergedSha ? "merged" : "dismissed",
        reason ?? `#${pr} was ${mergedSha ? "merged" : "closed"} on GitHub`,
      );
    const branch = task?.ownsBranch ? task.branch : ownBranch;
    if (!mergedSha || !branch) return;
    const orderingKey = getThreadOrderingKey(repo, pr);
    queueEffect(ctx, DELETE_BRANCH_EFFECT, {
      key: `delete:${orderingKey}`,
      orderingKey,
      payload: { repo, branch, sha: mergedSha },
      owner,
    });
  });
}

/** If `pull` is closed, ends its task and its pending merge. Returns whether it is closed. */
export function handlePullIfClosed(ctx: FeatureContext, repo: string, pull: Pull): boolean {
  if (pull.state === "open") return false;
  handlePullClosed(ctx, { repo, pr: pull.number }, { mergedSha: pull.state === "merged" ? pull.head.sha : null });
  return true;
}
