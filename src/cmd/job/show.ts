import type { JobEvent } from "../../app/views/jobs.ts";
import { getJobDetail, type JobSummary, listEvents, listJobPages, summarizeJob } from "../../app/views/jobs.ts";
import type { Job } from "../../db/schema/jobs.ts";
import { openStore, type Store } from "../../db/store.ts";
import { getJob, getJobLabel, getOutcomeJob, listDependencies, listTreeJobs } from "../../engine/index.ts";
import { formatDuration, formatIsoTime } from "../../platform/duration.ts";
import { exitWhenOutputCloses } from "../../platform/stdout.ts";
import { collapseWhitespace, stripControlCharacters, truncateMiddle } from "../../platform/text.ts";
import { JOB_STATES } from "../../platform/vocabulary.ts";
import { resolveRepoName } from "../../repos/registry.ts";
import { parseIntegerFlag } from "../args.ts";
import { defineCommand, jsonFlag } from "../define.ts";
import { jobIdArg, repoFilterFlag } from "../flags.ts";
import {
  applyColor,
  formatTimeAgo,
  formatTimeOfDay,
  getStateColor,
  isStdoutTerminal,
  printFields,
  printJson,
  printJsonPages,
  printLines,
  printStyled,
  printTable,
  printWarning,
  type TableColumn,
} from "../output.ts";

const DEFAULT_TERMINAL_ROW_LIMIT = 50;

function formatJobDuration({ started_at, ended_at, state }: JobSummary): string {
  if (!started_at || state === "queued") return "";
  return formatDuration((ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at));
}

const JOB_COLUMNS: TableColumn<JobSummary>[] = [
  { header: "JOB", getCell: ({ id }) => id },
  { header: "STATE", getCell: ({ state, outcome }) => outcome ?? state },
  { header: "TYPE", getCell: ({ type }) => type },
  { header: "AGENT", getCell: ({ agent }) => agent },
  { header: "REPO", getCell: ({ repo }) => repo },
  { header: "PR", getCell: ({ pull_request }) => (isStdoutTerminal && !pull_request ? "" : `#${pull_request}`) },
  {
    header: "QUEUED",
    getCell: ({ created_at }) => formatTimeAgo(Date.parse(created_at ?? "")),
    terminalOnly: true,
  },
  { header: "TOOK", getCell: formatJobDuration, terminalOnly: true },
  { header: "", getCell: ({ why }) => (why ? `WHY: ${why}` : undefined) },
];

export const listJobsCommand = defineCommand({
  description: "List jobs, oldest first",
  examples: ["gitmoot job list", "gitmoot job list --repo acme/app --state blocked --json"],
  args: {
    repo: repoFilterFlag,
    state: { type: "enum", options: [...JOB_STATES], multiple: true, description: "Only this state (repeatable)" },
    limit: {
      type: "string",
      valueHint: "n",
      description: `Only the newest n; 0 for all (${DEFAULT_TERMINAL_ROW_LIMIT} on a terminal)`,
    },
    json: jsonFlag,
  },
  run(args, home) {
    const usesDefaultLimit = args.limit === undefined && isStdoutTerminal && !args.json;
    const limit = usesDefaultLimit ? DEFAULT_TERMINAL_ROW_LIMIT : parseIntegerFlag("limit", args.limit ?? "0", 0);
    const store = openStore(home);
    const filter = { repo: args.repo && resolveRepoName(store, args.repo), states: args.state, limit };
    const pages = listJobPages(store, filter);
    exitWhenOutputCloses();
    if (args.json) return printJsonPages(pages);
    if (!isStdoutTerminal) return pages.forEach((page) => void printTable(page, JOB_COLUMNS));
    // A terminal's columns are as wide as their widest cell.
    const jobs = [...pages].flat();
    printTable(jobs, JOB_COLUMNS, "No jobs.");
    if (usesDefaultLimit && jobs.length === limit) printWarning(`These are the newest ${limit}; --limit 0 lists all.`);
  },
});

/** A coordinator's own state and result say only that it delegated, so those that decided its outcome come first. */
function printOutcome(store: Store, job: Job): void {
  const outcomeJob = getOutcomeJob(store, job);
  const outcome = job.outcome ?? job.state;
  if (outcome === job.state && outcomeJob.id === job.id) return;
  printFields({ outcome });
  if (outcomeJob.id === job.id) return;
  const summary = outcomeJob.reason ?? outcomeJob.result?.summary;
  printFields({ outcome_job: outcomeJob.id, outcome_summary: summary && collapseWhitespace(summary) });
}

export const showJobCommand = defineCommand({
  description: "Show a job with its instructions and result",
  examples: ["gitmoot job show local-ask-helper-3f9a1c07be52"],
  args: { id: jobIdArg, json: jsonFlag },
  async run(args, home) {
    const store = openStore(home);
    const storedJob = getJob(store, args.id);
    const { job, payload } = getJobDetail(store, storedJob);
    const task = job.task_id ? (await import("../../app/views/tasks.ts")).getTaskView(store, job.task_id) : undefined;
    if (args.json) return printJson({ job, payload, task });
    const { id, state, type, agent, repo, branch, pull_request } = job;
    const { decision = "", summary = "" } = payload.result ?? {};
    printOutcome(store, storedJob);
    printFields({ id, state, type, agent, repo, branch, pull_request, decision, summary: collapseWhitespace(summary) });
    const why = job.why ?? job.reason;
    if (why) printFields({ [job.why ? "why" : "reason"]: collapseWhitespace(job.reason ?? why) });
    if (task)
      printFields({
        task: task.id,
        task_state: task.state,
        task_why: task.why ? collapseWhitespace(task.why) : undefined,
      });
    printLines(`payload: ${JSON.stringify(payload, null, 2)}`);
  },
});

export function serializeJobEvent({ jobId, state, kind, message, at }: JobEvent): object {
  return { job_id: jobId, state, kind, message, time: formatIsoTime(at) };
}

export const listJobEventsCommand = defineCommand({
  description: "List a job's events, oldest first",
  examples: ["gitmoot job events local-ask-helper-3f9a1c07be52"],
  args: { id: jobIdArg, json: jsonFlag },
  run({ id, json }, home) {
    const store = openStore(home);
    const events = listEvents(store, { job: getJob(store, id).id });
    if (json) return printJson(events.map(serializeJobEvent));
    printTable(events, [
      { header: "TIME", getCell: ({ at }) => formatTimeOfDay(at), terminalOnly: true },
      { header: "EVENT", getCell: ({ kind }) => kind },
      { header: "MESSAGE", getCell: ({ message }) => message },
    ]);
  },
});

interface JobTreeNode extends JobSummary {
  needs: string[];
  summary: string | null;
  children: JobTreeNode[];
}

function buildChildNodes(store: Store, jobs: Job[], parentId: string | null): JobTreeNode[] {
  return jobs
    .filter((job) => job.parentId === parentId)
    .map((job) => ({
      ...summarizeJob(store, job),
      needs: listDependencies(store, job).flatMap((need) => (need.until === "success" ? need.id : [])),
      summary: job.result?.summary ?? job.reason,
      children: buildChildNodes(store, jobs, job.id),
    }));
}

function renderTreeLines(nodes: JobTreeNode[], indent: string | undefined): string[] {
  return nodes.flatMap((node, i) => {
    const isLast = i === nodes.length - 1;
    const name = indent === undefined ? node.id : `${indent}${isLast ? "└─" : "├─"} ${getJobLabel(node)}`;
    const needs = node.needs.length > 0 ? ` · needs ${node.needs.map((id) => getJobLabel({ id })).join(", ")}` : "";
    const detail = truncateMiddle(stripControlCharacters(collapseWhitespace(node.why ?? node.summary ?? "")), 80);
    const state = node.outcome ?? node.state;
    const line = `${name}  ${applyColor(getStateColor(state), state)}  ${node.type} ${node.agent}${needs}  ${applyColor("dim", detail)}`;
    return [
      line.trimEnd(),
      ...renderTreeLines(node.children, indent === undefined ? "" : `${indent}${isLast ? "   " : "│  "}`),
    ];
  });
}

export const jobTreeCommand = defineCommand({
  description: "Draw the whole tree that a job belongs to",
  examples: ["gitmoot job tree local-ask-lead-3f9a1c07be52"],
  args: { id: jobIdArg, json: jsonFlag },
  run({ id, json }, home) {
    const store = openStore(home);
    const treeJobs = listTreeJobs(store, id);
    const roots = buildChildNodes(
      store,
      treeJobs.length > 0 ? treeJobs : listTreeJobs(store, getJob(store, id).rootId),
      null,
    );
    if (json) printJson(roots);
    else printStyled(renderTreeLines(roots, undefined).join("\n"));
  },
});
