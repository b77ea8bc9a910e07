// Queries the jobs that a foreground process owns, and transfers them to the daemon when it exits.

import { and, eq, inArray, isNotNull } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import { cachePreparedQuery, type Store } from "../../db/store.ts";
import { isProcessAlive, type ProcessId } from "../../platform/identity.ts";
import type { Context } from "../context.ts";
import { cancelJob } from "../graph/control.ts";
import { getJob } from "../graph/queries.ts";
import { updateJob } from "../graph/transition.ts";
import { matchActiveJobs } from "../graph/wait-condition.ts";

const LIVE_JOB_CONDITION = inArray(jobs.state, ["queued", "running"]);

/**
 * Transfers the unfinished jobs of `owner` to the daemon. A queued `inCheckout` job is cancelled, because it must not
 * start in the user's checkout unattended.
 */
export function disownJobs(ctx: Context, owner: ProcessId): void {
  ctx.write(() => {
    for (const { id } of ctx.db
      .select({ id: jobs.id })
      .from(jobs)
      .where(and(LIVE_JOB_CONDITION, eq(jobs.owner, owner)))
      .all()) {
      const job = updateJob(ctx, getJob(ctx, id), { owner: null });
      if (job.options.inCheckout && job.state === "queued") cancelJob(ctx, id, "the end of its command");
    }
  });
}

const liveJobOwnersQuery = cachePreparedQuery((db) =>
  db
    .selectDistinct({ owner: jobs.owner })
    .from(jobs)
    .where(and(LIVE_JOB_CONDITION, isNotNull(jobs.owner)))
    .prepare(),
);

export function disownJobsOfDeadOwners(ctx: Context): void {
  for (const { owner } of liveJobOwnersQuery(ctx).all()) if (owner && !isProcessAlive(owner)) disownJobs(ctx, owner);
}

/** Whether `owner` has a job to start or finish. Jobs that wait for dependencies are excluded: those may be paused. */
export function hasLiveJobs(store: Store, owner: string): boolean {
  const live = and(matchActiveJobs(), eq(jobs.owner, owner));
  return store.db.select({ seq: jobs.seq }).from(jobs).where(live).limit(1).get() !== undefined;
}

export function listOwnedRootIds(store: Store, owner: string): string[] {
  const live = and(LIVE_JOB_CONDITION, eq(jobs.owner, owner));
  return store.db
    .selectDistinct({ root: jobs.rootId })
    .from(jobs)
    .where(live)
    .all()
    .map(({ root }) => root);
}
