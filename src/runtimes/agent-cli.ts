// The code shared by all agent CLI runtimes. An adapter parses its CLI's output lines into events, and this module
// builds the turn report from them.
import { statSync } from "node:fs";
import { readTail } from "../platform/files.ts";
import { collapseWhitespace, truncateText } from "../platform/text.ts";
import {
  type CliError,
  classifyCliError,
  createLostConversationFailure,
  createRuntimeFailure,
  createUsageLimitFailure,
} from "./failures.ts";
import { type CliRetry, isLongDelay, RetryMonitor } from "./retry-monitor.ts";
import type { EndedTurn, Runtime, RuntimeFailure, TurnReport, Usage, UsageLimit } from "./runtime.ts";
import { parseObject, readFileLines } from "./state.ts";
import { parseUsageLimit } from "./usage-limit.ts";

export type AgentEvent =
  | { type: "conversation"; id: string }
  /** The last one is the final message. */
  | { type: "message"; text: string }
  | { type: "call"; id: string; tool: string; input: unknown }
  | { type: "output"; id: string; text: string }
  | { type: "denied"; tool: string; input: unknown }
  /** Added to the turn's total. */
  | ({ type: "usage" } & Usage)
  /** The state of the login's usage limit. `limit` is undefined while requests are accepted. */
  | { type: "limit"; limit: UsageLimit | undefined }
  | ({ type: "retry" } & CliRetry)
  | ({ type: "error" } & CliError);

export interface HeadlessAdapter<Line>
  extends Pick<
    Runtime,
    | "name"
    | "installHint"
    | "sandbox"
    | "buildInvocation"
    | "checkPolicy"
    | "getTuiArguments"
    | "moveConversation"
    | "findLastConversation"
    | "isOpenElsewhere"
    | "identifyLogin"
  > {
  /** The instruction for logging in, shown in error messages. */
  loginHint: string;
  /** Matches the CLI's error for a conversation that does not exist. */
  lostConversationPattern: RegExp;
  parseEvents(line: Line): AgentEvent[];
  /** For a CLI that shows its retries only in its log. */
  parseLogEvents?(line: string): AgentEvent[];
  /** Adds to `report` what the CLI's output omits, and cleans up after the turn. */
  finalizeReport?(report: TurnReport, turn: EndedTurn): void | Promise<void>;
}

const MAX_DENIED_COUNT = 20;
/** Matches the errors that a write denied by the OS sandbox produces in a tool's output. */
const SANDBOX_DENIAL = new RegExp(
  [
    /: (?:read-only file system|operation not permitted)\W{0,3}$/,
    /\b(?:EROFS|EPERM): |\] Read-only file system: /,
    // The messages of Kimi, opencode and Codex.
    /^write failed: unrecognized filesystem error|^Unknown: FileSystem\.\w+ \(|patch rejected: /,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "im",
);
const PRIMARY_INPUT_KEYS = ["command", "cmd", "file_path", "filePath", "path", "pattern", "url", "query"];

/** `Bash: npm test`, `Write: src/a.ts` */
function describeCall(tool: string, input: unknown): string {
  const fields = Object(input) as Record<string, unknown>;
  const primaryInput = typeof input === "string" ? input : PRIMARY_INPUT_KEYS.map((key) => fields[key]).find(Boolean);
  // A model chooses the input. `String` would throw on an object that has its own `toString` key.
  const words = [primaryInput].flat().filter((word) => typeof word !== "object");
  return words[0] ? `${tool}: ${collapseWhitespace(truncateText(words.join(" "), 200))}` : tool;
}

/** Accumulates a turn's events, retaining only what the report needs. */
export class Transcript {
  text = "";
  conversation: string | undefined;
  usage: Usage | undefined;
  /** The latest error or retry. A later message or tool call clears it. */
  error: CliError | undefined;
  limit: UsageLimit | undefined;
  readonly denied = new Set<string>();
  private readonly calls = new Map<string, string>();

  add(event: AgentEvent): void {
    switch (event.type) {
      case "conversation":
        this.conversation = event.id;
        break;
      case "message":
        this.text = event.text;
        this.error = undefined;
        break;
      case "call":
        if (!/^(read|grep|glob)/i.test(event.tool)) this.calls.set(event.id, describeCall(event.tool, event.input));
        this.error = undefined;
        break;
      case "output":
        if (SANDBOX_DENIAL.test(event.text)) this.addDenial(this.calls.get(event.id));
        this.calls.delete(event.id);
        break;
      case "denied":
        this.addDenial(describeCall(event.tool, event.input));
        break;
      case "limit":
        this.limit = event.limit;
        break;
      case "usage":
        this.usage ??= { inputTokens: 0, outputTokens: 0, costUsd: 0 };
        for (const key of ["inputTokens", "outputTokens", "costUsd"] as const)
          this.usage[key] += Number.isFinite(event[key]) ? event[key] : 0;
        break;
      default:
        this.error = event;
    }
  }

  private addDenial(action: string | undefined): void {
    if (action && this.denied.size < MAX_DENIED_COUNT) this.denied.add(action);
  }
}

function formatEvent(event: AgentEvent): string[] {
  if (event.type === "message") return [event.text];
  if (event.type === "call") return [`> ${describeCall(event.tool, event.input)}`];
  if (event.type === "retry") return [`! retrying: ${event.message}`];
  if (event.type === "error") return [`! ${event.message}`];
  if (event.type !== "output" || !event.text.trim()) return [];
  const lines = truncateText(event.text.trim(), 1000).split("\n");
  return [...lines.slice(0, 5), ...(lines.length > 5 ? ["…"] : [])].map((line) => `  ${line}`);
}

/** A CLI's JSON is not validated, so a field of `event` may have any type. An error is kept whatever its message. */
function normalizeEvent(event: AgentEvent): AgentEvent[] {
  if (event.type === "error" || event.type === "retry") {
    const message = typeof event.message === "string" ? event.message : JSON.stringify(event.message ?? null);
    return [{ ...event, message, status: typeof event.status === "number" ? event.status : undefined }];
  }
  if (event.type === "conversation") return typeof event.id === "string" ? [event] : [];
  if ("tool" in event) return typeof event.tool === "string" ? [event] : [];
  return "text" in event && typeof event.text !== "string" ? [] : [event];
}

export function createAgentCliRuntime<Line>(cli: HeadlessAdapter<Line>): Runtime {
  const { loginHint, lostConversationPattern, parseEvents, parseLogEvents, finalizeReport, ...runtimeFields } = cli;
  const { name } = cli;

  /** Returns undefined if `text` is not a JSON object. */
  function parseLineEvents(text: string): AgentEvent[] | undefined {
    const line = parseObject<Line>(text);
    try {
      return line && parseEvents(line).flatMap(normalizeEvent);
    } catch {
      // Ignore a line in an unknown format, such as a newer CLI version's, so that the turn keeps its result.
      return [];
    }
  }

  /** A delay that a rate limit imposes on the CLI applies to the deferred job too. */
  function createRetryFailure(retry: CliRetry): RuntimeFailure {
    const failure = createRuntimeFailure(name, retry, loginHint);
    if (failure.kind !== "quota" || !isLongDelay(retry)) return failure;
    return createUsageLimitFailure(name, retry, { resetsAt: Date.now() + (retry.delayMs ?? 0), scope: "model" });
  }

  function detectFailure({ error, limit }: Transcript, turn: EndedTurn): RuntimeFailure | undefined {
    if (!error && turn.exitCode === 0) return undefined;
    if (error && ["quota", "billing"].includes(classifyCliError(error))) {
      // Not the current time: a daemon may adopt the attempt long after its process has exited.
      const usageLimit = limit ?? parseUsageLimit(error.message, Math.round(statSync(turn.stdout).mtimeMs));
      if (usageLimit) return createUsageLimitFailure(name, error, usageLimit);
    }
    const stderr = readTail(turn.stderr, 1500).trim();
    if (turn.conversation && lostConversationPattern.test(`${error?.message}\n${stderr}`))
      return createLostConversationFailure(name, turn.conversation);
    // Some CLIs copy their tools' output to stderr. The CLI's own error is the last one.
    const errorText = stderr.slice(Math.max(0, stderr.search(/^\W*error: (?![\s\S]*^\W*error: )/im)));
    return createRuntimeFailure(
      name,
      error ?? { message: `exit status ${turn.exitCode}${errorText && `: ${errorText}`}` },
      loginHint,
    );
  }

  return {
    ...runtimeFields,
    program: name,
    canResume: true,

    async buildReport(turn) {
      const transcript = new Transcript();
      for (const line of readFileLines(turn.stdout))
        for (const event of parseLineEvents(line) ?? []) transcript.add(event);
      const { text, conversation = turn.conversation, usage, denied } = transcript;
      const report = {
        message: { text },
        conversation,
        usage,
        denied: [...denied],
        failure: detectFailure(transcript, turn),
      };
      if (report.failure?.kind === "lost_conversation") report.conversation = undefined;
      await finalizeReport?.(report, turn);
      return report;
    },

    createFailureDetector() {
      const monitor = new RetryMonitor();
      return (line) => {
        for (const event of parseLineEvents(line) ?? parseLogEvents?.(line) ?? []) {
          if (event.type === "message" || event.type === "call") monitor.recordProgress();
          if (event.type === "retry" && monitor.shouldAbort(event)) return createRetryFailure(event);
        }
        return undefined;
      };
    },

    renderLine: (line) => (parseLineEvents(line)?.flatMap(formatEvent) ?? [line]).join("\n") || undefined,
  };
}

/** Returns `--name=value`, so that `value` cannot be parsed as another flag. Returns no argument without `value`. */
export function formatFlag(name: string, value: string | undefined): string[] {
  return value ? [`--${name}=${value}`] : [];
}

/** Returns the text of a message or tool result, whose `content` is a string or an array of blocks. */
export function getBlockText(content: string | { text?: string }[] | undefined): string {
  return typeof content === "string" ? content : (content ?? []).flatMap((block) => block.text ?? []).join("\n");
}
