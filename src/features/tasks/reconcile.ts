// Derives a task's state from its jobs, its verdicts and its pending merge, and queues the next action.

import type { Task } from "../../db/schema/tasks.ts";
import { getJob, getNextRetry, getWaitReason, type Job } from "../../engine/index.ts";
import type { TaskState } from "../../platform/vocabulary.ts";
import type { FeatureContext } from "../context.ts";
import { findMerge, queuePullComment, saveMerge } from "./merge/records.ts";
import {
  abbreviateSha,
  getLiveOwner,
  getTask,
  isAutomaticJob,
  listUnsettledWorkJobs,
  transitionTask,
} from "./records.ts";
import { FIX_POLICY, findFixRoute, queueFix } from "./review/rounds.ts";
import {
  filterVerdicts,
  formatAgentNames,
  isIndependentlyApproved,
  listVerdicts,
  type Verdict,
} from "./review/verdicts.ts";

interface DerivedState {
  state: TaskState;
  reason: string;
  /** Set if it needs a person, although `state` does not always. */
  needsPerson?: true;
  /** Runs after the state is stored. */
  applyAction?(): void;
}

function deriveWorkingState(ctx: FeatureContext, task: Task, workJobs: Job[]): DerivedState {
  const paused = workJobs.find((job) => job.pause);
  if (paused) return { state: "awaiting_human", reason: `job ${paused.id}: ${getWaitReason(ctx, paused)}` };
  const [job] = workJobs;
  const isNotStarted =
    workJobs.every(({ attempt }) => attempt === 0) && ["planned", "changes_requested"].includes(task.state);
  return { state: isNotStarted ? task.state : "implementing", reason: `job ${job?.id} for ${job?.agent}` };
}

function deriveChangesRequestedState(ctx: FeatureContext, task: Task, changeRequests: Verdict[]): DerivedState {
  const reason = `${formatAgentNames(changeRequests)} requested changes to ${abbreviateSha(task.pullHeadSha)}`;
  // Someone else's push never starts an agent.
  if (task.pushedSha !== task.pullHeadSha) return { state: "changes_requested", reason };
  const canRetry = getNextRetry(FIX_POLICY, task.fixCount) !== undefined;
  const fixRoute = canRetry && task.lastFixTargetSha !== task.pullHeadSha ? findFixRoute(ctx, task) : undefined;
  if (fixRoute)
    return { state: "changes_requested", reason, applyAction: () => queueFix(ctx, task, fixRoute, changeRequests) };
  const cause = canRetry ? "and no further fix can be queued" : `after ${FIX_POLICY.maxRetries} rounds of fixes`;
  const why = `${reason} ${cause}; push a fix, or comment /gitmoot ${task.agent} implement with your guidance`;
  const applyAction = (): void => queuePullComment(ctx, task, `Gitmoot needs a person: ${why}.`);
  return {
    state: "awaiting_human",
    reason: why,
    applyAction: task.state === "awaiting_human" ? undefined : applyAction,
  };
}

function deriveMissingVerdictState(ctx: FeatureContext, task: Task, { agent, jobId }: Verdict): DerivedState {
  const { outcome, reason } = getJob(ctx, jobId);
  const alternative = outcome === "succeeded" ? `comment /gitmoot ${agent} review` : `gitmoot job retry ${jobId}`;
  const next = `run gitmoot task retry ${task.id}, or ${alternative}`;
  return { state: "blocked", reason: `${agent}'s review gave no verdict${reason ? `: ${reason}` : ""}; ${next}` };
}

function deriveApprovedState(ctx: FeatureContext, task: Task, approvals: Verdict[]): DerivedState {
  const { repo, pr, pullHeadSha: sha, base, pushedSha, pushedAt } = task;
  const readyState = {
    state: "ready_to_merge",
    reason: `${formatAgentNames(approvals)} approved ${abbreviateSha(sha)}`,
  } as const;
  const merge = findMerge(ctx, task);
  if (merge?.sha === sha)
    return merge.needsPerson ? { state: "awaiting_human_merge", reason: merge.why ?? "" } : readyState;
  const hasIndependentApproval = isIndependentlyApproved(approvals, task.authors);
  if (!ctx.config().merge_gate.auto_merge || !hasIndependentApproval || !sha || !base || sha !== pushedSha)
    return readyState;
  const request = { repo, pr, sha, base, requestedBy: null, owner: getLiveOwner(task), since: pushedAt ?? Date.now() };
  // A person's request for an older head must be dropped first, which posts a comment.
  return { ...readyState, applyAction: merge?.requestedBy ? undefined : () => saveMerge(ctx, request) };
}

/** While no agent has work on the task, what blocks its current head on the forge determines its state. */
function applyPullHold({ pullHold, pullHeadSha }: Task, idleState: DerivedState): DerivedState {
  if (pullHold?.sha !== pullHeadSha) return idleState;
  return { ...idleState, state: pullHold.state, reason: pullHold.reason, needsPerson: true };
}

function deriveBranchPushedState({ id, branch }: Task): DerivedState {
  const next = `merge it yourself, then run gitmoot task dismiss ${id}`;
  return { state: "branch_pushed", reason: `the work is on branch ${branch}, which has no pull request; ${next}` };
}

function deriveTaskState(ctx: FeatureContext, task: Task): DerivedState | undefined {
  const workJobs = listUnsettledWorkJobs(ctx, task);
  if (workJobs.length > 0) return deriveWorkingState(ctx, task, workJobs);
  if (task.publishingSha) return { state: "implementing", reason: `pushing ${abbreviateSha(task.publishingSha)}` };
  if (task.blocker) return { state: "blocked", reason: task.blocker };
  if (task.pushHoldReason) {
    const next = `review the work in ${task.worktree}, then run gitmoot task push ${task.id}`;
    return { state: "awaiting_push", reason: `${task.pushHoldReason}; ${next}` };
  }
  if (!task.pr) return task.pushedSha ? deriveBranchPushedState(task) : undefined;
  const verdicts = listVerdicts(ctx, task.repo, task.pr, task.pullHeadSha);
  const [pending, changeRequests, [missingVerdict]] = [
    filterVerdicts(verdicts, "pending"),
    filterVerdicts(verdicts, "changes_requested"),
    filterVerdicts(verdicts, "none"),
  ];
  if (verdicts.length === 0)
    return applyPullHold(task, { state: "pr_open", reason: `#${task.pr} is at ${abbreviateSha(task.pullHeadSha)}` });
  if (pending.length > 0)
    return { state: "reviewing", reason: `${abbreviateSha(task.pullHeadSha)} is with its reviewers` };
  if (changeRequests.length > 0) return deriveChangesRequestedState(ctx, task, changeRequests);
  return missingVerdict
    ? deriveMissingVerdictState(ctx, task, missingVerdict)
    : applyPullHold(task, deriveApprovedState(ctx, task, verdicts));
}

/** Call it in the transaction of any change to the task's jobs, verdicts or pending merge. */
export function reconcileTask(ctx: FeatureContext, id: string | null | undefined): void {
  const task = id ? getTask(ctx, id) : undefined;
  const derivedState = task && !task.endedAt ? deriveTaskState(ctx, task) : undefined;
  if (!task || !derivedState) return;
  transitionTask(ctx, task.id, derivedState.state, derivedState.reason, derivedState.needsPerson);
  derivedState.applyAction?.();
}

/** Whether `job` is an automatic review or fix whose `sha` is no longer the PR head. */
export function isJobStale(job: Job, task: Task): boolean {
  return isAutomaticJob(job) && job.assignee.kind !== "none" && job.sha !== task.pullHeadSha;
}
