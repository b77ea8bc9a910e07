// Tasks, locks and pending merges as the CLI, comments and the dashboard show them.

import { basename } from "node:path";
import { and, count, desc, eq, gt, inArray, lt, sql } from "drizzle-orm";
import { outbox } from "../../db/schema/forge.ts";
import type { EventRow } from "../../db/schema/jobs.ts";
import { events } from "../../db/schema/jobs.ts";
import { type BranchLock, branchLocks, type MergeRequest, merges, type Task, tasks } from "../../db/schema/tasks.ts";
import type { Store } from "../../db/store.ts";
import { isPending } from "../../engine/index.ts";
import { listFailedJobs } from "../../features/tasks/failed-jobs.ts";
import { findMerge } from "../../features/tasks/merge/records.ts";
import { abbreviateSha, findLatestTaskByPull, getTask, getTaskOrderingKey } from "../../features/tasks/records.ts";
import { listVerdicts, type Verdict } from "../../features/tasks/review/verdicts.ts";
import { findBranchLock } from "../../features/tasks/work/branch-locks.ts";
import { locateClone } from "../../git/clone.ts";
import { locateWorktree } from "../../git/worktree.ts";
import { formatIsoTime } from "../../platform/duration.ts";
import type { TaskState } from "../../platform/vocabulary.ts";

export interface TaskView extends Pick<Task, "id" | "repo" | "title" | "state" | "branch" | "base" | "agent"> {
  /** Empty after the worktree has been removed. */
  worktree_path: string;
  pull_request: number;
  head_sha: string | null;
  /** What blocks the task, and how to resolve that. */
  why: string | null;
  /** The jobs of the agents that block the task. */
  failed_job_ids: string[];
  created_at: string | null;
  updated_at: string | null;
}

/** Pushing and opening a PR normally take less time than this. */
const SLOW_OUTBOX_THRESHOLD_MS = 15_000;

function getOutboxDelayReason(store: Store, task: Task): string | null {
  const isDelayed = and(
    isPending,
    eq(outbox.orderingKey, getTaskOrderingKey(task)),
    lt(outbox.createdAt, Date.now() - SLOW_OUTBOX_THRESHOLD_MS),
  );
  if (!task.publishingSha || !store.db.select({ id: outbox.id }).from(outbox).where(isDelayed).get()) return null;
  return `commit ${abbreviateSha(task.publishingSha)} waits in the outbox, and a daemon keeps trying; gitmoot daemon logs has the cause`;
}

/** `storedPath` is absolute, and the home may have been moved since it was stored. */
function relocateWorktreePath({ home }: Store, { repo }: Task, storedPath: string): string {
  return locateWorktree(locateClone(home, { name: repo, path: "" }), basename(storedPath)).path;
}

function toTaskView(store: Store, task: Task): TaskView {
  const { id, repo, title, state, branch, base, agent } = task;
  const mergeBlockReason = task.pr && !task.endedAt ? findMerge(store, task)?.why : undefined;
  return {
    id,
    repo,
    title,
    state,
    branch,
    worktree_path: task.worktree ? relocateWorktreePath(store, task, task.worktree) : "",
    base,
    agent,
    pull_request: task.pr,
    head_sha: task.pullHeadSha,
    why: task.why ?? (mergeBlockReason ? `the merge is held: ${mergeBlockReason}` : getOutboxDelayReason(store, task)),
    failed_job_ids: listFailedJobs(store, task).map((job) => job.id),
    created_at: formatIsoTime(task.createdAt),
    updated_at: formatIsoTime(task.updatedAt),
  };
}

export function getTaskView(store: Store, id: string): TaskView {
  return toTaskView(store, getTask(store, id));
}

/** Returns tasks oldest first. With `limit`, returns only that many of the newest. */
export function listTasks(
  store: Store,
  { repo, states, limit }: { repo?: string; states?: readonly TaskState[]; limit?: number } = {},
): TaskView[] {
  const where = and(repo ? eq(tasks.repo, repo) : undefined, states?.length ? inArray(tasks.state, states) : undefined);
  const query = store.db.select().from(tasks).where(where).orderBy(desc(tasks.seq));
  return (limit ? query.limit(limit).all() : query.all()).reverse().map((task) => toTaskView(store, task));
}

export function countTasks(store: Store, repo?: string): Partial<Record<TaskState, number>> {
  const rows = store.db
    .select({ state: tasks.state, n: count() })
    .from(tasks)
    .where(repo ? eq(tasks.repo, repo) : undefined)
    .groupBy(tasks.state)
    .all();
  return Object.fromEntries(rows.map(({ state, n }) => [state, n]));
}

export interface TaskEventView {
  id: number;
  created_at: string | null;
  kind: string;
  from_state: TaskState | null;
  to_state: TaskState;
  reason: string;
}

export function listTaskEvents(store: Store, taskId: string): TaskEventView[] {
  const isTaskEvent = and(eq(events.subjectId, taskId), eq(events.topic, "task"));
  const rows = store.db.select().from(events).where(isTaskEvent).orderBy(events.id).all();
  return rows.map(({ id, at, kind, state, message, data }) => ({
    id: data?.id ?? id,
    created_at: formatIsoTime(at),
    kind,
    from_state: data?.from ?? null,
    to_state: state as TaskState,
    reason: message,
  }));
}

export function listLocks(store: Store, repo?: string): BranchLock[] {
  const where = repo ? eq(branchLocks.repo, repo) : undefined;
  return store.db.select().from(branchLocks).where(where).orderBy(branchLocks.since).all();
}

export interface LockEvent extends Pick<EventRow, "id" | "kind" | "at" | "message"> {
  branch: string;
  owner: string;
}

/** Returns the branch lock events whose id is greater than `after`, oldest first. */
export function listLockEvents(
  store: Store,
  { repo, branch, after = 0, limit = -1 }: { repo?: string; branch?: string; after?: number; limit?: number },
): LockEvent[] {
  const where = and(
    // A literal, because SQLite uses a partial index only when it can see the value.
    sql`${events.topic} = 'lock'`,
    gt(events.id, after),
    repo ? sql`${events.data} ->> 'repo' = ${repo} collate nocase` : undefined,
    branch ? eq(events.subjectId, branch) : undefined,
  );
  const { id, subjectId, kind, at, message, data } = events;
  const columns = { id, branch: subjectId, owner: sql<string>`${data} ->> 'owner'`, kind, at, message };
  const query = store.db.select(columns).from(events).where(where).orderBy(id);
  return limit > 0 ? query.limit(limit).all() : query.all();
}

export interface MergeView {
  repo: string;
  pull_request: number;
  head_sha: string;
  /** Null for `auto_merge`. */
  requested_by: string | null;
  /** Null until the merge gate has been evaluated, and while the merge is being sent. */
  why: string | null;
  needs_person: boolean;
}

function toMergeView({ repo, pr, sha, requestedBy, why, needsPerson }: MergeRequest): MergeView {
  return { repo, pull_request: pr, head_sha: sha, requested_by: requestedBy, why, needs_person: needsPerson };
}

/** Returns the pending merges, including those of PRs that have no task. */
export function listMerges(store: Store, repo?: string): MergeView[] {
  const where = repo ? eq(merges.repo, repo) : undefined;
  return store.db.select().from(merges).where(where).orderBy(merges.since).all().map(toMergeView);
}

export interface PullStatus {
  task: TaskView | undefined;
  lock: BranchLock | undefined;
  /** The agents' verdicts on the current head. */
  verdicts: Verdict[];
  merge: MergeView | undefined;
}

/** For `/gitmoot status`. A task's `why` may name local paths. */
export function getPullStatus(store: Store, repo: string, pull: { number: number; head: { sha: string } }): PullStatus {
  const task = findLatestTaskByPull(store, repo, pull.number);
  const merge = findMerge(store, { repo, pr: pull.number });
  return {
    task: task && toTaskView(store, task),
    lock: task && findBranchLock(store, task),
    verdicts: listVerdicts(store, repo, pull.number, pull.head.sha),
    merge: merge && toMergeView(merge),
  };
}
