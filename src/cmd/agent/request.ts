// Shared by ask, review, implement and orchestrate: parses the request, runs its job and prints the result.

import { notifyDaemon } from "../../app/daemon-client.ts";
import type { ActionRequest, ActionSubject } from "../../app/start-work.ts";
import { startWork } from "../../app/start-work.ts";
import { getLastEventId, listEvents } from "../../app/views/jobs.ts";
import { findConfigEntry } from "../../config/load.ts";
import type { JobOptions } from "../../db/shapes.ts";
import { getJob, getOutcomeJob, type Job, MAX_INSTRUCTIONS_LENGTH } from "../../engine/index.ts";
import type { FeatureContext } from "../../features/context.ts";
import { createUsageError, GitmootError } from "../../platform/errors.ts";
import { findOtherCheckout, resolveRepoArgument } from "../../repos/registration.ts";
import { getEnabledRepo } from "../../repos/registry.ts";
import { parseIntegerFlag } from "../args.ts";
import { jsonFlag, type ParsedArgs } from "../define.ts";
import { agentNameArg, modelFlags, repoFlag } from "../flags.ts";
import { printJobResult } from "../job/result.ts";
import { getCliOrigin } from "../origin.ts";
import { printFields, printJson, printLines, printWarning, runWithSpinner, warnDaemonNotRunning } from "../output.ts";
import { readStdin } from "../stdin.ts";

export const jobRequestArgs = {
  agent: agentNameArg,
  message: { type: "positional", description: "What to do; - reads it from stdin" },
  repo: repoFlag,
  pr: { type: "string", valueHint: "N", description: "Work on this pull request, and post the result there" },
  background: { type: "boolean", description: "Queue it for the daemon and return" },
  type: { type: "string", valueHint: "name", description: "Use a managed instance of this agent type" },
  ...modelFlags,
  json: jsonFlag,
} as const;

export type JobRequestArgs = ParsedArgs<typeof jobRequestArgs>;

function getRequestedSubject(
  action: ActionRequest["action"],
  pr: string | undefined,
  otherCheckout: string | undefined,
): ActionSubject {
  if (pr !== undefined) return { kind: "pull", number: parseIntegerFlag("pr", pr.replace(/^#/, ""), 1) };
  return action === "implement" ? { kind: "task" } : { kind: "checkout", path: otherCheckout };
}

async function readIgnoreRules(checkout: string): Promise<JobOptions["ignoreRules"]> {
  const { readLocalIgnorePatterns } = await import("../../git/local-ignore-rules.ts");
  return { checkout, patterns: await readLocalIgnorePatterns(checkout) };
}

/** Queues the job that `args` describe. Without `--pr`, an ask runs at the checkout's HEAD, and an implement on a task. */
export async function startRequestedJob(
  ctx: FeatureContext,
  args: JobRequestArgs,
  fields: Pick<ActionRequest, "action" | "template" | "target">,
): Promise<Job> {
  const instructions =
    args.message === "-" ? readStdin(MAX_INSTRUCTIONS_LENGTH, "put the material in a file in the repo") : args.message;
  if (!instructions.trim()) throw createUsageError("the message is empty");
  const repo = getEnabledRepo(ctx, await resolveRepoArgument(ctx, args.repo));
  if (args.type && !findConfigEntry(ctx.config().agents, args.type)) {
    throw new GitmootError(`agent type ${args.type} not found`, "gitmoot agent type list shows them");
  }
  const otherCheckout =
    fields.action === "review" && args.pr !== undefined ? undefined : await findOtherCheckout(ctx, repo, ".");
  const subject = getRequestedSubject(fields.action, args.pr, otherCheckout);
  const checkoutOptions = subject.kind === "checkout" &&
    !args.background && { inCheckout: true, checkoutPath: subject.path };
  // An ask that does not run in the checkout may delegate implement jobs.
  const ignoreRules = otherCheckout && !checkoutOptions ? await readIgnoreRules(otherCheckout) : undefined;
  return startWork(ctx, {
    ...fields,
    kind: "action",
    origin: getCliOrigin(args),
    repo: repo.name,
    subject,
    agent: args.type ?? args.agent,
    prefer: args.background || args.type ? "type" : "agent",
    instructions,
    options: { model: args.model, effort: args.effort, ignoreRules, ...checkoutOptions },
  });
}

async function runJobInForeground(ctx: FeatureContext, job: Job): Promise<void> {
  const { runForeground } = await import("../../app/foreground.ts");
  let afterEventId = getLastEventId(ctx);
  let progress = `${job.agent}: queued`;
  const onChange = (): void => {
    const events = listEvents(ctx, { root: job.rootId, after: afterEventId });
    // A deferral can last for days, and the spinner shows only one line, on a terminal.
    for (const { kind, message } of events) if (kind === "deferred") printWarning(message);
    const event = events.at(-1);
    if (!event) return;
    afterEventId = event.id;
    progress = `${getJob(ctx, event.jobId).agent}: ${event.kind} (${event.message})`;
  };
  await runWithSpinner(() => progress, runForeground(ctx, onChange));
}

/**
 * Runs `queuedJob` in this process unless `background` is set, then prints its state and the fields from
 * `getExtraFields`. Returns the exit code.
 */
export async function runAndReportJob(
  ctx: FeatureContext,
  queuedJob: Job,
  { background, json }: Pick<JobRequestArgs, "background" | "json">,
  getExtraFields: (job: Job) => Record<string, string | number | null> = () => ({}),
): Promise<number> {
  if (!background) await runJobInForeground(ctx, queuedJob);
  const isDaemonRunning = await notifyDaemon(ctx.home);
  const job = background ? queuedJob : getJob(ctx, queuedJob.id);
  const outcomeJob = getOutcomeJob(ctx, job);
  const fields = {
    state: job.outcome ?? job.state,
    repo: job.repo,
    agent: job.agent,
    action: job.type,
    ...getExtraFields(job),
  };
  if (json) {
    printJson({
      job_id: job.id,
      ...fields,
      result: outcomeJob.result,
      reason: job.reason ?? outcomeJob.reason,
      daemon_running: isDaemonRunning,
    });
  } else {
    printFields({ job: job.id, ...fields });
    if (background) printLines(`next: gitmoot job watch ${job.id}`);
    else printJobResult(ctx, job);
    if (background && !isDaemonRunning) warnDaemonNotRunning("job");
  }
  if (job.options.inCheckout && job.result?.delegations?.length) {
    printWarning(
      "the result has delegations, but a foreground ask does not fan out: use gitmoot orchestrate or --background",
    );
  }
  return background || job.outcome === "succeeded" ? 0 : 1;
}
