// Serializes workflow runs, branch rules, stacks and asynchronous merges as GitHub's REST API does.
import { computeShortHash } from "../../platform/ids.ts";
import { API_URL, buildRepoJson, buildUrlFields, buildUserJson, type Json } from "./json.ts";
import type { HostedRepo } from "./repo.ts";
import {
  type AsyncMerge,
  type BranchRule,
  OWNER,
  type Pull,
  type PullEvent,
  type Stack,
  type WorkflowRun,
} from "./state.ts";

export function buildWorkflowRunJson(repo: HostedRepo, run: WorkflowRun): Json {
  const url = `${API_URL}/repos/${repo.name}/actions/runs/${run.id}`;
  const isCompleted = run.state !== "queued" && run.state !== "in_progress";
  return {
    id: run.id,
    node_id: `WFR_${run.id}`,
    name: run.name,
    display_title: run.name,
    path: `.github/workflows/${run.name}.yml`,
    workflow_id: Number.parseInt(computeShortHash(run.name, 7), 16),
    check_suite_id: run.checkSuiteId,
    run_number: 1,
    event: run.event,
    status: isCompleted ? "completed" : run.state,
    conclusion: isCompleted ? run.state : null,
    head_sha: run.sha,
    head_branch: null,
    head_commit: null,
    created_at: run.createdAt,
    run_started_at: run.createdAt,
    updated_at: run.updatedAt,
    pull_requests: [],
    repository: buildRepoJson(repo, OWNER),
    head_repository: buildRepoJson(repo, OWNER),
    url,
    ...buildUrlFields(url, "html jobs logs check_suite cancel rerun artifacts workflow"),
  };
}

export function buildEventJson(repo: HostedRepo, { id, createdAt, event }: PullEvent): Json {
  const url = `${API_URL}/repos/${repo.name}/issues/events/${id}`;
  return {
    id,
    node_id: `E_${id}`,
    url,
    event,
    actor: buildUserJson(OWNER),
    commit_id: null,
    commit_url: null,
    created_at: createdAt,
    performed_via_github_app: null,
    // The description has no variant for draft events, so these fields make it match one that it has.
    lock_reason: null,
  };
}

/** Returns the rules of one ruleset. */
export function buildRulesetJson(repo: HostedRepo, rule: BranchRule): Json[] {
  const { requiredChecks, approvalCount, requiresSignatures, hasMergeQueue } = rule;
  const statusChecks = {
    required_status_checks: requiredChecks?.map((context) => ({ context })),
    strict_required_status_checks_policy: false,
  };
  const reviews = {
    required_approving_review_count: approvalCount,
    dismiss_stale_reviews_on_push: false,
    require_code_owner_review: false,
    require_last_push_approval: false,
    required_review_thread_resolution: false,
  };
  const origin = { ruleset_source_type: "Repository", ruleset_source: repo.name, ruleset_id: rule.id };
  return [
    { type: "non_fast_forward" },
    requiredChecks && { type: "required_status_checks", parameters: statusChecks },
    approvalCount && { type: "pull_request", parameters: reviews },
    requiresSignatures && { type: "required_signatures" },
    hasMergeQueue && { type: "merge_queue" },
  ].flatMap((entry) => (entry ? { ...entry, ...origin } : []));
}

function buildRequiredChecksJson(rule: BranchRule | undefined): Json {
  const contexts = rule?.requiredChecks ?? [];
  return {
    enforcement_level: contexts.length > 0 ? "non_admins" : "off",
    contexts,
    checks: contexts.map((context) => ({ context, app_id: null })),
  };
}

/** A branch shows only the required checks of its classic protection `rule`, and nothing of its rulesets. */
export function buildBranchJson(repo: HostedRepo, name: string, sha: string, rule: BranchRule | undefined): Json {
  const url = `${API_URL}/repos/${repo.name}/commits/${sha}`;
  const commit = { url, author: null, committer: null, message: "", comment_count: 0, tree: { sha, url } };
  return {
    name,
    commit: {
      sha,
      node_id: `C_${sha}`,
      url,
      commit,
      author: null,
      committer: null,
      parents: [],
      ...buildUrlFields(url, "html comments"),
    },
    protected: repo.listBranchRules(name).length > 0,
    protection: { enabled: Boolean(rule), required_status_checks: buildRequiredChecksJson(rule) },
    protection_url: url,
    _links: { self: url, html: url },
  };
}

export function buildProtectionJson(rule: BranchRule): Json {
  const reviews = {
    required_approving_review_count: rule.approvalCount,
    dismiss_stale_reviews: false,
    require_code_owner_reviews: false,
  };
  return {
    required_status_checks: buildRequiredChecksJson(rule),
    required_pull_request_reviews: rule.approvalCount ? reviews : undefined,
    required_signatures: { url: API_URL, enabled: Boolean(rule.requiresSignatures) },
  };
}

export function buildStackJson(repo: HostedRepo, stack: Stack): Json {
  const repoUrl = `${API_URL}/repos/${repo.name}`;
  const repoJson = { id: repo.data.id, url: repoUrl, name: repo.name.split("/")[1] };
  const buildMemberJson = (pull: Pull): Json => ({
    id: pull.id,
    node_id: `PR_${pull.id}`,
    number: pull.number,
    title: pull.title,
    state: pull.state,
    draft: pull.draft,
    merged_at: pull.merged ? pull.closedAt : null,
    user: buildUserJson(pull.author),
    url: `${repoUrl}/pulls/${pull.number}`,
    html_url: `${repoUrl}/pulls/${pull.number}`,
    head: { ref: pull.branch, sha: pull.sha, repo: repoJson },
    base: { ref: pull.base, sha: pull.baseSha, repo: repoJson },
  });
  return {
    id: stack.id,
    node_id: `S_${stack.id}`,
    number: stack.number,
    url: `${repoUrl}/stacks/${stack.number}`,
    base: { ref: stack.base },
    open: true,
    created_at: stack.createdAt,
    pull_requests: stack.pulls.map((number) => buildMemberJson(repo.getPull(number).data)),
  };
}

export function buildAsyncMergeJson(pull: Pull, { status, message, uuid, sha, method, action }: AsyncMerge): Json {
  const pendingDetails = { uuid, merge_method: method ?? "default", merge_action: action, expected_head_sha: sha };
  const details = status === "pending" ? pendingDetails : status === "merged" ? { sha: pull.merged?.sha } : {};
  return { status, details: { message, ...details } };
}
