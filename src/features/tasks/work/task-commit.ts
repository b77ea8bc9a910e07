// Commits a task's worktree, and brings the commit to the state in which it can be pushed.

import type { Task } from "../../../db/schema/tasks.ts";
import type { Result } from "../../../db/shapes.ts";
import { getJob, type Job } from "../../../engine/index.ts";
import { replaceLocalPaths } from "../../../forge/sanitize.ts";
import type { Clone } from "../../../git/clone.ts";
import { commitWorktree } from "../../../git/commit.ts";
import type { CommitContext } from "../../../git/commit-context.ts";
import { sanitizeCommitMessage } from "../../../git/commit-message.ts";
import { isOnRemote } from "../../../git/remote.ts";
import { tryGit } from "../../../git/run.ts";
import { redactSecrets } from "../../../platform/redact.ts";
import type { FeatureContext } from "../../context.ts";
import { buildCommitMessage } from "../publish/messages.ts";
import { getTask } from "../records.ts";
import { getLatestInstructions, getLatestResult, listPartShas, listTaskParts, savePart } from "./parts.ts";

/** Returns the newest commit of `task` that the remote has or is being sent. Later commits may be rewritten. */
export async function findPublishedSha(clone: Clone, task: Task): Promise<string> {
  const { publishingSha, headSha, mergedRemoteSha } = task;
  if (publishingSha || !headSha || !mergedRemoteSha || headSha === mergedRemoteSha)
    return publishingSha ?? headSha ?? "";
  // `headSha` does not contain `mergedRemoteSha` until their merge has been committed.
  return (await tryGit(clone, ["merge-base", headSha, mergedRemoteSha])).stdout.trim() || headSha;
}

/** Whether the remote's branch has `sha` and the base does not, as after a push that was wrongly taken to have failed. */
export async function isAwaitingPull(clone: Clone, task: Task, sha: string): Promise<boolean> {
  return (await isOnRemote(clone, task.branch, sha)) && !(await isOnRemote(clone, task.base ?? "", sha));
}

/** Moves the parts that were squashed to the commit `sha`. Otherwise they would be merged in again. */
function moveSquashedParts(ctx: FeatureContext, task: Task, squashedShas: string[], sha: string): void {
  ctx.write(() => {
    for (const part of listTaskParts(ctx, task))
      if (squashedShas.includes(part.sha ?? "")) savePart(ctx, getJob(ctx, part.jobId), task, { sha });
  });
}

/** Commits the changes of `job`, and returns the new HEAD, which is `base` or a descendant of it. */
export function commitTaskChanges(
  ctx: FeatureContext,
  commitContext: CommitContext,
  { job, task: { id }, result }: { job: Job; task: Task; result: Result },
  base: string,
): Promise<string> {
  const task = getTask(ctx, id);
  const hasAgent = job.assignee.kind !== "none";
  const request = getLatestInstructions(ctx, task);
  return commitWorktree(commitContext, {
    base,
    publishedShas: task.mergedRemoteSha ? [task.mergedRemoteSha] : [],
    verifiedShas: [task.headSha ?? base, ...listPartShas(listTaskParts(ctx, task))],
    // An edit by hand corrects the commit that was refused, so that commit must not be pushed before it.
    amendableSha: (!hasAgent && task.headSha) || undefined,
    message: buildCommitMessage(ctx, task, hasAgent ? result : getLatestResult(ctx, task)),
    sanitizeMessage: (message) => sanitizeCommitMessage(message, request),
    isPublishable: (messages) => replaceLocalPaths(ctx, redactSecrets(messages)) === messages,
    onSquash: (squashedShas, sha) => moveSquashedParts(ctx, task, squashedShas, sha),
  });
}
