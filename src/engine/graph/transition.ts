import { updateRows } from "../../db/rows.ts";
import { type Job, jobs } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import type { JobState } from "../../platform/vocabulary.ts";
import type { Context } from "../context.ts";
import { publishEvent } from "../event-log.ts";

const ALLOWED_TRANSITIONS: Record<JobState, readonly JobState[]> = {
  queued: ["running", "blocked", "cancelled", "skipped"],
  running: ["succeeded", "failed", "blocked", "cancelled", "queued"],
  succeeded: [],
  failed: ["queued"],
  blocked: ["queued", "cancelled"],
  cancelled: ["queued"],
  skipped: ["queued"],
};

export function canTransitionTo(job: Job, state: JobState): boolean {
  return ALLOWED_TRANSITIONS[job.state].includes(state);
}

export function canRetryJob({ state }: Pick<Job, "state">): boolean {
  return state === "failed" || state === "blocked" || state === "cancelled";
}

export function hasEnded(job: Pick<Job, "state">): boolean {
  return job.state !== "queued" && job.state !== "running";
}

/** Fields other than the state. */
export type JobChanges = Partial<Omit<Job, "seq" | "id" | "state">>;

/** Updates columns without running any hook. Call it inside a transaction. */
export function updateJob(store: Store, job: Job, changes: JobChanges): Job {
  updateRows(store, jobs, { seq: job.seq }, changes);
  return { ...job, ...changes };
}

export interface Transition {
  to: JobState;
  message: string;
  /** The event's kind; by default the new state. */
  event?: string;
  changes?: JobChanges;
}

/**
 * The only way to change a job's state: a compare-and-set on `attempt` and `state`, in one transaction with its event
 * and the reactions to it. Returns undefined if either column has changed since `job` was read.
 */
export function transitionJob(
  ctx: Context,
  job: Job,
  { to, message, event = to, changes }: Transition,
): Job | undefined {
  if (!canTransitionTo(job, to)) throw new Error(`job ${job.id} cannot transition from ${job.state} to ${to}`);
  const endedAt = hasEnded({ state: to }) ? Date.now() : null;
  const fields = {
    state: to,
    waitCondition: null,
    pause: null,
    dueAt: null,
    outcome: null,
    outcomeJob: null,
    endedAt,
    ...changes,
  };
  return ctx.write(() => {
    if (!updateRows(ctx, jobs, { seq: job.seq, attempt: job.attempt, state: job.state }, fields)) return undefined;
    const updatedJob = { ...job, ...fields };
    ctx.log("info", `job ${job.id} ${event}`);
    publishEvent(ctx, { type: "job_transitioned", job: updatedJob, from: job.state, kind: event, message });
    return updatedJob;
  });
}
