// Serializes records as GitHub's REST API does, with every field that its OpenAPI description requires.
import { computeShortHash } from "../../platform/ids.ts";
import { findStack, getMergeableState } from "./merging.ts";
import type { HostedRepo } from "./repo.ts";
import {
  type Check,
  type Comment,
  type CommitStatus,
  type InlineComment,
  type Issue,
  isPull,
  OWNER,
  type Pull,
  type RecordMetadata,
  type Review,
  type Role,
  requireFound,
} from "./state.ts";
import type { ParentRepo } from "./thread.ts";

export type Json = Record<string, unknown>;

// URLs in response bodies are placeholders. The reserved domain ensures that none resolves to the real GitHub.
export const API_URL = "https://api.github.invalid";
const WEB_URL = "https://github.invalid";

export function buildUrlFields(base: string, names: string): Json {
  return Object.fromEntries(names.split(/\s+/).map((name) => [`${name}_url`, `${base}/${name}`]));
}

function buildHrefs(base: string, names: string): Json {
  return Object.fromEntries(names.split(" ").map((name) => [name, { href: `${base}/${name}` }]));
}

function buildMetadataFields(kind: string, { id, createdAt, updatedAt }: RecordMetadata): Json {
  return { id, node_id: `${kind}_${id}`, created_at: createdAt, updated_at: updatedAt };
}

export function buildUserJson(login: string): Json {
  const id = Number.parseInt(computeShortHash(login.toLowerCase(), 7), 16);
  const url = `${API_URL}/users/${encodeURIComponent(login)}`;
  return {
    login,
    id,
    node_id: `U_${id}`,
    url,
    type: login.endsWith("[bot]") ? "Bot" : "User",
    site_admin: false,
    gravatar_id: "",
    ...buildUrlFields(url, "avatar html followers following gists starred subscriptions organizations repos events"),
    ...buildUrlFields(url, "received_events"),
  };
}

export function buildProfileJson(login: string, now: string): Json {
  return {
    ...buildUserJson(login),
    name: login,
    company: null,
    blog: null,
    location: null,
    email: null,
    hireable: null,
    bio: null,
    public_repos: 0,
    public_gists: 0,
    followers: 0,
    following: 0,
    created_at: now,
    updated_at: now,
  };
}

export function canWrite(role: Role): boolean {
  return role === "admin" || role === "maintain" || role === "write";
}

export function buildPermissionJson(login: string, role: Role): Json {
  const permission = role === "maintain" ? "write" : role === "triage" ? "read" : role;
  return { permission, role_name: role, user: { ...buildUserJson(login), role_name: role } };
}

const REPO_LINKS = `archive assignees blobs branches collaborators comments commits compare contents contributors
  deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels
  languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams
  trees git ssh svn`;

export function buildRepoJson(repo: HostedRepo, viewer: string, fork?: string): Json {
  const { data } = repo;
  const [owner = "", name] = data.name.split("/");
  const fullName = `${fork ?? owner}/${name}`;
  const url = `${API_URL}/repos/${fullName}`;
  const role = repo.getRole(viewer);
  return {
    ...buildMetadataFields("R", fork ? { ...data, id: Number(buildUserJson(fork).id) } : data),
    name,
    full_name: fullName,
    owner: buildUserJson(fork ?? owner),
    private: data.private,
    fork: Boolean(fork),
    url,
    html_url: `${WEB_URL}/${fullName}`,
    clone_url: `https://github.com/${fullName}.git`,
    default_branch: data.defaultBranch,
    permissions: { admin: role === "admin", push: canWrite(role), pull: true },
    allow_merge_commit: data.mergeMethods.includes("merge"),
    allow_squash_merge: data.mergeMethods.includes("squash"),
    allow_rebase_merge: data.mergeMethods.includes("rebase"),
    description: null,
    homepage: null,
    language: null,
    license: null,
    mirror_url: null,
    size: 1,
    archived: false,
    disabled: false,
    pushed_at: data.updatedAt,
    has_issues: true,
    has_projects: false,
    has_wiki: false,
    has_pages: false,
    has_downloads: false,
    has_discussions: false,
    network_count: 0,
    forks: 0,
    forks_count: 0,
    watchers: 0,
    watchers_count: 0,
    stargazers_count: 0,
    subscribers_count: 0,
    open_issues: 0,
    open_issues_count: 0,
    ...buildUrlFields(url, REPO_LINKS),
  };
}

/** Serializes the file at `path` on the default branch. */
export function buildContentJson(repo: HostedRepo, path: string): Json {
  const text = requireFound(repo.bare.readFile("HEAD", path));
  const url = `${API_URL}/repos/${repo.name}/contents/${encodeURIComponent(path)}`;
  return {
    type: "file",
    name: path.split("/").at(-1),
    path,
    size: Buffer.byteLength(text),
    sha: computeShortHash(text, 40),
    encoding: "base64",
    content: Buffer.from(text).toString("base64").replace(/.{60}/g, "$&\n"),
    url,
    ...buildUrlFields(url, "git html download"),
    _links: { self: url, git: url, html: url },
  };
}

export function getAuthorAssociation(repo: ParentRepo, login: string | null): string {
  return login && repo.data.roles[login.toLowerCase()] ? "COLLABORATOR" : "NONE";
}

function buildAuthorFields(repo: HostedRepo, { author, body }: Comment | Issue): Json {
  return {
    body,
    user: author === null ? null : buildUserJson(author),
    author_association: getAuthorAssociation(repo, author),
  };
}

export function getHtmlUrl(repo: ParentRepo, number: number): string {
  const issue = repo.data.issues[number - 1];
  return `${WEB_URL}/${repo.name}/${issue && isPull(issue) ? "pull" : "issues"}/${number}`;
}

export function buildCommentJson(repo: HostedRepo, comment: Comment): Json {
  return {
    ...buildMetadataFields("IC", comment),
    ...buildAuthorFields(repo, comment),
    url: `${API_URL}/repos/${repo.name}/issues/comments/${comment.id}`,
    html_url: `${getHtmlUrl(repo, comment.number)}#issuecomment-${comment.id}`,
    issue_url: `${API_URL}/repos/${repo.name}/issues/${comment.number}`,
  };
}

export function buildInlineCommentJson(repo: HostedRepo, comment: InlineComment): Json {
  const { path, line, sha, replyTo } = comment;
  const url = `${API_URL}/repos/${repo.name}/pulls/comments/${comment.id}`;
  return {
    ...buildMetadataFields("PRRC", comment),
    ...buildAuthorFields(repo, comment),
    url,
    path,
    line,
    original_line: line,
    side: "RIGHT",
    commit_id: sha,
    original_commit_id: sha,
    diff_hunk: `@@ -${line},0 +${line},1 @@`,
    pull_request_review_id: null,
    in_reply_to_id: replyTo,
    html_url: `${getHtmlUrl(repo, comment.number)}#discussion_r${comment.id}`,
    pull_request_url: `${API_URL}/repos/${repo.name}/pulls/${comment.number}`,
    _links: buildHrefs(url, "self html pull_request"),
  };
}

export function buildReviewJson(repo: HostedRepo, review: Review): Json {
  const url = `${API_URL}/repos/${repo.name}/pulls/${review.number}`;
  return {
    ...buildAuthorFields(repo, review),
    id: review.id,
    node_id: `PRR_${review.id}`,
    state: review.verdict,
    commit_id: review.sha,
    submitted_at: review.createdAt,
    pull_request_url: url,
    _links: buildHrefs(url, "html pull_request"),
    html_url: `${getHtmlUrl(repo, review.number)}#pullrequestreview-${review.id}`,
  };
}

function buildThreadJson(repo: HostedRepo, issue: Issue): Json {
  const { number, title, state, closedAt } = issue;
  return {
    ...buildAuthorFields(repo, issue),
    number,
    title,
    state,
    closed_at: closedAt,
    html_url: getHtmlUrl(repo, number),
    body: issue.body || null,
    locked: false,
    labels: [],
    assignee: null,
    milestone: null,
  };
}

export function buildIssueJson(repo: HostedRepo, issue: Issue): Json {
  const url = `${API_URL}/repos/${repo.name}/issues/${issue.number}`;
  const pull = `${API_URL}/repos/${repo.name}/pulls/${issue.number}`;
  return {
    ...buildMetadataFields("I", issue),
    ...buildThreadJson(repo, issue),
    ...buildUrlFields(url, "repository labels comments events"),
    url,
    comments: repo.getThread(issue.number).listComments().length,
    pull_request: isPull(issue) ? { url: pull, ...buildUrlFields(pull, "html diff patch") } : undefined,
  };
}

function buildPullStackJson(repo: HostedRepo, pull: Pull): Json | null {
  const stack = findStack(repo, pull);
  if (!stack) return null;
  const { id, number, pulls } = stack;
  const base = { ref: stack.base, sha: repo.getPull(pulls[0] ?? pull.number).data.baseSha };
  return { id, number, base, size: pulls.length, position: pulls.indexOf(pull.number) + 1 };
}

/** Serializes `pull` for list endpoints, which omit `mergeable` and `merged`. */
export function buildListedPullJson(repo: HostedRepo, pull: Pull): Json {
  const url = `${API_URL}/repos/${repo.name}/pulls/${pull.number}`;
  const buildRefJson = (ref: string, sha: string, fork?: string): Json => {
    const owner = fork ?? repo.name.split("/")[0] ?? "";
    return { ref, sha, label: `${owner}:${ref}`, user: buildUserJson(owner), repo: buildRepoJson(repo, OWNER, fork) };
  };
  return {
    ...buildMetadataFields("PR", pull),
    ...buildThreadJson(repo, pull),
    ...buildUrlFields(url, "diff patch issue commits review_comments review_comment comments statuses"),
    url,
    draft: pull.draft,
    auto_merge: null,
    stack: buildPullStackJson(repo, pull),
    merged_at: pull.merged ? pull.closedAt : null,
    merge_commit_sha: pull.merged?.sha ?? null,
    head: buildRefJson(pull.branch, pull.sha, pull.fork),
    base: buildRefJson(pull.base, pull.baseSha),
    _links: buildHrefs(url, "self html issue comments review_comments review_comment commits statuses"),
  };
}

export function buildPullJson(repo: HostedRepo, pull: Pull): Json {
  const state = getMergeableState(repo, pull);
  return {
    ...buildListedPullJson(repo, pull),
    mergeable: state === "unknown" ? null : state !== "dirty",
    mergeable_state: state,
    merged: Boolean(pull.merged),
    merged_by: pull.merged ? buildUserJson(pull.merged.by) : null,
    comments: repo.getThread(pull.number).listComments().length,
    review_comments: repo.data.inlineComments.filter(({ number }) => number === pull.number).length,
    // Diff statistics are not simulated.
    maintainer_can_modify: false,
    commits: 1,
    additions: 0,
    deletions: 0,
    changed_files: 0,
  };
}

export function buildCheckJson(repo: HostedRepo, check: Check): Json {
  const url = `${API_URL}/repos/${repo.name}/check-runs/${check.id}`;
  const isCompleted = check.state !== "queued" && check.state !== "in_progress";
  return {
    id: check.id,
    node_id: `CR_${check.id}`,
    name: check.name,
    head_sha: check.sha,
    url,
    status: isCompleted ? "completed" : check.state,
    conclusion: isCompleted ? check.state : null,
    started_at: check.createdAt,
    completed_at: isCompleted ? check.updatedAt : null,
    external_id: "",
    check_suite: check.checkSuiteId ? { id: check.checkSuiteId } : null,
    app: null,
    pull_requests: [],
    ...buildUrlFields(url, "html details"),
    output: {
      title: null,
      summary: check.summary,
      text: null,
      annotations_count: 0,
      ...buildUrlFields(url, "annotations"),
    },
  };
}

export function buildStatusJson(repo: HostedRepo, status: CommitStatus): Json {
  const { context, state, description } = status;
  const url = `${API_URL}/repos/${repo.name}/statuses/${status.sha}`;
  return {
    ...buildMetadataFields("SC", status),
    context,
    state,
    description,
    url,
    target_url: null,
    avatar_url: null,
    creator: null,
  };
}

export function buildCombinedStatusJson(repo: HostedRepo, sha: string, pageStatuses: CommitStatus[]): Json {
  const states = repo.listStatuses(sha).map(({ state }) => state);
  const failed = states.includes("failure") || states.includes("error");
  const commit = `${API_URL}/repos/${repo.name}/commits/${sha}`;
  return {
    state: failed ? "failure" : states.length === 0 || states.includes("pending") ? "pending" : "success",
    statuses: pageStatuses.map((status) => buildStatusJson(repo, status)),
    sha,
    total_count: states.length,
    repository: buildRepoJson(repo, OWNER),
    commit_url: commit,
    url: `${commit}/status`,
  };
}
