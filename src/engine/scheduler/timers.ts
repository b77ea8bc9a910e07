// Expires retry delays and pauses at `dueAt`.
import { isNotNull, lte, min } from "drizzle-orm";
import { updateRows } from "../../db/rows.ts";
import { jobs } from "../../db/schema/jobs.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import type { Context } from "../context.ts";
import { resumeJob } from "../graph/control.ts";
import { getJob } from "../graph/queries.ts";
import { updateJob } from "../graph/transition.ts";

const jobsWithDueTimeQuery = cachePreparedQuery((db) =>
  db
    .select({ id: jobs.id, dueAt: jobs.dueAt, pause: jobs.pause, timerMs: jobs.timerMs })
    .from(jobs)
    .where(isNotNull(jobs.dueAt))
    .prepare(),
);

/** Limits each `dueAt` to now plus the full duration of its own wait. A later value was set before the system clock moved backwards. */
export function clampDueTimes(ctx: Context): void {
  for (const { id, dueAt, pause, timerMs } of jobsWithDueTimeQuery(ctx).all()) {
    const maxDueAt = Date.now() + (pause ? ctx.config().orchestrate.escalation_ttl : (timerMs ?? 0));
    if (dueAt && dueAt > maxDueAt) ctx.write(() => updateRows(ctx, jobs, { id, dueAt }, { dueAt: maxDueAt }));
  }
}

const earliestDueTimeQuery = cachePreparedQuery((db) =>
  db
    .select({ at: min(jobs.dueAt) })
    .from(jobs)
    .where(isNotNull(jobs.dueAt))
    .prepare(),
);

/** Releases deferred jobs whose delay has elapsed, and aborts expired pauses. Returns the next `dueAt`. */
export function processDueJobs(ctx: Context): number | undefined {
  const at = earliestDueTimeQuery(ctx).get()?.at ?? undefined;
  if (at === undefined || at > Date.now()) return at;
  ctx.write(() => {
    for (const { id } of ctx.db.select({ id: jobs.id }).from(jobs).where(lte(jobs.dueAt, Date.now())).all()) {
      const job = getJob(ctx, id);
      if (job.pause) resumeJob(ctx, id, "abort", "escalation_ttl");
      else updateJob(ctx, job, { dueAt: null, waitCondition: null });
    }
  });
  return earliestDueTimeQuery(ctx).get()?.at ?? undefined;
}
