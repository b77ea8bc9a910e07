// Updates a task and its pending merge from the state of their pull request.

import type { Task } from "../../db/schema/tasks.ts";
import type { Pull } from "../../forge/forge.ts";
import { readRemoteTip } from "../../git/remote.ts";
import type { FeatureContext } from "../context.ts";
import { handlePullIfClosed, recordPullHead } from "./external-events.ts";
import { deleteMerge, findMerge, scheduleMergeEvaluation } from "./merge/records.ts";
import { findOpenTaskByPull, updateTask } from "./records.ts";
import { openRepoClone } from "./work/start.ts";

async function refreshPullHead(ctx: FeatureContext, task: Task): Promise<void> {
  // Shortly after a push, the API still returns the previous head, so read it with git.
  const tip = await readRemoteTip(await openRepoClone(ctx, task), task.branch);
  if (tip) recordPullHead(ctx, task, tip);
}

/** Updates the task of `pull`. Returns false while a push or merge is in progress: the caller must retry. */
export async function observePull(ctx: FeatureContext, repo: string, pull: Pull): Promise<boolean> {
  const merge = findMerge(ctx, { repo, pr: pull.number });
  // The merge effect in the outbox, or the next evaluation of an enqueued merge, will report the result.
  if (merge?.state === "sending") return false;
  if (merge?.state === "enqueued" && pull.state === "merged") return true;
  if (merge?.state === "refused" && merge.sha !== pull.head.sha) ctx.write(() => deleteMerge(ctx, merge));
  const task = handlePullIfClosed(ctx, repo, pull) ? undefined : findOpenTaskByPull(ctx, repo, pull.number);
  if (!task) return true;
  // A different base changes the PR's diff, so the head is treated as pushed by someone else.
  if (task.base !== pull.base.ref) updateTask(ctx, task.id, { base: pull.base.ref, pushedSha: null });
  if (!task.publishingSha && task.pullHeadSha !== pull.head.sha) await refreshPullHead(ctx, task);
  return !task.publishingSha;
}

/** Returns false if `pull` must be handled again later. */
export async function handlePullChange(ctx: FeatureContext, repo: string, pull: Pull): Promise<boolean> {
  const isHandled = await observePull(ctx, repo, pull);
  if (isHandled) scheduleMergeEvaluation(ctx, { repo, pr: pull.number });
  return isHandled;
}
