// The outbox handlers that put a task's commit on a pull request, and delete its branch in the end. The sending is
// imported lazily.

import { and, eq } from "drizzle-orm";
import { jobs } from "../../../db/schema/jobs.ts";
import type { Task } from "../../../db/schema/tasks.ts";
import { type EffectHandler, getJob, recordEvent } from "../../../engine/index.ts";
import type { Pull } from "../../../forge/forge.ts";
import { describeError } from "../../../platform/errors.ts";
import type { FeatureContext } from "../../context.ts";
import { API_DELIVERY, GIT_DELIVERY } from "../../context.ts";
import type { MergedBranch, Publication } from "../effect-kinds.ts";
import { DELETE_BRANCH_EFFECT, MARK_READY_EFFECT, OPEN_PULL_EFFECT, PUSH_EFFECT } from "../effect-kinds.ts";
import { cancelStaleJobs, handlePullIfClosed } from "../external-events.ts";
import { queuePullComment, queuePullEffect, scheduleMergeEvaluation } from "../merge/records.ts";
import { reconcileTask } from "../reconcile.ts";
import { abbreviateSha, getLiveOwner, getTask, transitionTask, updateTask } from "../records.ts";
import { startReviews } from "../review/rounds.ts";
import { PullClosedError, queuePublicationEffect } from "./queue.ts";

const importPushModule = (): Promise<typeof import("./push.ts")> => import("./push.ts");

function completePublication(
  ctx: FeatureContext,
  previousTask: Task,
  { sha }: Publication,
  reason: string,
  isDraft = true,
): void {
  if (previousTask.publishingSha !== sha) return;
  const task = updateTask(ctx, previousTask.id, { publishingSha: null, pullHeadSha: sha, ready: false });
  if (previousTask.ready && isDraft) queuePullEffect(ctx, MARK_READY_EFFECT, task, getLiveOwner(task));
  transitionTask(ctx, task.id, "pr_open", reason);
  startReviews(ctx, task);
  cancelStaleJobs(ctx, task);
  scheduleMergeEvaluation(ctx, task);
  reconcileTask(ctx, task.id);
}

function failPublication(ctx: FeatureContext, { taskId, sha, jobId }: Publication, error: unknown): void {
  const task = getTask(ctx, taskId);
  if (task.publishingSha !== sha) {
    // The task has ended, or a later commit that contains this one is being published.
    recordEvent(ctx, getJob(ctx, jobId), "publication_failed", describeError(error));
    if (error instanceof PullClosedError) queuePullComment(ctx, task, `Gitmoot task \`${taskId}\`: ${error.message}.`);
    return;
  }
  const next = `the work is kept in commit ${abbreviateSha(sha)}, which can be amended in the task's worktree: gitmoot task retry ${taskId} merges the remote's new commits and pushes again`;
  const blocker = ctx.isHomeTemporary ? describeError(error) : `${describeError(error)}; ${next}`;
  updateTask(ctx, taskId, { publishingSha: null, blocker });
  recordEvent(ctx, getJob(ctx, jobId), "task_blocked", blocker);
  queuePullComment(ctx, task, `Gitmoot task \`${taskId}\` is blocked: ${blocker}.`);
  reconcileTask(ctx, taskId);
}

export const pushHandler: EffectHandler<FeatureContext, Publication, true> = {
  kind: PUSH_EFFECT,
  ...GIT_DELIVERY,
  send: async (ctx, publication) => (await importPushModule()).pushTaskCommit(ctx, publication),
  reconcile: async (ctx, publication) => (await importPushModule()).wasPushed(ctx, publication),
  onSent(ctx, publication) {
    const { taskId, sha, jobId } = publication;
    const task = updateTask(ctx, taskId, { pushedSha: sha, mergedRemoteSha: sha, pushedAt: Date.now() });
    const message = `pushed ${abbreviateSha(sha)} to ${task.branch}`;
    recordEvent(ctx, getJob(ctx, jobId), "pushed", message);
    if (task.pr) completePublication(ctx, task, publication, message);
    else queuePublicationEffect(ctx, task, OPEN_PULL_EFFECT, publication);
  },
  onFailed: failPublication,
};

/** Idempotent: GitHub refuses a second open PR for one branch. */
export const openPullHandler: EffectHandler<FeatureContext, Publication, Pull> = {
  ...API_DELIVERY,
  kind: OPEN_PULL_EFFECT,
  send: async (ctx, publication) => (await importPushModule()).openTaskPull(ctx, publication),
  reconcile: async (ctx, publication) => (await importPushModule()).findTaskPull(ctx, publication),
  onSent(ctx, publication, pull) {
    const pr = pull.number;
    // A later commit may have been pushed since this step was queued.
    const { pr: previousPr, pushedSha } = getTask(ctx, publication.taskId);
    const pullHeadSha = pushedSha ?? publication.sha;
    const task = updateTask(ctx, publication.taskId, { pr, base: pull.base.ref, pullHeadSha });
    ctx.db
      .update(jobs)
      .set({ pr, replyTarget: { thread: pr } })
      .where(and(eq(jobs.taskId, task.id), eq(jobs.pr, 0)))
      .run();
    if (previousPr !== pr) recordEvent(ctx, getJob(ctx, publication.jobId), "pull_request_opened", pull.url);
    if (!handlePullIfClosed(ctx, task.repo, pull)) completePublication(ctx, task, publication, pull.url, pull.isDraft);
  },
  onFailed: failPublication,
};

export const deleteBranchHandler: EffectHandler<FeatureContext, MergedBranch, true> = {
  kind: DELETE_BRANCH_EFFECT,
  ...GIT_DELIVERY,
  send: async (ctx, mergedBranch) => (await importPushModule()).deleteMergedBranch(ctx, mergedBranch),
  // Nothing to reconcile: `deleteMergedBranch` reads the remote's tip before it deletes.
  reconcile: async () => undefined,
};
