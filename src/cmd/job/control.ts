import { openContext } from "../../app/context.ts";
import { notifyDaemon } from "../../app/daemon-client.ts";
import { listJobs, summarizeJob } from "../../app/views/jobs.ts";
import {
  type Context,
  cancelJob,
  disownJobsOfDeadOwners,
  getJob,
  killTree,
  resumeJob,
  retryJob,
  terminateOrphanedProcesses,
} from "../../engine/index.ts";
import { createUsageError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { formatCountWithNoun } from "../../platform/text.ts";
import { RESUME_CHOICES } from "../../platform/vocabulary.ts";
import { defineCommand, jsonFlag } from "../define.ts";
import { jobIdArg } from "../flags.ts";
import { printJson, printLines, warnDaemonNotRunning } from "../output.ts";

const ACTOR = "local";
const EXAMPLE_JOB_ID = "local-ask-helper-3f9a1c07be52";

/** Notifies the daemon, or terminates cancelled jobs' processes if none is running. Then prints `message` or JSON. */
async function notifyAndReportChange(ctx: Context, id: string, json: boolean, message: string): Promise<void> {
  const job = getJob(ctx, id);
  const isDaemonRunning = await notifyDaemon(ctx.home);
  if (!isDaemonRunning) await terminateOrphanedProcesses(ctx);
  if (json) printJson(summarizeJob(ctx, job));
  else printLines(message);
  if (!isDaemonRunning && job.state === "queued") warnDaemonNotRunning("job");
}

/** Cancels the jobs that a stopped daemon left running, and returns their count. */
export async function cancelRunningJobs(home: Home): Promise<number> {
  const ctx = openContext(home);
  disownJobsOfDeadOwners(ctx);
  const cancelled = ctx.write(() =>
    listJobs(ctx, { states: ["running"] })
      .filter(({ id }) => getJob(ctx, id).owner === null)
      .map(({ id }) => cancelJob(ctx, id, "daemon stop")),
  );
  await terminateOrphanedProcesses(ctx);
  return cancelled.length;
}

export const retryJobCommand = defineCommand({
  description: "Queue a failed, blocked or cancelled job again, under the same id",
  examples: [`gitmoot job retry ${EXAMPLE_JOB_ID}`],
  args: { id: jobIdArg, json: jsonFlag },
  run({ id, json }, home) {
    const ctx = openContext(home);
    const job = retryJob(ctx, id, ACTOR);
    return notifyAndReportChange(ctx, job.id, json, `queued retry for job ${job.id}`);
  },
});

export const cancelJobCommand = defineCommand({
  description: "Cancel a queued, running or blocked job",
  examples: [`gitmoot job cancel ${EXAMPLE_JOB_ID}`],
  args: { id: jobIdArg, json: jsonFlag },
  run({ id, json }, home) {
    const ctx = openContext(home);
    cancelJob(ctx, id, ACTOR);
    return notifyAndReportChange(ctx, id, json, `cancelled job ${id}`);
  },
});

export const killJobCommand = defineCommand({
  description: "Cancel the whole tree that a job belongs to",
  examples: [`gitmoot job kill ${EXAMPLE_JOB_ID}`],
  args: { id: jobIdArg, json: jsonFlag },
  run({ id, json }, home) {
    const ctx = openContext(home);
    const { rootId } = getJob(ctx, id);
    return notifyAndReportChange(
      ctx,
      id,
      json,
      `killed the tree of ${rootId}: ${formatCountWithNoun(killTree(ctx, rootId, ACTOR).length, "job")} had not settled`,
    );
  },
});

export const resumeJobCommand = defineCommand({
  description: "End a pause: answer a job's questions, or decide about a failed delegation",
  examples: [
    `gitmoot job resume ${EXAMPLE_JOB_ID} answer "use Postgres"`,
    `gitmoot job resume ${EXAMPLE_JOB_ID} continue`,
  ],
  args: {
    id: jobIdArg,
    choice: { type: "positional", description: RESUME_CHOICES.join(", ") },
    text: { type: "positional", required: false, multiple: true, description: "The answer, or advice for the agent" },
    json: jsonFlag,
  },
  run({ id, json, text, ...args }, home) {
    const choice = RESUME_CHOICES.find((word) => word === args.choice.toLowerCase());
    if (!choice) throw createUsageError(`"${args.choice}" is not one of ${RESUME_CHOICES.join(", ")}`);
    const ctx = openContext(home);
    const resumed = resumeJob(ctx, id, choice, ACTOR, text.join(" "));
    return notifyAndReportChange(ctx, id, json, resumed.map((paused) => `resumed job ${paused}: ${choice}`).join("\n"));
  },
});
