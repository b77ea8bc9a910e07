// Reads the inputs of the merge gate from the forge and the store.

import type { MergeRequest } from "../../../db/schema/tasks.ts";
import type { Pull, Review } from "../../../forge/forge.ts";
import type { BranchRules, CheckReport } from "../../../forge/merge-types.ts";
import type { FeatureContext } from "../../context.ts";
import { fetchPostedReplies } from "../../replies.ts";
import { abbreviateSha, findOpenTaskByPull, listUnsettledWorkJobs } from "../records.ts";
import { addPostedVerdicts, listVerdicts } from "../review/verdicts.ts";
import type { MergeBlocker } from "./blockers.ts";
import { listMergeBlockers, listReviewersByState, type MergeGateInput } from "./gate.ts";

/** The tolerance for deciding that a listed ready event is the one that gitmoot caused. */
const READY_EVENT_TOLERANCE_MS = 5000;

/** Returns why `merge` no longer applies to `pull`, or undefined if it still does. */
export function getInvalidationReason(ctx: FeatureContext, merge: MergeRequest, pull: Pull): string | undefined {
  if (pull.head.sha !== merge.sha) return `the head has moved to ${abbreviateSha(pull.head.sha)}`;
  if (pull.base.ref !== merge.base) return `the base has changed to ${pull.base.ref}`;
  return merge.requestedBy || ctx.config().merge_gate.auto_merge ? undefined : "auto_merge is now off";
}

/** Anyone can review a public repo's pull request, so only the objections of users with write access count. */
export async function fetchChangeRequesters(ctx: FeatureContext, repo: string, reviews: Review[]): Promise<string[]> {
  const logins: string[] = [];
  for (const login of listReviewersByState(reviews, "changes_requested"))
    if (await ctx.forge.hasWriteAccess(repo, login)) logins.push(login);
  return logins;
}

async function fetchReadyEvent(
  ctx: FeatureContext,
  { repo, pr, readyAt }: MergeRequest,
): Promise<MergeGateInput["readyEvent"]> {
  if (ctx.config().merge_gate.min_ci_wait === 0) return undefined;
  const event = await ctx.forge.findReadyEvent(repo, pr);
  if (readyAt === null) return event;
  // The forge may list the event some time after gitmoot's own request.
  const ageMs = Date.now() - readyAt;
  return event && event.ageMs <= ageMs + READY_EVENT_TOLERANCE_MS ? event : { ageMs };
}

async function fetchDownstack(
  ctx: FeatureContext,
  merge: MergeRequest,
  pull: Pull,
): Promise<MergeGateInput["downstack"]> {
  const downstack = [];
  for (const pr of await ctx.forge.listDownstackPulls(merge.repo, pull)) {
    const lowerPull = await ctx.forge.getPull(merge.repo, pr);
    const lowerMerge = { ...merge, pr, sha: lowerPull.head.sha, readyAt: null };
    const { blockers } = await fetchGateResult(ctx, lowerMerge, lowerPull, { isDownstack: true });
    downstack.push({ number: pr, blockers });
  }
  return downstack;
}

export interface GateResult {
  blockers: MergeBlocker[];
  rules: BranchRules;
}

/** Evaluates the merge gate for `pull`. `checkReport` saves its requests if the caller has just read it. */
export async function fetchGateResult(
  ctx: FeatureContext,
  merge: MergeRequest,
  pull: Pull,
  { checkReport, isDownstack }: { checkReport?: CheckReport; isDownstack?: boolean } = {},
): Promise<GateResult> {
  const { repo, pr, sha } = merge;
  const [report, rules, reviews, replies] = await Promise.all([
    checkReport ?? ctx.forge.getCheckReport(repo, sha),
    ctx.forge.getBranchRules(repo, pull.stack?.base ?? pull.base.ref, pull.mergeState === "blocked"),
    ctx.forge.listReviews(repo, pr),
    fetchPostedReplies(ctx, repo, pr),
  ]);
  const changeRequesters = await fetchChangeRequesters(ctx, repo, reviews);

  // Reads the store after the requests, so that no `await` separates these values from the decision.
  function listBlockers(lateInput?: Pick<MergeGateInput, "readyEvent" | "downstack">): MergeBlocker[] {
    const task = findOpenTaskByPull(ctx, repo, pr);
    return listMergeBlockers({
      ...report,
      ...lateInput,
      pull,
      rules,
      changeRequesters,
      approvalCount: listReviewersByState(reviews, "approved").length,
      verdicts: addPostedVerdicts(listVerdicts(ctx, repo, pr, sha), [...replies.values()], sha),
      isBranchChanging:
        task !== undefined && (task.publishingSha !== null || listUnsettledWorkJobs(ctx, task).length > 0),
      authors: task?.authors ?? [],
      isManual: merge.requestedBy !== null,
      minCiWaitMs: ctx.config().merge_gate.min_ci_wait,
      elapsedMs: Date.now() - merge.since,
    });
  }

  const blockers = listBlockers();
  if (blockers.length > 0) return { blockers, rules };
  // These inputs can only add blockers, so they are not requested while there are others.
  const [readyEvent, downstack] = await Promise.all([
    fetchReadyEvent(ctx, merge),
    isDownstack ? [] : fetchDownstack(ctx, merge, pull),
  ]);
  return { blockers: listBlockers({ readyEvent, downstack }), rules };
}
