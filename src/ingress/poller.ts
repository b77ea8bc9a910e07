// Schedules all polling of the forge. When the poll budget is short every interval grows, an active repo's least.

import type { FeatureContext } from "../features/context.ts";
import { isForgeError } from "../forge/errors.ts";
import type { ForgeLimits } from "../forge/forge.ts";
import { describeError } from "../platform/errors.ts";
import { getBackoffMs, type RetryQueue, startRetryQueue } from "../platform/retry-queue.ts";

const SWEEP_INTERVAL_MS = 1000;
/** GitHub allows 100 concurrent requests. */
const MAX_CONCURRENT_POLLS = 50;
const MAX_OUTAGE_BACKOFF_MS = 30_000;
const MAX_REFUSAL_BACKOFF_MS = 300_000;
const CREDENTIALS_RETRY_DELAY_MS = 30_000;

/** One list on the forge that is polled for changes. */
export interface PollTarget {
  /** Its host determines the rate limit and the poll budget. */
  repo: string;
  /** For the log, such as `the comments of acme/app`. */
  description: string;
  /** Returns how many times more often it is polled than a target of weight 1, when the budget is short. */
  getWeight(): number;
  /** Stores the new events. Returns the shortest interval in ms that the forge permits before the next poll. */
  poll(): Promise<number>;
}

/** `listTargets` must return the same object for a target each time. */
export function startPoller(
  ctx: FeatureContext,
  listTargets: () => PollTarget[],
  getIntervalMs: () => number,
): RetryQueue {
  const { forge } = ctx;
  /** On the `performance.now()` clock. */
  const lastStartTimesMs = new WeakMap<PollTarget, number>();
  /** For each host, the end of its pause in the current pass. */
  const pauseEndTimesMs = new Map<ForgeLimits, number>();
  const credentialsRetryTimesMs = new Map<ForgeLimits, number>();
  let intervalMs = 0;

  function getElapsedMs(target: PollTarget, nowMs: number): number {
    return nowMs - lastStartTimesMs.getOrInsertComputed(target, () => nowMs - Math.max(intervalMs, 60_000));
  }

  return startRetryQueue<PollTarget>({
    listItems() {
      const nowMs = performance.now();
      intervalMs = getIntervalMs();
      pauseEndTimesMs.clear();
      return listTargets()
        .map((target) => ({ target, priority: getElapsedMs(target, nowMs) * target.getWeight() }))
        .sort((a, b) => b.priority - a.priority)
        .map(({ target }) => target);
    },
    getKey: (target) => target,
    getStartDelayMs(target) {
      const nowMs = performance.now();
      const limits = forge.getLimits(target.repo);
      const pausedUntilMs = pauseEndTimesMs.getOrInsertComputed(limits, () =>
        Math.max(nowMs + limits.getPauseMs(), credentialsRetryTimesMs.get(limits) ?? 0),
      );
      const delayMs = Math.max(intervalMs - getElapsedMs(target, nowMs), pausedUntilMs - nowMs);
      if (delayMs > 0) return delayMs;
      // Without budget the rest of the pass is paused too, so that the next slot goes to the highest priority.
      const budgetDelayMs = limits.getPollDelayMs();
      pauseEndTimesMs.set(limits, nowMs + budgetDelayMs);
      return budgetDelayMs;
    },
    async runItem(target, failureCount) {
      lastStartTimesMs.set(target, performance.now());
      const limits = forge.getLimits(target.repo);
      try {
        await limits.waitForPollSlot();
        const minIntervalMs = await target.poll();
        if (failureCount > 0) ctx.log("info", `${target.description} can be read again`);
        return minIntervalMs;
      } catch (error) {
        // A search for credentials runs gh, which is too slow to repeat for every target.
        if (isForgeError(error, "unauthenticated") && !(await forge.hasCredentials(target.repo).catch(() => false))) {
          credentialsRetryTimesMs.set(limits, performance.now() + CREDENTIALS_RETRY_DELAY_MS);
        }
        throw error;
      }
    },
    handleFailure({ description }, error, failureCount) {
      if (failureCount === 1) ctx.log("warn", `cannot read ${description}: ${describeError(error)}`);
      if (isForgeError(error, "rate_limited")) return 0;
      const isPermanent = isForgeError(error, "refused", "unauthenticated");
      return getBackoffMs(failureCount, intervalMs, isPermanent ? MAX_REFUSAL_BACKOFF_MS : MAX_OUTAGE_BACKOFF_MS);
    },
    handleListError: (error) => ctx.log("warn", `cannot poll: ${describeError(error)}`),
    maxConcurrency: MAX_CONCURRENT_POLLS,
    sweepIntervalMs: SWEEP_INTERVAL_MS,
  });
}
