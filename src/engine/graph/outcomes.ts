// Sets job outcomes, and releases or skips the jobs that depend on them.

import type { EndState } from "../../platform/vocabulary.ts";
import type { Context, Job } from "../context.ts";
import { publishEvent } from "../event-log.ts";
import {
  findJob,
  getContinuationId,
  getContinuedJob,
  getJob,
  getJobLabel,
  listChildJobs,
  listDependencyOutcomes,
  listDependents,
} from "./queries.ts";
import { hasEnded, transitionJob, updateJob } from "./transition.ts";
import { getWaitKind } from "./wait-condition.ts";

function findSkipReason(ctx: Context, job: Job): string | undefined {
  return ctx.features.reduce<string | undefined>(
    (reason, feature) => reason ?? feature.getSkipReason?.(ctx, job),
    undefined,
  );
}

/**
 * Releases `job` if its dependencies are satisfied, or skips it if one has failed or a feature returns a skip reason.
 */
export function releaseJobIfReady(ctx: Context, job: Job): void {
  if (job.state !== "queued" || getWaitKind(job) !== "dependency") return;
  const dependencies = listDependencyOutcomes(ctx, job);
  const failedDependency = dependencies.find(
    (dependency) => dependency.until === "success" && dependency.outcome && dependency.outcome !== "succeeded",
  );
  if (!failedDependency && dependencies.some((dependency) => !dependency.outcome)) return;
  const reason = failedDependency
    ? `it needs ${getJobLabel(failedDependency)}, which ended as ${failedDependency.outcome}`
    : findSkipReason(ctx, job);
  if (reason) {
    transitionJob(ctx, job, { to: "skipped", message: reason, changes: { reason } });
    return;
  }
  publishEvent(ctx, { type: "job_released", job: updateJob(ctx, job, { waitCondition: null }) });
}

function publishIfChildrenSettled(ctx: Context, parent: Job): void {
  // One child's end can settle several children by skipping its dependents, and each of them leads here.
  if (parent.outcome || findJob(ctx, getContinuationId(parent))) return;
  const children = listChildJobs(ctx, parent);
  if (children.every((child) => child.outcome)) publishEvent(ctx, { type: "children_settled", parent, children });
}

/** Sets `outcome` on `job` and on the jobs that it continues. `source` is the job that produced the result. */
export function setOutcome(ctx: Context, job: Job, outcome: EndState, source: Job = job): void {
  const settled = updateJob(ctx, job, { outcome, outcomeJob: source.id, pause: null, dueAt: null });
  // Reload each dependent: skipping one may already have changed the state of the next.
  for (const { id } of listDependents(ctx, settled)) releaseJobIfReady(ctx, getJob(ctx, id));
  publishEvent(ctx, { type: "job_settled", job: settled });
  if (job.kind === "delegation" && job.parentId) publishIfChildrenSettled(ctx, getJob(ctx, job.parentId));
  if (job.kind !== "continuation" || !job.parentId) return;
  const continued = getJob(ctx, job.parentId);
  if (!continued.outcome) setOutcome(ctx, continued, outcome, source);
}

/** Calls `setOutcome`, unless the outcome is a failure that a feature's `interceptFailure` hook handles. */
export function resolveOutcome(ctx: Context, job: Job, outcome: EndState, source: Job = job): void {
  if (outcome === "failed" || outcome === "blocked") {
    const subject = getContinuedJob(ctx, job);
    if (ctx.features.some((feature) => feature.interceptFailure?.(ctx, subject, source))) return;
  }
  setOutcome(ctx, job, outcome, source);
}

/** Resolves the outcome of a `job` that has ended, unless it is paused or a feature defers the outcome. */
export function resolveOutcomeIfEnded(ctx: Context, job: Job): void {
  if (!hasEnded(job) || job.pause || ctx.features.some((feature) => feature.shouldDeferOutcome?.(ctx, job))) return;
  resolveOutcome(ctx, job, job.state as EndState);
}
