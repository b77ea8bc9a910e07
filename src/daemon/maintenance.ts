// Runs the periodic tasks that features register, and rotates the daemon's log.
import type { Context, MaintenanceTask } from "../engine/index.ts";
import { rotateLog } from "./log.ts";
import { getDaemonLogPath } from "./paths.ts";

const MINUTE_MS = 60_000;

const LOG_ROTATION: MaintenanceTask<Context> = {
  intervalMs: MINUTE_MS,
  run: async ({ home }) => rotateLog(getDaemonLogPath(home)),
};

/** Each task has its own timer, so that a slow or failing task delays no other. */
export function startMaintenance(ctx: Context, onError: (error: unknown) => void): void {
  function scheduleTask(task: MaintenanceTask<Context>, delayMs: number): void {
    setTimeout(async () => {
      await task.run(ctx).catch(onError);
      scheduleTask(task, task.intervalMs);
    }, delayMs);
  }
  const tasks = [LOG_ROTATION, ...ctx.features.flatMap((feature) => feature.maintenance ?? [])];
  for (const task of tasks) scheduleTask(task, MINUTE_MS);
}
