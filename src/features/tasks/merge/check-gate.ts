// The part of the merge gate that decides whether every expected check has passed. It is pure.
import type { BranchRules, Check, CheckSource } from "../../../forge/merge-types.ts";
import { formatDuration } from "../../../platform/duration.ts";
import { formatNameList, type MergeBlocker } from "./blockers.ts";

export interface CheckGateInput {
  /** True if a person requested the merge; false for `auto_merge`. */
  isManual: boolean;
  pull: { mergeState?: string };
  checks: Check[];
  forbiddenSources?: CheckSource[];
  rules?: BranchRules;
  minCiWaitMs: number;
  /** The time since checks could first have been reported for the head. */
  elapsedMs: number;
  /** When a draft was last marked ready. `createdAt` is undefined until the forge lists that event. */
  readyEvent?: { ageMs: number; createdAt?: string };
}

const SOURCE_PERMISSIONS: Record<CheckSource, string> = {
  check_runs: "Checks",
  workflow_runs: "Actions",
  statuses: "Commit statuses",
};

function listCheckNames(checks: Check[], expectedState: Check["state"]): string[] {
  return [...new Set(checks.flatMap(({ name, state }) => (state === expectedState ? name : [])))];
}

function describeForbiddenSources(sources: CheckSource[]): string {
  const names = sources.map((source) => source.replace("_", " ")).join(" or ");
  const permissions = sources.map((source) => `"${SOURCE_PERMISSIONS[source]}"`).join(", ");
  return `the token may not read ${names} (it lacks read access to ${permissions})`;
}

export function findFailedCheckBlocker(checks: Check[]): MergeBlocker | undefined {
  const names = listCheckNames(checks, "failed");
  if (names.length === 0) return undefined;
  return { kind: "needs_person", taskState: "checks_failed", reason: `checks failed: ${formatNameList(names)}` };
}

/** Check runs and workflow runs can substitute for each other. Nothing substitutes for statuses. */
function findAccessBlocker({ forbiddenSources = [] }: CheckGateInput): MergeBlocker | undefined {
  if (forbiddenSources.length < 2 && !forbiddenSources.includes("statuses")) return undefined;
  return { kind: "needs_person", reason: describeForbiddenSources(forbiddenSources) };
}

function findUnfinishedCheckBlocker({ checks }: CheckGateInput): MergeBlocker | undefined {
  const [unapproved, pending] = [listCheckNames(checks, "awaiting_approval"), listCheckNames(checks, "pending")];
  if (unapproved.length > 0)
    return { kind: "needs_person", reason: `workflows await approval on GitHub: ${formatNameList(unapproved)}` };
  if (pending.length === 0) return undefined;
  return { kind: "in_progress", reason: `checks are pending: ${formatNameList(pending)}` };
}

/** Finds a check that the base requires, or that GitHub counts, but that is not in `checks`. */
function findMissingCheckBlocker(input: CheckGateInput): MergeBlocker | undefined {
  const { checks, rules, pull, elapsedMs, minCiWaitMs } = input;
  // Without check runs the names of jobs are unknown, and only `mergeState` covers them and other apps' checks.
  if (input.forbiddenSources?.includes("check_runs")) {
    const reason = `GitHub reports a check that has not passed, and ${describeForbiddenSources(["check_runs"])}`;
    return pull.mergeState === "unstable" ? { kind: "needs_person", reason } : undefined;
  }
  const missingNames = rules?.requiredChecks.filter((name) => !checks.some((check) => check.name === name)) ?? [];
  if (missingNames.length === 0) return undefined;
  const reason = `required checks have not started: ${formatNameList(missingNames)}`;
  return elapsedMs < minCiWaitMs
    ? { kind: "in_progress", reason, expiresInMs: minCiWaitMs - elapsedMs }
    : { kind: "needs_person", reason };
}

function createWaitBlocker({ isManual }: CheckGateInput, reason: string, expiresInMs: number): MergeBlocker {
  return { kind: isManual ? "transient" : "in_progress", reason, expiresInMs };
}

/** Checks that were all skipped, as on a draft, count as no checks. */
function findNoChecksBlocker(input: CheckGateInput): MergeBlocker | undefined {
  const { checks, isManual, elapsedMs, minCiWaitMs } = input;
  if (checks.some(({ state }) => state === "passed")) return undefined;
  if (elapsedMs >= minCiWaitMs) {
    const reason = "no checks have run (comment /gitmoot merge to merge without)";
    return isManual ? undefined : { kind: "needs_person", reason };
  }
  const nextAction = isManual
    ? `if none starts within ${formatDuration(minCiWaitMs)}, it merges without`
    : "waiting for one";
  const reason = `no checks have run, which counts as pending (${nextAction})`;
  return createWaitBlocker(input, reason, minCiWaitMs - elapsedMs);
}

/** Some workflows start only when a draft is marked ready, so only a check that was triggered later ends this wait. */
function findReadyWaitBlocker(input: CheckGateInput): MergeBlocker | undefined {
  const { checks, readyEvent, minCiWaitMs } = input;
  if (!readyEvent || readyEvent.ageMs >= minCiWaitMs) return undefined;
  const readyAtMs = Date.parse(readyEvent.createdAt ?? "");
  if (checks.some(({ state, triggeredAt }) => state === "passed" && Date.parse(triggeredAt ?? "") > readyAtMs))
    return undefined;
  const reason = `it was just marked ready, which may start more checks (waiting up to ${formatDuration(minCiWaitMs)})`;
  return createWaitBlocker(input, reason, minCiWaitMs - readyEvent.ageMs);
}

/** A queued workflow run has no check runs yet, so a token that cannot read workflow runs gives it time to start. */
function findHiddenWorkflowBlocker(input: CheckGateInput): MergeBlocker | undefined {
  const { forbiddenSources, elapsedMs, minCiWaitMs } = input;
  if (!forbiddenSources?.includes("workflow_runs") || elapsedMs >= minCiWaitMs) return undefined;
  const reason = `${describeForbiddenSources(["workflow_runs"])}, so queued workflows get ${formatDuration(minCiWaitMs)} to start`;
  return createWaitBlocker(input, reason, minCiWaitMs - elapsedMs);
}

/** Returns the most important reason why the checks do not permit a merge. */
export function findCheckBlocker(input: CheckGateInput): MergeBlocker | undefined {
  return (
    findFailedCheckBlocker(input.checks) ??
    findAccessBlocker(input) ??
    findUnfinishedCheckBlocker(input) ??
    findMissingCheckBlocker(input) ??
    findNoChecksBlocker(input) ??
    findReadyWaitBlocker(input) ??
    findHiddenWorkflowBlocker(input)
  );
}
