// The interface to the service that hosts repos and pull requests. A method's `repo` determines the host, and a
// failed request rejects with a `ForgeError`.
import type { Config } from "../config/schema.ts";
import type { Feed } from "../db/schema/forge.ts";
import type { Store } from "../db/store.ts";
import type { AsyncMergeStatus, BranchRules, Check, CheckReport, ReadyEvent } from "./merge-types.ts";

export type { Check };

export interface Issue {
  title: string;
  body: string;
  /** Undefined for a deleted account. */
  author: string | undefined;
}

export interface Pull extends Issue {
  number: number;
  /** The forge's own identifier. */
  id: string;
  url: string;
  state: "open" | "closed" | "merged";
  isDraft: boolean;
  /** Whether the head is in another repo, which may have been deleted. */
  isFork: boolean;
  /** ISO 8601, by the forge's clock. */
  updatedAt: string;
  /** `repoPushedAt` is the time of the last push to any branch of the head's repo. */
  head: { ref: string; sha: string; repoPushedAt: string | undefined };
  base: { ref: string; sha: string };
  /** Set for a stacked pull request. `base` is the branch that the whole stack merges into. */
  stack?: { number: number | undefined; base: string };
  /** Absent in lists. Null while the forge is computing it. */
  mergeable?: boolean | null;
  /** Absent in lists. `dirty`, `behind`, `blocked` and `unknown` prevent a merge. */
  mergeState?: string;
  /** Absent in lists. */
  reviewCommentCount?: number;
}

export interface NewPull {
  title: string;
  body: string;
  head: string;
  base: string;
  draft: boolean;
}

/** A comment on an issue or a pull request, or an inline review comment. */
export interface Comment {
  id: string;
  url: string;
  body: string;
  /** Undefined for a deleted account. */
  author: string | undefined;
  isBot: boolean;
  /** The issue or pull request that it is on. */
  thread: { number: number; isIssue: boolean } | undefined;
  /** ISO 8601, by the forge's clock. */
  updatedAt: string;
  /** Whether it has changed since the second in which it was written. */
  isEdited: boolean;
  /** Identifies it to `listCommentEditors`. */
  nodeId: string | undefined;
  /** An inline comment's `path:line`. */
  location?: string;
}

export interface Review extends Pick<Comment, "author" | "body"> {
  /** `commented` and `pending` leave the author's earlier decision in force. */
  state: "approved" | "changes_requested" | "dismissed" | "commented" | "pending";
}

export type MergeMethod = "squash" | "merge" | "rebase";

export interface FeedPoll {
  /** The cursor to store. It is the object that was passed if nothing has changed. */
  feed: Feed;
  /** The shortest interval that the forge permits before the next poll. */
  minIntervalMs: number;
}

/** The comment event that started a CI run. */
export interface CiEvent extends Pick<Feed, "repo" | "source"> {
  /** `created`, `edited` or `deleted`. */
  action: string;
  cloneUrl: string;
  comment: Comment;
}

/** The part of `Forge` that reads checks and branch rules, and follows merges that complete in the background. */
export interface MergeForge {
  getCheckReport(repo: string, sha: string): Promise<CheckReport>;
  /** `isBlocked` adds the requirements that cost a further request, and only explain why a merge is blocked. */
  getBranchRules(repo: string, branch: string, isBlocked: boolean): Promise<BranchRules>;
  findReadyEvent(repo: string, number: number): Promise<ReadyEvent | undefined>;
  /** Returns the numbers of the open pull requests below `pull` in its stack, which a merge of `pull` includes. */
  listDownstackPulls(repo: string, pull: Pull): Promise<number[]>;
  /** An idempotent write, pinned to the head of `pull`. Merges a stack with `method`, or else uses the merge queue. */
  startAsyncMerge(repo: string, pull: Pull, method?: MergeMethod): Promise<AsyncMergeStatus>;
  /** `requestId` is that of a `pending` status, or null for a pull request that was `enqueued`. */
  getAsyncMergeStatus(repo: string, pull: Pull, requestId: string | null): Promise<AsyncMergeStatus>;
}

/**
 * Requests to the host of a repo. A method rejects with a `ForgeError`, whose `kind` says whether a retry can help.
 *
 * @example
 * const pull = await ctx.forge.getPull("acme/app", 7);
 */
export interface Forge extends MergeForge {
  /** Returns the host name of the API. */
  getApiHost(repo: string): string;
  /** Returns the same object for all repos of one host. */
  getLimits(repo: string): ForgeLimits;
  /** Returns the error with which every request for `repo` fails, if it is on another forge or on none. */
  findSupportError(repo: string): Promise<Error | undefined>;
  /** Asks the forge for the current name of `repo`, which a rename or a transfer changes, and stores it. */
  refreshLocation(repo: string): Promise<void>;
  getPullUrl(repo: string, number: number): string;
  hasCredentials(repo: string): Promise<boolean>;
  /** Returns the token's user. An app's token, such as that of GitHub Actions, has none. */
  getOwnLogin(repo: string): Promise<string | undefined>;
  /** Never cached, so that a revocation takes effect at once. */
  hasWriteAccess(repo: string, login: string): Promise<boolean>;
  /** Reads `path` from the default branch, which no pull request can change. Undefined if it is missing or hidden. */
  readDefaultBranchFile(repo: string, path: string): Promise<string | undefined>;

  getIssue(repo: string, number: number): Promise<Issue>;
  /** `maxAgeMs` accepts a response that was read that recently. Do not use it for a decision to write. */
  getPull(repo: string, number: number, maxAgeMs?: number): Promise<Pull>;
  /** Returns the pull requests whose head is `branch`, in any state, newest first. */
  listPullsByBranch(repo: string, branch: string): Promise<Pull[]>;
  isBaseOfOpenPull(repo: string, branch: string): Promise<boolean>;
  listComments(repo: string, number: number): Promise<Comment[]>;
  listReviewComments(repo: string, number: number): Promise<Comment[]>;
  /** Returns the login behind each edit, or undefined if any is unknown or the comment has been deleted. */
  listCommentEditors(repo: string, nodeId: string): Promise<string[] | undefined>;
  /** Oldest first. */
  listReviews(repo: string, number: number): Promise<Review[]>;
  /** Returns the methods that the repo allows, in order of preference. */
  listMergeMethods(repo: string): Promise<MergeMethod[]>;

  // Writes. Call them only from an outbox effect.

  createComment(repo: string, number: number, body: string): Promise<Comment>;
  createPull(repo: string, pull: NewPull): Promise<Pull>;
  markPullReady(repo: string, pull: Pull): Promise<void>;
  /** Refused unless `sha` is still the head. Returns the first of `methods` that the base branch permitted. */
  mergePull(repo: string, number: number, sha: string, methods: MergeMethod[]): Promise<MergeMethod>;

  // Polling, which costs no quota while nothing changes. Await `getLimits(repo).waitForPollSlot()` first.

  /** Passes every comment since the cursor `feed` to `onComments`, some more than once. */
  pollComments(feed: Feed, onComments: (comments: Comment[]) => Promise<void>): Promise<FeedPoll>;
  /** Returns the most recently updated pull requests, or undefined if none has changed since `etag`. */
  pollPulls(repo: string, etag: string | null): Promise<{ pulls: Pull[]; etag: string | null } | undefined>;
}

/** The rate limits of the account on one host. */
export interface ForgeLimits {
  /** Returns the time in ms until the forge accepts requests again. */
  getPauseMs(): number;
  /** Takes the token for one write and returns 0, or returns the time in ms until there is one. */
  takeWriteToken(): number;
  /** The same for a low-priority write, which leaves a reserve of tokens for the others. */
  takeSpareWriteToken(): number;
  /** Returns the time in ms until `polls_per_minute` permits a poll request. */
  getPollDelayMs(): number;
  /** Waits until `polls_per_minute` permits a poll request, and counts that request. */
  waitForPollSlot(): Promise<void>;
  /** The same for `requestCount` low-priority requests, which get the unused budget, and at least a fixed share. */
  waitForSparePollSlots(requestCount: number): Promise<void>;
}

export interface ForgeContext extends Store {
  readonly forge: Forge;
  config(): Config;
}
