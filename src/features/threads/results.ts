// Builds the comments that gitmoot posts on a PR when a job ends or needs a person's input.

import type { Question } from "../../db/shapes.ts";
import { getJob, getOutcomeJob, getWaitKind, type Job, listAttempts } from "../../engine/index.ts";
import { formatIsoTime } from "../../platform/duration.ts";
import { collapseWhitespace, truncateText } from "../../platform/text.ts";
import type { JobState } from "../../platform/vocabulary.ts";
import type { FeatureContext } from "../context.ts";
import type { ReplyContent } from "../replies.ts";
import { queueReply } from "../replies.ts";

/**
 * Far above the comment length limit, so that a secret split by this truncation (and so not redacted) is never posted.
 */
const MAX_STORED_BODY_LENGTH = 200_000;
const TITLE_KEYS = ["title", "summary", "message", "description", "name"];

function stringifyValue(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

function formatListItem(text: string): string {
  return `- ${text.trim().replaceAll("\n", "\n  ")}`;
}

function formatFinding(item: unknown): string {
  if (typeof item !== "object" || item === null || Array.isArray(item)) return stringifyValue(item);
  const fields = new Map(Object.entries(item).filter(([, value]) => value !== null && value !== ""));
  const titleKey = TITLE_KEYS.find((key) => typeof fields.get(key) === "string") ?? "";
  const title = collapseWhitespace(stringifyValue(fields.get(titleKey) ?? "Finding"));
  fields.delete(titleKey);
  return [
    `**${title}**`,
    ...[...fields].map(([key, value]) => formatListItem(`${key}: ${stringifyValue(value)}`)),
  ].join("\n");
}

function formatListSection(title: string, items: readonly string[] = []): string {
  return items.length > 0 ? `**${title}**\n${items.map(formatListItem).join("\n")}` : "";
}

function formatCodeBlock(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((maxLength, run) => Math.max(maxLength, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}text\n${text}\n${fence}`;
}

function formatQuestions(job: Job): string {
  const formatQuestion = ({ id, prompt, choices }: Question): string =>
    `\`${id}\`: ${prompt}${choices?.length ? ` (${choices.join(" / ")})` : ""}`;
  const questions =
    job.pause === "questions" && formatListSection("Questions", job.result?.human_questions?.map(formatQuestion));
  const ids = job.result?.human_questions?.map(({ id }) => id) ?? [];
  const answerFormat = ids.length > 1 ? ids.map((id) => `${id}: <your answer>`).join(" ") : "<your answer>";
  return questions ? `${questions}\n\nTo answer, write \`/gitmoot resume ${job.id} answer ${answerFormat}\`.` : "";
}

export function buildResultReply(ctx: FeatureContext, job: Job): ReplyContent {
  const { result, reason, state } = job;
  const runtime = listAttempts(ctx, job).at(-1)?.resolvedAgent?.runtime;
  const attribution = Object.entries({ Agent: job.agent, Runtime: runtime, Template: job.templateId, Job: job.id })
    .flatMap(([label, value]) => (value ? `> ${label}: \`${collapseWhitespace(value).replaceAll("`", "'")}\`` : []))
    .join("\n");
  const retry = `To try again, write \`/gitmoot retry ${job.id}\`.`;
  const summary =
    result?.summary ?? (state === "cancelled" ? `The job was ${reason}.` : `The job ended as ${state}. ${retry}`);
  const delegations = result?.delegations?.map(
    ({ id, agent, ephemeral, action, prompt }) =>
      `\`${id}\`: ${action} by \`${agent ?? ephemeral?.runtime}\`: ${truncateText(collapseWhitespace(prompt), 200)}`,
  );
  const parts = [
    `**Summary:** ${summary.trim()}`,
    // Placed before the long parts, which may be truncated.
    formatQuestions(job),
    result?.artifact_body?.trimEnd(),
    formatListSection("Findings", result?.findings?.map(formatFinding)),
    formatListSection("Changes Made", result?.changes_made),
    formatListSection("Tests Run", result?.tests_run),
    formatListSection("Needs", result?.needs),
    formatListSection("Delegations", delegations),
    reason && state !== "cancelled" && state !== "succeeded" ? `**Diagnostics**\n${formatCodeBlock(reason)}` : "",
  ];
  return {
    jobId: job.id,
    heading: `${attribution}\n\n**Decision:** \`${result?.decision ?? state}\``,
    trailer: ctx.services.getReplyTrailer(ctx, job),
    body: truncateText(parts.filter(Boolean).join("\n\n"), MAX_STORED_BODY_LENGTH),
  };
}

export function getResultReplyKey(job: Pick<Job, "id" | "attempt">): string {
  return `result ${job.id} ${job.attempt}`;
}

function queueJobReply(
  ctx: FeatureContext,
  { repo, replyTarget, owner }: Job,
  key: string,
  content: ReplyContent,
): void {
  if (replyTarget) queueReply(ctx, key, { repo, pr: replyTarget.thread, ...content }, owner);
}

/** Queues the reply for a job that has ended. A child that never started is covered by its coordinator's reply. */
export function reportJobEnd(ctx: FeatureContext, job: Job, from: JobState | undefined): void {
  if (!job.replyTarget || (job.attempt === 0 && job.parentId)) return;
  // Whatever superseded the job has its own reply.
  if (job.options.supersededBy) return;
  if (from === "blocked")
    queueJobReply(ctx, job, `ended ${job.id} ${job.attempt}`, { body: `Job \`${job.id}\` was ${job.reason}.` });
  else queueJobReply(ctx, job, getResultReplyKey(job), buildResultReply(ctx, job));
}

/** Such a wait takes hours or days. The jobs of one tree that wait for the same reset share one comment. */
export function reportIfUsageLimited(ctx: FeatureContext, jobId: string): void {
  const job = getJob(ctx, jobId);
  if (getWaitKind(job) !== "usage_limit") return;
  const cause = formatCodeBlock(job.reason ?? "");
  const body = `Job \`${job.id}\` waits until ${formatIsoTime(job.dueAt)}, when a usage limit resets.\n\n${cause}\n\nTo try sooner, write \`/gitmoot retry ${job.id}\`.`;
  queueJobReply(ctx, job, `usage limit ${job.rootId} ${job.dueAt}`, { body });
}

export function reportEscalation(ctx: FeatureContext, job: Job): void {
  const choices = {
    retry: "run it again",
    continue: "go on without it",
    abort: "cancel the whole tree, which also happens if nobody answers in time",
  };
  const lines = Object.entries(choices).map(
    ([choice, effect]) => `- \`/gitmoot resume ${job.id} ${choice}\`: ${effect}`,
  );
  const body = `Job \`${job.id}\` failed and waits for a person.\n\n${lines.join("\n")}`;
  queueJobReply(ctx, job, `escalated ${job.id} ${job.attempt}`, { body });
}

/** Reports a coordinator that had succeeded but whose outcome is `blocked`. No continuation will run to report it. */
export function reportIfBlockedByChild(ctx: FeatureContext, job: Job): void {
  if (job.state !== "succeeded" || job.outcome !== "blocked" || !job.reason) return;
  const source = getOutcomeJob(ctx, job);
  const body = `Job \`${job.id}\` is blocked by what it delegated.\n\n${formatCodeBlock(job.reason)}\n\nTo go on, write \`/gitmoot retry ${source.id}\`.`;
  queueJobReply(ctx, job, `blocked ${job.id} ${source.id} ${source.attempt}`, { body });
}
