import { join } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import type { Env } from "../../platform/exec.ts";
import { getUserHome } from "../../platform/user-home.ts";
import type { ProgramNeeds } from "../../sandbox/grants.ts";
import { resolveRealPaths } from "../../sandbox/paths.ts";
import { type AgentEvent, createAgentCliRuntime, formatFlag } from "../agent-cli.ts";
import {
  type ConversationDirectoryStore,
  relocateConversation,
  restoreConversation,
} from "../conversation-directory.ts";
import type { Runtime, Turn } from "../runtime.ts";
import { getCliStateDirectory, globNewestFirst, parseObject, withDatabase } from "../state.ts";

interface TokenCounts {
  input: number;
  output: number;
  reasoning: number;
  cache: { read: number; write: number };
}

type OutputLine = { sessionID: string } & (
  | { type: "step_start" }
  | { type: "text"; part: { text: string } }
  | {
      type: "tool_use";
      part: { tool: string; callID: string; state: { input: unknown; output?: string; error?: string } };
    }
  | { type: "step_finish"; part: { tokens: TokenCounts; cost: number } }
  | { type: "error"; error: { name: string; data?: { message?: string; statusCode?: number } } }
);

const getXdgDirectory = (env: Env, kind: string, fallback: string): string =>
  join(getCliStateDirectory(env, `XDG_${kind}_HOME`, fallback), "opencode");
const getDataDirectory = (env: Env): string => getXdgDirectory(env, "DATA", ".local/share");
const findDatabase = (env: Env): string | undefined => globNewestFirst(getDataDirectory(env), "opencode*.db")[0];

function parseEvents(line: OutputLine): AgentEvent[] {
  switch (line.type) {
    case "step_start":
      return [{ type: "conversation", id: line.sessionID }];
    case "text":
      return [{ type: "message", text: line.part.text }];
    case "tool_use": {
      const { callID: id, tool, state } = line.part;
      return [
        { type: "call", id, tool, input: state.input },
        { type: "output", id, text: state.output ?? state.error ?? "" },
      ];
    }
    case "step_finish": {
      const { input, output, reasoning, cache } = line.part.tokens;
      return [
        {
          type: "usage",
          inputTokens: input + cache.read + cache.write,
          outputTokens: output + reasoning,
          costUsd: line.part.cost,
        },
      ];
    }
    case "error": {
      const { name, data } = line.error;
      return [{ type: "error", message: `${name}: ${data?.message ?? ""}`, status: data?.statusCode }];
    }
    default:
      return [];
  }
}

const STREAM_ERROR =
  /^timestamp=(\S+) level=ERROR run=(\w+) message="stream error" .* small=false .*error\.error="(.*)/;
/** Errors further apart than this belong to different requests. */
const MAX_ERROR_GAP_MS = 30_000;
const errorTimesByRun = new Map<string, number[]>();

/** opencode prints no retry event or attempt number, so the errors in its log are counted for each run. */
function parseLogEvents(line: string): AgentEvent[] {
  const [, timestamp = "", run = "", message] = STREAM_ERROR.exec(line.slice(0, 2000)) ?? [];
  if (message === undefined) return [];
  const time = Date.parse(timestamp);
  for (const [key, times] of errorTimesByRun)
    if (time - (times.at(-1) ?? 0) > MAX_ERROR_GAP_MS) errorTimesByRun.delete(key);
  const times = [...new Set([...(errorTimesByRun.get(run) ?? []), time])];
  errorTimesByRun.set(run, times);
  // Its retry delay doubles from two seconds, so its third error occurs at about the time of other CLIs' fifth.
  return [{ type: "retry", attempt: 2 * times.length - 1, message: message.replace(/"$/, "") }];
}

const directoryStore: ConversationDirectoryStore = {
  read: (id, env) =>
    withDatabase(
      findDatabase(env),
      (db) => db.prepare("select directory from session where id = ?").get(id)?.directory as string | undefined,
    ),
  write: (id, cwd, env) =>
    withDatabase(findDatabase(env), (db) => db.prepare("update session set directory = ? where id = ?").run(cwd, id)),
};

/** Snapshots only serve undo in opencode's TUI, and opencode does not run if it cannot write them. */
function buildConfigWithoutSnapshots({ OPENCODE_CONFIG_CONTENT: configJson }: Env): string {
  const config = configJson?.trim() ? parseObject<object>(configJson) : {};
  if (!config) throw new GitmootError("$OPENCODE_CONFIG_CONTENT is not plain JSON", "correct it, or unset it");
  return JSON.stringify({ ...config, snapshot: false });
}

function declareNeeds({ env, cwd, policy }: Turn): ProgramNeeds {
  // opencode does not start unless it can write a .gitignore in each config directory that it finds.
  const configDirectories = [
    getXdgDirectory(env, "CONFIG", ".config"),
    ...resolveRealPaths(
      [getUserHome(env), ...(policy === "read-only" ? [cwd] : [])].map((dir) => join(dir, ".opencode")),
    ),
  ];
  return {
    cliDirectories: [
      ...configDirectories.map((dir) => ({ dir, transient: [".gitignore"] })),
      { dir: getXdgDirectory(env, "CACHE", ".cache") },
      { dir: getXdgDirectory(env, "STATE", ".local/state"), transient: ["locks"] },
    ],
    // SQLite creates and removes files next to its database.
    stateDirectories: [getDataDirectory(env)],
    // Git repos, whose hooks and config would run when the user next starts opencode.
    readOnly: ["snapshot", "repos", "worktree"].map((name) => join(getDataDirectory(env), name)),
    network: true,
  };
}

export const opencodeRuntime: Runtime = createAgentCliRuntime<OutputLine>({
  name: "opencode",
  installHint: "npm install -g opencode-ai",
  loginHint: "run `opencode auth login`",
  lostConversationPattern: /Session not found/,
  parseEvents,
  parseLogEvents,
  sandbox: { mode: "required", declareNeeds },

  async buildInvocation(turn) {
    const { env, cwd } = turn;
    const optionArgs = [
      ...formatFlag("session", turn.conversation),
      ...formatFlag("model", turn.model),
      ...formatFlag("variant", turn.effort),
    ];
    // --auto: no user can approve tool calls, and the sandbox enforces the policy. --title saves a model request.
    const argv = [
      "opencode",
      "run",
      "--format=json",
      "--auto",
      "--print-logs",
      "--log-level=ERROR",
      "--title=gitmoot",
      ...optionArgs,
    ];
    const settings = { OPENCODE_DISABLE_AUTOUPDATE: "1", OPENCODE_CONFIG_CONTENT: buildConfigWithoutSnapshots(env) };
    await relocateConversation("opencode", directoryStore, turn);
    // opencode prefers PWD to the real working directory.
    return { argv, env: { ...settings, PWD: cwd } };
  },

  finalizeReport: (_, turn) => restoreConversation(directoryStore, turn),

  getTuiArguments: (id) => ["--session", id],
  moveConversation: directoryStore.write,

  findLastConversation: (cwd, env) =>
    withDatabase(findDatabase(env), (db) => {
      const latest = "select id from session where parent_id is null order by directory = ? desc, time_updated desc";
      return db.prepare(latest).get(cwd)?.id as string | undefined;
    }),
});
