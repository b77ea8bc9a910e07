import type { Env } from "../platform/exec.ts";
import type { Policy } from "../platform/vocabulary.ts";
import type { Command, SandboxProblem } from "../sandbox/confine.ts";
import type { Grants, ProgramNeeds } from "../sandbox/grants.ts";

/** The input of one turn. The engine passes `promptFile` as stdin and collects the output. */
export interface Turn {
  prompt: string;
  promptFile: string;
  cwd: string;
  /** The attempt's private directory, for generated files such as settings. */
  dir: string;
  /** The id of the conversation to resume; undefined starts a new one. For `shell`, the command. */
  conversation: string | undefined;
  model: string | undefined;
  effort: string | undefined;
  policy: Policy;
  /** The base environment, with GitHub's token already removed. */
  env: Env;
}

/** The argv that confines a command appended to it, or the reason that there is none. */
export type CommandSandbox = { prefix: string[] } | SandboxProblem;

/**
 * Declares how a policy is enforced for a runtime. The engine does the confining, in `engine/attempt/confinement.ts`,
 * and calls none of these functions under `danger-full-access`.
 *
 * @example
 * sandbox: { mode: "required", declareNeeds: () => ({ stateDirectories: ["/home/me/.cli"], network: true }) }
 */
export type SandboxDeclaration =
  /** The whole CLI runs in the OS sandbox. Without one, the job is blocked. */
  | { mode: "required"; declareNeeds(turn: Turn): ProgramNeeds }
  /** The CLI restricts its own tools, and runs its commands in the OS sandbox if there is one. */
  | { mode: "optional"; buildSettings(turn: Turn, grants: Grants, commandSandbox: CommandSandbox): Command }
  /** The CLI's own sandbox replaces the OS sandbox. */
  | { mode: "replaced"; buildSettings(turn: Turn, grants: Grants): Command }
  /** The user's own command, to which no policy applies. */
  | { mode: "none" };

/** A turn whose process group has exited. `stdout` and `stderr` are paths of files of any size. */
export interface EndedTurn {
  stdout: string;
  stderr: string;
  exitCode: number;
  dir: string;
  conversation: string | undefined;
  /** Determines where the CLI stores its state. */
  env: Env;
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
}

/** A limit of the model's provider that ends at a known time. */
export interface UsageLimit {
  /** In epoch milliseconds. */
  resetsAt: number;
  /** Whether it applies to every model of the login, or only to the model of the turn. */
  scope: "login" | "model";
}

/**
 * `login`, `billing` and `sandbox` block the job. `quota`, `network` and (briefly) `busy` defer it. The others fail it.
 */
export interface RuntimeFailure {
  kind: "login" | "billing" | "sandbox" | "quota" | "network" | "busy" | "lost_conversation" | "other";
  /** The cause and the fix, shown to the user. */
  message: string;
  /** Set only for `quota`. */
  limit?: UsageLimit;
}

export interface TurnReport {
  /** The final message, or the file that holds it. */
  message: { text: string } | { file: string };
  conversation?: string;
  usage?: Usage;
  /** The `usage` fields that the CLI totals over the whole conversation. The engine subtracts the previous turn's. */
  cumulative?: readonly (keyof Usage)[];
  /** Actions that the policy refused. */
  denied?: string[];
  failure?: RuntimeFailure;
}

export interface Runtime {
  readonly name: string;
  /** The program that must be on PATH. */
  readonly program: string;
  /** The installation instruction, shown when `program` is missing. */
  readonly installHint: string;
  /** Whether the runtime can resume a conversation. If not, a repair turn receives the whole prompt again. */
  readonly canResume: boolean;
  readonly sandbox: SandboxDeclaration;
  /** Throws a GitmootError, which blocks the job, if the CLI itself refuses `policy`. */
  checkPolicy?(policy: Policy, env: Env): void;
  /**
   * Returns the unconfined command. It must include `sandboxSettings`, the result of `sandbox.buildSettings`. A
   * GitmootError blocks the job.
   */
  buildInvocation(turn: Turn, sandboxSettings?: Command): Command | Promise<Command>;
  buildReport(turn: EndedTurn): TurnReport | Promise<TurnReport>;
  /**
   * Returns a function for one turn, which is called with each `line` of stdout and stderr as it is written. A failure
   * that it returns ends the turn immediately.
   */
  createFailureDetector?(): (line: string) => RuntimeFailure | undefined;
  /** Returns values that are equal for turns that share usage limits. They may be secret, so store only a hash. */
  identifyLogin?(env: Env, model: string): unknown[];
  /** Formats one `line` of stdout for display, or returns undefined to hide it. Without this, output is shown raw. */
  renderLine?(line: string): string | undefined;
  /** Returns the extra arguments that the TUI needs to open `conversation`, which jobs also use, in `cwd`. */
  getTuiArguments?(conversation: string, cwd: string, env: Env): string[];
  /** Sets the stored directory of `conversation` to `cwd`, for a CLI that resumes only in that directory. */
  moveConversation?(conversation: string, cwd: string, env: Env): unknown;
  /** Returns the id of the most recent conversation, preferring one whose directory is `cwd`. */
  findLastConversation?(cwd: string, env: Env): string | undefined | Promise<string | undefined>;
  /** Whether another program, such as the CLI's own TUI, has the conversation open. Must be fast. */
  isOpenElsewhere?(conversation: string, env: Env): boolean;
}
