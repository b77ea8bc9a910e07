// A token bucket that limits all polling of one host in this process to `polls_per_minute`.
import { sleepMs } from "../../platform/wait.ts";
import type { GitHubContext } from "./context.ts";

/** The fraction of `polls_per_minute` allowed as a burst. The rest is spread evenly, so no minute exceeds the limit. */
const BURST_FRACTION = 0.1;
/** The fraction of the budget that low-priority requests get even if the other polls could use all of it. */
const LOW_PRIORITY_SHARE = 0.25;

interface Budget {
  bucketFullAt: number;
  /** From this time on, the next low-priority requests are within `LOW_PRIORITY_SHARE`. */
  lowPriorityDueAt: number;
  /** Resolves when the last low-priority caller has its slots, so that callers are served in order. */
  lowPriorityQueue: Promise<void>;
}

const budgets = new WeakMap<GitHubContext, Budget>();

function getBudget(ctx: GitHubContext): Budget {
  return budgets.getOrInsertComputed(ctx, () => ({
    bucketFullAt: 0,
    lowPriorityDueAt: 0,
    lowPriorityQueue: Promise.resolve(),
  }));
}

function getRefillIntervalMs(ctx: GitHubContext): number {
  return 60_000 / (ctx.config().github.polls_per_minute * (1 - BURST_FRACTION));
}

/** Returns the time until `polls_per_minute` permits a poll request. */
export function getPollDelayMs(ctx: GitHubContext): number {
  const burstAllowanceMs =
    Math.max(0, ctx.config().github.polls_per_minute * BURST_FRACTION - 2) * getRefillIntervalMs(ctx);
  return Math.max(0, getBudget(ctx).bucketFullAt - performance.now() - burstAllowanceMs);
}

/** Waits until `polls_per_minute` permits a poll request. */
export async function waitForPollSlot(ctx: GitHubContext): Promise<void> {
  const budget = getBudget(ctx);
  const delayMs = getPollDelayMs(ctx);
  budget.bucketFullAt = Math.max(budget.bucketFullAt, performance.now()) + getRefillIntervalMs(ctx);
  if (delayMs > 0) await sleepMs(delayMs);
}

/** Waits until the bucket is at least half full, or `LOW_PRIORITY_SHARE` permits `requestCount` more requests. */
export function waitForSparePollSlots(ctx: GitHubContext, requestCount: number): Promise<void> {
  const budget = getBudget(ctx);
  const refillIntervalMs = getRefillIntervalMs(ctx);
  const halfBurstMs = (ctx.config().github.polls_per_minute * BURST_FRACTION * refillIntervalMs) / 2;
  const getDelayMs = (): number =>
    Math.min(budget.bucketFullAt - halfBurstMs, budget.lowPriorityDueAt) - performance.now();
  budget.lowPriorityQueue = budget.lowPriorityQueue.then(async () => {
    while (getDelayMs() > 0) await sleepMs(getDelayMs());
    const durationMs = requestCount * refillIntervalMs;
    budget.lowPriorityDueAt = performance.now() + durationMs / LOW_PRIORITY_SHARE;
    budget.bucketFullAt = Math.max(budget.bucketFullAt, performance.now()) + durationMs;
  });
  return budget.lowPriorityQueue;
}
