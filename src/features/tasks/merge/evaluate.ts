// Evaluates the merge gate for a pending merge, queues the merge when nothing blocks it, and follows an enqueued one.

import type { MergeRequest } from "../../../db/schema/tasks.ts";
import type { EffectKind, EngineHost } from "../../../engine/index.ts";
import { isRefusal } from "../../../forge/errors.ts";
import type { Pull } from "../../../forge/forge.ts";
import { describeError } from "../../../platform/errors.ts";
import { computeShortHash } from "../../../platform/ids.ts";
import type { FeatureContext } from "../../context.ts";
import { LOW_PRIORITY_COMMENT_EFFECT } from "../../replies.ts";
import type { PullKey } from "../effect-kinds.ts";
import { MARK_READY_EFFECT, MERGE_EFFECT } from "../effect-kinds.ts";
import { handlePullIfClosed } from "../external-events.ts";
import { getOwnBranch, isOwnPull } from "../publish/messages.ts";
import { observePull } from "../pull-sync.ts";
import { reconcileTask } from "../reconcile.ts";
import { abbreviateSha, findOpenTaskByPull, getLiveOwner } from "../records.ts";
import type { MergeBlocker } from "./blockers.ts";
import { fetchGateResult, getInvalidationReason } from "./gate-input.ts";
import { recordPullHold } from "./hold.ts";
import { completeMerge, recordAsyncMergeStatus, resumeMergeEvaluation } from "./outcomes.ts";
import {
  deleteMerge,
  findMerge,
  getMergeBackoffMs,
  queuePullComment,
  queuePullEffect,
  updateMerge,
} from "./records.ts";

/** How many times a foreground process polls transient blockers. */
const MAX_FOREGROUND_POLL_COUNT = 12;

interface MergePlan {
  /** Runs in a transaction, unless the merge has changed since it was read. */
  applyAction(): unknown;
  /** Set if the merge stays blocked until the pull request or its checks no longer have this hash. */
  fingerprint?: string;
}

function computeNextPoll(
  merge: MergeRequest,
  blockers: MergeBlocker[],
): Pick<MergeRequest, "pollCount" | "dueAt" | "since" | "readyAt"> {
  const now = Date.now();
  const isTransient = blockers.length > 0 && blockers.every(({ kind }) => kind === "transient");
  const expiryDelaysMs = blockers.flatMap(({ expiresInMs }) => expiresInMs ?? []);
  return {
    // These are in the future only if the system clock was set back.
    since: Math.min(merge.since, now),
    readyAt: merge.readyAt && Math.min(merge.readyAt, now),
    pollCount: merge.pollCount + 1,
    dueAt: now + Math.min(getMergeBackoffMs(merge.pollCount, isTransient), ...expiryDelaysMs),
  };
}

function deferMerge(ctx: FeatureContext, merge: MergeRequest, blockers: MergeBlocker[], host: EngineHost): void {
  const why = blockers.map(({ reason }) => reason).join("; ");
  const manualReasons = blockers.flatMap(({ kind, reason }) => (kind === "needs_person" ? reason : [])).join("; ");
  // A foreground process polls transient blockers up to `MAX_FOREGROUND_POLL_COUNT` times.
  // Any longer wait is left to the daemon, which may not be running.
  const shouldHandOffToDaemon =
    host.kind === "foreground" &&
    (merge.pollCount >= MAX_FOREGROUND_POLL_COUNT || blockers.some(({ kind }) => kind !== "transient"));
  const shouldComment = merge.requestedBy
    ? merge.lastPostedReason === null ||
      shouldHandOffToDaemon ||
      (manualReasons !== "" && manualReasons !== merge.lastPostedReason)
    : false;
  if (shouldComment) {
    const nextAction = shouldHandOffToDaemon
      ? "Comment `/gitmoot merge` again once that has changed."
      : "It merges once nothing holds it, unless the head moves.";
    const lines = blockers.map(({ reason }) => `- ${reason}`).join("\n");
    const body = `Gitmoot is holding the merge of \`${abbreviateSha(merge.sha)}\`:\n\n${lines}\n\n${nextAction}`;
    queuePullComment(ctx, merge, body, LOW_PRIORITY_COMMENT_EFFECT);
  }
  updateMerge(ctx, merge, {
    why,
    needsPerson: manualReasons !== "",
    lastPostedReason: shouldComment ? manualReasons : merge.lastPostedReason,
    owner: shouldHandOffToDaemon ? null : merge.owner,
    ...computeNextPoll(merge, blockers),
  });
}

function queueMergeWrite(ctx: FeatureContext, merge: MergeRequest, kind: EffectKind<PullKey>): void {
  updateMerge(ctx, merge, { state: "sending", why: null, needsPerson: false });
  queuePullEffect(ctx, kind, merge, getLiveOwner(merge));
}

async function planInvalidation(
  ctx: FeatureContext,
  merge: MergeRequest,
  pull: Pull,
  reason: string,
  host: EngineHost,
): Promise<MergePlan> {
  // Update the task first: while it has the old head, auto_merge would request the same merge again immediately.
  await observePull(ctx, merge.repo, pull);
  const task = findOpenTaskByPull(ctx, merge.repo, merge.pr);
  const isTaskHeadOutdated = task?.pullHeadSha === merge.sha && pull.head.sha !== merge.sha;
  if (isTaskHeadOutdated && !merge.requestedBy)
    return { applyAction: () => deferMerge(ctx, merge, [{ kind: "transient", reason }], host) };
  return {
    applyAction() {
      deleteMerge(ctx, merge);
      const next = "Comment `/gitmoot merge` again to merge it as it is now.";
      if (merge.requestedBy)
        queuePullComment(ctx, merge, `Gitmoot did not merge \`${abbreviateSha(merge.sha)}\`: ${reason}. ${next}`);
    },
  };
}

/** A foreground process waits for the forge's answer to its request, but not for the merge queue. */
async function planEnqueuedMerge(
  ctx: FeatureContext,
  merge: MergeRequest,
  pull: Pull,
  host: EngineHost,
): Promise<MergePlan> {
  if (pull.state === "merged") {
    const mergedHead = { sha: pull.head.sha, base: pull.stack?.base, ownBranch: getOwnBranch(pull) };
    return { applyAction: () => completeMerge(ctx, merge, mergedHead) };
  }
  const status = await ctx.forge.getAsyncMergeStatus(merge.repo, pull, merge.asyncRequestId);
  // A push removes a pull request from the merge queue. The next evaluation reports the new head.
  if (status.state === "failed" && pull.head.sha !== merge.sha)
    return { applyAction: () => resumeMergeEvaluation(ctx, merge) };
  return {
    applyAction() {
      recordAsyncMergeStatus(ctx, merge, status);
      const isLongWait = status.state === "enqueued" || merge.pollCount >= MAX_FOREGROUND_POLL_COUNT;
      if (host.kind === "foreground" && isLongWait) updateMerge(ctx, merge, { owner: null });
    },
  };
}

async function planGateEvaluation(
  ctx: FeatureContext,
  merge: MergeRequest,
  pull: Pull,
  host: EngineHost,
  previousFingerprint: string | undefined,
): Promise<MergePlan> {
  const checkReport = await ctx.forge.getCheckReport(merge.repo, merge.sha);
  const hasPendingChecks = checkReport.checks.some(({ state }) => state === "pending");
  const fingerprint = hasPendingChecks
    ? computeShortHash(JSON.stringify([pull.updatedAt, pull.mergeable, pull.mergeState, checkReport]), 16)
    : undefined;
  // Most polls find the same checks still pending, and need no further request.
  if (fingerprint && fingerprint === previousFingerprint && merge.dueAt > 0)
    return { fingerprint, applyAction: () => updateMerge(ctx, merge, computeNextPoll(merge, [])) };
  const { blockers } = await fetchGateResult(ctx, merge, pull, { checkReport });
  return {
    fingerprint,
    applyAction() {
      if (blockers.length > 0) deferMerge(ctx, merge, blockers, host);
      else queueMergeWrite(ctx, merge, MERGE_EFFECT);
      recordPullHold(ctx, merge.repo, pull, blockers);
    },
  };
}

async function planMergeAction(
  ctx: FeatureContext,
  merge: MergeRequest,
  host: EngineHost,
  previousFingerprint: string | undefined,
): Promise<MergePlan> {
  const pull = await ctx.forge.getPull(merge.repo, merge.pr);
  if (merge.state === "enqueued" && pull.state !== "closed") return planEnqueuedMerge(ctx, merge, pull, host);
  if (pull.state !== "open") return { applyAction: () => handlePullIfClosed(ctx, merge.repo, pull) };
  const invalidationReason = getInvalidationReason(ctx, merge, pull);
  if (invalidationReason) return planInvalidation(ctx, merge, pull, invalidationReason, host);
  if (pull.isDraft && merge.requestedBy && isOwnPull(pull))
    return { applyAction: () => queueMergeWrite(ctx, merge, MARK_READY_EFFECT) };
  return planGateEvaluation(ctx, merge, pull, host, previousFingerprint);
}

/** Returns the `previousFingerprint` for the next call. */
export async function evaluateMerge(
  ctx: FeatureContext,
  merge: MergeRequest,
  host: EngineHost,
  previousFingerprint?: string,
): Promise<string | undefined> {
  const plan = await planMergeAction(ctx, merge, host, previousFingerprint).catch((error): MergePlan => {
    const reason = `the merge gate could not be evaluated: ${describeError(error)}`;
    const kind = isRefusal(error) ? "needs_person" : "in_progress";
    return { applyAction: () => deferMerge(ctx, merge, [{ kind, reason }], host) };
  });
  return ctx.write(() => {
    if (findMerge(ctx, merge)?.version !== merge.version) return undefined;
    plan.applyAction();
    reconcileTask(ctx, findOpenTaskByPull(ctx, merge.repo, merge.pr)?.id);
    return plan.fingerprint;
  });
}
