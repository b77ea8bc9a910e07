// Prepares the worktrees in which a task's jobs run.

import type { Task } from "../../../db/schema/tasks.ts";
import {
  AttemptInterruptedError,
  getContinuedJob,
  getJob,
  getJobLabel,
  type Job,
  killTree,
  type PromptSection,
  recordEvent,
  updateJob,
  type WorktreeSource,
} from "../../../engine/index.ts";
import { isOutage } from "../../../forge/errors.ts";
import { type Clone, ensureCommit } from "../../../git/clone.ts";
import { isAncestor } from "../../../git/commit.ts";
import { ensureMergeBase } from "../../../git/history.ts";
import { MergeConflictError, mergeCommits } from "../../../git/merge.ts";
import { buildBranchRefs } from "../../../git/refs.ts";
import { type RemoteBranches, RemoteUnreachableError, readRemoteBranches } from "../../../git/remote.ts";
import { setRemoteHead } from "../../../git/repository.ts";
import { undoSetupEdits } from "../../../git/setup-files.ts";
import {
  attachToBranch,
  ensureTaskWorktree,
  listConflictedPaths,
  mergeIntoWorktree,
  readHeadSha,
  tryCheckOut,
} from "../../../git/task-worktree.ts";
import { locateWorktree, type Worktree } from "../../../git/worktree.ts";
import { GitmootError } from "../../../platform/errors.ts";
import { computeShortHash } from "../../../platform/ids.ts";
import type { FeatureContext } from "../../context.ts";
import { isJobStale, reconcileTask } from "../reconcile.ts";
import { abbreviateSha, getTask, updateTask } from "../records.ts";
import {
  findPart,
  getPartWorktreeName,
  isDelegated,
  listPartShas,
  listTaskParts,
  listUpstreamParts,
  savePart,
  setPendingMerge,
} from "./parts.ts";
import { ensureTreeTask, openRepoClone, type StartedTask, startTask } from "./start.ts";

export function formatConflictHint(task: Task): string {
  return `run gitmoot agent implement AGENT "resolve the conflict" --task ${task.id}`;
}

/** Merges the parts that `job` builds on into one commit. Returns undefined if there are none. */
async function mergeUpstreamParts(
  ctx: FeatureContext,
  clone: Clone,
  job: Job,
  task: Task,
): Promise<string | undefined> {
  const shas = listPartShas(listUpstreamParts(ctx, job).filter(({ jobId }) => jobId !== job.id));
  try {
    return shas.length > 0 ? await mergeCommits(clone, shas.reverse(), `Merge the parts of ${task.id}`) : undefined;
  } catch (error) {
    if (!(error instanceof MergeConflictError)) throw error;
    throw new GitmootError(
      `the commits that job ${job.id} depends on cannot be merged: ${error.message}`,
      formatConflictHint(task),
    );
  }
}

async function openJobWorktree(
  ctx: FeatureContext,
  job: Job,
  clone: Clone,
  name: string,
  sha: string,
): Promise<Worktree> {
  const worktree = locateWorktree(clone, name);
  const backupPath = await ensureTaskWorktree(worktree, sha);
  if (backupPath)
    recordEvent(ctx, job, "changes_saved", `the worktree was damaged; its files were moved to ${backupPath}`);
  return worktree;
}

/** Fetches the branches that the work on `task` is compared with, and their history back to where it branched off. */
async function fetchRemoteTips(clone: Clone, task: Task, { tips }: RemoteBranches): Promise<void> {
  for (const sha of new Set(tips.values())) if (sha !== task.headSha) await ensureCommit(clone, sha);
  const baseSha = tips.get(task.base ?? "");
  const branchSha = tips.get(task.branch) ?? task.mergedRemoteSha;
  if (baseSha && branchSha) await ensureMergeBase(clone, baseSha, branchSha);
}

/** Attaches `worktree` to `branch`, and moves its other branches and `origin/*` to the remote's current commits. */
async function updateBranches(worktree: Worktree, branch: string, remote: RemoteBranches): Promise<void> {
  await attachToBranch(worktree, branch, buildBranchRefs(remote.tips));
  if (remote.defaultBranch) setRemoteHead(worktree, remote.defaultBranch);
}

async function prepareDelegatedWorktree(ctx: FeatureContext, job: Job, clone: Clone): Promise<WorktreeSource> {
  const treeTask = await ensureTreeTask(ctx, job);
  const origin = getContinuedJob(ctx, job);
  const branch = `gitmoot/${treeTask.id}-${getJobLabel(origin)}-${computeShortHash(origin.id, 4)}`;
  ctx.write(() => {
    savePart(ctx, job, treeTask);
    updateJob(ctx, job, { branch });
    reconcileTask(ctx, treeTask.id);
  });
  const part = findPart(ctx, job);
  let startSha = part?.startSha ?? (await mergeUpstreamParts(ctx, clone, job, treeTask));
  let remote: RemoteBranches;
  if (startSha) {
    remote = await readRemoteBranches(clone, treeTask.base ? [treeTask.base] : []);
  } else {
    const started = await startTask(ctx, clone, treeTask.id);
    [startSha, remote] = [started.tip ?? started.task.headSha, started.remote];
  }
  await fetchRemoteTips(clone, getTask(ctx, treeTask.id), remote);
  savePart(ctx, job, treeTask, { startSha });
  const worktree = await openJobWorktree(
    ctx,
    job,
    clone,
    getPartWorktreeName({ jobId: job.id }),
    part?.sha ?? startSha,
  );
  await updateBranches(worktree, branch, remote);
  return { worktree };
}

/** Moves the worktree to `tip`, or throws. A merge would restore the commits that the force-push dropped. */
async function handleForcePush(worktree: Worktree, { task }: StartedTask, tip: string): Promise<void> {
  const head = await readHeadSha(worktree);
  if (!(await isAncestor(worktree, task.mergedRemoteSha, head))) return;
  if (head === task.mergedRemoteSha && (await tryCheckOut(worktree, tip))) return;
  const next = `run git rebase --autostash --onto ${tip} ${task.mergedRemoteSha} in ${worktree.path}, then gitmoot task retry ${task.id}`;
  throw new GitmootError(`${task.branch} was rewritten on the remote while the task held unpushed work`, next);
}

/** Returns the commits that the task's branch must contain before it is pushed. */
export function listRequiredShas(ctx: FeatureContext, task: Task): string[] {
  return [
    ...(task.mergedRemoteSha ? [task.mergedRemoteSha] : []),
    ...listPartShas(listTaskParts(ctx, task).filter(({ pendingMerge }) => pendingMerge)),
  ];
}

/** Ends the pending merge of the parts that `task.headSha` contains. Their commits may have been amended by hand since. */
async function settleMergedParts(ctx: FeatureContext, clone: Clone, task: StartedTask["task"]): Promise<void> {
  for (const part of listTaskParts(ctx, task)) {
    if (part.pendingMerge && part.sha && (await isAncestor(clone, part.sha, task.headSha)))
      ctx.write(() => setPendingMerge(ctx, [part], false));
  }
}

async function prepareTaskWorktree(ctx: FeatureContext, job: Job, clone: Clone, id: string): Promise<WorktreeSource> {
  const started = await startTask(ctx, clone, id);
  const { task, tip = task.mergedRemoteSha } = started;
  if (isJobStale(job, task)) {
    killTree(ctx, job.id, "a newer head");
    throw new GitmootError(
      `job ${job.id} is stale: it targets ${abbreviateSha(job.sha)}, but the PR head is ${abbreviateSha(task.pullHeadSha)}`,
    );
  }
  savePart(ctx, job, task);
  await settleMergedParts(ctx, clone, task);
  await fetchRemoteTips(clone, task, started.remote);
  const upstreamSha = await mergeUpstreamParts(ctx, clone, job, task);
  const worktree = await openJobWorktree(ctx, job, clone, task.id, task.headSha);
  // The edits of the `setup` command could prevent a merge. It runs again afterwards.
  await undoSetupEdits(worktree);
  const isForcePushed = !(await isAncestor(clone, task.mergedRemoteSha, tip));
  if (isForcePushed) await handleForcePush(worktree, started, tip);
  // A failed merge is left for the agent to resolve, or is retried after its changes are committed.
  await mergeIntoWorktree(clone, worktree, [
    ...listRequiredShas(ctx, { ...task, mergedRemoteSha: tip }),
    ...(upstreamSha ? [upstreamSha] : []),
  ]);
  const isHeadSuperseded = isForcePushed || (await isAncestor(clone, task.headSha, tip));
  const headSha = isHeadSuperseded && (await isAncestor(clone, tip, await readHeadSha(worktree))) ? tip : task.headSha;
  ctx.write(() => {
    // If an earlier job's push has landed meanwhile, `tip` is older than the stored commit.
    if (getTask(ctx, id).pushedSha === task.pushedSha) updateTask(ctx, id, { headSha, mergedRemoteSha: tip });
  });
  await updateBranches(worktree, task.branch, started.remote);
  return { worktree };
}

async function selectWorktreeSource(ctx: FeatureContext, job: Job): Promise<WorktreeSource | undefined> {
  const clone = await openRepoClone(ctx, job);
  if (job.type === "implement" && isDelegated(ctx, job)) return prepareDelegatedWorktree(ctx, job, clone);
  if (!job.taskId) return undefined;
  if (job.type === "implement") return prepareTaskWorktree(ctx, job, clone, job.taskId);
  const sha = await mergeUpstreamParts(ctx, clone, job, getTask(ctx, job.taskId));
  return sha ? { sha } : undefined;
}

export async function resolveTaskWorktree(ctx: FeatureContext, job: Job): Promise<WorktreeSource | undefined> {
  try {
    return await selectWorktreeSource(ctx, job);
  } catch (error) {
    if (!(error instanceof GitmootError)) throw error;
    const isTransient = error instanceof RemoteUnreachableError || isOutage(error);
    // A foreground job (one with an `owner`) reports the error immediately instead of being deferred.
    throw new AttemptInterruptedError(isTransient && !job.owner ? "deferred" : "blocked", error.message, error.next);
  }
}

export async function buildTaskPromptSections(
  ctx: FeatureContext,
  job: Job,
  worktree: Worktree,
): Promise<PromptSection[]> {
  const { taskId, branch } = getJob(ctx, job.id);
  if (!taskId) return [];
  const task = getTask(ctx, taskId);
  const conflicts = await listConflictedPaths(worktree);
  const taskLines = [
    `Task: ${task.id}`,
    `The working folder is on the branch ${branch}, which is bound for ${task.base}. It holds any earlier work on this task.`,
  ];
  const conflictInstructions =
    "A merge is under way. Resolve the conflict markers in these files, keeping the intent of both sides:";
  return [
    { title: "The task", body: taskLines.join("\n") },
    { title: "Conflicts", body: conflicts.length > 0 ? [conflictInstructions, ...conflicts].join("\n- ") : "" },
  ];
}
