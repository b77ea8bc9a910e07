// The state changes that follow a merge, a refusal, or a change in the merge queue. They run in a transaction.

import type { MergeRequest } from "../../../db/schema/tasks.ts";
import type { AsyncMergeStatus } from "../../../forge/merge-types.ts";
import type { FeatureContext } from "../../context.ts";
import { handlePullClosed } from "../external-events.ts";
import { reconcileTask } from "../reconcile.ts";
import { abbreviateSha, findOpenTaskByPull, getLiveOwner } from "../records.ts";
import { getMergeBackoffMs, type MergedHead, queuePullComment, updateMerge } from "./records.ts";

/** Each rejected merge costs API quota, so after this many a person must request the merge again. */
const MAX_REFUSAL_COUNT = 3;
const ENQUEUED_REASON = "it is in the merge queue";

export function completeMerge(ctx: FeatureContext, merge: MergeRequest, merged: MergedHead): void {
  const requester = merge.requestedBy ? `as ${merge.requestedBy} asked` : "by auto_merge";
  const method = merged.method ? ` (${merged.method})` : "";
  const reason = `merged ${abbreviateSha(merged.sha)} into ${merged.base ?? merge.base}${method}, ${requester}`;
  queuePullComment(ctx, merge, `Gitmoot ${reason}.`);
  const details = { mergedSha: merged.sha, ownBranch: merged.ownBranch, reason, owner: getLiveOwner(merge) };
  handlePullClosed(ctx, merge, details);
}

function abandonMerge(ctx: FeatureContext, merge: MergeRequest, refusal: string): void {
  const why = `${refusal}; fix that, then comment /gitmoot merge`;
  updateMerge(ctx, merge, { state: "refused", why, needsPerson: true });
  queuePullComment(ctx, merge, `Gitmoot could not merge \`${abbreviateSha(merge.sha)}\`: ${why}.`);
  reconcileTask(ctx, findOpenTaskByPull(ctx, merge.repo, merge.pr)?.id);
}

/** After a write that did not merge, returns the merge to "waiting", or sets "refused" at `MAX_REFUSAL_COUNT`. */
export function resumeMergeEvaluation(ctx: FeatureContext, merge: MergeRequest, refusal?: string): void {
  const refusalCount = merge.refusalCount + (refusal ? 1 : 0);
  const dueAt = Date.now() + refusalCount * 1000;
  if (refusal && refusalCount >= MAX_REFUSAL_COUNT) abandonMerge(ctx, merge, refusal);
  else updateMerge(ctx, merge, { state: "waiting", refusalCount, why: refusal ?? null, dueAt });
}

/** Stores the progress of a merge that the forge completes in the background. */
export function recordAsyncMergeStatus(ctx: FeatureContext, merge: MergeRequest, status: AsyncMergeStatus): void {
  const wasInQueue = merge.state === "enqueued" && merge.asyncRequestId === null;
  if (status.state === "failed") {
    // A second pass through the merge queue would repeat its checks, or overrule the person who removed the PR.
    (wasInQueue ? abandonMerge : resumeMergeEvaluation)(ctx, merge, status.reason);
    return;
  }
  const isInQueue = status.state === "enqueued";
  if (isInQueue && merge.requestedBy && merge.lastPostedReason !== ENQUEUED_REASON)
    queuePullComment(ctx, merge, `Gitmoot added \`${abbreviateSha(merge.sha)}\` to the merge queue.`);
  const why = isInQueue ? ENQUEUED_REASON : "GitHub is merging it";
  const pollCount = why === merge.why ? merge.pollCount + 1 : 0;
  updateMerge(ctx, merge, {
    state: "enqueued",
    asyncRequestId: status.state === "pending" ? status.requestId : null,
    why,
    needsPerson: false,
    lastPostedReason: isInQueue ? ENQUEUED_REASON : merge.lastPostedReason,
    pollCount,
    dueAt: Date.now() + getMergeBackoffMs(pollCount, !isInQueue),
  });
}
