// An implement job that had nothing to do leaves its task as it was, and ends a task that it created.

import type { Task } from "../../../db/schema/tasks.ts";
import type { TaskSnapshot } from "../../../db/shapes.ts";
import type { Store } from "../../../db/store.ts";
import { type Job, updateJob } from "../../../engine/index.ts";
import type { FeatureContext } from "../../context.ts";
import { endTask } from "../external-events.ts";
import { findMerge } from "../merge/records.ts";
import { listUnsettledWorkJobs, updateTask } from "../records.ts";
import { deleteBranchLock, findBranchLock } from "./branch-locks.ts";
import { hasSkippedWork, listWorkRoots } from "./parts.ts";

export function createTaskSnapshot(store: Store, task: Task): TaskSnapshot {
  const { agent, ready, fixCount, blocker } = task;
  return { agent, ready, fixCount, blocker, isBranchLocked: findBranchLock(store, task) !== undefined };
}

function restoreTaskSnapshot(ctx: FeatureContext, task: Task, root: Job): Task {
  if (!root.options.taskSnapshot) return task;
  const { isBranchLocked, blocker, ...fields } = root.options.taskSnapshot;
  const lock = isBranchLocked ? undefined : findBranchLock(ctx, task);
  if (lock) deleteBranchLock(ctx, lock, "released", `job ${root.id} had nothing to do`);
  return updateTask(ctx, task.id, { ...fields, blocker: task.blocker ?? blocker });
}

/** Call it when `root` has settled and `hasSkippedWork` is true. */
export function handleSkippedWork(ctx: FeatureContext, previousTask: Task, root: Job): void {
  const [nextJob] = listUnsettledWorkJobs(ctx, previousTask);
  if (nextJob) {
    // The next job's own snapshot holds the changes that the request for `root` made.
    const { taskSnapshot } = root.options;
    if (taskSnapshot && nextJob.seq > root.seq)
      updateJob(ctx, nextJob, { options: { ...nextJob.options, taskSnapshot } });
    return;
  }
  const task = restoreTaskSnapshot(ctx, previousTask, root);
  const isUnused = listWorkRoots(ctx, task).every((other) => hasSkippedWork(ctx, other));
  // Ending the task would drop a person's request to merge its PR.
  if (isUnused && !findMerge(ctx, task)) endTask(ctx, task, "dismissed", `job ${root.id} had nothing to do`);
  else if (!task.pr && !task.pushedSha && !task.blocker && !task.publishingSha && !task.pushHoldReason) {
    const next = `gitmoot task push ${task.id} pushes what earlier jobs left, and gitmoot task dismiss ${task.id} ends the task`;
    updateTask(ctx, task.id, { blocker: `job ${root.id} had nothing to do; ${next}` });
  }
}
