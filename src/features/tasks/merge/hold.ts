// Keeps a task's state in step with what blocks its pull request: failed checks, a person's objection or a conflict.

import type { PullHold } from "../../../db/schema/tasks.ts";
import type { Pull } from "../../../forge/forge.ts";
import type { FeatureContext } from "../../context.ts";
import type { PullKey } from "../effect-kinds.ts";
import { reconcileTask } from "../reconcile.ts";
import { findOpenTaskByPull, updateTask } from "../records.ts";
import type { MergeBlocker } from "./blockers.ts";
import { listPullBlockers } from "./gate.ts";
import { fetchChangeRequesters } from "./gate-input.ts";

/** By precedence. GitHub runs no `pull_request` workflow until a conflict is resolved. */
const HOLD_STATES = ["conflicting", "changes_requested", "checks_failed"] as const;

function derivePullHold(pull: Pull, blockers: MergeBlocker[], previousHold: PullHold | null): PullHold | null {
  const { sha } = pull.head;
  // GitHub computes `mergeable` again whenever the base moves.
  if (pull.mergeable === null && previousHold?.sha === sha && previousHold.state === "conflicting") return previousHold;
  const state = HOLD_STATES.find((candidate) => blockers.some(({ taskState }) => taskState === candidate));
  const reason = blockers.flatMap((blocker) => (blocker.taskState ? blocker.reason : [])).join("; ");
  return state ? { sha, state, reason } : null;
}

/** Does nothing if `pull` has no open task. */
export function recordPullHold(ctx: FeatureContext, repo: string, pull: Pull, blockers: MergeBlocker[]): void {
  const task = findOpenTaskByPull(ctx, repo, pull.number);
  if (!task) return;
  const pullHold = derivePullHold(pull, blockers, task.pullHold);
  if (JSON.stringify(pullHold) === JSON.stringify(task.pullHold)) return;
  ctx.write(() => {
    updateTask(ctx, task.id, { pullHold });
    reconcileTask(ctx, task.id);
  });
}

/**
 * Updates the hold of a task that has no pending merge. Returns a fingerprint of what it read, and whether that is
 * expected to change soon.
 */
export async function refreshPullHold(
  ctx: FeatureContext,
  { repo, pr }: PullKey,
): Promise<{ fingerprint: string; isInProgress: boolean }> {
  const pull = await ctx.forge.getPull(repo, pr);
  const [{ checks }, changeRequesters] = await Promise.all([
    ctx.forge.getCheckReport(repo, pull.head.sha),
    ctx.forge.listReviews(repo, pr).then((reviews) => fetchChangeRequesters(ctx, repo, reviews)),
  ]);
  if (pull.state === "open") recordPullHold(ctx, repo, pull, listPullBlockers({ pull, checks, changeRequesters }));
  return {
    fingerprint: [pull.mergeable, ...checks.map(({ state }) => state)].join(),
    isInProgress: pull.mergeable === null || checks.some(({ state }) => state === "pending"),
  };
}
