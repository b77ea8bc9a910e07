/** The bound of a loop that tries, verifies and tries again: repair turns, deferrals, retries, replans and fixes. */
export interface RetryPolicy {
  readonly maxRetries: number;
  /** The delay before each retry. A retry without an entry starts at once. */
  readonly delaysMs?: readonly number[];
}

export interface Retry {
  /** Starts at 1. */
  number: number;
  delayMs: number;
}

/** Returns the retry that follows `retryCount` earlier ones, or undefined if `policy` permits no more. */
export function getNextRetry({ maxRetries, delaysMs }: RetryPolicy, retryCount: number): Retry | undefined {
  return retryCount < maxRetries ? { number: retryCount + 1, delayMs: delaysMs?.[retryCount] ?? 0 } : undefined;
}

/** The turns that may follow an invalid result, within one attempt. */
export const REPAIR_POLICY: RetryPolicy = { maxRetries: 2 };
