// Decides whether a job whose attempt failed runs again, and when. scheduler/timers.ts releases it after the delay.

import { formatDuration } from "../../platform/duration.ts";
import { AttemptInterruptedError, type Job } from "../context.ts";
import { getNextRetry, type RetryPolicy } from "../graph/retry-policy.ts";
import type { Transition } from "../graph/transition.ts";
import { describeUsageLimitWait, encodeWaitCondition } from "../graph/wait-condition.ts";
import { ConversationLostError, RuntimeBusyError, UsageLimitError } from "./turns.ts";

/** After a quota or network error. */
const DEFERRAL_POLICY: RetryPolicy = { maxRetries: 3, delaysMs: [30_000, 300_000, 1_800_000] };
const BUSY_RUNTIME_POLICY: RetryPolicy = { maxRetries: 3, delaysMs: [1000, 3000, 10_000] };

/** Uses none of the job's retries, because the next attempt is expected to pass the limit. */
function deferUntilReset(job: Job, { key, resetsAt }: UsageLimitError, reason: string): Transition {
  const changes = { reason, ...encodeWaitCondition({ kind: "usage_limit", key, resetsAt }) };
  return { to: "queued", event: "deferred", message: describeUsageLimitWait({ ...job, ...changes }), changes };
}

/** Returns the transition that queues `job` again, or undefined if `error` is permanent or no retry is left. */
export function scheduleRetry(job: Job, error: unknown, reason: string): Transition | undefined {
  if (error instanceof UsageLimitError) return deferUntilReset(job, error, reason);
  const isBusy = error instanceof RuntimeBusyError;
  const retry = getNextRetry(isBusy ? BUSY_RUNTIME_POLICY : DEFERRAL_POLICY, job.deferralCount);
  if (!retry) return undefined;
  if (error instanceof ConversationLostError) {
    const message = "the conversation no longer exists; starting a new one";
    return { to: "queued", event: "conversation_lost", message, changes: { deferralCount: retry.number } };
  }
  if (!(error instanceof AttemptInterruptedError ? error.disposition === "deferred" : isBusy)) return undefined;
  const wait = encodeWaitCondition({ kind: "timer", durationMs: retry.delayMs });
  return {
    to: "queued",
    event: "deferred",
    message: `${reason}; trying again in ${formatDuration(retry.delayMs)}`,
    changes: { reason, deferralCount: retry.number, ...wait },
  };
}
