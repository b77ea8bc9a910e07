// `gitmoot ci`: runs the engine in a temporary home to handle one comment.

import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openContext } from "../../app/context.ts";
import { INTERRUPT_SIGNALS, runForeground } from "../../app/foreground.ts";
import { listJobs } from "../../app/views/jobs.ts";
import { listTasks } from "../../app/views/tasks.ts";
import { type Context, getJob, listUnsentEffects } from "../../engine/index.ts";
import type { FeatureContext } from "../../features/context.ts";
import type { CiEvent } from "../../forge/forge.ts";
import { sanitizeMarkdown } from "../../forge/sanitize.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { resolveHome } from "../../platform/home.ts";
import { collapseWhitespace } from "../../platform/text.ts";
import { handleCommentEvent, trustedCheckoutFeature } from "./answer.ts";
import { saveUnpushedWork } from "./patches.ts";
import { writeStepSummary } from "./summary.ts";

/** A runner is billed while it waits, and its workflow has a timeout. */
const MAX_USAGE_LIMIT_WAIT_MS = 30 * 60_000;

export interface CiReport {
  ok: boolean;
  /** The reason why no command was executed. */
  skipped: string | null;
  /** Each is one line, sanitized for a public log. */
  problems: string[];
  jobs: { id: string; state: string; agent: string; action: string }[];
}

async function runAndReportEvent(ctx: FeatureContext, event: CiEvent, watchIssues: boolean): Promise<CiReport> {
  const { skipReason = null, commandErrors } = await handleCommentEvent(ctx, event, watchIssues);
  await runForeground(ctx);
  const patches = await saveUnpushedWork(ctx);
  if (patches.length > 0) await runForeground(ctx);
  const jobs = listJobs(ctx).map(({ id }) => getJob(ctx, id));
  const failures = [
    ...jobs
      .filter(({ parentId, outcome }) => !parentId && outcome !== "succeeded")
      .map(
        ({ id, outcome }) =>
          `job ${id} ${outcome ? `ended as ${outcome}` : "waits for a person, but a run cannot be resumed"}`,
      ),
    ...listTasks(ctx, { states: ["blocked"] }).map(({ id, why }) => `task ${id} is blocked: ${why}`),
    ...patches.map(({ description }) => description),
    ...listUnsentEffects(ctx).map(
      ({ kind, orderingKey, error }) => `a ${kind} for ${orderingKey} was not sent${error ? `: ${error}` : ""}`,
    ),
  ];
  const problems = await Promise.all(
    [...commandErrors, ...failures].map(async (text) => collapseWhitespace(await sanitizeMarkdown(ctx, text, 2000))),
  );
  const summaryPath = process.env.GITHUB_STEP_SUMMARY;
  if (summaryPath)
    await writeStepSummary(
      ctx,
      summaryPath,
      skipReason ? [`Nothing to do: ${skipReason}.`, ...problems] : problems,
      jobs,
      patches,
    );
  const jobSummaries = jobs.map(({ id, state, agent, type }) => ({ id, state, agent, action: type }));
  return { ok: problems.length === 0, skipped: skipReason, problems, jobs: jobSummaries };
}

function createTemporaryDirectory(): string {
  const parent = process.env.RUNNER_TEMP || tmpdir();
  try {
    return realpathSync(mkdtempSync(join(parent, "gitmoot-ci-")));
  } catch (error) {
    throw new GitmootError(
      `cannot write to ${parent}: ${describeError(error)}`,
      "set RUNNER_TEMP to a writable directory",
    );
  }
}

export async function runCi(event: CiEvent, watchIssues: boolean, log: Context["log"]): Promise<CiReport> {
  const homeDirectory = createTemporaryDirectory();
  const removeHomeDirectory = (): void => rmSync(homeDirectory, { recursive: true, force: true, maxRetries: 3 });
  const handleSignal = (signal: NodeJS.Signals): void => {
    // While jobs run, the engine also handles the signal: it cancels them, and the run exits normally.
    if (process.listenerCount(signal) > 1) return;
    removeHomeDirectory();
    process.exit(1);
  };
  for (const signal of INTERRUPT_SIGNALS) process.on(signal, () => handleSignal(signal));
  try {
    const ctx = openContext(resolveHome(homeDirectory), { log });
    return await runAndReportEvent(
      {
        ...ctx,
        isHomeTemporary: true,
        maxUsageLimitWaitMs: MAX_USAGE_LIMIT_WAIT_MS,
        features: [trustedCheckoutFeature, ...ctx.features],
      },
      event,
      watchIssues,
    );
  } finally {
    removeHomeDirectory();
  }
}
