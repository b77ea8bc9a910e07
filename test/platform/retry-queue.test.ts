import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { getBackoffMs, startRetryQueue } from "../../src/platform/retry-queue.ts";
import { pollUntil } from "../../src/platform/wait.ts";

const ONE_HOUR_MS = 3_600_000;

function startQueue(options) {
  const listErrors = [];
  const queue = startRetryQueue({
    getKey: (item) => item.key,
    handleFailure: () => 0,
    handleListError: (error) => listErrors.push(error),
    sweepIntervalMs: ONE_HOUR_MS,
    ...options,
  });
  return Object.assign(queue, { listErrors, [Symbol.dispose]: queue.stop });
}

test("every item succeeds once, in order for its key and within the concurrency limit, whatever fails", async () => {
  const itemArbitrary = fc.record({ key: fc.nat(4), remainingFailureCount: fc.nat(3), yieldCount: fc.nat(3) });
  const property = fc.property(
    fc.array(itemArbitrary),
    fc.integer({ min: 1, max: 4 }),
    async (items, maxConcurrency) => {
      const pending = new Set(items.map((item, index) => ({ ...item, index })));
      const [completed, runningKeys, violations] = [[], new Set(), []];
      using queue = startQueue({
        maxConcurrency,
        listItems: () => pending,
        async runItem(item) {
          if (runningKeys.has(item.key) || runningKeys.size >= maxConcurrency) violations.push(item.index);
          runningKeys.add(item.key);
          for (let count = 0; count < item.yieldCount; count++) await new Promise(setImmediate);
          runningKeys.delete(item.key);
          if (item.remainingFailureCount-- > 0) throw new Error("transient");
          pending.delete(item);
          completed.push(item);
          return 0;
        },
      });
      await pollUntil(() => pending.size === 0, { timeoutMs: 30_000 });
      const getIndexesByKey = (list) =>
        Object.groupBy(
          list.map(({ key, index }) => [key, index]),
          ([key]) => key,
        );
      expect(getIndexesByKey(completed)).toEqual(getIndexesByKey(items.map(({ key }, index) => ({ key, index }))));
      expect([...violations, ...queue.listErrors]).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 11, numRuns: 100 });
});

test("a key that waits for its retry delays no other key, and a success resets its failure count", async () => {
  const failureCounts = [];
  const results = { flaky: [false, false, true, false], steady: [true] };
  using queue = startQueue({
    maxConcurrency: 1,
    listItems: () => Object.keys(results).flatMap((key) => (key === "flaky" || results[key].length ? { key } : [])),
    runItem: async ({ key }) => (results[key].shift() ? 0 : Promise.reject(new Error("transient"))),
    handleFailure(_item, _error, failureCount) {
      failureCounts.push(failureCount);
      return results.flaky.length > 0 ? 0 : ONE_HOUR_MS;
    },
  });
  await pollUntil(() => results.steady.length === 0, { timeoutMs: 30_000 });
  expect(failureCounts).toEqual([1, 2, 1]);
  expect(results).toEqual({ flaky: [], steady: [] });
  expect(queue.getState("flaky").retryAtMs).toBeGreaterThan(performance.now() + ONE_HOUR_MS / 2);
});

test("flush runs what is due, skips what is not, and survives a failing list", async () => {
  const startedKeys = [];
  let listItems = () => [{ key: "due" }, { key: "later" }];
  using queue = startQueue({
    listItems: () => listItems(),
    getStartDelayMs: ({ key }) => (key === "later" ? ONE_HOUR_MS : 0),
    runItem: async ({ key }) => void startedKeys.push(key),
  });
  expect(await queue.flush()).toBe(true);
  expect(startedKeys).toEqual(["due"]);
  listItems = () => JSON.parse("");
  expect(await queue.flush()).toBe(false);
  expect(queue.listErrors).toEqual([expect.any(SyntaxError)]);
});

test("the backoff doubles up to its limit", () => {
  expect([1, 2, 3, 8, 5000].map((failureCount) => getBackoffMs(failureCount))).toEqual([
    500, 1000, 2000, 60_000, 60_000,
  ]);
});
