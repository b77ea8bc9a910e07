import { rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { readText } from "../../platform/files.ts";
import { getProcessId } from "../../platform/identity.ts";
import { getUserHome } from "../../platform/user-home.ts";
import { type AgentEvent, createAgentCliRuntime, formatFlag, getBlockText } from "../agent-cli.ts";
import type { Runtime, UsageLimit } from "../runtime.ts";
import { globNewestFirst, readObject } from "../state.ts";
import {
  buildClaudeSettings,
  checkClaudePolicy,
  getClaudeDirectory,
  NO_SANDBOX_FILE,
  SETTINGS_FILE,
} from "./policy.ts";

type ContentBlock =
  | { type: "text"; text: string }
  | { type: "tool_use"; id: string; name: string; input: unknown }
  | { type: "tool_result"; tool_use_id: string; content?: string | { text?: string }[] };

interface ModelUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadInputTokens: number;
  cacheCreationInputTokens: number;
  costUSD: number;
}

interface Result {
  type: "result";
  /** `subtype` says "success" even after an API error. */
  is_error: boolean;
  result?: string;
  errors?: string[];
  api_error_status?: number | null;
  /** Counted over the whole conversation, subagents included. */
  modelUsage?: Record<string, ModelUsage>;
  permission_denials?: { tool_name: string; tool_input: unknown }[];
}

interface RateLimitInfo {
  status: "allowed" | "allowed_warning" | "rejected";
  /** In epoch seconds. */
  resetsAt?: number;
  rateLimitType?: string;
  /** The subscription's limit is reached, but requests are accepted and billed. */
  isUsingOverage?: boolean;
}

/** The other types, such as `seven_day_opus`, limit one model. */
const LOGIN_LIMIT_TYPES = ["five_hour", "seven_day", "overage"];
const LOGIN_VARIABLES = ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"];

type OutputLine =
  | { type: "rate_limit_event"; rate_limit_info: RateLimitInfo }
  | { type: "system"; subtype: "init"; session_id: string }
  | {
      type: "system";
      subtype: "api_retry";
      attempt: number;
      retry_delay_ms: number;
      error_status: number | null;
      error: string;
    }
  | { type: "assistant" | "user"; message: { content: ContentBlock[] | string }; parent_tool_use_id?: string | null }
  | Result;

function parseBlockEvents(block: ContentBlock, isMainAssistant: boolean): AgentEvent[] {
  if (block.type === "tool_use") return [{ type: "call", id: block.id, tool: block.name, input: block.input }];
  if (block.type === "tool_result")
    return [{ type: "output", id: block.tool_use_id, text: getBlockText(block.content) }];
  return block.type === "text" && isMainAssistant ? [{ type: "message", text: block.text }] : [];
}

function parseResultEvents(line: Result): AgentEvent[] {
  const events: AgentEvent[] = Object.values(line.modelUsage ?? {}).map((usage) => ({
    type: "usage",
    inputTokens: usage.inputTokens + usage.cacheReadInputTokens + usage.cacheCreationInputTokens,
    outputTokens: usage.outputTokens,
    costUsd: usage.costUSD,
  }));
  for (const denial of line.permission_denials ?? []) {
    events.push({ type: "denied", tool: denial.tool_name, input: denial.tool_input });
  }
  const message = line.result ?? line.errors?.join("; ") ?? "the turn ended with an error";
  return line.is_error ? [...events, { type: "error", message, status: line.api_error_status }] : events;
}

function parseRateLimit(info: RateLimitInfo): UsageLimit | undefined {
  const { status, resetsAt, rateLimitType = "five_hour", isUsingOverage } = info;
  if (status !== "rejected" || isUsingOverage || typeof resetsAt !== "number") return undefined;
  return { resetsAt: resetsAt * 1000, scope: LOGIN_LIMIT_TYPES.includes(rateLimitType) ? "login" : "model" };
}

function parseEvents(line: OutputLine): AgentEvent[] {
  if (line.type === "rate_limit_event") return [{ type: "limit", limit: parseRateLimit(line.rate_limit_info) }];
  if (line.type === "result") return parseResultEvents(line);
  if (line.type === "assistant" || line.type === "user") {
    const { content } = line.message;
    const isMainAssistant = line.type === "assistant" && !line.parent_tool_use_id;
    return typeof content === "string" ? [] : content.flatMap((block) => parseBlockEvents(block, isMainAssistant));
  }
  if (line.type !== "system") return [];
  if (line.subtype === "init") return [{ type: "conversation", id: line.session_id }];
  if (line.subtype !== "api_retry") return [];
  const { attempt, retry_delay_ms: delayMs, error_status: status, error } = line;
  return [{ type: "retry", attempt, delayMs, status, message: status ? `${status} ${error}` : "connection error" }];
}

export const claudeRuntime: Runtime = createAgentCliRuntime<OutputLine>({
  name: "claude",
  installHint: "npm install -g @anthropic-ai/claude-code",
  loginHint: "run `claude auth login`",
  lostConversationPattern: /No conversation found|--resume requires a valid session/,
  parseEvents,
  sandbox: { mode: "optional", buildSettings: buildClaudeSettings },
  checkPolicy: checkClaudePolicy,

  buildInvocation(turn, sandboxSettings) {
    const optionArgs = [
      ...formatFlag("resume", turn.conversation),
      ...formatFlag("model", turn.model),
      ...formatFlag("effort", turn.effort),
      ...(sandboxSettings?.argv ?? ["--permission-mode=bypassPermissions"]),
    ];
    return {
      argv: ["claude", "-p", "--output-format=stream-json", "--verbose", ...optionArgs],
      // Set when gitmoot itself was started from Claude Code, which then refuses to start again.
      env: { ...sandboxSettings?.env, CLAUDECODE: undefined },
    };
  },

  finalizeReport(report, { dir }) {
    report.cumulative = ["inputTokens", "outputTokens", "costUsd"];
    rmSync(join(dir, SETTINGS_FILE), { force: true });
    const fix = readText(join(dir, NO_SANDBOX_FILE));
    if (!fix) return;
    const hint = ` (without an OS sandbox only read-only commands run: ${fix})`;
    report.denied = report.denied?.map((action) => (action.startsWith("Bash") ? action + hint : action));
  },

  identifyLogin(env) {
    const stateFile = join(env.CLAUDE_CONFIG_DIR || getUserHome(env), ".claude.json");
    const account = readObject<{ oauthAccount?: { accountUuid?: string; organizationUuid?: string } }>(
      stateFile,
    )?.oauthAccount;
    return [stateFile, account?.accountUuid, account?.organizationUuid, ...LOGIN_VARIABLES.map((name) => env[name])];
  },

  findLastConversation(cwd, env) {
    const files = globNewestFirst(join(getClaudeDirectory(env), "projects"), "*/*.jsonl");
    const encodedCwd = cwd.replace(/[^a-zA-Z0-9]/g, "-");
    const file = files.find((path) => basename(dirname(path)) === encodedCwd) ?? files[0];
    return file && basename(file, ".jsonl");
  },

  // Claude Code lets two processes write one conversation, but each process registers itself in a file.
  isOpenElsewhere: (conversation, env) =>
    globNewestFirst(join(getClaudeDirectory(env), "sessions"), "*.json").some((path) => {
      const processRecord = readObject<{ pid: number; sessionId: string; procStart?: string }>(path);
      const id = processRecord?.sessionId === conversation ? getProcessId(processRecord.pid) : undefined;
      return !!id && (process.platform !== "linux" || id.split("/")[1] === processRecord?.procStart);
    }),
});
