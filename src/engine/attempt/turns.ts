// Runs an attempt's turns: the first, and the repair turns that correct an invalid result.

import { readFileSync, writeFileSync } from "node:fs";
import { eq, sql } from "drizzle-orm";
import { computeTurnUsage, saveConversation } from "../../agents/conversations.ts";
import { attempts } from "../../db/schema/jobs.ts";
import type { ResolvedAgent, Result } from "../../db/shapes.ts";
import { formatIsoTime } from "../../platform/duration.ts";
import { GitmootError } from "../../platform/errors.ts";
import { findExecutable } from "../../platform/exec.ts";
import { readTail } from "../../platform/files.ts";
import { formatBlockQuote } from "../../platform/text.ts";
import { getRuntime } from "../../runtimes/registry.ts";
import type { Runtime, RuntimeFailure, TurnReport } from "../../runtimes/runtime.ts";
import { buildAgentEnv, listControlPaths } from "../../sandbox/environment.ts";
import { type Attempt, type AttemptEnvironment, AttemptInterruptedError, type Context, type Job } from "../context.ts";
import { recordEvent } from "../event-log.ts";
import { getNextRetry, REPAIR_POLICY } from "../graph/retry-policy.ts";
import { getUsageLimitKey } from "../graph/usage-limits.ts";
import { buildTurnProcess, runProcess } from "./confinement.ts";
import { findEnvelope, findEnvelopeInFile, MAX_RESULT_BYTES } from "./envelope.ts";
import { getProcessFiles, type ProcessFiles } from "./paths.ts";
import { buildRepairPrompt, isBareCommand } from "./prompt.ts";
import { checkResultDepth, parseResult, type ResultValidation } from "./result.ts";
import type { ProcessSpec, SupervisionOptions } from "./supervisor.ts";

export interface AttemptExecution {
  job: Job;
  attempt: Attempt;
  resolvedAgent: ResolvedAgent;
  environment: AttemptEnvironment;
  supervision: SupervisionOptions;
  /**
   * The last turn's report. It is recorded in the transaction that acts on it, so that recovery never counts it twice.
   */
  report?: TurnReport;
}

async function buildProcessSpec(
  ctx: Context,
  { job, resolvedAgent, environment }: AttemptExecution,
  runtime: Runtime,
  files: ProcessFiles,
): Promise<ProcessSpec> {
  const { cwd, dir, readable, writable } = environment;
  const env = {
    ...buildAgentEnv(resolvedAgent.passEnv),
    ...environment.env,
    PWD: cwd,
    GITMOOT_HOME: ctx.home.base,
    GITMOOT_JOB_ID: job.id,
    GITMOOT_ACTION: job.type,
    GITMOOT_REPO: job.repo,
    GITMOOT_PR: String(job.pr),
    GITMOOT_PROMPT_FILE: files.stdin,
  };
  if (runtime.program !== "sh" && !findExecutable(runtime.program, env)) {
    throw new AttemptInterruptedError(
      "blocked",
      `${runtime.program} is not on the PATH of the process that runs this job`,
      runtime.installHint,
    );
  }
  const { session: conversation, model, effort, policy } = resolvedAgent;
  const prompt = readFileSync(files.stdin, "utf8");
  try {
    return await buildTurnProcess(runtime, {
      prompt,
      promptFile: files.stdin,
      cwd,
      dir,
      conversation,
      model,
      effort,
      policy,
      readable,
      writable,
      env,
      hidden: listControlPaths(ctx.home),
    });
  } catch (error) {
    throw error instanceof GitmootError ? new AttemptInterruptedError("blocked", error.message, error.next) : error;
  }
}

/** Stores the last turn's token usage and conversation id. Call it in a transaction. */
export function recordTurnUsage(ctx: Context, { job, attempt, resolvedAgent, report }: AttemptExecution): void {
  if (!report || !(report.usage || report.conversation || report.failure)) return;
  const usage = computeTurnUsage(ctx, resolvedAgent.runtime, report) ?? { inputTokens: 0, outputTokens: 0, costUsd: 0 };
  const isConversationLost = report.failure?.kind === "lost_conversation";
  // A turn that failed may name a conversation that its CLI never saved.
  const conversation = report.failure ? resolvedAgent.session : (report.conversation ?? resolvedAgent.session);
  ctx.db
    .update(attempts)
    .set({
      inputTokens: sql`${attempts.inputTokens} + ${usage.inputTokens}`,
      outputTokens: sql`${attempts.outputTokens} + ${usage.outputTokens}`,
      costUsd: sql`${attempts.costUsd} + ${usage.costUsd}`,
      resolvedAgent: { ...resolvedAgent, session: conversation },
    })
    .where(eq(attempts.id, attempt.id))
    .run();
  if (!resolvedAgent.thread) return;
  const thread = { agent: job.agent, repo: job.repo, thread: resolvedAgent.thread, runtime: resolvedAgent.runtime };
  saveConversation(ctx, thread, isConversationLost ? undefined : conversation);
}

/** The conversation that gitmoot had started no longer exists. The next attempt starts a new one. */
export class ConversationLostError extends Error {}

/** The CLI failed because of a transient conflict with another of its processes. */
export class RuntimeBusyError extends Error {}

/** The login has reached a usage limit. `key` identifies that limit, and `resetsAt` is in epoch milliseconds. */
export class UsageLimitError extends Error {
  readonly key: string;
  readonly resetsAt: number;

  constructor(message: string, key: string, resetsAt: number) {
    super(message);
    this.key = key;
    this.resetsAt = resetsAt;
  }
}

function createFailureError(ctx: Context, failure: RuntimeFailure, resolvedAgent: ResolvedAgent): Error {
  const { kind, message, limit } = failure;
  if (kind === "login" || kind === "billing" || kind === "sandbox")
    return new AttemptInterruptedError("blocked", message);
  if (limit && limit.resetsAt - Date.now() > (ctx.maxUsageLimitWaitMs ?? Number.POSITIVE_INFINITY))
    return new AttemptInterruptedError("blocked", message, `request it again after ${formatIsoTime(limit.resetsAt)}`);
  // A reset time in the past means that the clocks disagree, so the bounded deferrals apply.
  if (limit && limit.resetsAt > Date.now())
    return new UsageLimitError(message, getUsageLimitKey(ctx, resolvedAgent, limit.scope), limit.resetsAt);
  if (kind === "busy") return new RuntimeBusyError(message);
  if (kind === "quota" || kind === "network") return new AttemptInterruptedError("deferred", message);
  return kind === "lost_conversation" && resolvedAgent.thread
    ? new ConversationLostError(message)
    : new GitmootError(message);
}

function readMessageTail({ message }: TurnReport, length: number): string {
  return "text" in message ? message.text.slice(-length) : readTail(message.file, length);
}

async function readResult(
  ctx: Context,
  { job, environment }: AttemptExecution,
  report: TurnReport,
): Promise<ResultValidation> {
  const { message } = report;
  const envelope = "text" in message ? findEnvelope(message.text) : await findEnvelopeInFile(message.file);
  if (envelope && "problem" in envelope) return { problems: [envelope.problem] };
  let validation: ResultValidation | undefined = envelope && parseResult(envelope.value);
  for (const feature of validation ? [] : ctx.features) {
    const result = feature.parseRawOutput?.(ctx, job, readMessageTail(report, MAX_RESULT_BYTES));
    if (result) validation ??= checkResultDepth(result) ?? { result };
  }
  if (!validation) return { problems: ["the reply holds no gitmoot_result object"] };
  if ("problems" in validation) return validation;
  const { result } = validation;
  const problems: string[] = [];
  for (const feature of ctx.features)
    problems.push(...((await feature.validateResult?.(ctx, job, result, environment)) ?? []));
  return problems.length > 0 ? { problems } : validation;
}

function prepareRepairTurn(
  ctx: Context,
  execution: AttemptExecution,
  runtime: Runtime,
  report: TurnReport,
  problems: string[],
  turn: number,
): void {
  const { job, attempt, environment } = execution;
  const conversation = runtime.canResume
    ? (report.conversation ?? execution.resolvedAgent.session)
    : execution.resolvedAgent.session;
  const firstTurn =
    runtime.canResume && conversation
      ? undefined
      : {
          prompt: readFileSync(getProcessFiles(environment.dir, 0).stdin, "utf8"),
          response: formatBlockQuote(readMessageTail(report, 16_000)),
        };
  writeFileSync(getProcessFiles(environment.dir, turn).stdin, buildRepairPrompt(problems, firstTurn));
  ctx.write(() => {
    recordTurnUsage(ctx, execution);
    recordEvent(ctx, job, "malformed_output", problems.join("; "));
    recordEvent(ctx, job, "repair_retry", `repair ${turn} of ${REPAIR_POLICY.maxRetries}`);
    ctx.db.update(attempts).set({ turn }).where(eq(attempts.id, attempt.id)).run();
  });
  Object.assign(execution, {
    attempt: { ...attempt, turn },
    resolvedAgent: { ...execution.resolvedAgent, session: conversation },
    report: undefined,
  } satisfies Partial<AttemptExecution>);
}

/** The agent's result could not be repaired. */
export class MalformedOutputError extends GitmootError {}

/** Runs the attempt's turns, continuing at `attempt.turn`, until one returns a valid result. */
export async function runTurns(ctx: Context, execution: AttemptExecution): Promise<Result> {
  const runtime = getRuntime(execution.resolvedAgent.runtime, ctx.config());
  for (;;) {
    const supervision = { ...execution.supervision, detectFatalError: runtime.createFailureDetector?.() };
    const { dir } = execution.environment;
    const { turn } = execution.attempt;
    const files = getProcessFiles(dir, turn);
    const exit = await runProcess(dir, turn, () => buildProcessSpec(ctx, execution, runtime, files), supervision);
    // A turn that was terminated may still have used tokens, so its report is read too.
    const exitCode = "code" in exit ? exit.code : -1;
    const report = await Promise.try(() =>
      runtime.buildReport({ ...files, dir, conversation: execution.resolvedAgent.session, exitCode, env: process.env }),
    ).catch((error) => {
      if ("code" in exit) throw error;
      return { message: { text: "" } } as TurnReport;
    });
    if ("failure" in exit) report.failure = exit.failure;
    execution.report = report;
    supervision.signal.throwIfAborted();
    if (report.failure) throw createFailureError(ctx, report.failure, execution.resolvedAgent);

    const validation = await readResult(ctx, execution, report);
    if ("result" in validation) {
      const denied =
        report.denied?.map((action) => `Denied by the ${execution.resolvedAgent.policy} policy: ${action}`) ?? [];
      return denied.length > 0
        ? { ...validation.result, needs: [...(validation.result.needs ?? []), ...denied] }
        : validation.result;
    }
    // A bare command does not read its prompt: a repair turn would only repeat its side effects.
    const retry = isBareCommand(execution.job) ? undefined : getNextRetry(REPAIR_POLICY, turn);
    if (!retry) throw new MalformedOutputError(validation.problems.join("; "));
    prepareRepairTurn(ctx, execution, runtime, report, validation.problems, retry.number);
  }
}
