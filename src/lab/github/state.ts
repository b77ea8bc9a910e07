// The fake GitHub's serializable state. Timestamps have one-second precision, as in `2030-01-02T03:04:05Z`.

/** Owns the token that gitmoot is given. Admin of every repo. */
export const OWNER = "lab-owner";
/** The default author of comments and PRs. Has write access. */
export const TEAMMATE = "teammate";

export type Role = "admin" | "maintain" | "write" | "triage" | "read" | "none";
export type MergeMethod = "merge" | "squash" | "rebase";
export type ReviewState = "APPROVED" | "CHANGES_REQUESTED" | "COMMENTED" | "DISMISSED";
export type StatusState = "success" | "pending" | "failure" | "error";
export type Conclusion = "success" | "failure" | "neutral" | "cancelled" | "skipped" | "timed_out" | "action_required";
export type CheckState = "queued" | "in_progress" | Conclusion;

export interface RecordMetadata {
  id: number;
  createdAt: string;
  updatedAt: string;
}

export interface Comment extends RecordMetadata {
  /** The number of the issue or PR. */
  number: number;
  /** Null for a deleted account. A name that ends in `[bot]` is a bot. */
  author: string | null;
  body: string;
  /** The login behind each edit, oldest first. */
  editors?: (string | null)[];
}

export interface InlineComment extends Comment {
  path: string;
  line: number;
  sha: string;
  replyTo?: number;
}

export interface Review extends Comment {
  verdict: ReviewState;
  sha: string;
}

export interface Check extends RecordMetadata {
  sha: string;
  name: string;
  state: CheckState;
  summary: string;
  /** Set for a job of a workflow run. */
  checkSuiteId?: number;
}

export interface WorkflowRun extends RecordMetadata {
  sha: string;
  name: string;
  event: string;
  state: CheckState | "startup_failure";
  checkSuiteId: number;
}

/** A ruleset, or a branch's classic protection. */
export interface BranchRule extends RecordMetadata {
  branch: string;
  isClassic?: boolean;
  requiredChecks?: string[];
  approvalCount?: number;
  /** No commit in a lab meets this requirement. */
  requiresSignatures?: boolean;
  /** The REST API shows this only for a ruleset. */
  hasMergeQueue?: boolean;
}

export interface Stack extends RecordMetadata {
  number: number;
  base: string;
  /** PR numbers, from the bottom to the top. */
  pulls: number[];
}

export interface AsyncMerge {
  uuid: string;
  sha: string;
  method?: MergeMethod;
  action: string;
  status: "pending" | "merged" | "enqueued" | "failed";
  message: string;
}

export interface PullEvent extends RecordMetadata {
  event: "ready_for_review" | "convert_to_draft";
}

export interface CommitStatus extends RecordMetadata {
  sha: string;
  context: string;
  state: StatusState;
  description: string;
}

export interface Issue extends RecordMetadata {
  number: number;
  author: string;
  title: string;
  body: string;
  state: "open" | "closed";
  closedAt: string | null;
}

export interface Pull extends Issue {
  branch: string;
  base: string;
  sha: string;
  baseSha: string;
  /** The owner of the fork that contains the branch. */
  fork?: string;
  draft: boolean;
  merged?: { sha: string; method: MergeMethod; by: string };
  /** Overrides the computed `mergeable_state`; `unknown` also makes `mergeable` null. */
  mergeableState?: "unknown" | "blocked" | "behind" | "unstable" | "clean";
  events?: PullEvent[];
  /** The latest request to `merge-async`. */
  asyncMerge?: AsyncMerge;
  isInMergeQueue?: boolean;
  queueRemovalReason?: string;
}

export interface RepoState extends RecordMetadata {
  /** `owner/name` */
  name: string;
  /** The first entry is also the name of the bare repo's directory. */
  formerNames: string[];
  defaultBranch: string;
  private: boolean;
  /** Roles by lower-case login. Other users have read access to a public repo. */
  roles: Record<string, Role>;
  mergeMethods: MergeMethod[];
  /** GitHub's free plan has no drafts in private repos. */
  allowDrafts: boolean;
  /** PRs are issues too. */
  issues: (Issue | Pull)[];
  comments: Comment[];
  inlineComments: InlineComment[];
  reviews: Review[];
  checks: Check[];
  statuses: CommitStatus[];
  workflowRuns?: WorkflowRun[];
  branchRules?: BranchRule[];
  stacks?: Stack[];
}

export interface GitHubState {
  lastId: number;
  /** Logins by token. */
  tokens: Record<string, string>;
  repos: RepoState[];
}

export function isPull(issue: Issue | Pull): issue is Pull {
  return "branch" in issue;
}

/** An error response of GitHub's API. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    /** The `errors[0].message` of a "Validation Failed" response. */
    readonly detail?: string,
  ) {
    super(message);
  }
}

export function createValidationError(detail: string): ApiError {
  return new ApiError(422, "Validation Failed", detail);
}

export function requireFound<T>(value: T | undefined): T {
  if (value === undefined) throw new ApiError(404, "Not Found");
  return value;
}
