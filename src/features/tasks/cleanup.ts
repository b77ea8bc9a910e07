// Removes the worktrees of a task that has ended.

import { join } from "node:path";
import { and, eq, isNull } from "drizzle-orm";
import { attempts, jobs } from "../../db/schema/jobs.ts";
import type { Task } from "../../db/schema/tasks.ts";
import { locateClone } from "../../git/clone.ts";
import { tryGit } from "../../git/run.ts";
import { hasUnpushedChanges, removeTaskWorktree } from "../../git/task-worktree.ts";
import { locateWorktree } from "../../git/worktree.ts";
import { withFileLock } from "../../platform/file-lock.ts";
import { ensureStateDirectory } from "../../platform/home.ts";
import type { FeatureContext } from "../context.ts";
import { getTask, recordTaskEvent, updateTask } from "./records.ts";
import { getPartWorktreeName, listTaskParts } from "./work/parts.ts";

/** A cancelled agent may take seconds to exit, and uses its worktree until then. */
function hasRunningAttempt(ctx: FeatureContext, task: Task): boolean {
  const isRunning = and(eq(jobs.taskId, task.id), eq(jobs.type, "implement"), isNull(attempts.endedAt));
  return Boolean(
    ctx.db
      .select({ id: attempts.id })
      .from(jobs)
      .innerJoin(attempts, eq(attempts.jobId, jobs.id))
      .where(isRunning)
      .get(),
  );
}

async function removeTaskWorktrees(ctx: FeatureContext, task: Task): Promise<void> {
  const clone = locateClone(ctx.home, { name: task.repo, path: "" });
  const worktrees = [
    { name: task.id, preservedSha: task.mergedRemoteSha },
    ...listTaskParts(ctx, task).flatMap((part) =>
      part.startSha ? { name: getPartWorktreeName(part), preservedSha: part.sha ?? part.startSha } : [],
    ),
  ];
  const keptPaths: string[] = [];
  for (const { name, preservedSha } of worktrees) {
    const worktree = locateWorktree(clone, name);
    if (task.cleanupMode === "safely" && (await hasUnpushedChanges(worktree, preservedSha).catch(() => true)))
      keptPaths.push(worktree.path);
    else await removeTaskWorktree(worktree);
  }
  // Frees the branch name for a later task. Unpushed commits keep the ref, which may be their only one.
  if (keptPaths.length === 0 && task.headSha && task.headSha === task.mergedRemoteSha) {
    await tryGit(clone, ["update-ref", "-d", `refs/heads/${task.branch}`, task.headSha]);
  }
  ctx.write(() => {
    const why =
      keptPaths.length > 0
        ? `unpushed work is kept in ${keptPaths.join(", ")}; gitmoot task dismiss ${task.id} --discard removes it`
        : null;
    updateTask(ctx, task.id, { cleanupMode: null, worktree: keptPaths[0] ?? null, why });
    if (why) recordTaskEvent(ctx, task, "work_kept", why);
  });
}

/** Keeps each worktree that has unpushed changes, unless `cleanupMode` is "discard". */
export function cleanUpTask(ctx: FeatureContext, id: string): Promise<void> {
  // Without the lock, another process would mistake a partly removed worktree for deletions by the agent.
  return withFileLock(join(ensureStateDirectory(ctx.home, "clones"), "tidy.lock"), async () => {
    const task = getTask(ctx, id);
    if (task.cleanupMode && !hasRunningAttempt(ctx, task)) await removeTaskWorktrees(ctx, task);
  });
}
