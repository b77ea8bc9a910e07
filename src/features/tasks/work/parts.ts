// A part is the commit of one implement job. These functions store parts and select those that a job builds on.

import { and, eq, inArray, isNotNull, ne, or } from "drizzle-orm";
import { type Job, jobs } from "../../../db/schema/jobs.ts";
import { parts, type Task, type TaskPart, tasks } from "../../../db/schema/tasks.ts";
import type { Result } from "../../../db/shapes.ts";
import type { Store } from "../../../db/store.ts";
import { getContinuedJob, getJob, getOutcomeJob, listDependencies, listTreeJobs } from "../../../engine/index.ts";
import { computeShortHash } from "../../../platform/ids.ts";
import { getTask, isAutomaticJob } from "../records.ts";

/** A delegated implement job has its own branch and worktree. Any other implement job uses the task's. */
export function isDelegated(store: Store, job: Job): boolean {
  return getContinuedJob(store, job).kind === "delegation";
}

export function getPartWorktreeName({ jobId }: Pick<TaskPart, "jobId">): string {
  return `part-${computeShortHash(jobId, 12)}`;
}

export function findPart(store: Store, job: Pick<Job, "id">): TaskPart | undefined {
  return store.db.select().from(parts).where(eq(parts.jobId, job.id)).get();
}

export function listTaskParts(store: Store, task: Task): TaskPart[] {
  return store.db.select().from(parts).where(eq(parts.taskId, task.id)).all();
}

/** The parts of the job's task, and of the repo's other tasks that have a commit in `history` and were not merged. */
export function listRelatedParts(store: Store, { taskId, repo }: Job, history: ReadonlySet<string>): TaskPart[] {
  const unmerged = history.size > 0 ? and(eq(tasks.repo, repo), ne(tasks.state, "merged")) : undefined;
  const ids = store.db
    .select({ id: tasks.id })
    .from(tasks)
    .where(or(eq(tasks.id, taskId ?? ""), unmerged));
  const candidateParts = store.db.select().from(parts).where(inArray(parts.taskId, ids)).all();
  const taskIdsInHistory = new Set(candidateParts.flatMap((part) => (history.has(part.sha ?? "") ? part.taskId : [])));
  return candidateParts.filter((part) => part.taskId === taskId || taskIdsInHistory.has(part.taskId));
}

export function savePart(store: Store, job: Job, task: Task, set: Partial<TaskPart> = {}): void {
  const row = { jobId: job.id, taskId: task.id, rootId: job.rootId, ...set };
  store.write(() => store.db.insert(parts).values(row).onConflictDoUpdate({ target: parts.jobId, set: row }).run());
}

export function setPendingMerge(store: Store, selectedParts: TaskPart[], pendingMerge: boolean): void {
  const ids = selectedParts.map(({ jobId }) => jobId);
  store.db.update(parts).set({ pendingMerge }).where(inArray(parts.jobId, ids)).run();
}

/** Returns the committed parts of `job`, its ancestors and their successful dependencies, recursively. */
export function listUpstreamParts(store: Store, job: Job): TaskPart[] {
  const partsByJobId = new Map<string, TaskPart | undefined>();
  const visitJob = (currentJob: Job): void => {
    if (partsByJobId.has(currentJob.id)) return;
    partsByJobId.set(currentJob.id, findPart(store, currentJob));
    if (currentJob.parentId) visitJob(getJob(store, currentJob.parentId));
    for (const dependency of listDependencies(store, currentJob))
      if (dependency.outcome === "succeeded") visitJob(getOutcomeJob(store, dependency));
  };
  visitJob(job);
  return [...partsByJobId.values()].filter((part): part is TaskPart => Boolean(part?.sha));
}

/** Returns the committed parts of the tree's successful jobs, regardless of the tree's outcome. */
export function listSuccessfulParts(store: Store, root: Job): TaskPart[] {
  const hasSuccessfulCommit = and(eq(jobs.rootId, root.id), eq(jobs.state, "succeeded"), isNotNull(parts.sha));
  const rows = store.db
    .select({ part: parts })
    .from(jobs)
    .innerJoin(parts, eq(parts.jobId, jobs.id))
    .where(hasSuccessfulCommit)
    .all();
  return rows.map(({ part }) => part);
}

export function listPartShas(selectedParts: TaskPart[]): string[] {
  return selectedParts.flatMap(({ sha }) => sha ?? []);
}

/** The roots of the trees that implement the task, oldest first. */
export function listWorkRoots(store: Store, task: Task): Job[] {
  const rootIds = store.db.select({ id: parts.rootId }).from(parts).where(eq(parts.taskId, task.id));
  const isWorkRoot = and(eq(jobs.kind, "root"), or(eq(jobs.type, "implement"), inArray(jobs.id, rootIds)));
  return store.db
    .select()
    .from(jobs)
    .where(and(eq(jobs.taskId, task.id), isWorkRoot))
    .orderBy(jobs.seq)
    .all();
}

/** Whether the tree of `root` succeeded by finding nothing to do, and committed nothing. */
export function hasSkippedWork(store: Store, root: Job): boolean {
  if (root.outcome !== "succeeded" || !root.taskId || root.type === "review") return false;
  const isSkipped = (job: Job): boolean => getOutcomeJob(store, job).result?.decision === "skipped";
  const implementJobs = listTreeJobs(store, root.id).filter(({ type }) => type === "implement");
  if (implementJobs.length === 0 || !(isSkipped(root) || implementJobs.every(isSkipped))) return false;
  // A coordinator's part names the head of the branch, even if it changed nothing.
  const { mergedRemoteSha } = getTask(store, root.taskId);
  return listSuccessfulParts(store, root).every(({ sha }) => sha === mergedRemoteSha);
}

/** The roots of the trees in which agents worked on the task, newest first. */
function listAuthoredRoots(store: Store, task: Task): Job[] {
  const roots = [...new Set(listTaskParts(store, task).map(({ rootId }) => rootId))].map((id) => getJob(store, id));
  return roots
    .filter((root) => root.assignee.kind !== "none" && !hasSkippedWork(store, root))
    .sort((a, b) => b.seq - a.seq);
}

export function getLatestResult(store: Store, task: Task): Result | null {
  const [root] = listAuthoredRoots(store, task);
  return root ? getOutcomeJob(store, root).result : null;
}

/** Returns the instructions of the latest root job that was not queued automatically. */
export function getLatestInstructions(store: Store, task: Task): string {
  return listAuthoredRoots(store, task).find((root) => !isAutomaticJob(root))?.instructions ?? "";
}
