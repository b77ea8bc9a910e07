// Background service: evaluates pending merges and the pull requests of tasks, and removes ended tasks' worktrees.

import { isNotNull } from "drizzle-orm";
import type { Task } from "../../db/schema/tasks.ts";
import { tasks } from "../../db/schema/tasks.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import type { EngineHost, Service } from "../../engine/index.ts";
import { describeError } from "../../platform/errors.ts";
import { getBackoffMs, startRetryQueue } from "../../platform/retry-queue.ts";
import { sleepMs } from "../../platform/wait.ts";
import type { FeatureContext } from "../context.ts";
import { createGatePoller, type Operation } from "./merge/polling.ts";

const SWEEP_INTERVAL_MS = 1000;
const DRAIN_POLL_INTERVAL_MS = 100;

const pendingCleanupQuery = cachePreparedQuery((db) =>
  db.select().from(tasks).where(isNotNull(tasks.cleanupMode)).prepare(),
);

export function startTaskService(ctx: FeatureContext, host: EngineHost): Service {
  const gatePoller = createGatePoller(ctx, host);

  const createCleanupOperation = ({ id }: Task): Operation => ({
    name: `cleaning up task ${id}`,
    delayMs: 0,
    async run() {
      await (await import("./cleanup.ts")).cleanUpTask(ctx, id);
      return undefined;
    },
  });

  const queue = startRetryQueue<Operation>({
    listItems: () => [...gatePoller.listOperations(), ...pendingCleanupQuery(ctx).all().map(createCleanupOperation)],
    getKey: ({ name }) => name,
    getStartDelayMs: ({ delayMs }) => delayMs,
    runItem: (operation) => operation.run(),
    handleFailure({ name }, error, failureCount) {
      if (failureCount === 1) ctx.log("warn", `${name}: ${describeError(error)}`);
      return getBackoffMs(failureCount);
    },
    handleListError: (error) => ctx.log("warn", `cannot read the tasks: ${describeError(error)}`),
    sweepIntervalMs: SWEEP_INTERVAL_MS,
  });
  const unsubscribe = ctx.onChange(queue.wake);

  return {
    async drain() {
      const hasPendingMerges = gatePoller.listOwnedMerges().length > 0;
      if (!(await queue.flush()) && hasPendingMerges) await sleepMs(DRAIN_POLL_INTERVAL_MS);
      return hasPendingMerges;
    },
    stop() {
      queue.stop();
      unsubscribe();
    },
  };
}
