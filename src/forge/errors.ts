import { isTransientSystemError } from "../db/store.ts";
import { GitmootError } from "../platform/errors.ts";
import { getBackoffMs } from "../platform/retry-queue.ts";
import { sleepMs } from "../platform/wait.ts";

/**
 * - `refused`: a retry would get the same response.
 * - `unauthenticated`: there is no working token.
 * - `rate_limited`: retry after `retryAfterMs`.
 * - `indeterminate`: the forge failed or did not respond, and may have applied a write.
 */
export type ForgeErrorKind = "refused" | "unauthenticated" | "rate_limited" | "indeterminate";

export class ForgeError extends GitmootError {
  readonly kind: ForgeErrorKind;
  /** The HTTP status; 0 when there was no response. */
  readonly status: number;
  /** How long the host refuses all requests, from the time of the error. */
  readonly retryAfterMs: number;

  constructor(kind: ForgeErrorKind, status: number, message: string, next?: string, retryAfterMs = 0) {
    super(message, next);
    this.kind = kind;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export function isForgeError(error: unknown, ...kinds: ForgeErrorKind[]): boolean {
  return error instanceof ForgeError && kinds.includes(error.kind);
}

/** Whether the forge refused the request permanently, with one of `statuses` if any are passed. */
export function isRefusal(error: unknown, ...statuses: number[]): error is ForgeError {
  if (!(error instanceof ForgeError) || error.kind !== "refused") return false;
  return statuses.length === 0 || statuses.includes(error.status);
}

export function isOutage(error: unknown): boolean {
  return isForgeError(error, "indeterminate", "rate_limited");
}

/** Whether the same operation may succeed later, be the error the forge's or the store's. */
export function isTransientError(error: unknown): boolean {
  return error instanceof ForgeError ? error.kind !== "refused" : isTransientSystemError(error);
}

export function getRetryAfterMs(error: unknown): number {
  return error instanceof ForgeError ? error.retryAfterMs : 0;
}

/** Retries `read` through an outage or a rate-limit pause, for at most `timeoutMs`. */
export async function retryRequest<T>(read: () => Promise<T>, timeoutMs = 10_000): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs;
  for (let failureCount = 1; ; failureCount++) {
    try {
      return await read();
    } catch (error) {
      const delayMs = Math.max(getBackoffMs(failureCount, 250, 15_000), getRetryAfterMs(error));
      if (!isOutage(error) || performance.now() + delayMs > deadlineMs) throw error;
      await sleepMs(delayMs);
    }
  }
}
