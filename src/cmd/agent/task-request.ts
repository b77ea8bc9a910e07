// Shared by the commands that enqueue a job for a task.

import { getTaskView } from "../../app/views/tasks.ts";
import type { Task } from "../../db/schema/tasks.ts";
import { getJob, getOutcomeJob, type Job } from "../../engine/index.ts";
import type { FeatureContext } from "../../features/context.ts";
import { findUnsentPublicationStep } from "../../features/tasks/publish/queue.ts";
import { getTask } from "../../features/tasks/records.ts";
import { findPart, hasSkippedWork } from "../../features/tasks/work/parts.ts";
import { printWarning } from "../output.ts";
import { type JobRequestArgs, runAndReportJob } from "./request.ts";

/** Returns whether the work of `job` reached its PR, and warns if not. Other commands may have jobs on `task` too. */
function reportPublication(ctx: FeatureContext, job: Job, task: Task): boolean {
  if (hasSkippedWork(ctx, getJob(ctx, job.id))) return true;
  if (task.state === "awaiting_push") return false;
  const unsentStep = findUnsentPublicationStep(ctx, job);
  if (unsentStep?.state === "pending")
    printWarning(`task ${task.id} has not reached GitHub yet; a daemon keeps trying: gitmoot daemon start`);
  else if (unsentStep?.error && !task.why?.includes(unsentStep.error)) printWarning(unsentStep.error);
  if (unsentStep) return false;
  const isCommitted = Boolean(findPart(ctx, getOutcomeJob(ctx, getJob(ctx, job.id)))?.sha);
  return !task.blocker || (isCommitted && task.owner !== job.owner);
}

/** Returns the exit code, which is 1 for an implement job that succeeded but whose commits were not published. */
export async function runAndReportTaskJob(
  ctx: FeatureContext,
  queuedJob: Job,
  args: Pick<JobRequestArgs, "background" | "json">,
): Promise<number> {
  const { taskId } = queuedJob;
  const exitCode = await runAndReportJob(ctx, queuedJob, args, ({ branch, pr }) => ({
    task: taskId,
    branch,
    pull_request: pr,
    ...(taskId && { task_state: getTask(ctx, taskId).state }),
  }));
  if (!taskId || args.background) return exitCode;
  const { why, state } = getTaskView(ctx, taskId);
  if (why) printWarning(`task ${taskId} is ${state}: ${why}`);
  return queuedJob.type === "implement" && !reportPublication(ctx, queuedJob, getTask(ctx, taskId)) ? 1 : exitCode;
}
