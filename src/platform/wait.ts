export function sleepMs(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finishSleep = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", finishSleep);
      resolve();
    };
    const timer = setTimeout(finishSleep, ms);
    signal?.addEventListener("abort", finishSleep);
  });
}

interface PollOptions {
  timeoutMs?: number;
  maxIntervalMs?: number;
}

/** Polls `probe` with exponential backoff. Returns its first truthy value, or undefined after `timeoutMs`. */
export async function pollUntil<T>(
  probe: () => T | Promise<T>,
  { timeoutMs = Number.POSITIVE_INFINITY, maxIntervalMs = 50 }: PollOptions = {},
): Promise<T | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (let intervalMs = 1; ; intervalMs = Math.min(intervalMs * 2, maxIntervalMs)) {
    const value = await probe();
    if (value) return value;
    if (performance.now() >= deadline) return undefined;
    await sleepMs(intervalMs);
  }
}

/** Returns a function that schedules `callback` with `setImmediate`. Calls made before it runs share that one run. */
export function coalesceCalls(callback: () => void): () => void {
  let isScheduled = false;
  return () => {
    if (isScheduled) return;
    isScheduled = true;
    setImmediate(() => {
      isScheduled = false;
      callback();
    });
  };
}
