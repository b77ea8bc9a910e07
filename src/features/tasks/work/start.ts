// Synchronizes a task with its remote branch and its PR before a job runs on it.

import { eq } from "drizzle-orm";
import { jobs } from "../../../db/schema/jobs.ts";
import type { Task } from "../../../db/schema/tasks.ts";
import { getJob, type Job, listTreeJobs } from "../../../engine/index.ts";
import { isRefusal, retryRequest } from "../../../forge/errors.ts";
import type { Pull } from "../../../forge/forge.ts";
import { type Clone, ensureCommit, hasCommit, isCheckoutOrigin, openClone } from "../../../git/clone.ts";
import { listConflictingPatterns, type RemoteBranches, readRemoteBranches } from "../../../git/remote.ts";
import { GitmootError } from "../../../platform/errors.ts";
import { getRepoSource } from "../../../repos/registry.ts";
import type { FeatureContext } from "../../context.ts";
import { handlePullIfClosed, recordPullHead } from "../external-events.ts";
import { getAssigneeName, getOpenTask, getTask, updateTask } from "../records.ts";
import { createTask, findTargetTask } from "../requests.ts";
import { acquireBranchLock, checkBranchLock } from "./branch-locks.ts";
import { renameConflictingBranch } from "./branch-name.ts";

export function openRepoClone(ctx: FeatureContext, { repo }: { repo: string }): Promise<Clone> {
  return openClone(ctx.home, getRepoSource(ctx, repo));
}

/** Returns undefined if `pr` is the number of an issue: issues and PRs share one number sequence. */
async function fetchJobPull(ctx: FeatureContext, { repo, pr }: Job): Promise<Pull | undefined> {
  try {
    return pr ? await retryRequest(() => ctx.forge.getPull(repo, pr)) : undefined;
  } catch (error) {
    if (isRefusal(error, 404)) return undefined;
    throw error;
  }
}

/** Returns the task of a delegated implement job's tree. The first such job finds or creates it. */
export async function ensureTreeTask(ctx: FeatureContext, job: Job): Promise<Task> {
  const root = getJob(ctx, job.rootId);
  if (root.type === "review")
    throw new GitmootError(`review job ${root.id} is read-only, so it cannot delegate implement`);
  const pull = root.taskId ? undefined : await fetchJobPull(ctx, root);
  return ctx.write(() => {
    const { taskId } = getJob(ctx, root.id);
    const task = findTargetTask(ctx, root.repo, { pull, task: taskId ?? undefined }) ?? createTask(ctx, root, { pull });
    const lockEligibleJobs = listTreeJobs(ctx, root.id).filter(
      ({ id, type }) => id === root.id || type === "implement",
    );
    checkBranchLock(ctx, task, lockEligibleJobs.map(getAssigneeName));
    acquireBranchLock(ctx, task, getAssigneeName(root));
    ctx.db.update(jobs).set({ taskId: task.id }).where(eq(jobs.rootId, root.id)).run();
    return root.type === "implement" ? task : updateTask(ctx, task.id, { owner: job.owner, fixCount: 0 });
  });
}

export interface StartedTask {
  task: Task & { headSha: string; mergedRemoteSha: string };
  /** The commit of the task's branch on the remote, if the branch exists. The clone has this commit. */
  tip: string | undefined;
  /** The remote's default branch, and the commits of that branch, the task's base and the task's branch. */
  remote: RemoteBranches;
}

async function requireTaskPullOpen(ctx: FeatureContext, task: Task): Promise<void> {
  const pull = await retryRequest(() => ctx.forge.getPull(task.repo, task.pr));
  if (handlePullIfClosed(ctx, task.repo, pull)) throw new GitmootError(`pull request #${task.pr} is no longer open`);
}

/** A new task starts from the remote's commit, never from the checkout's. */
async function readTaskStart(ctx: FeatureContext, clone: Clone, id: string): Promise<StartedTask> {
  const taskSnapshot = getOpenTask(ctx, id);
  const { branch, repo } = taskSnapshot;
  // Accept `origin/main` as well as `main`.
  const bases = taskSnapshot.base ? [taskSnapshot.base, taskSnapshot.base.replace(/^origin\//, "")] : [];
  const [remote] = await Promise.all([
    readRemoteBranches(clone, [branch, ...bases, ...listConflictingPatterns(branch)]),
    taskSnapshot.pr && requireTaskPullOpen(ctx, taskSnapshot),
  ]);
  const { defaultBranch, tips } = remote;
  if (renameConflictingBranch(ctx, taskSnapshot, tips)) return readTaskStart(ctx, clone, id);
  const tip = tips.get(branch);
  const base = bases.find((name) => tips.has(name)) ?? taskSnapshot.base ?? defaultBranch;
  // With no remote, `defaultBranch` is only the branch that is checked out.
  if (branch !== base && branch === defaultBranch && (await isCheckoutOrigin(clone))) {
    throw new GitmootError(
      `${branch} is checked out in ${clone.source.path}, so gitmoot cannot push to it`,
      `check out another branch there, then run gitmoot task retry ${id}`,
    );
  }
  if (branch === base || branch === defaultBranch) {
    const next = `run gitmoot task dismiss ${id}, and use another branch`;
    throw new GitmootError(`gitmoot never pushes to ${branch}, which pull requests merge into`, next);
  }
  const startSha = tip ?? tips.get(base ?? "");
  if (tip) await ensureCommit(clone, tip, taskSnapshot.pr);
  if (tip) recordPullHead(ctx, taskSnapshot, tip);
  // The clone may have been deleted since `headSha` was stored.
  if (taskSnapshot.headSha && (await hasCommit(clone, taskSnapshot.headSha)))
    return { task: getTask(ctx, id) as StartedTask["task"], tip, remote };
  if (!startSha || !base || !tips.has(base)) {
    const cause = base ? `the remote of ${repo} has no branch ${base}` : `the remote of ${repo} has no default branch`;
    throw new GitmootError(cause, `push it and retry the job, or implement with --task ${id} and another --base`);
  }
  await ensureCommit(clone, startSha);
  const task = ctx.write(() => {
    const currentTask = getTask(ctx, id);
    // Parallel jobs race here. The first to write sets the start commit.
    if (currentTask.headSha !== taskSnapshot.headSha) return currentTask;
    return updateTask(ctx, id, {
      base,
      headSha: startSha,
      mergedRemoteSha: startSha,
      ownsBranch: currentTask.ownsBranch || !tip,
    });
  });
  return { task: task as StartedTask["task"], tip, remote };
}

export async function startTask(ctx: FeatureContext, clone: Clone, id: string): Promise<StartedTask> {
  const { pushedSha } = getTask(ctx, id);
  const started = await readTaskStart(ctx, clone, id);
  // An earlier job's push landed meanwhile. The tip that was read before it would look like a force-push.
  return started.task.pushedSha === pushedSha ? started : startTask(ctx, clone, id);
}
