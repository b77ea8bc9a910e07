import type { Env } from "../../platform/exec.ts";
import type { BareRepo, Files } from "./bare-repo.ts";
import {
  ApiError,
  type CheckState,
  type Comment,
  type CommitStatus,
  createValidationError,
  type InlineComment,
  type Issue,
  type MergeMethod,
  OWNER,
  type Pull,
  type RecordMetadata,
  type RepoState,
  type Review,
  type ReviewState,
  type Role,
  type StatusState,
  TEAMMATE,
  type WorkflowRun,
} from "./state.ts";

/** The part of `FakeGitHub` that a repo uses. */
export interface RepoHost {
  readonly dir: string;
  readonly env: Env;
  now(): string;
  createMetadata(): RecordMetadata;
}

/** The part of `HostedRepo` that is reachable from a thread. */
export interface ParentRepo {
  readonly name: string;
  readonly host: RepoHost;
  readonly data: RepoState;
  readonly bare: BareRepo;
  getRole(login: string): Role;
  syncPullHeads(): void;
  setCheck(sha: string, name: string, state: CheckState, summary?: string): void;
  setStatus(sha: string, context: string, state: StatusState, description?: string): CommitStatus;
}

const MAX_BODY_LENGTH = 65_536;

export function validateBody(body: string): string {
  if (body.length > MAX_BODY_LENGTH && [...body].length > MAX_BODY_LENGTH) {
    throw createValidationError(`Body is too long (maximum is ${MAX_BODY_LENGTH} characters)`);
  }
  return body;
}

/** An issue or a PR, with the operations that users perform on it. */
export class Thread<Data extends Issue = Issue> {
  readonly number: number;

  constructor(
    readonly repo: ParentRepo,
    /** The stored record. Tests may mutate it. */
    readonly data: Data,
  ) {
    this.number = data.number;
  }

  protected buildComment(body: string, author: string | null): Comment {
    if (!body.trim()) throw createValidationError("Body cannot be blank");
    const comment = { ...this.repo.host.createMetadata(), number: this.number, author, body: validateBody(body) };
    this.data.updatedAt = comment.createdAt;
    return comment;
  }

  /** Returns the stored comment: change `createdAt` and `updatedAt` to backdate it. */
  addComment(body: string, author: string | null = TEAMMATE): Comment {
    const comment = this.buildComment(body, author);
    this.repo.data.comments.push(comment);
    return comment;
  }

  listComments(): Comment[] {
    return this.repo.data.comments.filter(({ number }) => number === this.number);
  }

  /** Returns the body of each comment posted with gitmoot's token, oldest first. */
  listReplies(): string[] {
    return this.listComments().flatMap(({ author, body }) => (author === OWNER ? body : []));
  }

  close(): void {
    this.data.state = "closed";
    this.data.closedAt = this.data.updatedAt = this.repo.host.now();
  }

  reopen(): void {
    Object.assign(this.data, { state: "open", closedAt: null, updatedAt: this.repo.host.now() });
  }
}

export interface MergeOptions {
  method?: MergeMethod;
  /** The merge fails with 409 unless this is the head SHA. */
  sha?: string;
  title?: string;
  message?: string;
  by?: string;
}

export class PullRequest extends Thread<Pull> {
  get ref(): string {
    return `refs/pull/${this.number}/head`;
  }

  /** Syncs the head first, so that an earlier push is not timestamped after this comment. */
  protected override buildComment(body: string, author: string | null): Comment {
    this.repo.syncPullHeads();
    return super.buildComment(body, author);
  }

  /** Returns the current head SHA. */
  getHeadSha(): string {
    this.repo.syncPullHeads();
    return this.data.sha;
  }

  /** Adds a commit to the PR's branch, and returns its SHA. */
  push(files: Files, message = "Update the pull request"): string {
    this.repo.bare.commit(
      this.data.fork ? this.ref : `refs/heads/${this.data.branch}`,
      this.getHeadSha(),
      files,
      message,
    );
    return this.getHeadSha();
  }

  addInlineComment(
    body: string,
    location: { path: string; line: number; replyTo?: number },
    author = TEAMMATE,
  ): InlineComment {
    const comment = { ...this.buildComment(body, author), ...location, sha: this.getHeadSha() };
    this.repo.data.inlineComments.push(comment);
    return comment;
  }

  addReview(verdict: ReviewState, body = "", author = TEAMMATE): Review {
    const review = {
      ...this.repo.host.createMetadata(),
      number: this.number,
      author,
      body,
      verdict,
      sha: this.getHeadSha(),
    };
    this.repo.data.reviews.push(review);
    this.data.updatedAt = review.createdAt;
    return review;
  }

  /** Sets a check run on the current head. */
  setCheck(name: string, state: CheckState, summary = ""): void {
    this.repo.setCheck(this.getHeadSha(), name, state, summary);
  }

  /** Sets a commit status on the current head. */
  setStatus(context: string, state: StatusState, description = ""): void {
    this.repo.setStatus(this.getHeadSha(), context, state, description);
  }

  /** Adds a workflow run on the current head, with a check run for each of `jobs`. Tests may mutate the result. */
  addWorkflowRun(
    name: string,
    state: WorkflowRun["state"],
    { event = "pull_request", jobs = {} }: { event?: string; jobs?: Record<string, CheckState> } = {},
  ): WorkflowRun {
    const { host, data } = this.repo;
    const commonFields = { sha: this.getHeadSha(), checkSuiteId: host.createMetadata().id };
    const run = { ...host.createMetadata(), ...commonFields, name, event, state };
    data.workflowRuns = [...(data.workflowRuns ?? []), run];
    for (const [jobName, jobState] of Object.entries(jobs))
      data.checks.push({ ...host.createMetadata(), ...commonFields, name: jobName, state: jobState, summary: "" });
    return run;
  }

  /** As on GitHub, this does not change the PR in the REST API. */
  removeFromMergeQueue(reason: string): void {
    Object.assign(this.data, { isInMergeQueue: false, queueRemovalReason: reason });
  }

  setDraft(draft: boolean): void {
    const event = draft ? "convert_to_draft" : "ready_for_review";
    this.data.events = [...(this.data.events ?? []), { ...this.repo.host.createMetadata(), event }];
    Object.assign(this.data, { draft, updatedAt: this.repo.host.now() });
  }

  /** Makes `ref` a symbolic ref to the branch, so that a fetch sees a push without an API call in between. */
  linkHeadRef(): void {
    if (!this.data.fork) this.repo.bare.runGit("symbolic-ref", this.ref, `refs/heads/${this.data.branch}`);
  }

  override close(): void {
    this.data.sha = this.repo.bare.resolve(this.ref) ?? this.data.sha;
    this.repo.bare.runGit("update-ref", "--no-deref", this.ref, this.data.sha);
    super.close();
  }

  override reopen(): void {
    if (this.data.merged) throw createValidationError("state cannot be changed. The pull request has been merged.");
    this.linkHeadRef();
    super.reopen();
  }

  /** Merges in the bare repo, ignoring branch protection, and returns the new SHA of the base. */
  merge({ method = "squash", sha, title, message, by = TEAMMATE }: MergeOptions = {}): string {
    const { data, repo } = this;
    const head = this.getHeadSha();
    if (data.state !== "open") throw new ApiError(405, "Pull Request is not mergeable");
    if (data.draft) throw new ApiError(405, "Pull Request is still a draft");
    if (sha && sha !== head) throw new ApiError(409, "Head branch was modified. Review and try the merge again.");
    if (!["merge", "squash", "rebase"].includes(method)) throw createValidationError("merge_method is not valid");
    if (!repo.data.mergeMethods.includes(method)) {
      const kind = { merge: "Merge commits", squash: "Squash merges", rebase: "Rebase merges" }[method];
      throw new ApiError(405, `${kind} are not allowed on this repository.`);
    }
    const text = [title ?? `${data.title} (#${data.number})`, message].filter(Boolean).join("\n\n");
    const merged = repo.bare.merge(data.baseSha, head, method, text);
    if (!merged) throw new ApiError(405, "Pull Request is not mergeable");
    repo.bare.runGit("update-ref", `refs/heads/${data.base}`, merged, data.baseSha);
    data.merged = { sha: merged, method, by };
    data.isInMergeQueue = false;
    this.close();
    return merged;
  }
}
