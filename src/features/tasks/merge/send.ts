// The requests behind the outbox handlers of `effects.ts`.

import { isRefusal } from "../../../forge/errors.ts";
import type { FeatureContext } from "../../context.ts";
import type { PullKey } from "../effect-kinds.ts";
import { getOwnBranch } from "../publish/messages.ts";
import { fetchGateResult, getInvalidationReason } from "./gate-input.ts";
import { findMerge, type MergeResult } from "./records.ts";

export async function wasMarkedReady(ctx: FeatureContext, { repo, pr }: PullKey): Promise<true | undefined> {
  return (await ctx.forge.getPull(repo, pr)).isDraft ? undefined : true;
}

export async function sendMarkReady(ctx: FeatureContext, { repo, pr }: PullKey): Promise<true> {
  const pull = await ctx.forge.getPull(repo, pr);
  if (pull.isDraft) await ctx.forge.markPullReady(repo, pull);
  return true;
}

export async function wasMerged(ctx: FeatureContext, { repo, pr }: PullKey): Promise<MergeResult | undefined> {
  const pull = await ctx.forge.getPull(repo, pr);
  return pull.state === "merged" ? { sha: pull.head.sha, ownBranch: getOwnBranch(pull) } : undefined;
}

/** Evaluates the whole merge gate again, because the effect may have been delayed in the outbox. */
export async function sendMerge(ctx: FeatureContext, key: PullKey): Promise<MergeResult> {
  const { repo, pr } = key;
  const [methods, pull] = await Promise.all([ctx.forge.listMergeMethods(repo), ctx.forge.getPull(repo, pr)]);
  const merge = findMerge(ctx, key);
  if (!merge || pull.state !== "open" || getInvalidationReason(ctx, merge, pull)) return null;
  const { blockers, rules } = await fetchGateResult(ctx, merge, pull);
  if (blockers.length > 0) return null;
  if (rules.hasMergeQueue) return ctx.forge.startAsyncMerge(repo, pull);
  if (pull.stack) {
    const method = methods.find((candidate) => !rules.forbiddenMethods.includes(candidate));
    return ctx.forge.startAsyncMerge(repo, pull, method ?? "squash");
  }
  try {
    const method = await ctx.forge.mergePull(repo, pr, merge.sha, methods);
    return { sha: merge.sha, ownBranch: getOwnBranch(pull), method };
  } catch (error) {
    // Only this refusal reveals the merge queue of a classic branch protection.
    if (!isRefusal(error, 405) || !/merge queue/i.test(error.message)) throw error;
    return ctx.forge.startAsyncMerge(repo, pull);
  }
}
