import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readTail, readText } from "../../platform/files.ts";
import { getCliStateDirectory } from "../state.ts";
import {
  findBoxAroundCursor,
  findLastRecord,
  type InspectionContext,
  removeArguments,
  type TuiAdapter,
} from "../tui/adapter.ts";
import { AGENT_VARIABLES } from "../tui/variables.ts";

const INDEX_TAIL_BYTES = 1 << 15;

interface IndexEntry {
  sessionId?: string;
  sessionDir?: string;
}

interface TurnRecord {
  type: string;
  time: number;
  reason?: string;
  error?: { message?: string };
}

const TURN_RECORD = /^\{"type":"turn\./;
const TEXT_RECORD = /^\{"type":"context\.append_loop_event".*"part":\{"type":"text"/;

/** Newest first. */
function listRecentConversations(): IndexEntry[] {
  const index = join(getCliStateDirectory(process.env, "KIMI_CODE_HOME", ".kimi-code"), "session_index.jsonl");
  const lines = readTail(index, INDEX_TAIL_BYTES).match(/^\{"sessionId".*\}$/gm) ?? [];
  return lines.map((line) => JSON.parse(line) as IndexEntry).reverse();
}

/** Kimi marks the conversation that it has open with a file named after its pid. */
function isOpenInProcess(dir: string, pid: number | undefined): boolean {
  const presence = join(dir, "presence");
  return existsSync(presence) && readdirSync(presence).some((name) => name.startsWith(`${pid}-`));
}

function findOpenConversation({ view, pid }: InspectionContext): IndexEntry {
  // If Kimi was started through a wrapper, its pid differs, but its welcome box still shows the conversation id.
  const displayedId = /^\s*│\s+Session:\s+(\S+)/m.exec(view.rows.join("\n"))?.[1];
  const recent = listRecentConversations();
  const entry = recent.find(({ sessionDir }) => sessionDir && isOpenInProcess(sessionDir, pid));
  return entry ?? recent.find((candidate) => displayedId && candidate.sessionId === displayedId) ?? {};
}

function findWireLog(context: InspectionContext): string | undefined {
  const { sessionDir } = findOpenConversation(context);
  return sessionDir && join(sessionDir, "agents/main/wire.jsonl");
}

// Kimi loads hooks only from the user's config, so its progress indicator marks the start of a turn, and the rest is
// read from its files. The indicator cannot mark the end: Kimi also clears it briefly during a turn, and clears it
// for the last time before it renders the answer and before it writes `turn.ended` to the wire log.
export const kimiTuiAdapter: TuiAdapter = {
  headlessArguments: ["-p", "--prompt", "-V", "--version", "-h", "--help", "acp", "export", "login", "upgrade", "web"],
  dialogs: [
    {
      description: "whether to trust this folder",
      pattern: /Trust this project\?/,
      acceptOption: /^Trust and continue/,
    },
    { description: "for permission", pattern: /Approve once/ },
  ],
  prepareLaunch: ({ args }) => ({ args, env: AGENT_VARIABLES.kimi }),
  buildResumeArguments: (args, conversation) => [
    ...["-S", conversation],
    ...removeArguments(args, ["-c", "-C", "--continue"], ["-S", "--session", "-r", "--resume"]),
  ],
  // In shell mode, the top border starts with the label "! shell mode".
  findInputBox: (view) => findBoxAroundCursor(view, /^\s*[╭╰├](?:─| ! ).*[╮╯┤]$/, /^\s*│ [>!]\s?/),
  isReady: ({ rows }) => rows.some((row) => row.includes("context:")),
  isBusy: ({ hasProgress }) => hasProgress,

  readConversationInfo(context) {
    const { sessionId, sessionDir } = findOpenConversation(context);
    if (!sessionDir) return {};
    const state = JSON.parse(readText(join(sessionDir, "state.json")) ?? "{}");
    return { conversation: sessionId, prompt: state.lastPrompt, name: state.isCustomTitle ? state.title : undefined };
  },

  readTurnEnd(context) {
    const wireLogPath = findWireLog(context);
    const last = findLastRecord<TurnRecord>(wireLogPath, TURN_RECORD);
    if (last?.type !== "turn.ended") return undefined;
    const text =
      last.reason === "completed"
        ? findLastRecord<{ event?: { part?: { text?: string } } }>(wireLogPath, TEXT_RECORD)?.event?.part?.text
        : last.error?.message;
    return { timestampMs: last.time, text: text ?? "" };
  },

  readTurnError(context) {
    const last = findLastRecord<TurnRecord>(findWireLog(context), TURN_RECORD);
    return last?.reason === "failed" ? last.error?.message || "unknown" : undefined;
  },
};
