// Runs an attempt from its claim to its end. Every step is idempotent, so crash recovery runs the attempt again.

import { join } from "node:path";
import { touchInstance } from "../../agents/instances.ts";
import { updateRows } from "../../db/rows.ts";
import { attempts } from "../../db/schema/jobs.ts";
import type { Result } from "../../db/shapes.ts";
import { isTransientSystemError } from "../../db/store.ts";
import { formatDuration } from "../../platform/duration.ts";
import { describeError } from "../../platform/errors.ts";
import { runInProcessScope } from "../../platform/process-scope.ts";
import { terminateRecordedTrees } from "../../platform/process-tree.ts";
import { truncateText } from "../../platform/text.ts";
import { AttemptInterruptedError, type Context, type Job } from "../context.ts";
import { recordEvent } from "../event-log.ts";
import { getJob } from "../graph/queries.ts";
import { type Transition, transitionJob } from "../graph/transition.ts";
import { encodeWaitCondition } from "../graph/wait-condition.ts";
import type { Claim } from "../scheduler/claim.ts";
import { releaseLocks } from "../scheduler/locks.ts";
import { prepareEnvironment, relocateEnvironment } from "./environment.ts";
import { getAttemptDirectory } from "./paths.ts";
import { scheduleRetry } from "./schedule-retry.ts";
import { runSetup } from "./setup.ts";
import { createSupervisor, type SupervisionOptions } from "./supervisor.ts";
import { type AttemptExecution, MalformedOutputError, recordTurnUsage, runTurns } from "./turns.ts";
import { releaseWorktree } from "./worktree-pool.ts";

export function getTransitionForResult(ctx: Context, result: Result): Transition {
  const { decision, summary, human_questions } = result;
  const message = `${decision}: ${truncateText(summary, 500)}`;
  if (decision === "failed") return { to: "failed", message, changes: { result } };
  if (!human_questions?.length)
    return { to: decision === "blocked" ? "blocked" : "succeeded", message, changes: { result } };
  const durationMs = ctx.config().orchestrate.escalation_ttl;
  const wait = encodeWaitCondition({ kind: "approval", cause: "questions", durationMs });
  return { to: "blocked", message, changes: { result, ...wait } };
}

function getTransitionForError(job: Job, error: unknown): Transition {
  const cause = truncateText(describeError(error), 8000);
  const reason = error instanceof MalformedOutputError ? `no valid result: ${cause}` : cause;
  const isBlocked = error instanceof AttemptInterruptedError && error.disposition === "blocked";
  return (
    scheduleRetry(job, error, reason) ?? { to: isBlocked ? "blocked" : "failed", message: reason, changes: { reason } }
  );
}

/**
 * Fails `job` if `promise` is still pending after `options.startTimeout`. The attempt is then aborted as if cancelled.
 */
async function enforceStartTimeout<T>(ctx: Context, job: Job, promise: Promise<T>): Promise<T> {
  const { startTimeout: startTimeoutMs } = job.options;
  if (!startTimeoutMs) return promise;
  const reason = `no process had started after ${formatDuration(startTimeoutMs)}`;
  const failJob = async (): Promise<unknown> =>
    transitionJob(ctx, job, { to: "failed", message: reason, changes: { reason } });
  const timer = setTimeout(() => failJob().catch((error) => ctx.log("warn", describeError(error))), startTimeoutMs);
  return promise.finally(() => clearTimeout(timer));
}

async function executeAttempt(
  ctx: Context,
  { job, attempt }: Claim,
  signal: AbortSignal,
  progress: { execution?: AttemptExecution },
): Promise<Result> {
  const recordPath = join(getAttemptDirectory(ctx.home, attempt), "hooks.pid");
  await terminateRecordedTrees(recordPath);
  if (!attempt.environment) {
    signal.throwIfAborted();
    // Only an implement job has a worktree that outlives it, which an interrupted checkout would corrupt.
    const scope = { signal, recordPath, isDisposable: job.type !== "implement" };
    const preparation = runInProcessScope(scope, () => prepareEnvironment(ctx, job, attempt));
    attempt.environment = await enforceStartTimeout(ctx, job, preparation);
  }
  const environment = relocateEnvironment(ctx, attempt, attempt.environment);
  let result: Result = { decision: "approved", summary: "done" };
  const { resolvedAgent } = attempt;
  if (resolvedAgent) {
    const deadline = performance.now() + resolvedAgent.timeout - Math.max(0, Date.now() - attempt.startedAt);
    const supervision: SupervisionOptions = {
      signal,
      deadline,
      timeoutMs: resolvedAgent.timeout,
      silenceTimeoutMs: job.options.silenceTimeout,
    };
    const execution: AttemptExecution = { job, attempt, resolvedAgent, environment, supervision };
    await runSetup(ctx, execution);
    progress.execution = execution;
    result = await runTurns(ctx, execution);
  }
  return runInProcessScope({ signal, recordPath, isDisposable: false }, async () => {
    for (const feature of ctx.features) {
      signal.throwIfAborted();
      result = (await feature.finalizeResult?.(ctx, job, result, environment)) ?? result;
    }
    return result;
  });
}

/** Ends the attempt and releases its locks. Applies `transition` only if the job is still running this attempt. */
export function endAttempt(
  ctx: Context,
  { attempt }: Claim,
  transition: Transition,
  execution?: AttemptExecution,
  error?: unknown,
): void {
  ctx.write(() => {
    const job = getJob(ctx, attempt.jobId);
    if (execution) recordTurnUsage(ctx, execution);
    updateRows(ctx, attempts, { id: attempt.id }, { endedAt: Date.now(), result: transition.changes?.result });
    if (job.assignee.kind === "type") touchInstance(ctx, job.agent, job.assignee.type);
    releaseLocks(ctx, job, attempt.id);
    if (job.state !== "running" || job.attempt !== attempt.number) return;
    if (error instanceof MalformedOutputError) recordEvent(ctx, job, "malformed_output", error.message);
    transitionJob(ctx, job, transition);
  });
}

/**
 * Resolves once the attempt's processes have exited and its final transition is committed. `onCommit` runs in that
 * transaction, and its value is returned. Throws only errors for which `isTransientSystemError` is true.
 */
export async function runAttempt<T>(ctx: Context, claim: Claim, signal: AbortSignal, onCommit: () => T): Promise<T> {
  const progress: { execution?: AttemptExecution } = {};
  const commitTransition = (transition: Transition, error?: unknown): T =>
    ctx.write(() => {
      endAttempt(ctx, claim, transition, progress.execution, error);
      return onCommit();
    });
  try {
    return commitTransition(getTransitionForResult(ctx, await executeAttempt(ctx, claim, signal, progress)));
  } catch (error) {
    if (isTransientSystemError(error)) throw error;
    // An adopted attempt can fail before it starts to supervise its process, which may still be running.
    const dir = getAttemptDirectory(ctx.home, claim.attempt);
    for (const name of ["setup", claim.attempt.turn] as const) await createSupervisor(dir, name).terminate();
    return commitTransition(getTransitionForError(claim.job, error), error);
  }
}

/** Returns the attempt's worktree to the pool and clears `attempts.owner`. */
export function releaseAttempt(ctx: Context, { job, attempt }: Claim): Promise<void> {
  return releaseWorktree(ctx, job, attempt, () =>
    updateRows(ctx, attempts, { id: attempt.id }, { owner: null, environment: null }),
  );
}
