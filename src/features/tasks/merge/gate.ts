// The merge gate: a pure function from the state of one PR head to the conditions that block its merge.
import type { Pull, Review } from "../../../forge/forge.ts";
import { filterVerdicts, formatAgentNames, isIndependentlyApproved, type Verdict } from "../review/verdicts.ts";
import { formatNameList, type MergeBlocker } from "./blockers.ts";
import { type CheckGateInput, findCheckBlocker, findFailedCheckBlocker } from "./check-gate.ts";

export interface MergeGateInput extends CheckGateInput {
  pull: Pick<Pull, "isDraft" | "mergeable" | "mergeState">;
  verdicts: Pick<Verdict, "agent" | "decision">[];
  /** The agents who wrote the head. */
  authors: string[];
  /** The GitHub users with write access who have requested changes. */
  changeRequesters: string[];
  /** The number of GitHub users who have approved. */
  approvalCount?: number;
  /** Whether a job or a push is about to change the branch. */
  isBranchChanging: boolean;
  /** The open pull requests below it in its stack. GitHub merges them with it. */
  downstack?: { number: number; blockers: MergeBlocker[] }[];
}

function listVerdictBlockers({ verdicts, isManual, authors }: MergeGateInput): (MergeBlocker | false)[] {
  const [pending, changeRequests, missingVerdicts] = [
    filterVerdicts(verdicts, "pending"),
    filterVerdicts(verdicts, "changes_requested"),
    filterVerdicts(verdicts, "none"),
  ];
  const hasIndependentApproval = isIndependentlyApproved(verdicts, authors);
  return [
    pending.length > 0 && { kind: "in_progress", reason: `waiting for the review by ${formatAgentNames(pending)}` },
    changeRequests.length > 0 && {
      kind: "needs_person",
      reason: `${formatAgentNames(changeRequests)} requested changes`,
    },
    missingVerdicts.length > 0 && {
      kind: "needs_person",
      reason: `${formatAgentNames(missingVerdicts)} gave no verdict (ask for the review again)`,
    },
    !isManual &&
      !hasIndependentApproval &&
      pending.length === 0 && { kind: "needs_person", reason: "auto_merge needs an approval" },
  ];
}

function findConflictBlocker({ mergeable, mergeState }: MergeGateInput["pull"]): MergeBlocker | undefined {
  if (mergeable !== false && mergeState !== "dirty") return undefined;
  const reason = "it has conflicts with its base (merge the base into it)";
  return { kind: "needs_person", taskState: "conflicting", reason };
}

function findObjectionBlocker(changeRequesters: string[]): MergeBlocker | undefined {
  if (changeRequesters.length === 0) return undefined;
  const reason = `${formatNameList(changeRequesters)} requested changes on GitHub`;
  return { kind: "needs_person", taskState: "changes_requested", reason };
}

/** GitHub does not report which rule blocks a merge. This names those that are provably unmet, or else all of them. */
function findRuleBlocker(input: MergeGateInput, hasCheckBlocker: boolean): MergeBlocker | undefined {
  const { pull, approvalCount = 0, rules: { requirements = [], requiredChecks = [], hasMergeQueue } = {} } = input;
  if (pull.mergeState !== "blocked") return undefined;
  const unmetRequirements = requirements.filter((requirement) => (requirement.approvalCount ?? 0) > approvalCount);
  const hasUnmetRequirement = unmetRequirements.length > 0;
  // An unfinished required check also shows as blocked. So can a merge queue, which enforces the rules itself.
  if (!hasUnmetRequirement && (hasCheckBlocker || hasMergeQueue)) return undefined;
  const names = (hasUnmetRequirement ? unmetRequirements : requirements).map(({ description }) => description);
  if (!hasUnmetRequirement && requiredChecks.length > 0) names.push(`the checks ${formatNameList(requiredChecks)}`);
  const details = names.length > 0 ? `, which require ${names.join(", and ")}` : "";
  return { kind: "needs_person", reason: `GitHub reports it as blocked by the base's rules${details}` };
}

function listPullStateBlockers({ pull, isManual, rules }: MergeGateInput): (MergeBlocker | false)[] {
  const { isDraft, mergeable, mergeState } = pull;
  const draftHint = isManual ? "mark it ready for review" : "mark it ready, or comment /gitmoot merge";
  return [
    isDraft && { kind: "needs_person", reason: `it is a draft (${draftHint})` },
    // A merge queue tests the pull request on the current base.
    mergeState === "behind" &&
      !rules?.hasMergeQueue && { kind: "needs_person", reason: "GitHub requires it to be up to date with its base" },
    findConflictBlocker(pull) ??
      ((!mergeable || mergeState === "unknown") && {
        kind: "transient",
        reason: "GitHub is still working out whether it can merge",
      }),
  ];
}

/** Nobody asked to merge the pull requests below one that `auto_merge` selected, so they must be merged first. */
function listDownstackBlockers({ downstack = [], isManual }: MergeGateInput): MergeBlocker[] {
  return downstack.flatMap(({ number, blockers }): MergeBlocker[] => {
    const prefix = `#${number}, below it in its stack,`;
    if (!isManual)
      return [{ kind: "needs_person", reason: `${prefix} is open (comment /gitmoot merge to merge both)` }];
    return blockers.map(({ kind, reason, expiresInMs }) => ({
      kind,
      expiresInMs,
      reason: `${prefix} is held: ${reason}`,
    }));
  });
}

/** Returns the users whose latest decision is `expectedState`. A later review that only comments withdraws nothing. */
export function listReviewersByState(reviews: Review[], expectedState: Review["state"]): string[] {
  const decisions = reviews.filter(({ state }) => state !== "commented" && state !== "pending");
  const latestStates = new Map(decisions.map(({ author, state }) => [author, state]));
  return [...latestStates].flatMap(([login, state]) => (login && state === expectedState ? login : []));
}

/** Returns the blockers that give a task its state, whether or not a merge was requested. */
export function listPullBlockers(input: Pick<MergeGateInput, "pull" | "checks" | "changeRequesters">): MergeBlocker[] {
  return [
    findObjectionBlocker(input.changeRequesters),
    findFailedCheckBlocker(input.checks),
    findConflictBlocker(input.pull),
  ].flatMap((blocker) => blocker ?? []);
}

/** Returns the unmet conditions. The PR may be merged if there are none. */
export function listMergeBlockers(input: MergeGateInput): MergeBlocker[] {
  const checkBlocker = findCheckBlocker(input);
  const blockers: (MergeBlocker | false | undefined)[] = [
    input.isBranchChanging && { kind: "in_progress", reason: "an implement job is changing the branch" },
    ...listVerdictBlockers(input),
    findObjectionBlocker(input.changeRequesters),
    checkBlocker,
    ...listPullStateBlockers(input),
    findRuleBlocker(input, checkBlocker !== undefined),
    ...listDownstackBlockers(input),
  ];
  return blockers.flatMap((blocker) => blocker || []);
}
