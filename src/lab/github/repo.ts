import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { BareRepo, type Files } from "./bare-repo.ts";
import {
  type BranchRule,
  type CheckState,
  type Comment,
  type CommitStatus,
  createValidationError,
  type Issue,
  isPull,
  type Pull,
  type RecordMetadata,
  type RepoState,
  type Role,
  requireFound,
  type StatusState,
  TEAMMATE,
} from "./state.ts";
import { type ParentRepo, PullRequest, type RepoHost, Thread, validateBody } from "./thread.ts";

export interface PullOptions {
  title?: string;
  body?: string;
  author?: string;
  /** Created from the base if it does not exist. */
  branch?: string;
  base?: string;
  /** Committed to the branch. A new branch gets one small file by default. */
  files?: Files;
  draft?: boolean;
  /** The owner of the fork that contains the branch. Its commits exist only under `refs/pull/N/head`. */
  fork?: string;
}

/** A repository on the fake GitHub, with the operations that users and CI perform on it. */
export class HostedRepo implements ParentRepo {
  readonly bare: BareRepo;
  private readonly conflicts = new Map<string, boolean>();

  constructor(
    readonly host: RepoHost,
    /** The stored record. Tests may mutate `mergeMethods`, `private` and `allowDrafts`. */
    readonly data: RepoState,
  ) {
    this.bare = new BareRepo(join(host.dir, `${data.formerNames[0] ?? data.name}.git`), host.env);
  }

  /** `owner/name` */
  get name(): string {
    return this.data.name;
  }

  get url(): string {
    return `https://github.com/${this.name}.git`;
  }

  getRole(login: string): Role {
    return this.data.roles[login.toLowerCase()] ?? (this.data.private ? "none" : "read");
  }

  setRole(login: string, role: Role): void {
    this.data.roles[login.toLowerCase()] = role;
  }

  /** The old name redirects, for the API and for git. */
  rename(name: string): void {
    const path = join(this.host.dir, `${name}.git`);
    mkdirSync(dirname(path), { recursive: true });
    symlinkSync(this.bare.dir, path);
    this.data.formerNames.push(this.data.name);
    this.data.name = name;
  }

  /** Commits `files` in the bare repo, without updating any checkout, and returns the SHA. */
  commit(files: Files, { branch = this.data.defaultBranch, message = "Update files" } = {}): string {
    const ref = `refs/heads/${branch}`;
    return this.bare.commit(ref, this.bare.resolve(ref) ?? this.bare.resolve("HEAD"), files, message);
  }

  private buildIssue(title: string, body: string, author: string): Issue {
    const number = this.data.issues.length + 1;
    return {
      ...this.host.createMetadata(),
      number,
      title,
      body: validateBody(body),
      author,
      state: "open",
      closedAt: null,
    };
  }

  openIssue({ title = "An issue", body = "", author = TEAMMATE } = {}): Thread {
    const issue = this.buildIssue(title, body, author);
    this.data.issues.push(issue);
    return new Thread(this, issue);
  }

  openPull(options: PullOptions = {}): PullRequest {
    const { title = "A change", body = "", fork, draft = false, base = this.data.defaultBranch } = options;
    const issue = this.buildIssue(title, body, options.author ?? fork ?? TEAMMATE);
    const branch = options.branch ?? `change-${issue.number}`;
    const ref = fork ? `refs/pull/${issue.number}/head` : `refs/heads/${branch}`;
    const refs = this.bare.listRefs();
    const baseSha = requireFound(refs.get(`refs/heads/${base}`));
    const tip = refs.get(ref);
    const files = options.files ?? { [`change-${issue.number}.txt`]: `${title}\n` };
    const sha = tip && !options.files ? tip : this.bare.commit(ref, tip ?? baseSha, files, title);
    const pull = new PullRequest(this, { ...issue, branch, base, sha, baseSha, fork, draft });
    pull.linkHeadRef();
    this.data.issues.push(pull.data);
    return pull;
  }

  /** Returns the issue or PR with `number`. */
  getThread(number: number): Thread {
    const issue = requireFound(this.data.issues[number - 1]);
    return isPull(issue) ? new PullRequest(this, issue) : new Thread(this, issue);
  }

  getPull(number: number): PullRequest {
    const issue = requireFound(this.data.issues[number - 1]);
    return new PullRequest(this, requireFound(isPull(issue) ? issue : undefined));
  }

  /** Returns open and closed PRs, oldest first. */
  listPulls(): PullRequest[] {
    return this.data.issues.filter(isPull).map((pull) => new PullRequest(this, pull));
  }

  /** Updates the head and base SHAs of open PRs. Like GitHub, closes a PR whose branch was deleted. */
  syncPullHeads(): void {
    const open = this.listPulls().filter(({ data }) => data.state === "open");
    if (open.length === 0) return;
    const refs = this.bare.listRefs();
    for (const pull of open) {
      const sha = refs.get(pull.ref);
      pull.data.baseSha = refs.get(`refs/heads/${pull.data.base}`) ?? pull.data.baseSha;
      if (!sha) pull.close();
      else if (sha !== pull.data.sha) {
        this.data.updatedAt = this.host.now();
        Object.assign(pull.data, { sha, updatedAt: this.data.updatedAt });
      }
    }
  }

  hasConflict({ baseSha, sha }: Pull): boolean {
    return this.conflicts.getOrInsertComputed(
      `${baseSha} ${sha}`,
      () => !this.bare.merge(baseSha, sha, "squash", "Trial merge"),
    );
  }

  editComment(comment: Comment, body: string, editor = comment.author): void {
    if (!body.trim()) throw createValidationError("Body cannot be blank");
    const editors = [...(comment.editors ?? []), editor];
    Object.assign(comment, { body: validateBody(body), updatedAt: this.host.now(), editors });
  }

  deleteComment({ id }: Comment): void {
    this.data.comments = this.data.comments.filter((comment) => comment.id !== id);
    this.data.inlineComments = this.data.inlineComments.filter((comment) => comment.id !== id);
  }

  setCheck(sha: string, name: string, state: CheckState, summary = ""): void {
    const existing = this.data.checks.find((check) => check.sha === sha && check.name === name && !check.checkSuiteId);
    if (existing) Object.assign(existing, { state, summary, updatedAt: this.host.now() });
    else this.data.checks.push({ ...this.host.createMetadata(), sha, name, state, summary });
  }

  addBranchRule(settings: Partial<Omit<BranchRule, keyof RecordMetadata>>): BranchRule {
    const rule = { ...this.host.createMetadata(), branch: this.data.defaultBranch, ...settings };
    this.data.branchRules = [...(this.data.branchRules ?? []), rule];
    return rule;
  }

  listBranchRules(branch: string): BranchRule[] {
    return (this.data.branchRules ?? []).filter((rule) => rule.branch === branch);
  }

  /** Each of `pulls` must be based on the branch of the one before it. */
  createStack(...pulls: [PullRequest, ...PullRequest[]]): void {
    const stacks = this.data.stacks ?? [];
    const stack = { number: stacks.length + 1, base: pulls[0].data.base, pulls: pulls.map(({ number }) => number) };
    this.data.stacks = [...stacks, { ...this.host.createMetadata(), ...stack }];
  }

  setStatus(sha: string, context: string, state: StatusState, description = ""): CommitStatus {
    const status = { ...this.host.createMetadata(), sha, context, state, description };
    this.data.statuses.push(status);
    return status;
  }

  /** Returns the newest status of each context on `sha`. */
  listStatuses(sha: string): CommitStatus[] {
    const all = this.data.statuses.filter((status) => status.sha === sha);
    return [...new Map(all.map((status) => [status.context, status])).values()];
  }
}
