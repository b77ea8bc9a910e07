// The outbox effects that push a task's commit, open its PR, and delete its branch after the merge.

import { ForgeError, isRefusal } from "../../../forge/errors.ts";
import type { Pull } from "../../../forge/forge.ts";
import {
  deleteRemoteBranch,
  isOnRemote,
  pushCommit,
  RemoteUnreachableError,
  requireBranchNotRewound,
} from "../../../git/remote.ts";
import { GitmootError } from "../../../platform/errors.ts";
import type { FeatureContext } from "../../context.ts";
import type { MergedBranch, Publication } from "../effect-kinds.ts";
import { handlePullIfClosed } from "../external-events.ts";
import { abbreviateSha, getTask } from "../records.ts";
import { getLatestResult } from "../work/parts.ts";
import { openRepoClone } from "../work/start.ts";
import { buildPullText, formatTaskMarker } from "./messages.ts";
import { PullClosedError } from "./queue.ts";

/** Converts `RemoteUnreachableError` to a `ForgeError` that the outbox retries. Other errors fail the effect. */
async function translateRemoteErrors<T>(operation: Promise<T>): Promise<T> {
  try {
    return await operation;
  } catch (error) {
    throw error instanceof RemoteUnreachableError ? new ForgeError("indeterminate", 0, error.message) : error;
  }
}

/** Throws if the task has ended or its PR is closed: a push would recreate a merged PR's branch. */
export async function pushTaskCommit(ctx: FeatureContext, { taskId, sha }: Publication): Promise<true> {
  const task = getTask(ctx, taskId);
  const consequence = `so commit ${abbreviateSha(sha)} was not pushed`;
  const next = ctx.isHomeTemporary ? undefined : `the work is kept in ${task.worktree}`;
  if (task.endedAt) throw new GitmootError(`task ${taskId} is ${task.state}, ${consequence}`, next);
  const pull = task.pr ? await ctx.forge.getPull(task.repo, task.pr) : undefined;
  if (pull && handlePullIfClosed(ctx, task.repo, pull))
    throw new PullClosedError(`pull request #${task.pr} is ${pull.state}, ${consequence}`, next);
  const [clone, remoteSha] = [await openRepoClone(ctx, task), task.mergedRemoteSha ?? ""];
  const isNewBranch = task.ownsBranch && !task.pushedSha;
  if (!isNewBranch) await translateRemoteErrors(requireBranchNotRewound(clone, task.branch, remoteSha));
  await translateRemoteErrors(pushCommit(clone, task.branch, sha, remoteSha));
  return true;
}

export async function wasPushed(ctx: FeatureContext, { taskId, sha }: Publication): Promise<true | undefined> {
  const task = getTask(ctx, taskId);
  return (await translateRemoteErrors(isOnRemote(await openRepoClone(ctx, task), task.branch, sha))) || undefined;
}

/** Returns the branch's open PR, or else the PR that this task opened, in any state. */
export async function findTaskPull(ctx: FeatureContext, { taskId }: Publication): Promise<Pull | undefined> {
  const task = getTask(ctx, taskId);
  const pulls = await ctx.forge.listPullsByBranch(task.repo, task.branch);
  return pulls.find(({ state }) => state === "open") ?? pulls.find(({ body }) => body.includes(formatTaskMarker(task)));
}

export async function openTaskPull(ctx: FeatureContext, publication: Publication): Promise<Pull> {
  const task = getTask(ctx, publication.taskId);
  if (task.endedAt) throw new GitmootError(`task ${task.id} is ${task.state}, so no pull request was opened`);
  const fields = {
    ...(await buildPullText(ctx, task, getLatestResult(ctx, task))),
    head: task.branch,
    base: task.base ?? "",
    draft: !task.ready,
  };
  try {
    return (await findTaskPull(ctx, publication)) ?? (await ctx.forge.createPull(task.repo, fields));
  } catch (error) {
    // The request of a process that has since died may have opened the PR between those two requests.
    const pull = isRefusal(error, 422) && (await findTaskPull(ctx, publication));
    if (pull) return pull;
    throw error;
  }
}

export async function deleteMergedBranch(ctx: FeatureContext, mergedBranch: MergedBranch): Promise<true> {
  // GitHub closes the PRs whose base is deleted.
  if (await ctx.forge.isBaseOfOpenPull(mergedBranch.repo, mergedBranch.branch)) return true;
  await translateRemoteErrors(
    deleteRemoteBranch(await openRepoClone(ctx, mergedBranch), mergedBranch.branch, mergedBranch.sha),
  );
  return true;
}
