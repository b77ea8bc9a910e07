import { sql } from "drizzle-orm";
import { index, integer, primaryKey, real, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Action, EndState, JobState } from "../../platform/vocabulary.ts";
import { caseInsensitiveText } from "../columns.ts";
import type {
  Assignee,
  AttemptEnvironment,
  Delegation,
  DelegationRound,
  EventData,
  JobOptions,
  JobSource,
  ReplyTarget,
  ResolvedAgent,
  Result,
} from "../shapes.ts";

// Times are epoch milliseconds. Long columns come last, so that lists never read their overflow pages.
export const jobs = sqliteTable(
  "jobs",
  {
    seq: integer().primaryKey(),
    id: text().notNull(),
    /** The first job of a delegation tree, or a run's id. */
    rootId: text("root_id").notNull(),
    parentId: text("parent_id"),
    kind: text().$type<"root" | "delegation" | "continuation">().notNull(),
    type: text().$type<Action | "step">().notNull(),
    depth: integer().notNull(),
    agent: caseInsensitiveText().notNull(),
    sender: text().notNull(),

    /** `owner/repo`, or the absolute path of a repository that is not registered. */
    repo: caseInsensitiveText().notNull(),
    /** The number of the PR or issue that the job is about; 0 for none. See also `replyTarget` and `taskId`. */
    pr: integer().notNull(),
    branch: text(),
    /** The commit that the job is pinned to. */
    sha: text(),
    /** Set only when `sha` comes from a fork: the base commit, whose agent configuration is trusted. */
    forkBase: text("fork_base"),
    taskId: text("task_id"),
    /** Jobs of one agent and thread share a conversation. */
    thread: text().notNull(),

    state: text().$type<JobState>().notNull(),
    attempt: integer().notNull(),
    /** What a queued job waits for, as `engine/graph/wait-condition.ts` encodes it. Null if it is ready to run. */
    waitCondition: text("hold"),
    /** Set on an ended job that waits for a person's input. */
    pause: text().$type<"questions" | "escalation">(),
    /** When the retry delay or the pause expires. */
    dueAt: integer("due_at"),
    /** Set once the job and every job that it delegated have settled. */
    outcome: text().$type<EndState>(),
    /** The job whose result is the outcome: the last continuation, or the child that blocked it. */
    outcomeJob: text("outcome_job"),
    /** The foreground process that runs it; null for the daemon. */
    owner: text(),
    deferralCount: integer("deferrals").notNull(),
    retryCount: integer("retries").notNull(),
    createdAt: integer("created_at").notNull(),
    startedAt: integer("started_at"),
    endedAt: integer("ended_at"),
    /** Why it failed, or is blocked, deferred, skipped or cancelled. */
    reason: text(),

    assignee: text({ mode: "json" }).$type<Assignee>().notNull(),
    options: text({ mode: "json" }).$type<JobOptions>().notNull(),
    round: text({ mode: "json" }).$type<DelegationRound>(),
    delegation: text({ mode: "json" }).$type<Omit<Delegation, "prompt">>(),
    templateId: text("template_id"),
    /** A person's reply to the job's pause. */
    answer: text(),
    result: text({ mode: "json" }).$type<Result>(),
    instructions: text().notNull(),
    templateContent: text("template_content"),

    source: text({ mode: "json" }).$type<JobSource>().notNull().default({ kind: "cli" }),
    /** Where the job's result is posted; null for nowhere. */
    replyTarget: text("reply_target", { mode: "json" }).$type<ReplyTarget>(),
    /** The full duration of the timer that expires at `dueAt`. */
    timerMs: integer("timer_ms"),
  },
  (table) => [
    uniqueIndex("jobs_id").on(table.id),
    index("jobs_queue").on(table.state, table.owner, table.waitCondition),
    // Lists filter by the outcome, if there is one. Most jobs succeed, and are left out to keep the index small.
    index("jobs_outcome").on(sql`coalesce(outcome, state)`).where(sql`coalesce(outcome, state) <> 'succeeded'`),
    index("jobs_root").on(table.rootId),
    index("jobs_pr").on(table.repo, table.pr),
    // Unlike jobs_pr, it orders a repo's jobs by `seq`, so pagination needs no sort.
    index("jobs_repo").on(table.repo),
    index("jobs_task").on(table.taskId).where(sql`task_id is not null`),
    index("jobs_due").on(table.dueAt).where(sql`due_at is not null`),
  ],
);

/** `jobId` starts only after the job `needs` has an outcome: `succeeded` if `until` is `success`, else any. */
export const edges = sqliteTable(
  "edges",
  {
    jobId: text("job_id").notNull(),
    needs: text().notNull(),
    until: text().$type<"success" | "settled">().notNull(),
  },
  (table) => [primaryKey({ columns: [table.jobId, table.needs] }), index("edges_needs").on(table.needs)],
);

export const attempts = sqliteTable(
  "attempts",
  {
    id: integer().primaryKey(),
    jobId: text("job_id").notNull(),
    number: integer().notNull(),
    /** The process that runs the attempt. Cleared once its processes have exited and its worktree is released. */
    owner: text(),
    /** 0 for the first turn, incremented for each repair turn. */
    turn: integer().notNull().default(0),
    startedAt: integer("started_at").notNull(),
    endedAt: integer("ended_at"),
    inputTokens: integer("input_tokens").notNull().default(0),
    outputTokens: integer("output_tokens").notNull().default(0),
    costUsd: real("cost_usd").notNull().default(0),
    /** Null when the assignee could not be found, or there is none. */
    resolvedAgent: text("seat", { mode: "json" }).$type<ResolvedAgent>(),
    /** Set before the attempt's first process starts, and cleared together with `owner`. */
    environment: text("site", { mode: "json" }).$type<AttemptEnvironment>(),
    result: text({ mode: "json" }).$type<Result>(),
  },
  (table) => [
    uniqueIndex("attempts_job").on(table.jobId, table.number),
    index("attempts_owner").on(table.owner).where(sql`owner is not null`),
    index("attempts_started").on(table.startedAt),
  ],
);

/** The log of domain events. */
export const events = sqliteTable(
  "events",
  {
    id: integer().primaryKey(),
    /** A job's id, a task's id, or a locked branch, according to `topic`. */
    subjectId: text("subject_id").notNull(),
    /** The subject's state after the event. */
    state: text().notNull(),
    kind: text().notNull(),
    at: integer().notNull(),
    message: text().notNull(),
    topic: text().$type<"job" | "task" | "lock">().notNull().default("job"),
    data: text({ mode: "json" }).$type<EventData>(),
  },
  (table) => [index("events_job").on(table.subjectId), index("events_lock").on(table.id).where(sql`topic = 'lock'`)],
);

/** Held by an attempt, or by a process outside the engine. */
export const locks = sqliteTable("locks", {
  key: text().primaryKey(),
  attemptId: integer("attempt_id"),
  process: text(),
});

/** The worktree pool. A worktree is idle when its `attemptId` is null. */
export const worktrees = sqliteTable("worktrees", {
  name: text().primaryKey(),
  repo: caseInsensitiveText().notNull(),
  /** The commit at which it was last known to be clean. */
  sha: text(),
  attemptId: integer("attempt_id"),
  usedAt: integer("used_at").notNull(),
});

export type Job = typeof jobs.$inferSelect;
export type Edge = typeof edges.$inferSelect;
export type Attempt = typeof attempts.$inferSelect;
export type EventRow = typeof events.$inferSelect;
