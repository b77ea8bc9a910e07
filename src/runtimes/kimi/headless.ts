import { appendFileSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Env } from "../../platform/exec.ts";
import { writeAtomically } from "../../platform/files.ts";
import { getProcessId } from "../../platform/identity.ts";
import { type AgentEvent, createAgentCliRuntime, formatFlag, getBlockText } from "../agent-cli.ts";
import {
  type ConversationDirectoryStore,
  relocateConversation,
  restoreConversation,
} from "../conversation-directory.ts";
import type { Runtime, Usage } from "../runtime.ts";
import {
  appendRecord,
  getCliStateDirectory,
  globNewestFirst,
  parseObject,
  readFileLines,
  readObject,
  withDatabase,
} from "../state.ts";

type Content = string | { text?: string }[];
type OutputLine =
  | {
      role: "assistant";
      content?: Content;
      tool_calls?: { id: string; function: { name: string; arguments: string } }[];
    }
  | { role: "tool"; tool_call_id: string; content: Content }
  | { role: "meta"; type: "session.resume_hint"; session_id: string }
  | {
      role: "meta";
      type: "turn.step.retrying";
      failed_attempt: number;
      delay_ms: number;
      error_message: string;
      status_code?: number;
    };

interface UsageRecord {
  time: number;
  usage: { inputOther?: number; inputCacheRead?: number; inputCacheCreation?: number; output?: number };
}

const PERSISTENT_ENTRIES = [
  "sessions",
  "database",
  "session_index.jsonl",
  "credentials",
  "oauth",
  "logs",
  "file-history",
];
// A lock file contains a pid, which is not valid outside the sandbox's PID namespace.
const TRANSIENT_ENTRIES = ["locks", "cache", "projects.json", ".projects-write-lock"];
const START_MARKER_FILE = "kimi-started";

export const getKimiDirectory = (env: Env): string => getCliStateDirectory(env, "KIMI_CODE_HOME", ".kimi-code");
const listStateFiles = (env: Env, id = "*"): string[] =>
  globNewestFirst(join(getKimiDirectory(env), "sessions"), `*/${id}/state.json`);

function parseEvents(line: OutputLine): AgentEvent[] {
  if (line.role === "tool") return [{ type: "output", id: line.tool_call_id, text: getBlockText(line.content) }];
  if (line.role === "assistant") {
    const text = getBlockText(line.content);
    const calls = (line.tool_calls ?? []).map(
      ({ id, function: call }): AgentEvent => ({
        type: "call",
        id,
        tool: call.name,
        input: parseObject(call.arguments),
      }),
    );
    return text ? [{ type: "message", text }, ...calls] : calls;
  }
  if (line.type === "session.resume_hint") return [{ type: "conversation", id: line.session_id }];
  if (line.type !== "turn.step.retrying") return [];
  const { failed_attempt: attempt, delay_ms: delayMs, error_message: message, status_code: status } = line;
  return [{ type: "retry", attempt, delayMs, message, status }];
}

const directoryStore: ConversationDirectoryStore = {
  read(id, env) {
    const [file] = listStateFiles(env, id);
    return file && readObject<{ cwd: string }>(file)?.cwd;
  },
  // Kimi stores the directory in three files, and updates all of them when it moves a conversation itself.
  async write(id, cwd, env) {
    const [file] = listStateFiles(env, id);
    const state = file && readObject<object>(file);
    if (!state) return;
    const binding = { type: "environment.set_binding", environmentId: "local", cwd, agentId: "main", time: Date.now() };
    appendRecord(join(dirname(file), "agents/main/wire.jsonl"), binding);
    const [index] = globNewestFirst(join(getKimiDirectory(env), "database"), "session-index-*.sqlite");
    await withDatabase(index, (db) => db.prepare("update session_summary set cwd = ? where id = ?").run(cwd, id));
    writeAtomically(file, JSON.stringify({ ...state, cwd, environmentCwd: cwd }));
  },
};

/** Kimi prints no usage, but stores it for the main agent and each subagent. */
function sumUsageSince(sinceMs: number, conversationDirectory: string): Usage {
  const total = { inputTokens: 0, outputTokens: 0, costUsd: 0 };
  for (const file of globNewestFirst(conversationDirectory, "agents/*/wire.jsonl")) {
    for (const line of readFileLines(file)) {
      const record = line.startsWith('{"type":"usage.record"') ? parseObject<UsageRecord>(line) : undefined;
      if (!record || record.time < sinceMs) continue;
      const { inputOther = 0, inputCacheRead = 0, inputCacheCreation = 0, output = 0 } = record.usage;
      total.inputTokens += inputOther + inputCacheRead + inputCacheCreation;
      total.outputTokens += output;
    }
  }
  return total;
}

export const kimiRuntime: Runtime = createAgentCliRuntime<OutputLine>({
  name: "kimi",
  installHint: "npm install -g @moonshot-ai/kimi-code",
  loginHint: "run `kimi login`",
  lostConversationPattern: /Session ".*" not found/,
  parseEvents,
  // In headless mode Kimi runs every tool without approval, so only the OS sandbox can enforce the policy.
  sandbox: {
    mode: "required",
    declareNeeds: ({ env }) => ({
      cliDirectories: [{ dir: getKimiDirectory(env), persistent: PERSISTENT_ENTRIES, transient: TRANSIENT_ENTRIES }],
      network: true,
    }),
  },

  async buildInvocation(turn) {
    const dir = getKimiDirectory(turn.env);
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    appendFileSync(join(dir, "session_index.jsonl"), "");
    writeFileSync(join(turn.dir, START_MARKER_FILE), "");
    // A model that the environment defines has no alias for --model to name.
    const usesEnvModel = turn.model && turn.env.KIMI_MODEL_NAME;
    const optionArgs = [
      ...formatFlag("session", turn.conversation),
      ...formatFlag("model", usesEnvModel ? undefined : turn.model),
    ];
    await relocateConversation("kimi", directoryStore, turn);
    const env = {
      KIMI_CODE_NO_AUTO_UPDATE: "1",
      ...(usesEnvModel && { KIMI_MODEL_NAME: turn.model }),
      ...(turn.effort && { KIMI_MODEL_THINKING_EFFORT: turn.effort }),
    };
    return { argv: ["kimi", "--output-format=stream-json", ...optionArgs, "-p", "--stdin"], env };
  },

  async finalizeReport(report, turn) {
    await restoreConversation(directoryStore, turn);
    const [file] = report.conversation ? listStateFiles(turn.env, report.conversation) : [];
    const startedAt = statSync(join(turn.dir, START_MARKER_FILE), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (file) report.usage = sumUsageSince(startedAt, dirname(file));
  },

  moveConversation: directoryStore.write,

  findLastConversation(cwd, env) {
    const files = listStateFiles(env);
    const file = files.find((path) => readObject<{ cwd: string }>(path)?.cwd === cwd) ?? files[0];
    return file && basename(dirname(file));
  },

  isOpenElsewhere(id, env) {
    const lock = readObject<{ pid: number }>(join(getKimiDirectory(env), "locks/sessions", `${id}.lock`));
    return !!lock && getProcessId(lock.pid) !== undefined;
  },
});
