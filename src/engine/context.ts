import type { Config } from "../config/schema.ts";
import type { Attempt, Job } from "../db/schema/jobs.ts";
import type { BranchLock } from "../db/schema/tasks.ts";
import type { AttemptEnvironment, Result } from "../db/shapes.ts";
import type { Store } from "../db/store.ts";
import type { Worktree } from "../git/worktree.ts";
import { GitmootError } from "../platform/errors.ts";
import type { JobState, TaskState } from "../platform/vocabulary.ts";
import type { EffectHandler } from "./outbox/outbox.ts";

export interface Context extends Store {
  readonly features: readonly Feature[];
  /** Returns the current config. */
  config(): Config;
  /** For the daemon's log, or a foreground command's stderr. */
  log(level: "info" | "warn", message: string): void;
  /** A job whose usage limit resets later than this is blocked. Set where a waiting process has a cost, as in CI. */
  readonly maxUsageLimitWaitMs?: number;
}

/** Where an attempt runs: in a pooled worktree at `sha`, or in a `worktree` that the feature manages. */
export type WorktreeSource = { sha: string } | { worktree: Worktree };

/** A job that could change the code, and the commit that it made, if any. */
export interface CommitAuthor {
  jobId: string;
  sha: string | null;
}

/** A part of a prompt, rendered under a heading. */
export interface PromptSection {
  title: string;
  body: string;
  /** The text before any truncation. If it differs from `body`, it is written to a file that the prompt names. */
  completeBody?: string;
}

export interface DaemonSettings {
  pollIntervalMs: number;
  workers: number;
  /** Serve only this repo. */
  repo: string | undefined;
  watchIssues: boolean;
}

/** The process that runs the engine. A foreground process runs only the jobs that it owns. */
export type EngineHost = { kind: "daemon"; getSettings(): DaemonSettings } | { kind: "foreground" };

export interface Service {
  /** Finishes pending work. A foreground process awaits it before it exits, and drains again if it resolves to true. */
  drain?(): Promise<unknown>;
  stop(): void;
}

/** Something that happened inside gitmoot. Those with a `kind` are kept in the event log, which users read. */
export type DomainEvent =
  /** `from` is undefined for a new job. */
  | { type: "job_transitioned"; job: Job; from: JobState | undefined; kind: string; message: string }
  | { type: "job_activity"; job: Pick<Job, "id" | "state">; kind: string; message: string }
  /** The job's dependencies are satisfied. */
  | { type: "job_released"; job: Job }
  /** A failed job now waits for a person. (A job with questions is paused as it becomes blocked.) */
  | { type: "job_escalated"; job: Job }
  /** The job has its `outcome`. */
  | { type: "job_settled"; job: Job }
  /** The subscriber that fanned `parent` out must now call `fanInJobs`, or set the parent's outcome. */
  | { type: "children_settled"; parent: Job; children: Job[] }
  | { type: "task_changed"; taskId: string; from: TaskState | null; state: TaskState; kind: string; message: string }
  | {
      type: "branch_lock_changed";
      lock: BranchLock;
      kind: "acquired" | "released" | "force_released";
      message: string;
    };

/** Periodic work in the daemon. It first runs a minute after the start, and never overlaps itself. */
export interface MaintenanceTask<Ctx> {
  intervalMs: number;
  run(ctx: Ctx): Promise<void>;
}

/**
 * The hooks through which a feature takes part in a job's lifecycle. All are optional. See docs/architecture.md.
 *
 * @example
 * const auditFeature: Feature = {
 *   onEvent(ctx, event) {
 *     if (event.type === "job_transitioned") ctx.log("info", `${event.job.id} is ${event.job.state}`);
 *   },
 * };
 */
export interface Feature<Ctx extends Context = Context> {
  // Transaction hooks: synchronous, inside the transaction of the change, in whichever process makes it.

  /** Subscribes to every domain event. Features receive it in the order of `Context.features`. */
  onEvent?(ctx: Ctx, event: DomainEvent): void;
  /** Called when `job` has ended. True leaves its outcome unset: the feature sets it later. */
  shouldDeferOutcome?(ctx: Ctx, job: Job): boolean;
  /** Called before the failure of `source` becomes the outcome of `subject`. True leaves that outcome unset. */
  interceptFailure?(ctx: Ctx, subject: Job, source: Job): boolean;
  /** Called when the job's dependencies are satisfied. Returning a reason skips the job. */
  getSkipReason?(ctx: Ctx, job: Job): string | undefined;

  // Attempt hooks: they run again after a crash, so they must be idempotent. They may throw `AttemptInterruptedError`.

  /** The first defined result is used. If there is none, the job runs in a pooled worktree at its `sha`. */
  resolveWorktree?(ctx: Ctx, job: Job): Promise<WorktreeSource | undefined> | undefined;
  /**
   * Lists the jobs whose changes the worktree may contain: those of the same task or run, and any with a commit in
   * `history`.
   */
  listCommitAuthors?(ctx: Ctx, job: Job, history: ReadonlySet<string>): CommitAuthor[] | undefined;
  /** Returns sections for the prompt, and may extend `environment`. */
  buildPromptSections?(
    ctx: Ctx,
    job: Job,
    environment: AttemptEnvironment,
  ): Promise<PromptSection[] | undefined> | PromptSection[] | undefined;
  /** Parses a result from `output` that contains no envelope. */
  parseRawOutput?(ctx: Ctx, job: Job, output: string): Result | undefined;
  /** Returns problems with a `result` that matches the schema. The agent is asked to correct them. */
  validateResult?(ctx: Ctx, job: Job, result: Result, environment: AttemptEnvironment): string[] | Promise<string[]>;
  /** Does asynchronous work, outside any transaction, before `result` is committed. May return a replacement. */
  finalizeResult?(
    ctx: Ctx,
    job: Job,
    result: Result,
    environment: AttemptEnvironment,
  ): Promise<Result | undefined> | undefined;

  /** The handlers of the external writes that are queued with `queueEffect`. */
  effects?: readonly EffectHandler<Ctx>[];
  maintenance?: readonly MaintenanceTask<Ctx>[];
  /** Starts a long-lived service next to the scheduler, such as the outbox sender. */
  startService?(ctx: Ctx, host: EngineHost): Promise<Service | undefined>;
}

/** Ends an attempt as blocked, or defers it (at most three times). Any other error fails it. */
export class AttemptInterruptedError extends GitmootError {
  readonly disposition: "blocked" | "deferred";

  constructor(disposition: "blocked" | "deferred", message: string, next?: string) {
    super(message, next);
    this.disposition = disposition;
  }
}

export type { Attempt, AttemptEnvironment, Job };
