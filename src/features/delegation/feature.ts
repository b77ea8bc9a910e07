import type { Job } from "../../db/schema/jobs.ts";
import {
  type Context,
  escalateJob,
  type Feature,
  getJob,
  getJobLabel,
  getNextRetry,
  recordEvent,
  reopenJob,
  updateJob,
} from "../../engine/index.ts";
import type { JobState } from "../../platform/vocabulary.ts";
import { completeRound } from "./continuation.ts";
import { dispatchDelegations } from "./dispatch.ts";
import { buildDelegationSections, getDelegationRestriction } from "./prompt.ts";

function recordEphemeralWorker(ctx: Context, job: Job, from: JobState | undefined): void {
  if (job.assignee.kind !== "ephemeral") return;
  const worker = `${job.agent} (${job.assignee.runtime}, ${job.options.policy})`;
  if (job.state === "running") recordEvent(ctx, job, "ephemeral_worker_created", worker);
  else if (from === "running") recordEvent(ctx, job, "ephemeral_worker_removed", worker);
}

function recordChildRelease(ctx: Context, child: Job): void {
  if (!child.delegation || !child.parentId) return;
  const message = `delegation "${getJobLabel(child)}" enqueued as job ${child.id}`;
  recordEvent(ctx, getJob(ctx, child.parentId), "delegation_enqueued", message);
}

export const delegationFeature: Feature = {
  onEvent(ctx, event) {
    if (event.type === "job_transitioned") recordEphemeralWorker(ctx, event.job, event.from);
    else if (event.type === "job_released") recordChildRelease(ctx, event.job);
    else if (event.type === "children_settled") completeRound(ctx, event.parent, event.children);
  },

  shouldDeferOutcome(ctx, job) {
    const set = job.state === "succeeded" ? (job.result?.delegations ?? []) : [];
    if (set.length === 0) return false;
    const restriction = getDelegationRestriction(job);
    if (restriction)
      recordEvent(ctx, job, `delegation_ignored_${restriction[0]}`, `${set.length} dropped: ${restriction[1]}`);
    else dispatchDelegations(ctx, job, set);
    return !restriction;
  },

  interceptFailure(ctx, child, source) {
    // A job that a person cancelled is not retried or escalated.
    if (!child.delegation || !child.parentId || source.state === "cancelled") return false;
    const { retry: maxRetries = 0, failure_policy } = child.delegation;
    const parent = getJob(ctx, child.parentId);
    if (parent.outcome || getJob(ctx, source.id).pause) return !parent.outcome;
    const retry = source.state === "failed" && getNextRetry({ maxRetries }, child.retryCount);
    if (retry) {
      const message = `delegation "${getJobLabel(child)}" failed; retry ${retry.number} of ${maxRetries}`;
      recordEvent(ctx, parent, "delegation_retry", message);
      updateJob(ctx, child, { retryCount: retry.number });
      reopenJob(ctx, source, message, { owner: source.owner });
      return true;
    }
    if (failure_policy !== "escalate_human") return false;
    const choices = `resume ${source.id} with retry, continue or abort`;
    recordEvent(
      ctx,
      parent,
      "delegation_escalation_requested",
      `delegation "${getJobLabel(child)}" failed: ${choices}`,
    );
    escalateJob(ctx, source);
    return true;
  },

  buildPromptSections: buildDelegationSections,

  validateResult(_ctx, job, result) {
    const refused =
      job.round?.outvoted && result.decision === "approved" && (job.round.last || !result.delegations?.length);
    return refused ? ["decision cannot be approved, because the delegated vote or check did not pass"] : [];
  },
};
