// A task's pipeline, in order. Each stage hands over through the store, so any process can continue it after a crash.
//
//   1. work    An implement job runs in the task's worktree.                     work/worktree.ts
//   2. verify  The job's result must say that the work is complete.              work/commit.ts
//   3. commit  Its changes are committed, and merged with the remote's.          work/commit.ts
//   4. push    Once the job's tree has settled, the outbox pushes the commit.    work/outcome.ts, publish/push.ts
//   5. PR      After the first push, the outbox opens the pull request.          publish/effects.ts
//   6. review  Each reviewer gets a job for the pushed head.                     review/rounds.ts
//   7. fix     A request for changes queues an implement job: back to stage 1.   reconcile.ts
//   8. merge   The merge gate passes, and the outbox merges.                     merge/gate.ts, merge/evaluate.ts
//
// Every command that changes jobs loads this module, so the stages that run git are imported lazily.

import type { Task } from "../../db/schema/tasks.ts";
import { type Feature, getJob, type Job } from "../../engine/index.ts";
import type { JobState } from "../../platform/vocabulary.ts";
import type { FeatureContext } from "../context.ts";
import { checkJobRetry, isObsoleteCancellation, supersedeObsoleteJobs, supersedeReplacedJobs } from "./failed-jobs.ts";
import { markReadyHandler, mergeHandler } from "./merge/effects.ts";
import { scheduleMergeEvaluation } from "./merge/records.ts";
import { skipUnsupportedPulls } from "./publish/branch-only.ts";
import { deleteBranchHandler, openPullHandler, pushHandler } from "./publish/effects.ts";
import { reconcileTask } from "./reconcile.ts";
import { getTask, updateTask } from "./records.ts";
import { buildTruncatedTextSections } from "./review/rounds.ts";
import { handleTreeOutcome } from "./work/outcome.ts";
import { hasSkippedWork, listRelatedParts } from "./work/parts.ts";
import { handleSkippedWork } from "./work/skipped.ts";

const importWorktreeModule = (): Promise<typeof import("./work/worktree.ts")> => import("./work/worktree.ts");

/** A new implement job, or a retried child job, clears the blocker of the previous failure. */
function clearBlockerOnRetry(ctx: FeatureContext, job: Job): void {
  if (!job.taskId || job.state !== "queued" || !getTask(ctx, job.taskId).blocker) return;
  const isRetriedChild = job.attempt > 0 && job.kind !== "root";
  if (job.type === "implement" || isRetriedChild) updateTask(ctx, job.taskId, { blocker: null });
}

function handleJobTransition(ctx: FeatureContext, job: Job, from: JobState | undefined): void {
  if (!job.taskId || job.state !== "queued") return;
  if (from && from !== "running") checkJobRetry(ctx, job);
  clearBlockerOnRetry(ctx, job);
  // An implement agent may decide `skipped`, so its job supersedes others only once it has settled.
  if (!from && job.kind === "root" && (job.type === "review" || job.assignee.kind === "none"))
    supersedeReplacedJobs(ctx, job);
}

function applyTreeOutcome(ctx: FeatureContext, task: Task, root: Job): void {
  if (task.endedAt || isObsoleteCancellation(ctx, task, root)) return;
  if (hasSkippedWork(ctx, root)) handleSkippedWork(ctx, task, root);
  else {
    handleTreeOutcome(ctx, task, root);
    if (root.outcome !== "cancelled") supersedeReplacedJobs(ctx, root);
  }
}

function handleSettledTree(ctx: FeatureContext, root: Job): void {
  if (root.taskId) applyTreeOutcome(ctx, getTask(ctx, root.taskId), root);
  if (root.pr && (root.taskId || root.type === "review")) scheduleMergeEvaluation(ctx, root);
}

export const tasksFeature: Feature<FeatureContext> = {
  // Stage 1.
  resolveWorktree(ctx, job) {
    if (job.type !== "implement" && !(job.taskId && job.parentId)) return undefined;
    return importWorktreeModule().then(({ resolveTaskWorktree }) => resolveTaskWorktree(ctx, job));
  },

  // Re-reads the job, because a delegated job gets its `taskId` while its worktree is resolved.
  listCommitAuthors: (ctx, job, history) => listRelatedParts(ctx, getJob(ctx, job.id), history),

  async buildPromptSections(ctx, job, { worktree }) {
    const sections = buildTruncatedTextSections(ctx, job);
    if (job.type !== "implement" || !worktree) return sections;
    return [...(await (await importWorktreeModule()).buildTaskPromptSections(ctx, job, worktree)), ...sections];
  },

  // Stages 2 and 3.
  finalizeResult(ctx, job, result, { worktree }) {
    if (job.type !== "implement" || !worktree) return undefined;
    return import("./work/commit.ts").then(({ commitJobResult }) => commitJobResult(ctx, job, result, worktree));
  },

  // `handleSettledTree` starts stage 4. `reconcileTask` derives the task's state, and starts stage 7 or 8.
  onEvent(ctx, event) {
    if (event.type === "task_changed") return supersedeObsoleteJobs(ctx, event.taskId);
    if (event.type === "job_transitioned") handleJobTransition(ctx, event.job, event.from);
    else if (event.type === "job_settled" && event.job.kind === "root") handleSettledTree(ctx, event.job);
    else if (event.type !== "job_escalated") return;
    reconcileTask(ctx, event.job.taskId);
  },

  // Stages 4 and 5, whose completion starts stage 6; then the writes of stage 8.
  effects: [pushHandler, skipUnsupportedPulls(openPullHandler), markReadyHandler, mergeHandler, deleteBranchHandler],

  // Stage 8: evaluates the merge gate, and removes the worktrees of tasks that have ended.
  startService: async (ctx, host) => (await import("./service.ts")).startTaskService(ctx, host),
};
