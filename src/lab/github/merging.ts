// Branch rules, stacks, asynchronous merges and the merge queue of the fake GitHub.
import { randomUUID } from "node:crypto";
import type { HostedRepo } from "./repo.ts";
import { ApiError, type AsyncMerge, type BranchRule, type MergeMethod, type Pull, type Stack } from "./state.ts";
import type { PullRequest } from "./thread.ts";

const PASSING_STATES = ["success", "neutral", "skipped"];

export function findStack(repo: HostedRepo, { number }: Pull): Stack | undefined {
  return repo.data.stacks?.find(({ pulls }) => pulls.includes(number));
}

/** A stacked PR is subject to the rules of its stack's base. */
function listRules(repo: HostedRepo, pull: Pull): BranchRule[] {
  return repo.listBranchRules(findStack(repo, pull)?.base ?? pull.base);
}

function hasMergeQueue(repo: HostedRepo, pull: Pull): boolean {
  return listRules(repo, pull).some((rule) => rule.hasMergeQueue);
}

/** Like GitHub, this counts the check runs of superseded workflow runs, and no workflow run without jobs. */
function listCheckResults(repo: HostedRepo, { sha }: Pull): { name: string; isPassing: boolean }[] {
  const checks = repo.data.checks.filter((check) => check.sha === sha);
  const statuses = repo.listStatuses(sha).map(({ context, state }) => ({ name: context, state }));
  return [...checks, ...statuses].map(({ name, state }) => ({ name, isPassing: PASSING_STATES.includes(state) }));
}

function violatesRules(repo: HostedRepo, pull: Pull): boolean {
  const results = listCheckResults(repo, pull);
  const approvals = repo.data.reviews.filter(({ number, verdict }) => number === pull.number && verdict === "APPROVED");
  return listRules(repo, pull).some(
    ({ requiredChecks = [], approvalCount = 0, requiresSignatures }) =>
      requiresSignatures ||
      approvals.length < approvalCount ||
      requiredChecks.some((name) => !results.findLast((result) => result.name === name)?.isPassing),
  );
}

export function getMergeableState(repo: HostedRepo, pull: Pull): string {
  if (pull.state !== "open") return "unknown";
  if (pull.mergeableState) return pull.mergeableState;
  if (repo.hasConflict(pull)) return "dirty";
  if (pull.draft) return "draft";
  if (violatesRules(repo, pull)) return "blocked";
  return listCheckResults(repo, pull).every(({ isPassing }) => isPassing) ? "clean" : "unstable";
}

/** The synchronous endpoint supports neither stacks nor merge queues. */
export function requireDirectMerge(repo: HostedRepo, pull: Pull): void {
  if (findStack(repo, pull)) throw new ApiError(405, "Stacked pull requests must use the asynchronous merge API");
  if (hasMergeQueue(repo, pull))
    throw new ApiError(405, "Repository rule violations found\n\nChanges must be made through the merge queue\n\n");
}

/** Merges `pull`, with the open PRs below it in its stack, into the stack's base. */
function mergeStack(repo: HostedRepo, pull: PullRequest, method?: MergeMethod): void {
  const { pulls = [pull.number], base = pull.data.base } = findStack(repo, pull.data) ?? {};
  for (const number of pulls.slice(0, pulls.indexOf(pull.number) + 1)) {
    const member = repo.getPull(number);
    if (member.data.state !== "open") continue;
    member.data.base = base;
    member.merge({ method });
  }
}

export function createAsyncMerge(
  pull: PullRequest,
  request: Pick<AsyncMerge, "sha" | "method" | "action">,
): AsyncMerge {
  pull.data.asyncMerge = {
    ...request,
    uuid: randomUUID(),
    status: "pending",
    message: "Merge request is in progress.",
  };
  return pull.data.asyncMerge;
}

/** GitHub checks the head and the rules only now, after it has accepted the request. */
export function completeAsyncMerge(repo: HostedRepo, pull: PullRequest, request: AsyncMerge): void {
  try {
    if (request.sha !== pull.getHeadSha()) throw new ApiError(409, "Head branch was modified.");
    if (violatesRules(repo, pull.data)) throw new ApiError(405, "Repository rule violations found");
    const isQueued = hasMergeQueue(repo, pull.data);
    if (!isQueued && request.action === "merge_queue") throw new ApiError(405, "The branch has no merge queue.");
    if (isQueued) pull.data.isInMergeQueue = true;
    else mergeStack(repo, pull, request.method);
    request.status = isQueued ? "enqueued" : "merged";
    request.message = isQueued ? "Pull request is in the merge queue." : "Pull request was merged.";
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    Object.assign(request, { status: "failed", message: error.message });
  }
}
