import { parseDurationFlag } from "../../platform/duration.ts";
import { createUsageError, describeError, GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { sendRunnerRequest, waitForExitCode } from "../../pty/client/connection.ts";
import { findSession, isSessionLive, loadSession } from "../../pty/client/sessions.ts";
import { readLastLines, waitForText } from "../../pty/client/text.ts";
import { encodeKey, KEY_HINT } from "../../pty/keys.ts";
import { MAX_TEXT_BYTES, type RunnerRequest } from "../../pty/protocol.ts";
import type { SessionRecord } from "../../pty/storage/record.ts";
import { defineCommand } from "../define.ts";
import { printLines } from "../output.ts";
import { readStdin } from "../stdin.ts";
import { sessionIdArg } from "./shared.ts";

const timeoutFlag = { type: "string", valueHint: "D", description: "Give up after this long; kills nothing" } as const;

function createTimeoutSignal(timeout: string | undefined): AbortSignal | undefined {
  return timeout === undefined ? undefined : AbortSignal.timeout(parseDurationFlag("timeout", timeout));
}

function assertAgentSession({ id, adapter }: SessionRecord): void {
  if (adapter !== "shell") return;
  throw createUsageError(
    `session ${id} is not an agent, so it has no turns`,
    `gitmoot session wait ${id} --for-text TEXT`,
  );
}

/** Creates the error for a timeout or an exit before `awaitedEvent`. Its message includes the session's screen. */
async function createWaitError(home: Home, { id, rows }: SessionRecord, awaitedEvent: string): Promise<GitmootError> {
  const screen = `\n\n${await readLastLines(home, id, rows)}`;
  const record = await loadSession(home, id);
  if (record && isSessionLive(record)) {
    return new GitmootError(
      `timed out waiting for ${awaitedEvent}; session ${id} is ${record.status}${screen}`,
      `gitmoot session attach ${id}`,
    );
  }
  const exitReason = record?.exitCode === undefined ? "its runner was killed" : `exit status ${record.exitCode}`;
  return new GitmootError(`session ${id} has ended (${exitReason})${screen}`, `gitmoot session resume ${id}`);
}

async function sendRequestOrThrow(
  home: Home,
  record: SessionRecord,
  message: RunnerRequest,
  signal?: AbortSignal,
): Promise<void> {
  const outcome = await sendRunnerRequest(home, record.id, message, signal);
  if (outcome === "done") return;
  // Ctrl-D and /exit make the program exit, so exit code 0 counts as success for keys and slash commands.
  const canEndProgram = message.type === "keys" || (message.type === "send" && /^\s*\//.test(message.text));
  if (outcome === "ended" && canEndProgram && isSessionLive(record) && (await waitForExitCode(home, record.id)) === 0)
    return;
  throw await createWaitError(home, record, "the agent");
}

export const sendToSessionCommand = defineCommand({
  description: "Type into a session. An agent is first waited for, and must take the prompt",
  examples: [
    'gitmoot session send 3fa9 "Why does the build fail?" --enter --wait',
    "gitmoot session send 3fa9 - --enter < prompt.md",
    "gitmoot session send 3fa9 --key Down Enter",
  ],
  args: {
    id: sessionIdArg,
    text: { type: "positional", multiple: true, required: false, description: "The text, - for stdin, or the keys" },
    enter: { type: "boolean", description: "Press Enter after it" },
    wait: { type: "boolean", description: "Return when the agent's turn ends" },
    key: { type: "boolean", description: `Press the keys that follow: ${KEY_HINT}` },
    timeout: timeoutFlag,
  },
  async run({ id, text: words, enter, wait, key, timeout }, home) {
    const signal = createTimeoutSignal(timeout);
    if (words.length === 0 && (key || !enter))
      throw createUsageError("TEXT is missing: pass the text to send, or --key and the keys");
    if (key) for (const word of words) encodeKey(word);
    else if (words.length > 1) throw createUsageError(`unexpected argument "${words[1]}" (quote text that has spaces)`);
    else if (wait && !enter) throw createUsageError("--wait needs --enter: without it no turn starts");
    const record = await findSession(home, id);
    if (wait) assertAgentSession(record);

    if (key) {
      await sendRequestOrThrow(home, record, { type: "keys", keys: enter ? [...words, "enter"] : words }, signal);
      if (wait) await sendRequestOrThrow(home, record, { type: "turn" }, signal);
    } else {
      const text =
        words[0] === "-" ? readStdin(MAX_TEXT_BYTES, "save it to a file, and send the file's path") : (words[0] ?? "");
      await sendRequestOrThrow(home, record, { type: "send", text, enter, wait }, signal);
    }
  },
});

function compileRegexFlag(source: string): RegExp {
  try {
    return new RegExp(source, "m");
  } catch (error) {
    throw createUsageError(`--for-regex: ${describeError(error)}`, "use --for-text for plain text");
  }
}

export const waitForSessionCommand = defineCommand({
  description: "Wait for an agent's turn to end, for some text, or for the program to exit",
  examples: [
    "gitmoot session wait 3fa9",
    'gitmoot session wait 3fa9 --for-text "listening on" --timeout 30s',
    "gitmoot session wait 3fa9 --exit",
  ],
  args: {
    id: sessionIdArg,
    "for-text": {
      type: "string",
      valueHint: "T",
      description: "Until this text appears in the output after the last submitted line",
    },
    "for-regex": { type: "string", valueHint: "R", description: "The same with a pattern; ^ and $ match at each line" },
    all: { type: "boolean", description: "Search all text since the program started, the echo of input included" },
    exit: { type: "boolean", description: "Until the program exits; prints its status" },
    timeout: timeoutFlag,
  },
  async run({ id, "for-text": text, "for-regex": source, all, exit, timeout }, home) {
    if ([text !== undefined, source !== undefined, exit].filter(Boolean).length > 1) {
      throw createUsageError("--for-text, --for-regex and --exit are mutually exclusive");
    }
    if (all && text === undefined && source === undefined)
      throw createUsageError("--all needs --for-text or --for-regex");
    const signal = createTimeoutSignal(timeout);
    const pattern = source === undefined ? undefined : compileRegexFlag(source);
    const record = await findSession(home, id);

    if (exit) {
      if ((await sendRunnerRequest(home, record.id, undefined, signal)) === "aborted")
        throw await createWaitError(home, record, "the exit");
      printLines(`exit_code: ${(await waitForExitCode(home, record.id)) ?? "unknown"}`);
    } else if (pattern || text !== undefined) {
      // Rendered lines have no trailing spaces, but `text` often does when it is a shell prompt.
      const textAtLineEnd = `${text?.trimEnd()}\n`;
      const matchesOutput = (output: string): boolean =>
        pattern?.test(output) ?? (output.includes(text ?? "") || output.includes(textAtLineEnd));
      if (!(await waitForText(home, record, matchesOutput, { signal, includesAll: all })))
        throw await createWaitError(home, record, `"${text ?? source}"`);
    } else {
      assertAgentSession(record);
      await sendRequestOrThrow(home, record, { type: "turn" }, signal);
    }
  },
});
