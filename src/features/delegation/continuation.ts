// Evaluates a finished delegation round and enqueues its continuation.

import type { DelegationRound } from "../../db/shapes.ts";
import {
  type Context,
  fanInJobs,
  getContinuationId,
  getJobLabel,
  getNextRetry,
  getOutcomeJob,
  type Job,
  type RetryPolicy,
  recordEvent,
  resolveOutcome,
  updateJob,
} from "../../engine/index.ts";

const REPLAN_POLICY: RetryPolicy = { maxRetries: 2 };

export function getDelegationRound(job: Job): DelegationRound {
  return { replans: job.round?.replans ?? 0, sets: job.round?.sets ?? [] };
}

/**
 * Enqueues the only continuation of `parent`. The goal and the children's results are added to its prompt when it
 * starts.
 */
export function enqueueContinuation(
  ctx: Context,
  parent: Job,
  round: DelegationRound,
  notes: string[],
  children: Job[] = [],
): void {
  const closingInstruction = round.last
    ? `This is your last turn, because ${round.last}. Give your final answer from what you have: any delegations will be dropped.`
    : "Go on towards the goal: give your final answer, or delegate what is still missing.";
  const id = getContinuationId(parent);
  recordEvent(ctx, parent, "delegation_continuation_enqueued", `continuation enqueued as job ${id}`);
  fanInJobs(ctx, parent, children, { round, instructions: [...notes, closingInstruction].join("\n\n") });
}

function hasApproved(ctx: Context, child: Job): boolean {
  const decision = getOutcomeJob(ctx, child).result?.decision;
  return child.outcome === "succeeded" && (decision === "approved" || decision === "implemented");
}

/** Whether `child` is a verifier that returned a negative decision, as opposed to one that ended without a result. */
function hasFailedVerification(ctx: Context, child: Job): boolean {
  const decision = getOutcomeJob(ctx, child).result?.decision;
  return child.delegation?.synthesis_rule === "verify" && (decision === "changes_requested" || decision === "failed");
}

function getRequiredApprovalCount(children: Job[]): number {
  const requiredCounts = children.map(({ delegation }) => {
    if (delegation?.synthesis_rule === "vote") return children.length;
    return delegation?.synthesis_rule === "quorum" ? (delegation.quorum ?? 0) : 0;
  });
  return Math.max(...requiredCounts);
}

function blockParent(ctx: Context, parent: Job, child: Job): void {
  const source = getOutcomeJob(ctx, child);
  const detail = source.reason ?? source.result?.summary;
  const reason = `delegation "${getJobLabel(child)}" ended as ${child.outcome}${detail ? `: ${detail}` : ""}`;
  recordEvent(ctx, parent, "delegation_blocked", reason);
  resolveOutcome(ctx, updateJob(ctx, parent, { reason }), "blocked", source);
}

/** Applies the failure policies and synthesis rules of `children`, which have all settled. */
export function completeRound(ctx: Context, parent: Job, children: Job[]): void {
  const failed = children.filter((child) => child.outcome !== "succeeded" && child.outcome !== "skipped");
  const getFailurePolicy = (child: Job): string => child.delegation?.failure_policy ?? "block_parent";
  const blocker = failed.find(
    (child) => getFailurePolicy(child) === "block_parent" && !hasFailedVerification(ctx, child),
  );
  if (blocker) {
    blockParent(ctx, parent, blocker);
    return;
  }

  const round = getDelegationRound(parent);
  const notes = ["The work that you delegated has ended."];
  const addNote = (event: string, message: string, instruction: string): void => {
    recordEvent(ctx, parent, event, message);
    notes.push(`Note: ${message}. ${instruction}`);
  };
  if (round.sets.indexOf(round.sets.at(-1) ?? "") < round.sets.length - 1) {
    notes.push("Note: you have delegated this same set before. Repeating it will not help: change course, or finish.");
  }
  for (const child of failed.filter((child) => getFailurePolicy(child) === "escalate")) {
    addNote(
      "delegation_escalated",
      `delegation "${getJobLabel(child)}" failed`,
      "Decide whether to delegate it again, do without it or stop.",
    );
  }
  const approvalCount = children.filter((child) => hasApproved(ctx, child)).length;
  const requiredCount = getRequiredApprovalCount(children);
  if (approvalCount < requiredCount) {
    round.outvoted = true;
    addNote(
      "delegation_vote_failed",
      `${approvalCount} of the ${requiredCount} approvals needed were given`,
      "You may not decide `approved`.",
    );
  }
  if (children.some((child) => hasFailedVerification(ctx, child))) {
    round.outvoted = true;
    if (getNextRetry(REPLAN_POLICY, round.replans++))
      addNote("delegation_verify_replan", "verification failed", "Delegate the repairs and a new check.");
    else {
      round.last = `verification still fails after ${REPLAN_POLICY.maxRetries} replans`;
      recordEvent(ctx, parent, "delegation_verify_exhausted", round.last);
    }
  }
  enqueueContinuation(ctx, parent, round, notes, children);
}
