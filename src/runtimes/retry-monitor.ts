// Decides, from the retries that a CLI announces, whether to let it go on or to end its turn and defer the job.
import { type CliError, classifyCliError } from "./failures.ts";

/** A CLI is about to repeat a request to its model. */
export interface CliRetry extends CliError {
  /** The retry's number, if the CLI reports one. */
  attempt?: number | undefined;
  delayMs?: number | undefined;
  /** The CLI has only a few retries, after which it falls back to another transport or exits. */
  isSelfLimiting?: boolean | undefined;
}

/** A first 401 may only mean that the CLI is about to refresh its token. */
const MAX_LOGIN_RETRIES = 2;
/** About ten seconds of retries. Before the model's first response, a deferral loses nothing and frees the worker. */
const MAX_RETRIES_BEFORE_PROGRESS = 5;
/** Several minutes of retries, and more than any CLI's own default limit. Ending the turn would discard its work. */
const MAX_RETRIES_AFTER_PROGRESS = 12;
const MAX_RETRY_DELAY_MS = 300_000;

/** Whether the delay of `retry` is too long to spend in a worker. */
export function isLongDelay({ delayMs = 0 }: CliRetry): boolean {
  return delayMs > MAX_RETRY_DELAY_MS;
}

export class RetryMonitor {
  private hasProgress = false;
  private consecutiveRetryCount = 0;

  /** Call it for each response of the model. */
  recordProgress(): void {
    this.hasProgress = true;
    this.consecutiveRetryCount = 0;
  }

  /** Records `retry`, and returns whether to end the turn. */
  shouldAbort(retry: CliRetry): boolean {
    const { attempt, isSelfLimiting } = retry;
    const retryNumber = attempt ?? ++this.consecutiveRetryCount;
    if (classifyCliError(retry) === "login") return retryNumber >= MAX_LOGIN_RETRIES;
    if (isLongDelay(retry)) return true;
    if (isSelfLimiting) return false;
    if (this.hasProgress) return retryNumber >= MAX_RETRIES_AFTER_PROGRESS;
    // An unnumbered retry waits for the network, indefinitely.
    return attempt === undefined || attempt >= MAX_RETRIES_BEFORE_PROGRESS;
  }
}
