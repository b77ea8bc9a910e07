// The jobs that block a task. They are repeated by a retry, and settled once the task has moved past them.

import { and, eq } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import type { Task } from "../../db/schema/tasks.ts";
import type { Store } from "../../db/store.ts";
import { type Context, getJob, getOutcomeJob, type Job, supersedeBlockedJobs, updateJob } from "../../engine/index.ts";
import { GitmootError } from "../../platform/errors.ts";
import { isSameName } from "../../platform/text.ts";
import { getAssigneeName, getTask } from "./records.ts";
import { filterVerdicts, listVerdicts } from "./review/verdicts.ts";
import { findPart, hasSkippedWork, listWorkRoots } from "./work/parts.ts";

const hasAgent = (job: Job): boolean => job.assignee.kind !== "none";

function hasAgentFailed(store: Store, root: Job): boolean {
  if (root.outcome !== "succeeded") return root.outcome !== null;
  return root.type === "implement" && !findPart(store, getOutcomeJob(store, root))?.sha;
}

function listFailedWorkRoots(store: Store, task: Task): Job[] {
  const roots = listWorkRoots(store, task).filter((root) => !hasSkippedWork(store, root));
  // A successful job without an agent has committed whatever the earlier agents left.
  const lastCommitIndex = roots.findLastIndex((root) => !hasAgent(root) && root.outcome === "succeeded");
  const agentRoots = roots.slice(lastCommitIndex + 1).filter(hasAgent);
  return agentRoots.filter((root) =>
    root === agentRoots.at(-1) ? hasAgentFailed(store, root) : root.outcome === "blocked",
  );
}

/** Lists the root jobs whose agents block `task`: its implementers, or else the reviewers that gave no verdict. */
export function listFailedJobs(store: Store, task: Task): Job[] {
  if (task.state !== "blocked") return [];
  if (task.blocker) return listFailedWorkRoots(store, task);
  const verdicts = listVerdicts(store, task.repo, task.pr, task.pullHeadSha);
  return filterVerdicts(verdicts, "none").map(({ jobId }) => getJob(store, jobId));
}

function listBlockedRoots(store: Store, taskId: string): Job[] {
  const isBlockedRoot = and(eq(jobs.taskId, taskId), eq(jobs.kind, "root"), eq(jobs.outcome, "blocked"));
  return store.db.select().from(jobs).where(isBlockedRoot).all();
}

/** Lists the failed and cancelled work roots of the task that no job has superseded yet. */
function listRetryableWorkRoots(store: Store, taskId: string): Job[] {
  return listWorkRoots(store, getTask(store, taskId)).filter(
    ({ outcome, options }) => (outcome === "failed" || outcome === "cancelled") && !options.supersededBy,
  );
}

function isReplacedBy(endedRoot: Job, root: Job): boolean {
  if (endedRoot.id === root.id) return false;
  if (endedRoot.type === "review" || root.type === "review")
    return endedRoot.type === root.type && isSameName(getAssigneeName(endedRoot), getAssigneeName(root));
  // A job that was requested before an agent's job ended is no response to that.
  return !hasAgent(endedRoot) || (endedRoot.endedAt ?? 0) <= root.createdAt;
}

/** Supersedes the jobs whose work `root` has taken over. Blocked jobs are cancelled; the others keep their state. */
export function supersedeReplacedJobs(ctx: Context, root: Job): void {
  if (!root.taskId) return;
  const supersededBy = `job ${root.id}`;
  for (const blockedRoot of listBlockedRoots(ctx, root.taskId))
    if (isReplacedBy(blockedRoot, root)) supersedeBlockedJobs(ctx, blockedRoot, supersededBy);
  for (const endedRoot of listRetryableWorkRoots(ctx, root.taskId))
    if (isReplacedBy(endedRoot, root)) updateJob(ctx, endedRoot, { options: { ...endedRoot.options, supersededBy } });
}

/** Cancels the blocked jobs of a task that has ended, and the blocked reviews of an older head. */
export function supersedeObsoleteJobs(ctx: Context, taskId: string): void {
  for (const root of listBlockedRoots(ctx, taskId)) {
    const { endedAt, pullHeadSha } = getTask(ctx, taskId);
    if (endedAt) supersedeBlockedJobs(ctx, root, `the end of task ${taskId}`);
    else if (root.type === "review" && root.sha !== pullHeadSha) supersedeBlockedJobs(ctx, root, "a newer head");
  }
}

/** Whether `root` was cancelled after a later job took over its work. Its task is then unaffected. */
export function isObsoleteCancellation(store: Store, task: Task, root: Job): boolean {
  if (root.outcome !== "cancelled") return false;
  const hasTakenOver = (other: Job): boolean =>
    other.seq > root.seq && (!other.outcome || (other.outcome === "succeeded" && !hasSkippedWork(store, other)));
  return Boolean(root.options.supersededBy) || listWorkRoots(store, task).some(hasTakenOver);
}

/** Throws if `job`, which is being queued again, would repeat work that its task has finished with. */
export function checkJobRetry(store: Store, job: Job): void {
  const { supersededBy } = getJob(store, job.rootId).options;
  if (!job.taskId || (job.type !== "implement" && !supersededBy)) return;
  const task = getTask(store, job.taskId);
  if (task.endedAt)
    throw new GitmootError(
      `task ${task.id} of job ${job.id} is ${task.state}`,
      "start a new one with gitmoot agent implement",
    );
  if (!supersededBy) return;
  const request = job.type === "review" ? `review AGENT "…" --pr ${task.pr}` : `implement AGENT "…" --task ${task.id}`;
  throw new GitmootError(
    `job ${job.id} was superseded by ${supersededBy}`,
    `queue a new job with gitmoot agent ${request}`,
  );
}
