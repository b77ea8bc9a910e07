import { statSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import { type AgentEvent, createAgentCliRuntime, formatFlag, getBlockText, Transcript } from "../agent-cli.ts";
import { ACTIVE_WRITER, createLostConversationFailure } from "../failures.ts";
import type { Runtime } from "../runtime.ts";
import { globNewestFirst, parseObject, readFileLines, readHeaderRecord, readObject } from "../state.ts";
import { buildCodexSettings, formatConfigFlags, getCodexDirectory } from "./policy.ts";
import {
  backUpSettings,
  findRolloutFile,
  hasWriter,
  restoreSettings,
  THREAD_ID,
  updateIndexedDirectory,
} from "./thread.ts";

type ThreadItem = { id: string } & (
  | { type: "agent_message"; text: string }
  | { type: "command_execution"; command: string; aggregated_output: string }
  | { type: "file_change"; changes: { path: string }[]; status: string }
  | { type: "web_search"; query: string }
);

type OutputLine =
  | { type: "thread.started"; thread_id: string }
  | { type: "item.started" | "item.completed"; item: ThreadItem }
  | { type: "turn.completed"; usage: { input_tokens: number; output_tokens: number } }
  | { type: "turn.failed"; error: { message: string } }
  | { type: "error"; message: string };

/** A line of the file in which Codex stores a thread. */
interface RolloutRecord {
  payload?: {
    type?: string;
    id?: string;
    cwd?: string;
    call_id?: string;
    input?: string;
    arguments?: string;
    output?: string | { text?: string }[];
  };
}

const ROLLOUT_TAIL_BYTES = 4 << 20;

function parseItemEvents(item: ThreadItem, completed: boolean): AgentEvent[] {
  const { id } = item;
  if (item.type === "command_execution") {
    return [
      completed
        ? { type: "output", id, text: item.aggregated_output }
        : { type: "call", id, tool: "shell", input: item.command },
    ];
  }
  if (!completed) return [];
  if (item.type === "agent_message") return [{ type: "message", text: item.text }];
  if (item.type === "web_search") return [{ type: "call", id, tool: "search", input: item.query }];
  if (item.type !== "file_change") return [];
  return [{ type: "call", id, tool: "edit", input: item.changes.map((change) => change.path).join(" ") }];
}

function parseEvents(line: OutputLine): AgentEvent[] {
  switch (line.type) {
    case "thread.started":
      return [{ type: "conversation", id: line.thread_id }];
    case "item.started":
    case "item.completed":
      return parseItemEvents(line.item, line.type === "item.completed");
    case "turn.completed":
      return [
        { type: "usage", inputTokens: line.usage.input_tokens, outputTokens: line.usage.output_tokens, costUsd: 0 },
      ];
    case "turn.failed":
      return [{ type: "error", message: line.error.message }];
    case "error": {
      // When offline, Codex retries indefinitely and prints no attempt number. After the last numbered retry, it
      // falls back from WebSockets to HTTPS, or exits.
      const retry = /^Reconnecting\.\.\. (?:(\d+)\/\d+ )?(.*)/s.exec(line.message);
      if (!retry) return [];
      const attempt = retry[1] ? Number(retry[1]) : undefined;
      return [{ type: "retry", attempt, isSelfLimiting: attempt !== undefined, message: retry[2] ?? "" }];
    }
    default:
      return [];
  }
}

/** Newer models call the shell from a script. Returns the command inside `script`, which is more readable. */
function extractCommand(script = ""): string {
  return /\bcmd"?: ?"((?:[^"\\]|\\.){1,300})/.exec(script)?.[1] ?? script;
}

/** Codex does not print a command or patch that its sandbox denied, but it stores it in the `rollout` file. */
function listLastTurnDenials(rollout: string): string[] {
  let transcript = new Transcript();
  for (const line of readFileLines(rollout, Math.max(0, statSync(rollout).size - ROLLOUT_TAIL_BYTES))) {
    const {
      type = "",
      call_id: id = "",
      input,
      arguments: json,
      output,
    } = parseObject<RolloutRecord>(line)?.payload ?? {};
    if (type === "task_started") transcript = new Transcript();
    if (type.endsWith("_call"))
      transcript.add({ type: "call", id, tool: "shell", input: parseObject(json) ?? extractCommand(input) });
    if (type.endsWith("_call_output"))
      transcript.add({ type: "output", id, text: getBlockText(output).replaceAll("\\n", "\n") });
  }
  return [...transcript.denied];
}

export const codexRuntime: Runtime = createAgentCliRuntime<OutputLine>({
  name: "codex",
  installHint: "npm install -g @openai/codex",
  loginHint: "run `codex login`",
  lostConversationPattern: /no rollout found/,
  parseEvents,
  sandbox: { mode: "replaced", buildSettings: buildCodexSettings },

  buildInvocation(turn, sandboxSettings) {
    const { conversation, cwd, model, effort } = turn;
    // With an id that is not a UUID, Codex would silently start a new thread.
    if (conversation && !THREAD_ID.test(conversation))
      throw new GitmootError(createLostConversationFailure("codex", conversation).message);
    const rollout = findRolloutFile(conversation, turn.env);
    if (rollout) backUpSettings(rollout, turn.dir);
    const argv = [
      // Without --cd, a resumed thread runs in the directory where it started.
      ...["codex", "exec", "--json", "--skip-git-repo-check", `--cd=${cwd}`, ...formatFlag("model", model)],
      ...formatConfigFlags({ approval_policy: "never", model_reasoning_effort: effort }),
      ...(sandboxSettings?.argv ?? ["--sandbox=danger-full-access"]),
      ...(conversation ? ["resume", conversation, "-"] : ["-"]),
    ];
    return { argv, env: sandboxSettings?.env };
  },

  async finalizeReport(report, { dir, env }) {
    report.cumulative = ["inputTokens", "outputTokens"];
    const { conversation = "", failure } = report;
    const rollout = findRolloutFile(conversation, env);
    if (!rollout) return;
    report.denied = listLastTurnDenials(rollout);
    if (hasWriter(conversation, env) || ACTIVE_WRITER.test(failure?.message ?? "")) return;
    const cwd = restoreSettings(rollout, dir);
    if (cwd) await updateIndexedDirectory(conversation, cwd, env);
  },

  identifyLogin(env) {
    const directory = getCodexDirectory(env);
    const login = readObject<{ OPENAI_API_KEY?: string; tokens?: { account_id?: string } }>(
      join(directory, "auth.json"),
    );
    return [directory, login?.tokens?.account_id, login?.OPENAI_API_KEY, env.CODEX_API_KEY];
  },

  // A thread that a job started has that job's worktree as its stored directory.
  getTuiArguments: (_, cwd) => [`--cd=${cwd}`, "--sandbox=read-only", "--ask-for-approval=on-request"],

  findLastConversation(cwd, env) {
    const files = globNewestFirst(join(getCodexDirectory(env), "sessions"), "*/*/*/rollout-*.jsonl");
    const file = files.find((path) => readHeaderRecord<RolloutRecord>(path)?.payload?.cwd === cwd) ?? files[0];
    return file && readHeaderRecord<RolloutRecord>(file)?.payload?.id;
  },

  isOpenElsewhere: hasWriter,
});
