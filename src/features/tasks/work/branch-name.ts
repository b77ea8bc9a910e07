// Git stores branches as paths, so the remote cannot have both `a` and `a/b`. This is checked before an agent works.

import { and, eq } from "drizzle-orm";
import { jobs } from "../../../db/schema/jobs.ts";
import { branchLocks, type Task } from "../../../db/schema/tasks.ts";
import { findConflictingBranch } from "../../../git/remote.ts";
import { GitmootError } from "../../../platform/errors.ts";
import type { FeatureContext } from "../../context.ts";
import { recordTaskEvent, updateTask } from "../records.ts";

/**
 * If one of the remote's branches `tips` conflicts with the task's, renames the task's and returns true. Throws if the
 * user chose that name.
 */
export function renameConflictingBranch(ctx: FeatureContext, task: Task, tips: ReadonlyMap<string, string>): boolean {
  const { id, repo } = task;
  const conflict = findConflictingBranch(tips, task.branch);
  if (!conflict) return false;
  const cause = `the remote of ${repo} has a branch ${conflict}, so git cannot create ${task.branch}`;
  if (task.branch !== `gitmoot/${id}`)
    throw new GitmootError(cause, `run gitmoot task dismiss ${id}, and use another --branch`);
  const branch = `gitmoot-${id}`;
  ctx.write(() => {
    ctx.db.update(branchLocks).set({ branch }).where(eq(branchLocks.taskId, id)).run();
    ctx.db
      .update(jobs)
      .set({ branch })
      .where(and(eq(jobs.taskId, id), eq(jobs.branch, task.branch)))
      .run();
    recordTaskEvent(ctx, updateTask(ctx, id, { branch }), "branch_renamed", `to ${branch}: ${cause}`);
  });
  return true;
}
