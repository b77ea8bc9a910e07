// Sends input to an agent: waits until it is idle, types the prompt, and verifies that it was accepted.
import { GitmootError } from "../../platform/errors.ts";
import { collapseWhitespace, stripControlCharacters, truncateText } from "../../platform/text.ts";
import { sleepMs } from "../../platform/wait.ts";
import { encodeKey, encodePaste } from "../keys.ts";
import type { AgentMonitor } from "./agent-monitor.ts";
import type { RunnerContext } from "./context.ts";

/** A TUI can treat an Enter that immediately follows a paste as part of the paste, so Enter is retried. */
const ENTER_RETRY = { intervalMs: 1500, maxAttempts: 20 };
/** The maximum delay between a command leaving the input box and the start of its turn, if it starts one. */
const COMMAND_TURN_TIMEOUT_MS = 1000;
/** The maximum wait for a program to react to one key before the next is sent. */
const KEY_DELAY_MS = 100;
/** Claude Code ignores keys for this long after a dialog opens, assuming that they were meant for the input box. */
const DIALOG_GUARD_MS = 500;

function createNeedsInputError({ recordUpdater, screen }: RunnerContext, { state }: AgentMonitor): GitmootError {
  const { id } = recordUpdater.record;
  const description = state.dialog
    ? `is asking ${state.dialog.description}`
    : "shows a screen that gitmoot does not know";
  const trustHint = state.dialog?.acceptOption && !recordUpdater.record.trust ? ", or start it with --trust" : "";
  return new GitmootError(
    `session ${id} needs input: it ${description}\n\n${screen.getText()}`,
    `answer with gitmoot session send ${id} --key KEY or gitmoot session attach ${id}${trustHint}`,
  );
}

async function waitForIdle(runner: RunnerContext, agent: AgentMonitor, disconnectSignal: AbortSignal): Promise<void> {
  const { state } = agent;
  await agent.waitUntil(() => state.status === "idle" || state.status === "needs_input", disconnectSignal);
  disconnectSignal.throwIfAborted();
  if (state.status === "needs_input") throw createNeedsInputError(runner, agent);
}

/**
 * Waits until the agent is idle, and throws if its turn failed. `previousPromptCount` is the number of prompts before
 * the caller's: an error of one of those turns is ignored.
 */
export async function waitForTurn(
  runner: RunnerContext,
  agent: AgentMonitor,
  disconnectSignal: AbortSignal,
  previousPromptCount = 0,
): Promise<void> {
  await waitForIdle(runner, agent, disconnectSignal);
  const { recordUpdater, screen } = runner;
  const error = agent.state.promptCount > previousPromptCount && recordUpdater.getTurnError(screen.getView());
  if (!error) return;
  throw new GitmootError(
    `the agent's turn ended in an error: ${truncateText(collapseWhitespace(stripControlCharacters(error)), 1000)}`,
    `gitmoot session tail ${recordUpdater.record.id}`,
  );
}

async function pressAgentKey(
  runner: RunnerContext,
  agent: AgentMonitor,
  key: string,
  disconnectSignal: AbortSignal,
): Promise<void> {
  const { state } = agent;
  const bytes = encodeKey(key, runner.screen.modes.applicationCursorKeysMode);
  if (state.status === "idle" && bytes === "\r") return submitPrompt(runner, agent, "", disconnectSignal);
  const needsInput = state.status === "needs_input";
  if (needsInput) await sleepMs(state.statusSince + DIALOG_GUARD_MS - performance.now());
  const { frameCount } = state;
  runner.pty.write(bytes);
  if (needsInput && !/^(up|down|left|right|tab|space)$/i.test(key)) {
    // Wait for the dialog to close, so that the caller's next command does not find it still open.
    await agent.waitUntil(() => state.status !== "needs_input", AbortSignal.timeout(ENTER_RETRY.intervalMs));
  } else await agent.waitUntil(() => state.frameCount !== frameCount, AbortSignal.timeout(KEY_DELAY_MS));
}

/** Sends `keys` one at a time: a program reads Esc plus the next key as an Alt chord, and a burst as a paste. */
export async function pressKeys(
  runner: RunnerContext,
  agent: AgentMonitor | undefined,
  keys: string[],
  disconnectSignal: AbortSignal,
): Promise<void> {
  for (const [index, key] of keys.entries()) {
    runner.observeInput(encodeKey(key));
    if (agent) await pressAgentKey(runner, agent, key, disconnectSignal);
    else {
      if (index > 0 && encodeKey(keys[index - 1] ?? "") === "\x1b") await sleepMs(KEY_DELAY_MS);
      runner.pty.write(encodeKey(key, runner.screen.modes.applicationCursorKeysMode));
    }
  }
}

/**
 * Appends a space if the last word could change the meaning of Enter. A TUI opens a completion menu for a word with a
 * sigil or a path separator, and reads a final backslash as a line continuation. It trims the space from the prompt.
 */
function terminateLastWord(text: string): string {
  const lastWord = text.split(/\s/).at(-1) ?? "";
  const isCommandName = lastWord === text && text.startsWith("/");
  return !isCommandName && /[$@#:/\\]|^[!?&~.]/.test(lastWord) ? `${text} ` : text;
}

async function submitPrompt(
  runner: RunnerContext,
  agent: AgentMonitor,
  text: string,
  disconnectSignal: AbortSignal,
): Promise<void> {
  const { state } = agent;
  const createAttemptSignal = (): AbortSignal =>
    AbortSignal.any([disconnectSignal, AbortSignal.timeout(ENTER_RETRY.intervalMs)]);
  const { promptCount } = state;
  const hasAcceptedPrompt = (): boolean => state.promptCount > promptCount;
  const initialInputText = state.input?.text;

  const hasInputText = (): boolean => state.input !== undefined && state.input.text !== initialInputText;
  const needsInput = (): boolean => state.status === "needs_input";

  if (text) {
    runner.writeInput(encodePaste(terminateLastWord(text), runner.screen.modes.bracketedPasteMode));
    const isPasteHandled = (): boolean => hasInputText() || needsInput();
    for (
      let attempt = 0;
      attempt < ENTER_RETRY.maxAttempts && !(await agent.waitUntil(isPasteHandled, createAttemptSignal()));
      attempt++
    )
      disconnectSignal.throwIfAborted();
  }
  const pastedInputText = state.input?.text;
  // Many of the agent's own commands, such as /name, start no turn and fire no hook: they only clear the input box.
  const isCommand = /^[/!]/.test(text || (pastedInputText ?? ""));
  const isSubmitted = (): boolean => hasAcceptedPrompt() || (isCommand && state.input?.text !== pastedInputText);

  for (let attempt = 0; attempt < ENTER_RETRY.maxAttempts; attempt++) {
    // Send Enter only to the input box, never to a dialog that has opened since the paste.
    if (needsInput()) throw createNeedsInputError(runner, agent);
    if (hasInputText() || !text) runner.pty.write("\r");
    if (await agent.waitUntil(isSubmitted, createAttemptSignal())) {
      // Some commands do start a turn. Wait for it to start, so that `waitForTurn` does not return early.
      await agent.waitUntil(() => hasAcceptedPrompt() || needsInput(), AbortSignal.timeout(COMMAND_TURN_TIMEOUT_MS));
      return;
    }
    disconnectSignal.throwIfAborted();
    if (!text) return;
  }
  throw new GitmootError(
    `the agent did not accept the prompt\n\n${runner.screen.getText()}`,
    `look with gitmoot session attach ${runner.recordUpdater.record.id}`,
  );
}

export async function sendToAgent(
  runner: RunnerContext,
  agent: AgentMonitor,
  { text, enter, wait }: { text: string; enter: boolean; wait: boolean },
  disconnectSignal: AbortSignal,
): Promise<void> {
  const submission = agent.promptQueue.then(async () => {
    await waitForIdle(runner, agent, disconnectSignal);
    const { promptCount } = agent.state;
    const paste = encodePaste(text, runner.screen.modes.bracketedPasteMode);
    runner.observeInput(enter ? `${paste}\r` : paste);
    if (enter) await submitPrompt(runner, agent, text.trim(), disconnectSignal);
    else runner.writeInput(paste);
    // Start waiting now, before the next queued prompt can start its own turn.
    return { ended: wait ? waitForTurn(runner, agent, disconnectSignal, promptCount) : undefined };
  });
  agent.promptQueue = submission.catch(() => {});
  await (await submission).ended;
}
