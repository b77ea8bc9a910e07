import { readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Env } from "../../platform/exec.ts";
import { writeAtomically } from "../../platform/files.ts";
import { expandHome } from "../../platform/user-home.ts";
import type { ProgramNeeds } from "../../sandbox/grants.ts";
import { type AgentEvent, createAgentCliRuntime, getBlockText } from "../agent-cli.ts";
import {
  type ConversationDirectoryStore,
  relocateConversation,
  restoreConversation,
} from "../conversation-directory.ts";
import type { Runtime, Turn } from "../runtime.ts";
import { getCliStateDirectory, globNewestFirst, readHeaderRecord, readObject } from "../state.ts";
import { prepareLoginRefresh, removeInjectedCommands } from "./logins.ts";

interface ConversationHeader {
  type: "session";
  id: string;
  cwd: string;
}

interface PiMessage {
  role: string;
  content: { text?: string }[];
  usage: { input: number; output: number; cacheRead: number; cacheWrite: number; cost: { total: number } };
  stopReason: string;
  errorMessage?: string;
}

type OutputLine =
  | ConversationHeader
  | { type: "message_end"; message: PiMessage }
  | { type: "tool_execution_start"; toolCallId: string; toolName: string; args: unknown }
  | { type: "tool_execution_end"; toolCallId: string; result: { content: { text?: string }[] } }
  | { type: "auto_retry_start"; attempt: number; delayMs: number; errorMessage: string };

export const getPiDirectory = (env: Env): string => getCliStateDirectory(env, "PI_CODING_AGENT_DIR", ".pi/agent");
const getLoginsPath = (env: Env): string => join(getPiDirectory(env), "auth.json");

/** Returns the directory that the user has configured for pi's conversations, if any. */
function getCustomConversationDirectory(env: Env): string | undefined {
  const customDirectory =
    env.PI_CODING_AGENT_SESSION_DIR ||
    readObject<{ sessionDir?: string }>(join(getPiDirectory(env), "settings.json"))?.sessionDir;
  // pi would resolve a relative path against the worktree, which is temporary.
  return customDirectory ? resolve(getPiDirectory(env), expandHome(customDirectory, env)) : undefined;
}

function listConversationFiles(env: Env, id = "*"): string[] {
  return globNewestFirst(
    getCustomConversationDirectory(env) ?? join(getPiDirectory(env), "sessions"),
    `**/*_${id}.jsonl`,
  );
}

function parseMessageEvents({ content, usage, stopReason, errorMessage }: PiMessage): AgentEvent[] {
  const inputTokens = usage.input + usage.cacheRead + usage.cacheWrite;
  const usageEvent: AgentEvent = { type: "usage", inputTokens, outputTokens: usage.output, costUsd: usage.cost.total };
  // pi exits 0 after an API error.
  if (stopReason === "error" || stopReason === "aborted")
    return [usageEvent, { type: "error", message: errorMessage ?? stopReason }];
  const text = getBlockText(content);
  return text ? [usageEvent, { type: "message", text }] : [usageEvent];
}

function parseEvents(line: OutputLine): AgentEvent[] {
  switch (line.type) {
    case "session":
      return [{ type: "conversation", id: line.id }];
    case "message_end":
      return line.message.role === "assistant" ? parseMessageEvents(line.message) : [];
    case "tool_execution_start":
      return [{ type: "call", id: line.toolCallId, tool: line.toolName, input: line.args }];
    case "tool_execution_end":
      return [{ type: "output", id: line.toolCallId, text: getBlockText(line.result.content) }];
    case "auto_retry_start":
      return [{ type: "retry", attempt: line.attempt, delayMs: line.delayMs, message: line.errorMessage }];
    default:
      return [];
  }
}

const directoryStore: ConversationDirectoryStore = {
  read(id, env) {
    const [file] = listConversationFiles(env, id);
    return file && readHeaderRecord<ConversationHeader>(file)?.cwd;
  },
  write(id, cwd, env) {
    const [file] = listConversationFiles(env, id);
    const header = file && readHeaderRecord<ConversationHeader>(file);
    if (!header || header.cwd === cwd) return;
    const old = readFileSync(file);
    const rest = old.subarray(old.indexOf("\n"));
    writeAtomically(file, Buffer.concat([Buffer.from(JSON.stringify({ ...header, cwd })), rest]));
  },
};

function declareNeeds({ env, dir }: Turn): ProgramNeeds {
  const customDirectory = getCustomConversationDirectory(env);
  const canRefreshLogin = prepareLoginRefresh(getLoginsPath(env), dir);
  const directory = {
    dir: getPiDirectory(env),
    persistent: ["sessions", "models-store.json"],
    // A refresh token is valid once, so concurrent turns must not both use it.
    lockedFiles: canRefreshLogin ? ["auth.json"] : [],
    // A lock that the user's own pi holds when the turn starts would otherwise never be released in the sandbox.
    transient: ["auth.json.lock", "settings.json.lock", "models-store.json.lock"],
  };
  return {
    cliDirectories: [directory],
    stateDirectories: customDirectory ? [customDirectory] : [],
    network: true,
  };
}

export const piRuntime: Runtime = createAgentCliRuntime<OutputLine>({
  name: "pi",
  installHint: "npm install -g @earendil-works/pi-coding-agent",
  loginHint: "start `pi` and enter /login",
  lostConversationPattern: /No session found/,
  parseEvents,
  sandbox: { mode: "required", declareNeeds },

  async buildInvocation(turn) {
    const customDirectory = getCustomConversationDirectory(turn.env);
    const optionArgs = [
      ...(turn.model ? ["--model", turn.model] : []),
      ...(turn.effort ? ["--thinking", turn.effort] : []),
    ];
    await relocateConversation("pi", directoryStore, turn);
    const [file] = turn.conversation ? listConversationFiles(turn.env, turn.conversation) : [];
    return {
      argv: ["pi", "-p", "--mode", "json", ...optionArgs, ...(file ? ["--session", file] : [])],
      env: customDirectory ? { PI_CODING_AGENT_SESSION_DIR: customDirectory } : {},
    };
  },

  finalizeReport(_, turn) {
    removeInjectedCommands(getLoginsPath(turn.env), turn.dir);
    return restoreConversation(directoryStore, turn);
  },

  // The conversation file stays in the directory of the project where it started.
  getTuiArguments: (id, _, env) =>
    listConversationFiles(env, id)
      .slice(0, 1)
      .flatMap((file) => ["--session-dir", dirname(file)]),
  moveConversation: directoryStore.write,

  // pi has one login for each provider. A model name without a provider is its own group.
  identifyLogin: (env, model) => [getPiDirectory(env), model.split("/")[0]],

  findLastConversation(cwd, env) {
    const files = listConversationFiles(env);
    const file = files.find((path) => readHeaderRecord<ConversationHeader>(path)?.cwd === cwd) ?? files[0];
    return file && readHeaderRecord<ConversationHeader>(file)?.id;
  },
});
