// What the merge gate reads from a forge, and the results of a merge that the forge completes in the background.

export interface Check {
  name: string;
  /** `awaiting_approval` is a workflow run that starts only when a maintainer approves it. */
  state: "passed" | "skipped" | "pending" | "awaiting_approval" | "failed";
  /** The check's own summary. */
  detail?: string | null;
  /** When it was triggered: ISO 8601, by the forge's clock. Undefined if the forge does not report that. */
  triggeredAt?: string;
}

export type CheckSource = "check_runs" | "workflow_runs" | "statuses";

export interface CheckReport {
  /** Without those of superseded workflow runs. */
  checks: Check[];
  /** The sources that the token may not read. */
  forbiddenSources: CheckSource[];
}

/** The rules of a base branch. */
export interface BranchRules {
  requiredChecks: string[];
  hasMergeQueue: boolean;
  /** The merge methods that a ruleset excludes. */
  forbiddenMethods: string[];
  /** The other rules that can block a merge. */
  requirements: MergeRequirement[];
}

export interface MergeRequirement {
  /** A noun phrase that includes the rule's origin, such as `signed commits (ruleset 7 of acme/app)`. */
  description: string;
  /** Set if the requirement is a minimum number of approving reviews. */
  approvalCount?: number;
}

/** The last time that a draft was marked ready for review. */
export interface ReadyEvent {
  /** ISO 8601, by the forge's clock. */
  createdAt: string;
  ageMs: number;
}

/** `pending` lasts until the forge has merged the pull request, added it to the merge queue, or failed. */
export type AsyncMergeStatus =
  { state: "pending"; requestId: string } | { state: "enqueued" | "merged" } | { state: "failed"; reason: string };
