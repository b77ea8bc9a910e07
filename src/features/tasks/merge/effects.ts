// The outbox handlers that merge a pull request, and the state changes that follow. The sending is imported lazily.

import type { EffectHandler } from "../../../engine/index.ts";
import { describeError } from "../../../platform/errors.ts";
import type { FeatureContext } from "../../context.ts";
import { API_DELIVERY } from "../../context.ts";
import type { PullKey } from "../effect-kinds.ts";
import { MARK_READY_EFFECT, MERGE_EFFECT } from "../effect-kinds.ts";
import { findOpenTaskByPull, recordTaskEvent } from "../records.ts";
import { completeMerge, recordAsyncMergeStatus, resumeMergeEvaluation } from "./outcomes.ts";
import { findMerge, type MergeResult, updateMerge } from "./records.ts";

const importMergeModule = (): Promise<typeof import("./send.ts")> => import("./send.ts");

function handleUnmergedWrite(ctx: FeatureContext, key: PullKey, refusal?: string): void {
  const merge = findMerge(ctx, key);
  if (merge?.state === "sending") resumeMergeEvaluation(ctx, merge, refusal);
}

export const markReadyHandler: EffectHandler<FeatureContext, PullKey, true> = {
  ...API_DELIVERY,
  kind: MARK_READY_EFFECT,
  send: async (ctx, key) => (await importMergeModule()).sendMarkReady(ctx, key),
  reconcile: async (ctx, key) => (await importMergeModule()).wasMarkedReady(ctx, key),
  onSent(ctx, key) {
    // Some checks start only when a PR stops being a draft.
    updateMerge(ctx, key, { since: Date.now(), readyAt: Date.now() });
    handleUnmergedWrite(ctx, key);
  },
  onFailed(ctx, key, error) {
    const task = findOpenTaskByPull(ctx, key.repo, key.pr);
    if (task) recordTaskEvent(ctx, task, "mark_ready_failed", describeError(error));
    handleUnmergedWrite(ctx, key, describeError(error));
  },
};

/** Idempotent: a PR merges only once, and each send is pinned to the head. */
export const mergeHandler: EffectHandler<FeatureContext, PullKey, MergeResult> = {
  ...API_DELIVERY,
  kind: MERGE_EFFECT,
  send: async (ctx, key) => (await importMergeModule()).sendMerge(ctx, key),
  reconcile: async (ctx, key) => (await importMergeModule()).wasMerged(ctx, key),
  onSent(ctx, key, result) {
    const merge = findMerge(ctx, key);
    if (!merge || !result) handleUnmergedWrite(ctx, key);
    else if ("state" in result) recordAsyncMergeStatus(ctx, merge, result);
    else completeMerge(ctx, merge, result);
  },
  onFailed: (ctx, key, error) => handleUnmergedWrite(ctx, key, describeError(error)),
};
