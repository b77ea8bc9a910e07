import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { and, desc, eq, isNotNull, ne, sql } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import type { ResolvedAgent } from "../../db/shapes.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import { truncateText } from "../../platform/text.ts";
import type { AttemptEnvironment, Context, Job, PromptSection } from "../context.ts";
import { getJobLabel, getOutcomeJob, listDependencies } from "../graph/queries.ts";

const MAX_RECENT_RESULTS = 3;
/** How many jobs to search for those results, so that the query's cost does not grow with the queue. */
const MAX_RECENT_JOBS = 50;
const MAX_RECENT_RESULT_LENGTH = 24_000;
const MAX_DEPENDENCY_RESULT_LENGTH = 100_000;

const INSTRUCTIONS_BY_JOB_TYPE: Record<Job["type"], string> = {
  ask: "Answer the request. Decide `approved` when you have answered it.",
  review: "Review the change. Decide `approved` or `changes_requested`, and list what you found in `findings`.",
  implement:
    "Make the change in the working folder and run its tests. Do not commit or push: gitmoot does. Decide `implemented` when it is done, or `skipped` if nothing needs to change.",
  step: "Do this step of a workflow. Decide `approved` when it is done, or `implemented` if you changed files.",
};

// The example is not valid JSON, so the output of an agent that only echoes its prompt is not accepted as a result.
const RESULT_FORMAT = `End your final message with one JSON object of this shape:

{"gitmoot_result": {"decision": <DECISION>, "summary": <a sentence or two>}}

\`decision\` is one of "approved", "changes_requested", "implemented", "skipped", "blocked" (you need something; name it in \`needs\`) and "failed". Only this object is reported, so put a plan or any long answer in \`artifact_body\`, as Markdown. Other optional keys: \`findings\` (a list of strings or objects); \`changes_made\`, \`tests_run\` and \`needs\` (lists of strings); \`human_questions\` (a list of {id, prompt, choices}), which pauses the job until a person answers.`;

/** Formats one job's result for another job's prompt. */
export function describeResult({ result, reason, answer }: Pick<Job, "result" | "reason" | "answer">): string {
  const { decision, summary, artifact_body, findings, changes_made, tests_run, needs, outputs } = result ?? {};
  const details = Object.entries({ findings, changes_made, tests_run, needs, outputs })
    .filter(([, value]) => value && Object.keys(value).length > 0)
    .map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const lines = [decision && `decision: ${decision}`, summary && `summary: ${summary}`, reason && `reason: ${reason}`];
  return [...lines, ...details, answer, artifact_body].filter(Boolean).join("\n");
}

/** Joins `entries`, each of which is truncated to `maxEntryLength`. */
function buildListSection(title: string, entries: string[], maxEntryLength: number): PromptSection {
  const body = entries.map((entry) => truncateText(entry, maxEntryLength)).join("\n\n");
  return { title, body, completeBody: entries.join("\n\n") };
}

const recentResultsQuery = cachePreparedQuery((db) => {
  const isSamePull = and(eq(jobs.repo, sql.placeholder("repo")), eq(jobs.pr, sql.placeholder("pr")));
  const recentJobs = db
    .select({ seq: jobs.seq })
    .from(jobs)
    .where(and(isSamePull, sql`${jobs.seq} < ${sql.placeholder("seq")}`))
    .orderBy(desc(jobs.seq))
    .limit(MAX_RECENT_JOBS);
  const { id, agent, type, result, reason, answer } = jobs;
  return db
    .select({ id, agent, type, result, reason, answer })
    .from(jobs)
    .where(
      and(
        sql`${jobs.seq} in ${recentJobs}`,
        isNotNull(result),
        ne(type, "step"),
        ne(jobs.rootId, sql.placeholder("root")),
      ),
    )
    .orderBy(desc(jobs.seq))
    .limit(MAX_RECENT_RESULTS)
    .prepare();
});

function buildRecentResultsSections(ctx: Context, job: Job): PromptSection[] {
  if (job.type === "step") return [];
  const rows = recentResultsQuery(ctx).all({ repo: job.repo, pr: job.pr, seq: job.seq, root: job.rootId });
  const entries = rows.reverse().map((row) => `### ${row.type} by ${row.agent} (${row.id})\n${describeResult(row)}`);
  const title = job.pr ? "Latest results on this pull request" : "Latest results in this repo";
  return [buildListSection(title, entries, MAX_RECENT_RESULT_LENGTH)];
}

function buildDependencyResultsSection(ctx: Context, job: Job): PromptSection {
  const entries = listDependencies(ctx, job).map(
    (dependency) =>
      `### ${getJobLabel(dependency)} (${dependency.agent}): ${dependency.outcome}\n${describeResult(getOutcomeJob(ctx, dependency))}`,
  );
  const title = job.kind === "continuation" ? "Results of your delegations" : "Results that this job depends on";
  return buildListSection(title, entries, MAX_DEPENDENCY_RESULT_LENGTH);
}

/** If `section` is truncated, writes its complete text to a file that the agent may read, and names that file. */
function attachCompleteBody(environment: AttemptEnvironment, section: PromptSection, index: number): PromptSection {
  const { title, body, completeBody = body } = section;
  if (completeBody === body) return section;
  const directory = join(environment.dir, "sections");
  const file = join(directory, `${index}.md`);
  mkdirSync(directory, { recursive: true });
  writeFileSync(file, `${completeBody}\n`);
  if (!environment.readable.includes(directory)) environment.readable.push(directory);
  const notice = `This text was truncated to fit the prompt. All ${completeBody.length} characters are in the file ${file}`;
  return { title, body: `${notice}\n\n${body}`.trimEnd() };
}

export function renderPromptSections(sections: PromptSection[]): string {
  const nonEmptySections = sections.filter(({ body }) => body.trim());
  return `${nonEmptySections.map(({ title, body }) => `## ${title}\n\n${body}`).join("\n\n")}\n`;
}

/** `featureSections` come from the features' `buildPromptSections` hooks. */
export function buildPrompt(
  ctx: Context,
  job: Job,
  resolvedAgent: ResolvedAgent,
  environment: AttemptEnvironment,
  featureSections: PromptSection[],
): string {
  const jobFields = {
    Agent: `${job.agent}${resolvedAgent.role ? ` (role: ${resolvedAgent.role})` : ""}`,
    Job: job.id,
    Action: job.type,
    Repo: job.repo,
    Branch: job.branch,
    Commit: job.sha,
    // Stated because a resumed conversation still refers to the worktree of an earlier job.
    "Working folder": environment.cwd,
    Policy: resolvedAgent.runtime === "shell" ? undefined : resolvedAgent.policy,
  };
  const lines = Object.entries(jobFields).flatMap(([name, value]) => (value ? `${name}: ${value}` : []));
  const sections = [
    { title: "Your brief", body: job.templateContent ?? "" },
    { title: "This gitmoot job", body: `${lines.join("\n")}\n\n${INSTRUCTIONS_BY_JOB_TYPE[job.type]}` },
    ...featureSections,
    ...buildRecentResultsSections(ctx, job),
    buildDependencyResultsSection(ctx, job),
    { title: "Instructions", body: job.instructions },
    { title: "A person's reply", body: job.answer ?? "" },
    { title: "Result format", body: RESULT_FORMAT },
  ];
  return renderPromptSections(sections.map((section, index) => attachCompleteBody(environment, section, index)));
}

/** `firstTurn` holds the first prompt and the last response, for a runtime that cannot resume the conversation. */
export function buildRepairPrompt(problems: string[], firstTurn?: { prompt: string; response: string }): string {
  const request = "Do not redo the work. Reply with the corrected result alone.";
  const sections = [
    { title: "Your last reply ended with", body: firstTurn?.response ?? "" },
    {
      title: "Your result was not accepted",
      body: `${problems.map((problem) => `- ${problem}`).join("\n")}\n\n${request}`,
    },
    { title: "Result format", body: RESULT_FORMAT },
  ];
  return `${firstTurn ? `${firstTurn.prompt}\n` : ""}${renderPromptSections(sections)}`;
}

/** A workflow's `run` step, as opposed to an agent. */
export function isBareCommand({ assignee }: Job): boolean {
  return assignee.kind === "runtime" && assignee.command !== undefined;
}
