// The scheduler for background work that is retried: the inbox, the outbox, polling, merges and cleanups.
import { coalesceCalls } from "./wait.ts";

export interface RetryQueueOptions<Item> {
  /** Returns the pending items, highest priority first. It is called on every pass, so the store stays the only copy. */
  listItems(): Iterable<Item>;
  /** Items with the same key never run concurrently, and share one backoff. */
  getKey(item: Item): unknown;
  /** Returns the delay in ms until the key may run again, or undefined to leave it for the next `wake` or sweep. */
  runItem(item: Item, failureCount: number): Promise<number | undefined>;
  /** Called when `runItem` rejects. Returns the delay in ms before the retry. `failureCount` starts at 1. */
  handleFailure(item: Item, error: unknown, failureCount: number): number;
  /** Called when `listItems` or `getStartDelayMs` throws. The next sweep tries again. */
  handleListError(error: unknown): void;
  /** Returns the time in ms until `item` is due, apart from its backoff. */
  getStartDelayMs?(item: Item): number;
  maxConcurrency?: number;
  /** The longest time between two passes. */
  sweepIntervalMs: number;
}

export interface RetryState {
  /** Pending while the key runs. */
  execution: Promise<void> | undefined;
  /** On the `performance.now()` clock. */
  retryAtMs: number;
  /** Consecutive failures. */
  failureCount: number;
}

export interface RetryQueue {
  /** Schedules a pass. Calls that arrive together share one. */
  wake(): void;
  /** Starts the items that are due, and resolves when those that run have finished. Returns whether any ran. */
  flush(): Promise<boolean>;
  /** Undefined if the last pass did not list `key`. */
  getState(key: unknown): Readonly<RetryState> | undefined;
  /** Starts no further item. */
  stop(): void;
}

/** 500 ms after the first failure, then doubling up to one minute. */
export function getBackoffMs(failureCount: number, initialMs = 500, maxMs = 60_000): number {
  return Math.min(initialMs * 2 ** (failureCount - 1), maxMs);
}

export function startRetryQueue<Item>(options: RetryQueueOptions<Item>): RetryQueue {
  const { maxConcurrency = Number.POSITIVE_INFINITY, sweepIntervalMs } = options;
  const states = new Map<unknown, RetryState>();
  const executions = new Set<Promise<void>>();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isStopped = false;

  async function executeItem(item: Item, state: RetryState): Promise<number | undefined> {
    try {
      const delayMs = await options.runItem(item, state.failureCount);
      state.failureCount = 0;
      return delayMs;
    } catch (error) {
      return options.handleFailure(item, error, ++state.failureCount);
    }
  }

  function startItem(item: Item, state: RetryState): void {
    const execution = executeItem(item, state)
      .catch((error) => {
        options.handleListError(error);
        return sweepIntervalMs;
      })
      .then((delayMs) => {
        executions.delete(execution);
        state.execution = undefined;
        state.retryAtMs = performance.now() + (delayMs ?? 0);
        if (delayMs !== undefined) wake();
      });
    state.execution = execution;
    executions.add(execution);
  }

  /** Returns the time in ms until the next item is due. */
  function startDueItems(): number {
    const listedKeys = new Set<unknown>();
    let nextDelayMs = sweepIntervalMs;
    for (const item of options.listItems()) {
      const key = options.getKey(item);
      if (listedKeys.has(key)) continue;
      listedKeys.add(key);
      const state = states.getOrInsertComputed(key, () => ({ execution: undefined, retryAtMs: 0, failureCount: 0 }));
      if (state.execution || executions.size >= maxConcurrency) continue;
      const delayMs = Math.max(state.retryAtMs - performance.now(), options.getStartDelayMs?.(item) ?? 0);
      if (delayMs > 0) nextDelayMs = Math.min(nextDelayMs, delayMs);
      else startItem(item, state);
    }
    for (const [key, { execution }] of states) if (!execution && !listedKeys.has(key)) states.delete(key);
    return nextDelayMs;
  }

  function runPass(): void {
    clearTimeout(timer);
    if (isStopped) return;
    let delayMs = sweepIntervalMs;
    try {
      delayMs = startDueItems();
    } catch (error) {
      options.handleListError(error);
    }
    timer = setTimeout(runPass, Math.ceil(delayMs));
  }

  const wake = coalesceCalls(runPass);
  wake();

  return {
    wake,
    async flush() {
      runPass();
      return (await Promise.all(executions)).length > 0;
    },
    getState: (key) => states.get(key),
    stop() {
      isStopped = true;
      clearTimeout(timer);
    },
  };
}
