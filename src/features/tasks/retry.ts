// The ways in which a person resumes a task: by repeating the job that failed, or by pushing the work as it stands.

import type { Task } from "../../db/schema/tasks.ts";
import {
  canRetryJob,
  createLocalJobId,
  enqueueJob,
  getJob,
  getOutcomeJob,
  type Job,
  type JobOrigin,
  retryJob,
} from "../../engine/index.ts";
import { locateClone } from "../../git/clone.ts";
import { hasUnpushedChanges } from "../../git/task-worktree.ts";
import { locateWorktree } from "../../git/worktree.ts";
import { GitmootError } from "../../platform/errors.ts";
import { getEnabledRepo } from "../../repos/registry.ts";
import type { FeatureContext } from "../context.ts";
import { listFailedJobs } from "./failed-jobs.ts";
import { getAssigneeName, getOpenTask, listUnsettledWorkJobs, updateTask } from "./records.ts";
import { enqueuePublishJob, getTaskJobFields } from "./review/rounds.ts";
import { acquireBranchLock } from "./work/branch-locks.ts";
import { listTaskParts } from "./work/parts.ts";

function getIdleTask(ctx: FeatureContext, id: string): Task {
  const task = getOpenTask(ctx, id);
  getEnabledRepo(ctx, task.repo);
  const [unsettledJob] = listUnsettledWorkJobs(ctx, task);
  if (unsettledJob)
    throw new GitmootError(`task ${id} is busy with job ${unsettledJob.id}`, "wait for it, or cancel it");
  return task;
}

function queuePush(
  ctx: FeatureContext,
  id: string,
  { sender, source, owner }: JobOrigin,
  isPushApproved: boolean,
): Job {
  return ctx.write(() => {
    const task = updateTask(ctx, getIdleTask(ctx, id).id, { owner });
    acquireBranchLock(ctx, task, task.agent);
    return enqueuePublishJob(ctx, task, {
      id: createLocalJobId("implement", task.agent),
      sender,
      source,
      instructions: "Commit and push what the task holds.",
      options: { ...getTaskJobFields(task, "implement").options, isPushApproved },
    });
  });
}

/** Commits, merges and pushes what the task holds, and opens its PR, without an agent. Releases a held push. */
export function pushTask(ctx: FeatureContext, id: string, requester: JobOrigin): Job {
  return queuePush(ctx, id, requester, true);
}

/** Queues a copy of `root`, which cannot be retried under its own id. */
function enqueueJobCopy(ctx: FeatureContext, task: Task, root: Job, requester: JobOrigin): Job {
  const { type, assignee, repo, instructions, templateId, templateContent } = root;
  const { supersededBy, taskSnapshot, answers, ...options } = root.options;
  const agent = getAssigneeName(root);
  return enqueueJob(ctx, {
    ...getTaskJobFields(task, type),
    ...requester,
    id: createLocalJobId(type, agent),
    type,
    agent,
    assignee,
    repo,
    instructions,
    templateId,
    templateContent,
    options,
  });
}

function repeatJob(ctx: FeatureContext, task: Task, root: Job, requester: JobOrigin): Job {
  if (root.type !== "review") acquireBranchLock(ctx, task, getAssigneeName(root));
  if (root.options.supersededBy || !canRetryJob(getOutcomeJob(ctx, root)))
    return enqueueJobCopy(ctx, task, root, requester);
  retryJob(ctx, root.id, requester.sender, requester.owner);
  return getJob(ctx, root.id);
}

/** Runs every agent whose job blocks the task again. Returns the newest of those jobs. */
export function retryTaskAgents(ctx: FeatureContext, id: string, requester: JobOrigin): Job {
  return ctx.write(() => {
    const task = updateTask(ctx, getIdleTask(ctx, id).id, { owner: requester.owner });
    const job = listFailedJobs(ctx, task)
      .map((root) => repeatJob(ctx, task, root, requester))
      .at(-1);
    if (job) return job;
    throw new GitmootError(
      `task ${id} is not blocked by an agent's job`,
      `gitmoot task push ${id} pushes its work as it stands`,
    );
  });
}

async function hasWorkToPush(ctx: FeatureContext, task: Task): Promise<boolean> {
  if (task.headSha !== task.mergedRemoteSha) return true;
  if (listTaskParts(ctx, task).some(({ pendingMerge, startSha }) => pendingMerge && startSha)) return true;
  const worktree = locateWorktree(locateClone(ctx.home, { name: task.repo, path: "" }), task.id);
  // A stash or another branch is never pushed. The push repairs a worktree that git cannot read, or else reports the cause.
  return hasUnpushedChanges(worktree, task.mergedRemoteSha, ["HEAD"]).catch(() => true);
}

/** Pushes the task's work, or repeats the job that failed if there is nothing to push. It releases no held push. */
export async function retryTask(ctx: FeatureContext, id: string, requester: JobOrigin): Promise<Job> {
  const task = getIdleTask(ctx, id);
  if (task.state === "awaiting_push")
    throw new GitmootError(
      `task ${id} has not failed, but waits for a person's approval`,
      `review its work, then run gitmoot task push ${id}`,
    );
  const shouldRetryAgents = listFailedJobs(ctx, task).length > 0 && !(await hasWorkToPush(ctx, task));
  return shouldRetryAgents ? retryTaskAgents(ctx, id, requester) : queuePush(ctx, id, requester, false);
}
