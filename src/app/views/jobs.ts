// Jobs as the CLI, comments and the dashboard show them.

import { and, count, desc, eq, getColumns, gt, inArray, max, type SQL, sql } from "drizzle-orm";
import type { EventRow } from "../../db/schema/jobs.ts";
import { events, type Job, jobs } from "../../db/schema/jobs.ts";
import type { Result, TokenUsage } from "../../db/shapes.ts";
import type { Store } from "../../db/store.ts";
import { getWaitReason, listAttempts } from "../../engine/index.ts";
import { formatIsoTime } from "../../platform/duration.ts";
import { collapseWhitespace, truncateMiddle } from "../../platform/text.ts";
import { JOB_STATES, type JobState } from "../../platform/vocabulary.ts";

const {
  assignee,
  options,
  round,
  delegation,
  answer,
  result,
  instructions,
  templateContent,
  source,
  replyTarget,
  ...scalarColumns
} = getColumns(jobs);
const {
  seq,
  kind,
  depth,
  sender,
  sha,
  forkBase,
  thread,
  outcomeJob,
  owner,
  deferralCount,
  retryCount,
  templateId,
  timerMs,
  ...summaryColumns
} = scalarColumns;

type JobSummaryRow = Pick<Job, keyof typeof summaryColumns>;

export interface JobSummary
  extends Pick<Job, "id" | "state" | "type" | "agent" | "repo" | "branch" | "attempt" | "outcome"> {
  pull_request: number;
  task_id: string | null;
  parent_job_id: string | null;
  root_job_id: string;
  why: string | null;
  created_at: string | null;
  started_at: string | null;
  ended_at: string | null;
}

export function summarizeJob(store: Store, job: JobSummaryRow): JobSummary {
  const { id, state, type, agent, repo, branch, attempt, outcome } = job;
  const why = getWaitReason(store, job);
  return {
    id,
    state,
    type,
    agent,
    repo,
    pull_request: job.pr,
    branch,
    attempt,
    outcome,
    task_id: job.taskId,
    parent_job_id: job.parentId,
    root_job_id: job.rootId,
    why: why ? truncateMiddle(collapseWhitespace(why), 500) : null,
    created_at: formatIsoTime(job.createdAt),
    started_at: formatIsoTime(job.startedAt),
    ended_at: formatIsoTime(job.endedAt),
  };
}

export interface JobFilter {
  repo?: string;
  pr?: number;
  states?: readonly JobState[];
  /** The maximum number of jobs to return. The newest are kept. */
  limit?: number;
}

/** A job's outcome, or its state while it has none. The text must match the index `jobs_outcome`. */
const effectiveState = sql<JobState>`coalesce(${jobs.outcome}, ${jobs.state})`;

/** Matches `states` against the outcome, if there is one. The index on that omits the jobs that succeeded. */
export function buildJobCondition({ repo, pr, states = [] }: JobFilter): SQL | undefined {
  const useStateIndex = pr === undefined && states.length > 0 && !states.includes("succeeded");
  return and(
    useStateIndex || repo === undefined ? buildUnindexedRepoCondition(repo) : eq(jobs.repo, repo),
    pr === undefined ? undefined : eq(jobs.pr, pr),
    // A literal, because SQLite uses a partial index only when it can see the value.
    useStateIndex ? sql`${effectiveState} <> 'succeeded'` : undefined,
    states.length > 0 ? inArray(effectiveState, [...states]) : undefined,
  );
}

/** The unary plus stops SQLite from using the index on `repo`, for queries that have a more selective index. */
function buildUnindexedRepoCondition(repo: string | undefined): SQL | undefined {
  return repo === undefined ? undefined : sql`+${jobs.repo} = ${repo} collate nocase`;
}

/** Returns the jobs that match `filter`, oldest first. */
export function listJobs(store: Store, filter: JobFilter = {}): JobSummary[] {
  return [...listJobPages(store, filter)].flat();
}

const JOB_PAGE_SIZE = 1000;

/** Like `listJobs`, but yields pages, so that memory does not grow with the store. */
export function* listJobPages(store: Store, filter: JobFilter): Generator<JobSummary[]> {
  const query = store.db.select({ seq: jobs.seq }).from(jobs).where(buildJobCondition(filter)).orderBy(desc(jobs.seq));
  const seqs = (filter.limit ? query.limit(filter.limit) : query)
    .all()
    .map(({ seq }) => seq)
    .reverse();
  for (let start = 0; start < seqs.length; start += JOB_PAGE_SIZE) {
    const isOnPage = sql`${jobs.seq} in (select value from json_each(${JSON.stringify(seqs.slice(start, start + JOB_PAGE_SIZE))}))`;
    const rows = store.db.select(summaryColumns).from(jobs).where(isOnPage).orderBy(jobs.seq).all();
    yield rows.map((job) => summarizeJob(store, job));
  }
}

/** Counts jobs by outcome, or else by state. Most have succeeded, so that count is derived by subtraction and those rows are not read. */
export function countJobs(store: Store, repo?: string): Partial<Record<JobState, number>> {
  return store.read(() => queryJobCounts(store, repo));
}

function queryJobCounts(store: Store, repo?: string): Partial<Record<JobState, number>> {
  const otherStates = JOB_STATES.filter((state) => state !== "succeeded");
  const rows = store.db
    .select({ state: effectiveState, n: count() })
    .from(jobs)
    .where(buildJobCondition({ repo, states: otherStates }))
    .groupBy(effectiveState)
    .all();
  // Jobs are never deleted, so the highest `seq` equals the row count.
  const totalRow = store.db
    .select({ n: repo === undefined ? max(jobs.seq) : count() })
    .from(jobs)
    .where(buildJobCondition({ repo }))
    .get();
  const counts = new Map(rows.map(({ state, n }) => [state, n]));
  counts.set("succeeded", (totalRow?.n ?? 0) - rows.reduce((sum, { n }) => sum + n, 0));
  return Object.fromEntries(JOB_STATES.flatMap((state) => (counts.get(state) ? [[state, counts.get(state)]] : [])));
}

function getJobUsage(store: Store, job: Pick<Job, "id">): TokenUsage {
  const jobAttempts = listAttempts(store, job);
  const sumField = (field: keyof TokenUsage): number => jobAttempts.reduce((sum, attempt) => sum + attempt[field], 0);
  return { inputTokens: sumField("inputTokens"), outputTokens: sumField("outputTokens"), costUsd: sumField("costUsd") };
}

export interface JobDetail {
  job: JobSummary & { reason: string | null };
  payload: { result: Result | null; [field: string]: unknown };
}

export function getJobDetail(store: Store, job: Job): JobDetail {
  const { inputTokens, outputTokens, costUsd } = getJobUsage(store, job);
  const attemptDetails = listAttempts(store, job).map(({ number, resolvedAgent, startedAt, endedAt, result }) => ({
    number,
    runtime: resolvedAgent?.runtime,
    model: resolvedAgent?.model,
    policy: resolvedAgent?.policy,
    conversation: resolvedAgent?.runtime === "shell" ? undefined : resolvedAgent?.session,
    started_at: formatIsoTime(startedAt),
    ended_at: formatIsoTime(endedAt),
    // The latest attempt's result is the job's.
    result: number < job.attempt || !job.result ? result : undefined,
  }));
  const payload = {
    sender: job.sender,
    instructions: job.instructions,
    template_id: job.templateId,
    template_content: job.templateContent,
    parent_job_id: job.parentId,
    root_job_id: job.rootId,
    head_sha: job.sha,
    depth: job.depth,
    delegation: job.delegation ?? undefined,
    usage: { input_tokens: inputTokens, output_tokens: outputTokens, cost_usd: costUsd },
    attempts: attemptDetails,
    result: job.result,
  };
  return { job: { ...summarizeJob(store, job), reason: job.reason }, payload };
}

export interface JobEvent extends Pick<EventRow, "id" | "state" | "kind" | "at" | "message"> {
  jobId: string;
}

const isJobEvent = sql`${events.topic} = 'job'`;

/** Returns the job events whose id is greater than `after`, oldest first. */
export function listEvents(
  store: Store,
  filter: { job?: string; root?: string; repo?: string; after?: number; limit?: number },
): JobEvent[] {
  const { job, root, repo, after = 0, limit = -1 } = filter;
  const where = and(
    isJobEvent,
    gt(events.id, after),
    job === undefined ? undefined : eq(events.subjectId, job),
    root === undefined ? undefined : eq(jobs.rootId, root),
    buildUnindexedRepoCondition(repo),
  );
  const { id, subjectId: jobId, state, kind, at, message } = events;
  const query = store.db
    .select({ id, jobId, state, kind, at, message })
    .from(events)
    .innerJoin(jobs, eq(jobs.id, events.subjectId))
    .where(where)
    .orderBy(events.id);
  return limit > 0 ? query.limit(limit).all() : query.all();
}

export function getLastEventId(store: Store): number {
  return (
    store.db.select({ id: events.id }).from(events).where(isJobEvent).orderBy(desc(events.id)).limit(1).get()?.id ?? 0
  );
}
