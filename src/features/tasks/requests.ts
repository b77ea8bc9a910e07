// Handles user requests from comments and commands. Each function joins the caller's transaction, and validates
// before it writes: an invalid request throws a GitmootError that names the fix.

import { type Task, tasks } from "../../db/schema/tasks.ts";
import { checkInstructions, enqueueJob, type Job, type NewJob } from "../../engine/index.ts";
import type { Pull } from "../../forge/forge.ts";
import { locateClone } from "../../git/clone.ts";
import { locateWorktree } from "../../git/worktree.ts";
import { createUsageError, GitmootError } from "../../platform/errors.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import { redactSecrets } from "../../platform/redact.ts";
import { collapseWhitespace, isSameName, stripControlCharacters, truncateText } from "../../platform/text.ts";
import type { FeatureContext } from "../context.ts";
import { endTask } from "./external-events.ts";
import { saveMerge } from "./merge/records.ts";
import { reconcileTask } from "./reconcile.ts";
import {
  findOpenTaskByBranch,
  findOpenTaskByPull,
  getAssigneeName,
  getOpenTask,
  getTask,
  recordTaskEvent,
  updateTask,
} from "./records.ts";
import { getTaskJobFields } from "./review/rounds.ts";
import { acquireBranchLock, checkBranchLock } from "./work/branch-locks.ts";
import { createTaskSnapshot } from "./work/skipped.ts";

const MAX_TITLE_LENGTH = 100;

/** The destination of an implement job's commits. With no field set, a new branch and a new draft PR. */
export interface ImplementTarget {
  pull?: Pull;
  task?: string;
  base?: string;
  branch?: string;
  /** Whether to mark the PR ready for review. Undefined keeps the task's current value. */
  ready?: boolean;
}

function requireOpenPull(pull: Pull): void {
  if (pull.state === "open") return;
  const next = pull.state === "merged" ? "open a new one" : "reopen it first";
  throw new GitmootError(`pull request #${pull.number} is ${pull.state}`, next);
}

function deriveTaskTitle(instructions: string): string {
  const line = /\S.*/.exec(instructions)?.[0] ?? "";
  return (
    truncateText(
      collapseWhitespace(stripControlCharacters(redactSecrets(line.slice(0, 1000)).replace(/^#+\s/, ""))),
      MAX_TITLE_LENGTH,
    ) || "Untitled"
  );
}

/** Returns the open task that `target` identifies, if any. Throws if the fields of `target` contradict each other. */
export function findTargetTask(ctx: FeatureContext, repo: string, target: ImplementTarget): Task | undefined {
  const { pull, base } = target;
  if (pull) requireOpenPull(pull);
  if (pull?.isFork) {
    const next = "push its commits to a branch of this repo, and open a pull request from there";
    throw new GitmootError(`implement is refused on #${pull.number}, which comes from a fork`, next);
  }
  const branch = pull?.head.ref ?? target.branch;
  const task = target.task
    ? getOpenTask(ctx, target.task)
    : ((pull && findOpenTaskByPull(ctx, repo, pull.number)) ??
      (branch ? findOpenTaskByBranch(ctx, repo, branch) : undefined));
  const name = task ? `task ${task.id}` : `#${pull?.number}`;
  const [actualBranch, actualBase] = [task?.branch ?? branch, pull?.base.ref ?? task?.base];
  if (task && !isSameName(task.repo, repo))
    throw createUsageError(`${name} belongs to ${task.repo}`, `pass --repo ${task.repo}`);
  if (task?.pr && pull && task.pr !== pull.number) throw createUsageError(`${name} belongs to #${task.pr}`);
  if ([branch, target.branch].some((requestedBranch) => requestedBranch && requestedBranch !== actualBranch)) {
    throw createUsageError(`${name} is on the branch ${actualBranch}`);
  }
  if (base && actualBase && task?.headSha !== null && base !== actualBase && base !== `origin/${actualBase}`) {
    throw createUsageError(`${name} is based on ${actualBase}`, "leave --base out");
  }
  return task;
}

/** Call `findTargetTask` first, to validate `target`. */
export function createTask(
  ctx: FeatureContext,
  request: Pick<NewJob, "repo" | "instructions" | "agent" | "assignee" | "sender">,
  target: ImplementTarget,
): Task {
  const { pull } = target;
  const { repo } = request;
  const id = `adhoc-${generateRandomHex(8)}`;
  const now = Date.now();
  const row = {
    id,
    repo,
    agent: getAssigneeName(request),
    authors: [],
    createdAt: now,
    updatedAt: now,
    title: deriveTaskTitle(pull?.title ?? request.instructions),
    branch: pull?.head.ref ?? target.branch ?? `gitmoot/${id}`,
    base: pull?.base.ref ?? target.base,
    pr: pull?.number,
    pullHeadSha: pull?.head.sha,
    worktree: locateWorktree(locateClone(ctx.home, { name: repo, path: "" }), id).path,
  };
  const task = ctx.db
    .insert(tasks)
    .values({ ...row, state: "planned" })
    .returning()
    .get();
  recordTaskEvent(ctx, task, "task_created", `for ${task.agent} on ${task.branch}, from ${request.sender}`, null);
  return task;
}

/** `draft` provides the agent, sender and instructions. This function adds the PR, branch and commit. */
export function requestImplement(ctx: FeatureContext, draft: NewJob, target: ImplementTarget = {}): Job {
  checkInstructions(draft.instructions);
  return ctx.write(() => {
    const { pull, ready, base } = target;
    const agent = getAssigneeName(draft);
    const existingTask = findTargetTask(ctx, draft.repo, target);
    if (existingTask) checkBranchLock(ctx, existingTask, [agent]);
    const taskSnapshot = existingTask && createTaskSnapshot(ctx, existingTask);
    const { id, headSha } = existingTask ?? createTask(ctx, draft, target);
    const task = updateTask(ctx, id, {
      agent,
      ready,
      owner: draft.owner ?? null,
      fixCount: 0,
      ...(pull && existingTask && !existingTask.pr && { pr: pull.number, pullHeadSha: pull.head.sha }),
      ...(!headSha && !pull && { base }),
    });
    acquireBranchLock(ctx, task, agent);
    const taskFields = getTaskJobFields(task, "implement");
    const options = { ...draft.options, ...taskFields.options, taskSnapshot };
    // The task may not have seen the head of `pull` yet.
    return enqueueJob(ctx, { ...draft, ...taskFields, ...(pull && { sha: pull.head.sha }), options });
  });
}

/** Queues `draft`, a review of a PR's head. Its verdict starts a fix or auto_merge only if gitmoot pushed that head. */
export function requestReview(ctx: FeatureContext, draft: NewJob): Job {
  return ctx.write(() => {
    const task = draft.pr ? findOpenTaskByPull(ctx, draft.repo, draft.pr) : undefined;
    if (task) updateTask(ctx, task.id, { owner: draft.owner ?? null });
    return enqueueJob(ctx, { ...draft, taskId: task?.id });
  });
}

export interface MergeRequestInput {
  repo: string;
  pull: Pull;
  /** The requester's GitHub login. */
  requestedBy: string;
  /** GitHub's timestamp of the requesting comment. */
  requestedAt?: string;
  /** The process id of a foreground engine; null for the daemon. */
  owner?: string | null;
}

/** Stores a merge request for the PR head. `evaluateMerge` posts the comments about its blockers and its result. */
export function requestMerge(
  ctx: FeatureContext,
  { repo, pull, requestedBy, requestedAt, owner = null }: MergeRequestInput,
): void {
  requireOpenPull(pull);
  const { number: pr, head, base } = pull;
  ctx.write(() => {
    const task = findOpenTaskByPull(ctx, repo, pr);
    const pushedAt = task?.pushedSha === head.sha ? task.pushedAt : null;
    // A comment that is processed late must not authorize a head that was pushed after it was written.
    const isAfterComment = (time: string | null | undefined): boolean =>
      Boolean(requestedAt && time && time > requestedAt);
    const isPushedBeforeComment = pushedAt !== null && pushedAt <= Date.parse(requestedAt ?? "");
    if (!isPushedBeforeComment && isAfterComment(pull.updatedAt) && isAfterComment(head.repoPushedAt)) {
      const next = "check its head, and comment /gitmoot merge again";
      throw new GitmootError(`#${pr} may have been pushed to since that comment was written`, next);
    }
    saveMerge(ctx, { repo, pr, sha: head.sha, base: base.ref, requestedBy, owner, since: pushedAt ?? Date.now() });
    reconcileTask(ctx, task?.id);
  });
}

/** Ends the task, and keeps its PR and remote branch. `discard` also removes unpushed changes. */
export function dismissTask(ctx: FeatureContext, id: string, dismissedBy: string, discard: boolean): void {
  ctx.write(() => {
    const task = getTask(ctx, id);
    const cleanupMode = discard ? "discard" : "safely";
    if (task.endedAt) updateTask(ctx, id, { cleanupMode });
    else endTask(ctx, task, "dismissed", `dismissed by ${dismissedBy}`, cleanupMode);
  });
}
