import { sql } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { TaskState } from "../../platform/vocabulary.ts";
import { caseInsensitiveText } from "../columns.ts";

const booleanMode = { mode: "boolean" } as const;

/** What blocks the PR head `sha` on the forge, as the daemon last saw it. */
export interface PullHold {
  sha: string;
  state: Extract<TaskState, "checks_failed" | "changes_requested" | "conflicting">;
  reason: string;
}

/** A branch and its progress from implementation to merge. */
export const tasks = sqliteTable(
  "tasks",
  {
    seq: integer().primaryKey(),
    id: text().notNull().unique(),
    repo: caseInsensitiveText().notNull(),
    title: text().notNull(),
    state: text().$type<TaskState>().notNull(),
    /** What blocks the task and how to resolve it, when that requires a person. */
    why: text(),
    /** Set by a failure, and cleared by the next retry. */
    blocker: text(),
    /** Why the next push needs a person's `task push`. Null if it does not. */
    pushHoldReason: text("push_hold_reason"),
    branch: text().notNull(),
    /** The base branch. Null until the remote's default branch is known. */
    base: text(),
    /** Whether gitmoot made the branch, and so may delete it. */
    ownsBranch: integer("owns_branch", booleanMode).notNull().default(false),
    pr: integer().notNull().default(0),
    /** Whether its PR should be marked ready for review instead of draft. */
    ready: integer(booleanMode).notNull().default(false),
    /** The agent that fix jobs are assigned to. */
    agent: caseInsensitiveText().notNull(),
    /** The agents that wrote the latest changes, and are therefore excluded from reviewing them. */
    authors: text({ mode: "json" }).$type<string[]>().notNull(),
    /** The foreground process that runs its reviews and fixes. */
    owner: text(),

    /** The parent of the task's next commit. Null until the task has started. */
    headSha: text("head"),
    /** The newest remote commit that `headSha` contains, or that is about to be merged into it. */
    mergedRemoteSha: text("shared"),
    /** The commit whose push is pending in the outbox. */
    publishingSha: text("publishing"),
    /** The last commit that gitmoot pushed, and when. */
    pushedSha: text("pushed"),
    pushedAt: integer("pushed_at"),
    /** The PR's head, as last seen. */
    pullHeadSha: text("remote"),
    /** Incremented whenever the PR may have changed, so that the daemon reads `pullHold` again. */
    pullVersion: integer("pull_version").notNull().default(0),
    pullHold: text("pull_hold", { mode: "json" }).$type<PullHold>(),
    /** The number of fix jobs since a person's last request, and the head commit that the last one targeted. */
    fixCount: integer("fixes").notNull().default(0),
    lastFixTargetSha: text("fixed"),

    /** Null once it has been removed. */
    worktree: text(),
    /**
     * Set while an ended task's worktree awaits removal: `safely` only if it has no unpushed changes, `discard` always.
     */
    cleanupMode: text("tidy").$type<"safely" | "discard">(),
    createdAt: integer("created_at").notNull(),
    updatedAt: integer("updated_at").notNull(),
    endedAt: integer("ended_at"),
  },
  (table) => [
    index("tasks_pr").on(table.repo, table.pr),
    index("tasks_open").on(table.repo, table.branch).where(sql`ended_at is null`),
    index("tasks_tidy").on(table.cleanupMode).where(sql`tidy is not null`),
  ],
);

/** What each implement job of a task has committed. */
export const parts = sqliteTable(
  "parts",
  {
    jobId: text("job_id").primaryKey(),
    taskId: text("task_id").notNull(),
    rootId: text("root_id").notNull(),
    /** For a delegated job, which has a branch of its own: the commit that it started from. */
    startSha: text("start"),
    /** Its commit, and the attempt that made it. */
    sha: text(),
    attempt: integer(),
    /** Whether `sha` still has to be merged into the task's branch. */
    pendingMerge: integer("wanted", booleanMode).notNull().default(false),
  },
  (table) => [index("parts_task").on(table.taskId)],
);

export const branchLocks = sqliteTable(
  "branch_locks",
  {
    repo: caseInsensitiveText().notNull(),
    branch: text().notNull(),
    owner: caseInsensitiveText().notNull(),
    taskId: text("task_id").notNull(),
    since: integer().notNull(),
  },
  (table) => [primaryKey({ columns: [table.repo, table.branch] })],
);

/** A pending merge request. It is valid only for this head `sha` and `base`. */
export const merges = sqliteTable(
  "merges",
  {
    repo: caseInsensitiveText().notNull(),
    pr: integer().notNull(),
    sha: text().notNull(),
    base: text().notNull(),
    /** The person who asked; null for `auto_merge`. */
    requestedBy: text("by"),
    /** The foreground process that evaluates it; null for the daemon. */
    owner: text(),
    /**
     * `sending` while a write is in the outbox; `enqueued` while GitHub merges it in the background or in its merge
     * queue; `refused` after GitHub has repeatedly rejected the merge, or removed it from that queue.
     */
    state: text().$type<"waiting" | "sending" | "enqueued" | "refused">().notNull(),
    /** Version counter for optimistic locking. */
    version: integer().notNull(),
    /** The start of the `min_ci_wait` period, in which checks may still be created. */
    since: integer().notNull(),
    /** When gitmoot marked the draft ready for review. */
    readyAt: integer("ready_at"),
    /** In the state `enqueued`, the id of the asynchronous merge request. Null once the PR is in the merge queue. */
    asyncRequestId: text("async_request_id"),
    dueAt: integer("due_at").notNull(),
    pollCount: integer("looks").notNull(),
    refusalCount: integer("refusals").notNull(),
    why: text(),
    needsPerson: integer("needs_person", booleanMode).notNull(),
    /** The blocking reason that was last posted on the PR. */
    lastPostedReason: text("told"),
  },
  (table) => [primaryKey({ columns: [table.repo, table.pr] })],
);

/** The ETag of the last PR list that was completely processed. */
export const pullLists = sqliteTable("pull_lists", { repo: caseInsensitiveText().primaryKey(), etag: text() });

export type Task = typeof tasks.$inferSelect;
export type TaskPart = typeof parts.$inferSelect;
export type BranchLock = typeof branchLocks.$inferSelect;
export type MergeRequest = typeof merges.$inferSelect;
