// Commits an implement job's changes before its result is published.

import type { Task } from "../../../db/schema/tasks.ts";
import type { Result } from "../../../db/shapes.ts";
import { getCommitOptions, getJob, type Job, recordEvent, updateJob } from "../../../engine/index.ts";
import type { Clone } from "../../../git/clone.ts";
import { type CommitContext, readCommitContext } from "../../../git/commit-context.ts";
import { runPrePushHook } from "../../../git/hooks.ts";
import {
  attachToBranch,
  isWorktreePopulated,
  listConflictedPaths,
  mergeIntoWorktree,
  readHeadSha,
  removeTaskWorktree,
} from "../../../git/task-worktree.ts";
import type { Worktree } from "../../../git/worktree.ts";
import { describeError, GitmootError } from "../../../platform/errors.ts";
import type { FeatureContext } from "../../context.ts";
import { abbreviateSha, getTask, updateTask } from "../records.ts";
import {
  findPart,
  listPartShas,
  listTaskParts,
  listUpstreamParts,
  listWorkRoots,
  savePart,
  setPendingMerge,
} from "./parts.ts";
import { openRepoClone } from "./start.ts";
import { commitTaskChanges, findPublishedSha, isAwaitingPull } from "./task-commit.ts";
import { formatConflictHint, listRequiredShas } from "./worktree.ts";

interface JobCommit {
  job: Job;
  task: Task;
  result: Result;
  clone: Clone;
  worktree: Worktree;
  commitContext: CommitContext;
}

class NothingToCommitError extends GitmootError {}

function hasAllowedDelegations(ctx: FeatureContext, job: Job, result: Result): boolean {
  return Boolean(result.delegations?.length) && ctx.services.canDelegate(job);
}

function isWorkComplete(ctx: FeatureContext, job: Job, result: Result): boolean {
  const { decision, human_questions } = result;
  if (human_questions?.length || decision === "blocked" || decision === "failed") return false;
  if (job.assignee.kind === "none" || hasAllowedDelegations(ctx, job, result)) return true;
  // For a job other than the root, "approved" also means that its part is complete.
  return decision === "implemented" || (decision === "approved" && job.kind !== "root");
}

async function commitChanges(
  ctx: FeatureContext,
  { job, task, result, worktree, commitContext }: JobCommit,
  base: string,
): Promise<string> {
  if (!isWorktreePopulated(worktree))
    throw new NothingToCommitError(
      `the worktree was deleted while job ${job.id} ran`,
      `run gitmoot job retry ${job.id}`,
    );
  return commitTaskChanges(ctx, commitContext, { job, task, result }, base);
}

async function commitDelegatedWork(ctx: FeatureContext, jobCommit: JobCommit, startSha: string): Promise<void> {
  const { job, task, worktree } = jobCommit;
  const sha = await commitChanges(ctx, jobCommit, startSha);
  await attachToBranch(worktree, job.branch ?? "");
  ctx.write(() => {
    savePart(ctx, job, task, { sha: sha === startSha ? null : sha, attempt: job.attempt });
    if (sha !== startSha) recordEvent(ctx, job, "committed", `${abbreviateSha(sha)} on ${job.branch}`);
  });
}

/** Commits the worktree, merges in the remote's commits and the parts, and returns the resulting commit. */
async function commitAndMerge(ctx: FeatureContext, jobCommit: JobCommit): Promise<string> {
  const { job, task, clone, worktree } = jobCommit;
  const base = await findPublishedSha(clone, task);
  const committedSha = await commitChanges(ctx, jobCommit, base);
  updateTask(ctx, task.id, { headSha: committedSha });
  const upstreamParts = listUpstreamParts(ctx, job).filter(({ jobId }) => jobId !== job.id);
  const mergeError = await mergeIntoWorktree(clone, worktree, [
    ...listRequiredShas(ctx, task),
    ...listPartShas(upstreamParts),
  ]);
  try {
    if (mergeError) throw mergeError;
    // What was merged in must pass the same hooks and checks.
    return (await readHeadSha(worktree)) === committedSha ? committedSha : await commitChanges(ctx, jobCommit, base);
  } finally {
    await attachToBranch(worktree, task.branch);
  }
}

/** A branch that was pushed but has no PR still needs to be published. */
async function hasWorkToPublish({ job, task, clone }: JobCommit, sha: string): Promise<boolean> {
  const hasAgent = job.assignee.kind !== "none";
  if (sha !== task.mergedRemoteSha) return true;
  if (task.pr) return !hasAgent;
  return task.pushedSha !== null || ((task.ownsBranch || !hasAgent) && isAwaitingPull(clone, task, sha));
}

async function commitOnTaskBranch(ctx: FeatureContext, jobCommit: JobCommit): Promise<void> {
  const { job, task, result, commitContext } = jobCommit;
  const sha = await commitAndMerge(ctx, jobCommit);
  if (!hasAllowedDelegations(ctx, job, result) && !(await hasWorkToPublish(jobCommit, sha))) {
    throw new NothingToCommitError(
      "there are no changes to commit",
      `run gitmoot job retry ${job.id}, or gitmoot task dismiss ${task.id}`,
    );
  }
  updateTask(ctx, task.id, { headSha: sha });
  // The hook runs here and not with the push, because only this job holds the worktree and knows its confinement.
  const remoteSha = task.ownsBranch && !task.pushedSha ? undefined : (task.mergedRemoteSha ?? undefined);
  if (sha !== task.mergedRemoteSha) await runPrePushHook(commitContext, task.branch, sha, remoteSha);
  ctx.write(() => {
    savePart(ctx, job, task, { sha, attempt: job.attempt });
    setPendingMerge(ctx, listTaskParts(ctx, task), false);
    if (sha !== task.mergedRemoteSha) recordEvent(ctx, job, "committed", `${abbreviateSha(sha)} on ${task.branch}`);
  });
}

async function describeCommitFailure(
  { job, task, worktree }: JobCommit,
  error: GitmootError,
  isDelegatedJob: boolean,
): Promise<string> {
  if (error instanceof NothingToCommitError) return describeError(error);
  const conflicts = await listConflictedPaths(worktree).catch(() => []);
  const retryCommand = isDelegatedJob ? `gitmoot job retry ${job.id}` : `gitmoot task retry ${task.id}`;
  const next = `the work is kept: fix that, then run ${retryCommand}`;
  return `${describeError(error)}; ${next}${conflicts.length > 0 && !isDelegatedJob ? `, or ${formatConflictHint(task)}` : ""}`;
}

/** Returns the latest ignore patterns of each unregistered checkout in which a job of `task` was requested. */
function listIgnorePatternLists(ctx: FeatureContext, task: Task): string[][] {
  const snapshots = listWorkRoots(ctx, task).flatMap(({ options }) => options.ignoreRules ?? []);
  return [...new Map(snapshots.map(({ checkout, patterns }) => [checkout, patterns])).values()];
}

export async function commitJobResult(
  ctx: FeatureContext,
  originalJob: Job,
  reportedResult: Result,
  worktree: Worktree,
): Promise<Result | undefined> {
  const part = findPart(ctx, originalJob);
  if (!part || !isWorkComplete(ctx, originalJob, reportedResult)) return undefined;
  const job = { ...originalJob, branch: getJob(ctx, originalJob.id).branch };
  const task = getTask(ctx, part.taskId);
  const agentlessResult = {
    decision: "implemented",
    summary: `Took up the work on ${task.branch}, without an agent.`,
  } as const;
  const result: Result = job.assignee.kind === "none" ? agentlessResult : reportedResult;
  const clone = await openRepoClone(ctx, job);
  const environment = {
    ...getCommitOptions(ctx, job, worktree),
    branch: job.branch ?? task.branch,
    ignorePatternLists: listIgnorePatternLists(ctx, task),
  };
  const commitContext = await readCommitContext(clone, worktree, environment);
  const jobCommit = { job, task, result, worktree, clone, commitContext };
  try {
    if (part.attempt !== job.attempt)
      await (part.startSha ? commitDelegatedWork(ctx, jobCommit, part.startSha) : commitOnTaskBranch(ctx, jobCommit));
  } catch (error) {
    if (!(error instanceof GitmootError)) throw error;
    // Unlike throwing `AttemptInterruptedError`, returning "blocked" keeps the agent's result.
    const reason = ctx.isHomeTemporary
      ? describeError(error)
      : await describeCommitFailure(jobCommit, error, part.startSha !== null);
    ctx.write(() => updateJob(ctx, job, { reason }));
    return { ...result, decision: "blocked" };
  }
  if (part.startSha) await removeTaskWorktree(worktree);
  return result;
}
