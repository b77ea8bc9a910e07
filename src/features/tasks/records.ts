// Reads and updates task rows. Updates must run in a transaction.

import { and, desc, eq, inArray, isNull, or } from "drizzle-orm";
import { type Job, jobs } from "../../db/schema/jobs.ts";
import { parts, type Task, tasks } from "../../db/schema/tasks.ts";
import type { Store } from "../../db/store.ts";
import { type Context, publishEvent } from "../../engine/index.ts";
import { GitmootError } from "../../platform/errors.ts";
import { isProcessAlive } from "../../platform/identity.ts";
import { collapseWhitespace } from "../../platform/text.ts";
import type { TaskState } from "../../platform/vocabulary.ts";

/** Whether `job` is a review, fix or integration that its task started, not a person. */
export function isAutomaticJob({ source, kind }: Job): boolean {
  return source.kind === "task" && kind === "root";
}

export const isTaskOpen = isNull(tasks.endedAt);

export function abbreviateSha(sha: string | null): string {
  return sha?.slice(0, 7) ?? "";
}

/** The outbox ordering key of a task's pushes. It uses the task id, because the PR may not exist yet. */
export function getTaskOrderingKey(task: Task): string {
  return `task:${task.id}`;
}

export function getTask(store: Store, id: string): Task {
  const task = store.db.select().from(tasks).where(eq(tasks.id, id)).get();
  if (!task) throw new GitmootError(`task ${id} not found`, "gitmoot task list shows the ids");
  return task;
}

export function getOpenTask(store: Store, id: string): Task {
  const task = getTask(store, id);
  if (task.endedAt)
    throw new GitmootError(`task ${id} is ${task.state}`, "start a new one with gitmoot agent implement");
  return task;
}

/** The PR's latest task, which may have ended. */
export function findLatestTaskByPull(store: Store, repo: string, pr: number): Task | undefined {
  const matchesPull = and(eq(tasks.repo, repo), eq(tasks.pr, pr));
  return store.db.select().from(tasks).where(matchesPull).orderBy(desc(tasks.seq)).get();
}

export function findOpenTaskByPull(store: Store, repo: string, pr: number): Task | undefined {
  const task = findLatestTaskByPull(store, repo, pr);
  return task?.endedAt ? undefined : task;
}

export function findOpenTaskByBranch(store: Store, repo: string, branch: string): Task | undefined {
  return store.db
    .select()
    .from(tasks)
    .where(and(isTaskOpen, eq(tasks.repo, repo), eq(tasks.branch, branch)))
    .get();
}

/** Returns the updated task. */
export function updateTask(store: Store, id: string, changes: Partial<Omit<Task, "seq" | "id" | "state">>): Task {
  store.write(() => store.db.update(tasks).set(changes).where(eq(tasks.id, id)).run());
  return getTask(store, id);
}

export function recordTaskEvent(
  ctx: Context,
  task: Task,
  kind: string,
  reason: string,
  from: TaskState | null = task.state,
): void {
  publishEvent(ctx, {
    type: "task_changed",
    taskId: task.id,
    from,
    state: task.state,
    kind,
    message: collapseWhitespace(reason),
  });
}

const STATES_NEEDING_PERSON: readonly TaskState[] = [
  "blocked",
  "awaiting_human",
  "awaiting_human_merge",
  "awaiting_push",
  "branch_pushed",
];

/** The only function that changes a task's `state`. It records an event for each change. */
export function transitionTask(
  ctx: Context,
  id: string,
  state: TaskState,
  reason: string,
  needsPerson = STATES_NEEDING_PERSON.includes(state),
): void {
  const task = getTask(ctx, id);
  const why = needsPerson ? reason : null;
  if (task.state === state && task.why === why) return;
  ctx.db.update(tasks).set({ state, why, updatedAt: Date.now() }).where(eq(tasks.id, id)).run();
  if (task.state !== state) recordTaskEvent(ctx, { ...task, state }, `task_${state}`, reason, task.state);
}

/** The unsettled jobs that change the branch, with the coordinators that delegated them. */
export function listUnsettledWorkJobs(store: Store, task: Task): Job[] {
  const rootIds = store.db.select({ id: parts.rootId }).from(parts).where(eq(parts.taskId, task.id));
  const changesBranch = or(eq(jobs.type, "implement"), inArray(jobs.rootId, rootIds));
  return store.db
    .select()
    .from(jobs)
    .where(and(eq(jobs.taskId, task.id), isNull(jobs.outcome), changesBranch))
    .orderBy(jobs.seq)
    .all();
}

/** Returns the agent type's name if the job was assigned to a type, else the agent's name. */
export function getAssigneeName({ assignee, agent }: Pick<Job, "assignee" | "agent">): string {
  return assignee.kind === "type" ? assignee.type : agent;
}

/** Returns `owner` if that process is alive, else null (the daemon). */
export function getLiveOwner({ owner }: { owner: string | null }): string | null {
  return owner && isProcessAlive(owner) ? owner : null;
}
