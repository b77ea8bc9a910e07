// Runs the engine inside a CLI command, for the jobs that the command owns.
import {
  type Context,
  disownJobs,
  hasLiveJobs,
  isBlockingOwner,
  killTree,
  listOwnedRootIds,
  startEngine,
} from "../engine/index.ts";
import { getOwnProcessId } from "../platform/identity.ts";
import { notifyDaemon, watchStoreUntil } from "./daemon-client.ts";

export const INTERRUPT_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/**
 * Runs jobs queued with `owner: getOwnProcessId()`, and those that inherit that owner, until none can make progress.
 * Then drains the outbox. Ctrl-C cancels the jobs. `onChange` lets the caller print progress.
 */
export async function runForeground(ctx: Context, onChange: () => void = () => {}): Promise<void> {
  const owner = getOwnProcessId();
  const killOwnedTrees = (): void => {
    for (const root of listOwnedRootIds(ctx, owner)) killTree(ctx, root, "an interrupt");
  };
  for (const signal of INTERRUPT_SIGNALS) process.on(signal, killOwnedTrees);
  // A dead daemon's attempt may hold a lock that this process's job needs. Adopting and finishing it releases the lock.
  const engine = await startEngine(
    ctx,
    { kind: "foreground" },
    (job) => job.owner === owner || isBlockingOwner(ctx, job, owner),
  );
  try {
    do {
      await watchStoreUntil(ctx, () => {
        onChange();
        return !hasLiveJobs(ctx, owner);
      });
      await engine.waitUntilIdle();
      // While draining, Ctrl-C only exits the command: unsent rows stay in the outbox.
      for (const signal of INTERRUPT_SIGNALS) process.off(signal, killOwnedTrees);
      await engine.drain();
      for (const signal of INTERRUPT_SIGNALS) process.on(signal, killOwnedTrees);
    } while (hasLiveJobs(ctx, owner));
    onChange();
  } finally {
    for (const signal of INTERRUPT_SIGNALS) process.off(signal, killOwnedTrees);
    engine.stop();
    disownJobs(ctx, owner);
    await notifyDaemon(ctx.home);
  }
}
