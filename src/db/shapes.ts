// The types of JSON columns. These are stored formats: add optional fields, never change a meaning.
import type { Policy, TaskState } from "../platform/vocabulary.ts";

export type { Delegation, EphemeralWorker, Question, Result } from "./result-schema.ts";

/**
 * Who executes a job. Agents and types are resolved when an attempt starts, so that a retry uses their current
 * settings.
 */
export type Assignee =
  | { kind: "agent" }
  | { kind: "type"; type: string }
  | { kind: "ephemeral"; runtime: string; role?: string }
  /** A bare runtime; `command` is for `shell`. */
  | { kind: "runtime"; runtime: string; command?: string }
  /** No process is started: only the features' `finalizeResult` hooks run. */
  | { kind: "none" };

/** What caused a job. Children and continuations inherit it. */
export type JobSource =
  /** `commentKey` is the comment's key in the inbox, and `thread` its PR or issue. 0.1.0 did not store the key. */
  | { kind: "comment"; commentKey?: string; thread: number }
  | { kind: "cli" }
  | { kind: "dashboard" }
  | { kind: "trigger"; name: string }
  /** A review, fix or integration that the job's task started by itself. */
  | { kind: "task" };

/** A PR or an issue of the job's repo. */
export interface ReplyTarget {
  thread: number;
}

/** The fields of a task's event, or of a branch lock's, that have no column. */
export interface EventData {
  /** The task's state before the event; null for a new task. */
  from?: TaskState | null;
  /** The id that a task's event had in 0.1.0, which numbered them separately. */
  id?: number;
  repo?: string;
  owner?: string;
}

/** Per-job overrides. Times are in milliseconds. */
export interface JobOptions {
  model?: string;
  effort?: string;
  policy?: Policy;
  timeout?: number;
  /** The job fails after this long without output. */
  silenceTimeout?: number;
  /** The job fails if no process has started this long after it was claimed. */
  startTimeout?: number;
  /** Lock keys to acquire in addition to the conversation lock. */
  locks?: string[];
  /** Run in the user's checkout, as a foreground ask does. */
  inCheckout?: boolean;
  /** With `inCheckout`: the worktree or clone in which the ask was typed, unless that is the registered checkout. */
  checkoutPath?: string;
  /** The uncommitted ignore patterns of the unregistered worktree or clone in which the job was requested. */
  ignoreRules?: { checkout: string; patterns: string[] };
  /** Set by `task push`: the commit is pushed even if its task has a `pushHoldReason`. */
  isPushApproved?: boolean;
  /** The task's fields before this implement job was requested. They are restored if it decides `skipped`. */
  taskSnapshot?: TaskSnapshot;
  /** What made this blocked job obsolete, such as `job ID`. */
  supersededBy?: string;
  /** The answers to the job's questions, oldest first. */
  answers?: Answer[];
}

export interface TaskSnapshot {
  agent: string;
  ready: boolean;
  fixCount: number;
  blocker: string | null;
  isBranchLocked: boolean;
}

/** A person's answer to the question `id`. `text` is empty if they let the job continue without one. */
export interface Answer {
  id: string;
  text: string;
}

/** A job's assignee, resolved to a runtime and its settings for one attempt. `timeout` is in milliseconds. */
export interface ResolvedAgent {
  runtime: string;
  role?: string;
  policy: Policy;
  model?: string;
  effort?: string;
  /** The conversation to resume, or the shell command. */
  session?: string;
  /** The `conversations.thread` under which to save a new conversation. If absent, it is not saved. */
  thread?: string;
  passEnv?: string[];
  timeout: number;
}

/**
 * The directories and variables of an attempt's processes. Features may extend it; it is saved before any process
 * starts.
 */
export interface AttemptEnvironment {
  /** The attempt's private directory. */
  dir: string;
  cwd: string;
  /** Absent when the attempt runs in the user's checkout. */
  worktree?: { path: string; gitDir: string };
  env: Record<string, string>;
  /** Directories outside `cwd` that the agent may read, and those that it may write. */
  readable: string[];
  writable: string[];
}

/** The state that a continuation inherits from earlier delegation rounds. */
export interface DelegationRound {
  /** Set on the final round: the reason why its delegations will be dropped. */
  last?: string;
  /** The children did not reach their vote or quorum, so it may not approve. */
  outvoted?: boolean;
  replans: number;
  /** Hashes of the earlier rounds' delegation sets, for loop detection. */
  sets: string[];
}

export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
}
