// Makes jobs wait for a subscription's usage limit to reset. A limit is stored only in the rows of the jobs that wait
// for it, so it is forgotten when they are released or cancelled.
import { and, eq, gt, sql } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import type { ResolvedAgent } from "../../db/shapes.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import { computeShortHash } from "../../platform/ids.ts";
import { getRuntime } from "../../runtimes/registry.ts";
import type { UsageLimit } from "../../runtimes/runtime.ts";
import type { Context, Job } from "../context.ts";
import { recordEvent } from "../event-log.ts";
import { getJob } from "./queries.ts";
import { updateJob } from "./transition.ts";
import { describeUsageLimitWait, encodeWaitCondition, USAGE_LIMIT_PREFIX } from "./wait-condition.ts";

/** Returns the key under which jobs wait for a limit of `scope` on the login that `resolvedAgent` uses. */
export function getUsageLimitKey(ctx: Context, resolvedAgent: ResolvedAgent, scope: UsageLimit["scope"]): string {
  const { runtime, model = "" } = resolvedAgent;
  // If the login is unknown, only jobs on the same model are assumed to share it.
  const login = getRuntime(runtime, ctx.config()).identifyLogin?.(process.env, model) ?? model;
  const identity = JSON.stringify([login, scope === "model" ? model : null]);
  return `${USAGE_LIMIT_PREFIX}${runtime}:${computeShortHash(identity, 16)}`;
}

const activeLimitsQuery = cachePreparedQuery((db) =>
  db
    .selectDistinct({ key: jobs.waitCondition, dueAt: jobs.dueAt, reason: jobs.reason })
    .from(jobs)
    .where(and(gt(jobs.dueAt, sql.placeholder("now")), sql`instr(${jobs.waitCondition}, ${USAGE_LIMIT_PREFIX}) = 1`))
    .prepare(),
);

/** Defers the queued `job` if another job waits for a limit that applies to `resolvedAgent`. Returns whether it did. */
export function deferIfUsageLimited(ctx: Context, job: Job, resolvedAgent: ResolvedAgent): boolean {
  if (resolvedAgent.runtime === "shell") return false;
  const limits = activeLimitsQuery(ctx).all({ now: Date.now() });
  if (limits.length === 0) return false;
  const keys = (["login", "model"] as const).map((scope) => getUsageLimitKey(ctx, resolvedAgent, scope));
  const { key, dueAt, reason } = limits.find((limit) => keys.includes(limit.key ?? "")) ?? {};
  if (!key || !dueAt) return false;
  const wait = encodeWaitCondition({ kind: "usage_limit", key, resetsAt: dueAt });
  const deferredJob = updateJob(ctx, job, { reason, ...wait });
  recordEvent(ctx, deferredJob, "deferred", describeUsageLimitWait(deferredJob));
  return true;
}

/** Releases every job that waits for the same limit as `job`, for a person who has raised that limit. */
export function releaseUsageLimit(ctx: Context, job: Job, message: string): void {
  const isWaiting = and(eq(jobs.state, "queued"), eq(jobs.waitCondition, job.waitCondition ?? ""));
  for (const { id } of ctx.db.select({ id: jobs.id }).from(jobs).where(isWaiting).all()) {
    const releasedJob = updateJob(ctx, getJob(ctx, id), { waitCondition: null, dueAt: null, reason: null });
    recordEvent(ctx, releasedJob, "retry_queued", message);
  }
}
