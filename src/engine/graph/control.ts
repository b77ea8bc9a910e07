// User operations on jobs: retry, cancel, kill and resume.

import { createUsageError, GitmootError } from "../../platform/errors.ts";
import type { ResumeChoice } from "../../platform/vocabulary.ts";
import type { Context, Job } from "../context.ts";
import { publishEvent, recordEvent } from "../event-log.ts";
import { parseAnswers } from "./answers.ts";
import { createJobStateError } from "./next-step.ts";
import { releaseJobIfReady, setOutcome } from "./outcomes.ts";
import {
  getContinuedJob,
  getJob,
  getOutcomeJob,
  listDependencyOutcomes,
  listDependents,
  listTreeJobs,
} from "./queries.ts";
import { canRetryJob, canTransitionTo, type JobChanges, transitionJob, updateJob } from "./transition.ts";
import { releaseUsageLimit } from "./usage-limits.ts";
import { encodeWaitCondition, getWaitKind } from "./wait-condition.ts";

/** Queues an ended job again under the same id. */
function requeueJob(ctx: Context, job: Job, message: string, changes?: JobChanges): void {
  const mustWait = listDependencyOutcomes(ctx, job).some((dependency) => dependency.outcome !== "succeeded");
  const resetFields = {
    ...(mustWait && encodeWaitCondition({ kind: "dependency" })),
    result: null,
    reason: null,
    deferralCount: 0,
    ...changes,
  };
  const queued = transitionJob(ctx, job, { to: "queued", event: "retry_queued", message, changes: resetFields });
  if (queued) releaseJobIfReady(ctx, queued);
}

function listJobAndAncestors(ctx: Context, job: Job): Job[] {
  return job.parentId ? [job, ...listJobAndAncestors(ctx, getJob(ctx, job.parentId))] : [job];
}

function requeueSkippedDependents(ctx: Context, job: Job, owner: string | null): void {
  for (const { id } of listDependents(ctx, job)) {
    const dependent = getJob(ctx, id);
    const hasFailedDependency = listDependencyOutcomes(ctx, dependent).some(
      (dependency) => dependency.outcome && dependency.outcome !== "succeeded",
    );
    if (dependent.state !== "skipped" || hasFailedDependency) continue;
    requeueJob(ctx, dependent, `${job.id} is being retried`, { ...encodeWaitCondition({ kind: "dependency" }), owner });
    requeueSkippedDependents(ctx, dependent, owner);
  }
}

/** Requeues `job`, and clears every outcome that was derived from its end state. */
export function reopenJob(ctx: Context, job: Job, message: string, changes: JobChanges = {}): void {
  const ancestorChain = listJobAndAncestors(ctx, job);
  for (const member of ancestorChain) {
    const releasedDependent = listDependents(ctx, member).find(
      (next) => next.until === "settled" && getWaitKind(next) !== "dependency",
    );
    if (releasedDependent)
      throw new GitmootError(
        `${releasedDependent.id} has already used the outcome of ${job.id}`,
        "queue a new job instead",
      );
  }
  for (const member of ancestorChain.slice(1))
    updateJob(ctx, member, { outcome: null, outcomeJob: null, reason: null });
  requeueJob(ctx, job, message, { owner: null, ...changes });
  for (const member of ancestorChain) requeueSkippedDependents(ctx, member, changes.owner ?? null);
}

/** Queues the job again. For a coordinator, it queues and returns the job whose failure became its outcome. */
export function retryJob(ctx: Context, id: string, actor: string, owner: string | null = null): Job {
  return ctx.write(() => {
    const requestedJob = getJob(ctx, id);
    if (getWaitKind(requestedJob) === "usage_limit") {
      releaseUsageLimit(ctx, requestedJob, `retry requested by ${actor}`);
      return getJob(ctx, id);
    }
    const job = getOutcomeJob(ctx, requestedJob);
    if (!canRetryJob(job))
      throw createJobStateError(ctx, requestedJob, ": only a failed, blocked or cancelled job can be retried");
    // A continuation inherits the owner of its coordinator.
    if (owner) for (const ancestor of listJobAndAncestors(ctx, job).slice(1)) updateJob(ctx, ancestor, { owner });
    reopenJob(ctx, job, `retry requested by ${actor}`, { owner });
    return getJob(ctx, job.id);
  });
}

function markJobCancelled(ctx: Context, job: Job, reason: string): void {
  transitionJob(ctx, job, { to: "cancelled", message: reason, changes: { reason } });
}

/** Lists `job` and its descendants whose outcome is `blocked`, newest first. */
function listBlockedJobs(ctx: Context, job: Job): Job[] {
  return listTreeJobs(ctx, job.rootId)
    .filter(({ id, outcome }) => outcome === "blocked" && (id === job.id || id.startsWith(`${job.id}/`)))
    .reverse();
}

/** Changes a `blocked` outcome to `cancelled`. A coordinator keeps its state, and its `outcomeJob` for a retry. */
function cancelBlockedJob(ctx: Context, job: Job, reason: string): void {
  if (job.state === "blocked") markJobCancelled(ctx, job, reason);
  else recordEvent(ctx, updateJob(ctx, job, { outcome: "cancelled", reason }), "delegation_cancelled", reason);
}

/** Cancels the blocked jobs of the tree of `root`, which `supersededBy` has made obsolete. */
export function supersedeBlockedJobs(ctx: Context, root: Job, supersededBy: string): void {
  for (const job of listBlockedJobs(ctx, root))
    cancelBlockedJob(
      ctx,
      updateJob(ctx, job, { options: { ...job.options, supersededBy } }),
      `superseded by ${supersededBy}`,
    );
}

/** Cancels the job. The attempt's owner observes the state change and terminates its processes. */
export function cancelJob(ctx: Context, id: string, actor: string): Job {
  return ctx.write(() => {
    const job = getJob(ctx, id);
    const reason = `cancelled by ${actor}`;
    if (job.outcome === "blocked")
      for (const member of listBlockedJobs(ctx, getContinuedJob(ctx, job))) cancelBlockedJob(ctx, member, reason);
    else if (canTransitionTo(job, "cancelled")) markJobCancelled(ctx, job, reason);
    else throw createJobStateError(ctx, job, ": only a queued, running or blocked job can be cancelled");
    return getJob(ctx, id);
  });
}

/** Cancels every job without an outcome in a tree or a run. Returns the ids of those jobs. */
export function killTree(ctx: Context, rootId: string, actor: string): string[] {
  return ctx.write(() => {
    const tree = listTreeJobs(ctx, rootId);
    for (const job of tree) if (job.pause) updateJob(ctx, job, { pause: null, dueAt: null });
    const unsettledJobs = tree.filter((job) => !job.outcome);
    const ended = unsettledJobs.filter((job) => !canTransitionTo(job, "cancelled"));
    // Set these outcomes first, so that cancelling the children enqueues no continuation.
    for (const job of ended) updateJob(ctx, job, { outcome: "cancelled", outcomeJob: job.id });
    // Newest first, so that a dependent is cancelled before the cancellation of its dependency could skip it.
    for (const { id } of unsettledJobs.toReversed()) {
      const job = getJob(ctx, id);
      if (!job.outcome) markJobCancelled(ctx, job, `killed by ${actor}`);
    }
    for (const job of ended) {
      recordEvent(ctx, job, "delegation_killed", `killed by ${actor}`);
      setOutcome(ctx, job, "cancelled");
    }
    return unsettledJobs.map((job) => job.id);
  });
}

/** Makes the failed `job` wait for a person, until `escalation_ttl` expires. Its outcome stays unset. */
export function escalateJob(ctx: Context, job: Job): void {
  const durationMs = ctx.config().orchestrate.escalation_ttl;
  const pausedJob = updateJob(ctx, job, encodeWaitCondition({ kind: "approval", cause: "escalation", durationMs }));
  publishEvent(ctx, { type: "job_escalated", job: pausedJob });
}

/**
 * Returns `job` if it is paused, else its paused descendants, so that a coordinator's id can be used to resume them.
 */
function listPausedJobs(ctx: Context, job: Job): Job[] {
  if (job.pause) return [job];
  return listTreeJobs(ctx, job.rootId).filter((other) => other.pause && other.id.startsWith(`${job.id}/`));
}

function appendAnswer(job: Job, text: string): string {
  return [job.answer, `The answer: ${text}`].filter(Boolean).join("\n\n");
}

/** Returns the changes that give a job with questions the person's `text`: its answers, or else advice. */
function buildReplyChanges(job: Job, choice: ResumeChoice, text: string): JobChanges {
  const questions = job.result?.human_questions ?? [];
  const unanswered = choice === "continue" ? questions.map(({ id }) => ({ id, text: "" })) : [];
  const answers = choice === "answer" ? parseAnswers(job, text) : unanswered;
  const exchanges = answers.map(
    ({ id, text }, index) =>
      `You asked (${id}): ${questions[index]?.prompt}\n\nThe answer: ${text || "none is coming. Go on with your best judgement."}`,
  );
  const advice = choice !== "answer" && text && `Advice: ${text}`;
  return {
    answer: [job.answer, ...exchanges, advice].filter(Boolean).join("\n\n") || null,
    options: { ...job.options, answers: [...(job.options.answers ?? []), ...answers] },
  };
}

function resumePausedJob(ctx: Context, job: Job, choice: ResumeChoice, actor: string, text: string): void {
  recordEvent(ctx, job, "resumed", `${choice}, chosen by ${actor}${text && `: ${text}`}`);
  if (choice === "abort") {
    if (job.pause === "escalation") killTree(ctx, job.rootId, actor);
    else markJobCancelled(ctx, job, `aborted by ${actor}`);
  } else if (choice === "continue" && job.pause === "escalation") {
    acceptFailure(ctx, job, text);
  } else if (job.pause === "questions") {
    reopenJob(ctx, job, `resumed by ${actor}`, buildReplyChanges(job, choice, text));
  } else {
    reopenJob(ctx, job, `resumed by ${actor}`, text ? { answer: appendAnswer(job, text) } : {});
  }
}

/** Accepts the failure of `job`, and sets the outcome of the nearest job in its ancestor chain that has none. */
function acceptFailure(ctx: Context, job: Job, text: string): void {
  const source = updateJob(ctx, job, { pause: null, dueAt: null, answer: text ? appendAnswer(job, text) : job.answer });
  const unsettledJob = listJobAndAncestors(ctx, source).find((member) => !member.outcome) ?? source;
  setOutcome(ctx, unsettledJob, unsettledJob.id === job.id && job.state === "failed" ? "failed" : "blocked", source);
}

/** Applies a person's `choice` to paused jobs. Returns the ids of the jobs that were paused. */
export function resumeJob(ctx: Context, id: string, choice: ResumeChoice, actor: string, text = ""): string[] {
  if (choice === "answer" && !text.trim())
    throw createUsageError(
      "answer needs the text of your answer",
      "give one that is not blank, or resume with continue",
    );
  return ctx.write(() => {
    const job = getJob(ctx, id);
    const paused = listPausedJobs(ctx, job);
    if (paused.length === 0) throw createJobStateError(ctx, job, " and does not wait for a person");
    for (const { id } of paused) {
      const current = getJob(ctx, id);
      if (current.pause) resumePausedJob(ctx, current, choice, actor, text.trim());
    }
    return paused.map((member) => member.id);
  });
}
