// Tasks and pending merges, each with the URL of its pull request.

import { listMerges, listTasks, type MergeView, type TaskView } from "../../app/views/tasks.ts";
import type { Forge, ForgeContext } from "../../forge/forge.ts";

type WithPullUrl<T> = T & { url: string | null };
export type TaskRow = WithPullUrl<TaskView>;
export type MergeRow = WithPullUrl<MergeView>;

export function addPullUrl<T extends { repo: string; pull_request: number }>(forge: Forge, item: T): WithPullUrl<T> {
  return { ...item, url: item.pull_request ? forge.getPullUrl(item.repo, item.pull_request) : null };
}

export interface BlockedWork {
  merges: MergeRow[];
  tasks: TaskRow[];
}

const ATTENTION_STATES = [
  "blocked",
  "awaiting_human",
  "awaiting_push",
  "ready_to_merge",
  "checks_failed",
  "changes_requested",
  "conflicting",
] as const;

/** Returns the merges and tasks that cannot proceed without user action. */
export function getBlockedWork(ctx: ForgeContext): BlockedWork {
  const merges = listMerges(ctx);
  const isSamePull = (task: TaskView, { repo, pull_request }: MergeView): boolean =>
    repo === task.repo && pull_request === task.pull_request;
  const needsPerson = (task: TaskView): boolean => {
    if (task.state === "ready_to_merge") return !merges.some((merge) => isSamePull(task, merge));
    // When an agent has requested changes, there is no `why`, and a fix follows.
    return task.state !== "changes_requested" || task.why !== null;
  };
  const tasks = listTasks(ctx, { states: ATTENTION_STATES, limit: 50 }).filter(needsPerson);
  return {
    // What holds a listed task also holds its merge.
    merges: merges
      .filter((merge) => merge.needs_person && !tasks.some((task) => isSamePull(task, merge)))
      .map((item) => addPullUrl(ctx.forge, item)),
    tasks: tasks.map((item) => addPullUrl(ctx.forge, item)).reverse(),
  };
}
