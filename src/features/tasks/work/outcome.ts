// Applies the outcome of a job tree to its task: publishes the commit, or records a blocker.

import type { Task } from "../../../db/schema/tasks.ts";
import { findJob, getOutcomeJob, type Job, listTreeJobs, recordEvent } from "../../../engine/index.ts";
import type { FeatureContext } from "../../context.ts";
import { PUSH_EFFECT } from "../effect-kinds.ts";
import { queuePublicationEffect } from "../publish/queue.ts";
import { isJobStale } from "../reconcile.ts";
import { getAssigneeName, getLiveOwner, updateTask } from "../records.ts";
import { enqueuePublishJob, startReviews } from "../review/rounds.ts";
import { findPart, listSuccessfulParts, listTaskParts, listUpstreamParts, setPendingMerge } from "./parts.ts";

function describeStopReason(task: Task, root: Job, outcomeJob: Job): string {
  const reason = root.reason ?? outcomeJob.reason;
  if (outcomeJob.state === "blocked" && reason) return `job ${outcomeJob.id}: ${reason}`;
  const publishHint = `gitmoot task push ${task.id} pushes the work as it stands`;
  if (root.outcome === "succeeded")
    return `job ${outcomeJob.id} decided ${outcomeJob.result?.decision}, so nothing was pushed; ${publishHint}`;
  const cause = reason ?? outcomeJob.result?.summary;
  return `job ${outcomeJob.id} ended as ${outcomeJob.state}${cause ? `: ${cause}` : ""}; gitmoot job retry ${outcomeJob.id} tries again, and ${publishHint}`;
}

function listTaskAuthors(ctx: FeatureContext, task: Task, root: Job): string[] {
  const implementJobs = listTreeJobs(ctx, root.id).filter(({ type, attempt }) => type === "implement" && attempt > 0);
  const names = implementJobs.flatMap((job) => (job.assignee.kind === "none" ? [] : getAssigneeName(job)));
  // Authors accumulate until their commits are pushed.
  const previousAuthors = task.headSha === task.pushedSha && names.length > 0 ? [] : task.authors;
  return [...new Set([...previousAuthors, ...names])];
}

function startPublication(ctx: FeatureContext, task: Task, root: Job, sha: string): void {
  // `sha` includes whatever a concurrent job that failed has left in the worktree.
  updateTask(ctx, task.id, { blocker: null });
  // The task is then `awaiting_push`, and keeps the commit in its worktree.
  if (task.pushHoldReason && !root.options.isPushApproved) return;
  if (task.pushHoldReason) updateTask(ctx, task.id, { pushHoldReason: null });
  if (task.pr && sha === task.mergedRemoteSha) {
    startReviews(ctx, task);
    return;
  }
  updateTask(ctx, task.id, { publishingSha: sha });
  queuePublicationEffect(ctx, task, PUSH_EFFECT, { taskId: task.id, sha, jobId: root.id }, getLiveOwner(root));
}

export function handleTreeOutcome(ctx: FeatureContext, previousTask: Task, root: Job): void {
  const treeParts = listTaskParts(ctx, previousTask).filter(({ rootId }) => rootId === root.id);
  if (previousTask.endedAt || (root.type !== "implement" && treeParts.length === 0)) return;
  if (root.outcome === "cancelled" && isJobStale(root, previousTask)) return;
  // Several commands may have jobs on one task. The one that ran this tree also runs the reviews and fixes that follow.
  const task = updateTask(ctx, previousTask.id, {
    authors: listTaskAuthors(ctx, previousTask, root),
    owner: root.owner,
  });
  const outcomeJob = getOutcomeJob(ctx, root);
  const succeeded = root.outcome === "succeeded";
  const part = findPart(ctx, outcomeJob);
  const isApproved = outcomeJob.result?.decision === "approved" || outcomeJob.result?.decision === "implemented";

  if (succeeded && part?.sha && part.attempt === outcomeJob.attempt) {
    startPublication(ctx, task, root, part.sha);
    return;
  }
  const integrationJobId = `${root.id}/integration`;
  if (succeeded && isApproved && root.type !== "implement" && !findJob(ctx, integrationJobId)) {
    setPendingMerge(ctx, listUpstreamParts(ctx, outcomeJob), true);
    recordEvent(ctx, root, "integration_enqueued", `the parts are merged and pushed by job ${integrationJobId}`);
    enqueuePublishJob(ctx, task, {
      id: integrationJobId,
      sender: root.agent,
      source: { kind: "task" },
      instructions: "Merge the parts and push them.",
    });
    return;
  }
  setPendingMerge(ctx, listSuccessfulParts(ctx, root), true);
  updateTask(ctx, task.id, { blocker: describeStopReason(task, root, outcomeJob) });
}
