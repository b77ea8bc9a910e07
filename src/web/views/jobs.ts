// Lists of jobs. Each query reads an index and one page of rows, however many jobs are stored.
import { and, desc, getColumns, inArray, lt, type SQL, sql } from "drizzle-orm";
import { buildJobCondition, type JobSummary, summarizeJob } from "../../app/views/jobs.ts";
import { findRun } from "../../app/views/runs.ts";
import { type Job, jobs } from "../../db/schema/jobs.ts";
import type { Question } from "../../db/shapes.ts";
import type { Store } from "../../db/store.ts";
import { getJobLabel, getOutcomeJob } from "../../engine/index.ts";
import { collapseWhitespace, truncateMiddle, truncateText } from "../../platform/text.ts";
import type { JobState } from "../../platform/vocabulary.ts";

const MAX_TITLE_LENGTH = 160;
const { assignee, options, round, delegation, answer, result, instructions, templateContent, ...summaryColumns } =
  getColumns(jobs);
const columns = {
  ...summaryColumns,
  instructionsPrefix: sql<string>`substr(${instructions}, 1, ${2 * MAX_TITLE_LENGTH})`,
};

export interface JobRow extends JobSummary {
  /** A prefix of the job's instructions, or for a step the definition name and step id. */
  title: string;
}

export function formatJobTitle(text: string): string {
  return truncateText(collapseWhitespace(text.slice(0, 2 * MAX_TITLE_LENGTH)), MAX_TITLE_LENGTH);
}

export function listNewestJobRows(store: Store, where: SQL | undefined, limit: number): (JobRow & { seq: number })[] {
  // Selecting `seq` from the index in a subquery prevents SQLite from sorting full rows.
  const seqSubquery = store.db.select({ seq: jobs.seq }).from(jobs).where(where).orderBy(desc(jobs.seq)).limit(limit);
  const rows = store.db.select(columns).from(jobs).where(inArray(jobs.seq, seqSubquery)).orderBy(desc(jobs.seq)).all();
  const getRowTitle = (job: (typeof rows)[number]): string => {
    const run = job.type === "step" && findRun(store, job.rootId);
    return run ? `${run.definition} › ${getJobLabel(job)}` : formatJobTitle(job.instructionsPrefix);
  };
  return rows.map((job) => ({ ...summarizeJob(store, job), title: getRowTitle(job), seq: job.seq }));
}

export interface JobPage {
  jobs: JobRow[];
  /** The `before` parameter for the next page, or null on the last page. */
  next: number | null;
}

export interface PageFilter {
  repo?: string;
  state?: JobState;
  before?: number;
  limit: number;
}

/** Newest first. */
export function getJobPage(store: Store, { repo, state, before, limit }: PageFilter): JobPage {
  const where = and(
    buildJobCondition({ repo: repo || undefined, states: state && [state] }),
    before ? lt(jobs.seq, before) : undefined,
  );
  const rows = listNewestJobRows(store, where, limit + 1);
  const page = rows.slice(0, limit);
  return { jobs: page, next: rows.length > limit ? (page.at(-1)?.seq ?? null) : null };
}

/** Why a job is waiting for user action. `kind` determines the available actions. */
export interface WaitingInfo {
  kind: "questions" | "escalation" | "blocked";
  reason: string | null;
  questions: Question[];
}

export function getWaitingInfo(store: Store, job: Job): WaitingInfo | null {
  // A blocked step has failed its run, which is restarted as a whole.
  const kind = job.pause ?? (job.outcome === "blocked" && job.type !== "step" ? "blocked" : undefined);
  if (!kind) return null;
  const outcomeJob = getOutcomeJob(store, job);
  const reason = job.reason ?? outcomeJob.reason ?? outcomeJob.result?.summary;
  const questions = kind === "questions" ? (job.result?.human_questions ?? []) : [];
  return { kind, reason: reason ? truncateMiddle(reason, 1000) : null, questions };
}
