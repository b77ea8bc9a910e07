// The replies to `/gitmoot help` and `/gitmoot status`.

import { listRepoAgents } from "../../agents/route.ts";
import { listJobs } from "../../app/views/jobs.ts";
import { getPullStatus } from "../../app/views/tasks.ts";
import type { FeatureContext } from "../../features/context.ts";
import type { Pull } from "../../forge/forge.ts";
import { formatDuration } from "../../platform/duration.ts";

const MAX_LISTED_JOBS = 30;

const COMMAND_DESCRIPTIONS = {
  "AGENT ask|review|implement [text]": "queue a job; `@AGENT ask …` works too",
  status: "this pull request's task, jobs and merge",
  "retry JOB": "run a failed, blocked or cancelled job again",
  "cancel JOB": "stop a job",
  "resume JOB retry|continue|abort|answer [text]": "answer a job that waits for a person",
  merge: "merge this head once reviews and checks allow it",
  help: "this list",
};

export function formatHelpReply(ctx: FeatureContext, repo: string): string {
  const agents = listRepoAgents(ctx, ctx.config(), repo).map(
    ({ name, runtime, role, capabilities }) => `- \`${name}\` (${runtime}, ${role}): ${capabilities.join(", ")}`,
  );
  return [
    "**Gitmoot commands**",
    ...Object.entries(COMMAND_DESCRIPTIONS).map(([form, effect]) => `- \`/gitmoot ${form}\`: ${effect}`),
    "",
    `**Agents of ${repo}**`,
    ...(agents.length > 0 ? agents : ["None yet: add one with `gitmoot setup`."]),
  ].join("\n");
}

function formatPullStatusLines(ctx: FeatureContext, repo: string, pull: Pull): string[] {
  const { task, lock, verdicts, merge } = getPullStatus(ctx, repo, pull);
  const mergeStatus = merge && (merge.why ? `held: ${merge.why}` : "the gate is running");
  const reasonSuffix = task?.why && !merge?.why ? `: ${task.why}` : "";
  return [
    `- Head: \`${pull.head.sha.slice(0, 12)}\``,
    `- Task: ${task ? `\`${task.id}\` is \`${task.state}\`${reasonSuffix}` : "none"}`,
    `- Lock: ${lock ? `\`${lock.owner}\` has held \`${lock.branch}\` for ${formatDuration(Date.now() - lock.since)}` : "none"}`,
    `- Verdicts on this head: ${verdicts.map(({ agent, decision }) => `\`${agent}\` ${decision}`).join(", ") || "none"}`,
    `- Merge: ${pull.state === "merged" ? "merged" : (mergeStatus ?? "not requested")}`,
  ];
}

/** `pull` is undefined if `pr` is the number of an issue. */
export function formatStatusReply(ctx: FeatureContext, repo: string, pr: number, pull: Pull | undefined): string {
  const jobs = listJobs(ctx, { repo, pr, limit: MAX_LISTED_JOBS }).map(
    ({ id, type, agent, state, outcome, why }) =>
      `- \`${id}\`: ${type} by \`${agent}\`, ${outcome ?? state}${why ? ` (${why})` : ""}`,
  );
  return [
    `**Gitmoot status for #${pr}**`,
    ...(pull ? formatPullStatusLines(ctx, repo, pull) : []),
    "",
    jobs.length === MAX_LISTED_JOBS ? `**The latest ${MAX_LISTED_JOBS} jobs**` : "**Jobs**",
    ...(jobs.length > 0 ? jobs : ["None yet."]),
  ].join("\n");
}
