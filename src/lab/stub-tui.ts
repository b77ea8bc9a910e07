// A small TUI that looks and behaves like Claude Code's: a trust prompt, an input box, a spinner and hooks.
// STUB_TUI_QUIRKS enables behaviours observed in real TUIs: `yes-first`, `slow-enter`, `survey`.
import { parseArgs } from "node:util";
import { collapseWhitespace, truncateText } from "../platform/text.ts";
import { isTrusted, StubConversation, trustCurrentDirectory } from "./stub-tui-agent.ts";

const SPINNER = ["✢", "✳", "✶", "✻", "✽"];
const FRAME_MS = 30;
const PASTE_MARKERS = { start: "\x1b[200~", end: "\x1b[201~" };
const KEY_SEQUENCES = {
  enter: "\r",
  escape: "\x1b",
  up: "\x1b[A",
  down: "\x1b[B",
  interrupt: "\x03",
  backspace: "\x7f",
};

const hasQuirk = (name: string): boolean => (process.env.STUB_TUI_QUIRKS ?? "").split(",").includes(name);
const writeOutput = (text: string): void => void process.stdout.write(text.replaceAll("\n", "\r\n"));

/** Yields each key press, and each bracketed paste as one string. */
async function* readKeys(): AsyncGenerator<string> {
  let pending = "";
  for await (const text of process.stdin.setRawMode(true).setEncoding("utf8")) {
    pending += text;
    while (pending) {
      let length = pending.startsWith("\x1b[") ? 3 : 1;
      if (pending.startsWith(PASTE_MARKERS.start)) {
        if (!pending.includes(PASTE_MARKERS.end)) break;
        length = pending.indexOf(PASTE_MARKERS.end) + PASTE_MARKERS.end.length;
      }
      yield pending.slice(0, length);
      pending = pending.slice(length);
    }
  }
}

/** The bottom rows of the screen, which are redrawn below the permanent output. */
class Footer {
  private cursorRow = 0;

  draw(rows: string[], cursorRow: number, above = ""): void {
    const formatCursorUp = (count: number): string => (count > 0 ? `\x1b[${count}A` : "");
    const fitted = rows.map((row) => truncateText(row, process.stdout.columns - 1));
    const column = `\x1b[${(fitted[cursorRow]?.length ?? 0) + 1}G`;
    writeOutput(
      `${formatCursorUp(this.cursorRow)}\r\x1b[J${above}${fitted.join("\n")}${formatCursorUp(rows.length - 1 - cursorRow)}${column}`,
    );
    this.cursorRow = cursorRow;
  }
}

async function promptForChoice(
  footer: Footer,
  keys: AsyncIterator<string>,
  question: string,
  options: string[],
): Promise<string> {
  for (let selected = 0; ;) {
    const menu = options.map((option, index) => ` ${index === selected ? "❯" : " "} ${option}`);
    footer.draw([` ${question}`, "", ...menu, "", " enter to confirm · esc to cancel"], 0);
    const { done, value: key } = await keys.next();
    if (done || key === KEY_SEQUENCES.escape) return "";
    if (key === KEY_SEQUENCES.enter) return options[selected] ?? "";
    if (key === KEY_SEQUENCES.up || key === KEY_SEQUENCES.down)
      selected = key === KEY_SEQUENCES.up ? 0 : options.length - 1;
  }
}

async function runInputLoop(
  footer: Footer,
  keys: AsyncGenerator<string>,
  conversation: StubConversation,
): Promise<void> {
  let inputText = "";
  let name = "Stub";
  let frame = 0;
  let ignoreNextEnter = false;
  let turn: AbortController | undefined;

  function drawScreen(above = ""): void {
    const rule = "─".repeat(process.stdout.columns - 1);
    const spinner = turn ? [`${SPINNER[frame % SPINNER.length]} Working… (frame ${frame++}, esc to interrupt)`] : [];
    writeOutput(`\x1b]0;${turn ? "◐" : "✳"} ${name}\x07`);
    footer.draw(
      [...spinner, rule, `❯ ${collapseWhitespace(inputText.slice(0, 500))}`, rule],
      spinner.length + 1,
      above,
    );
  }

  async function runTurn(prompt: string): Promise<void> {
    turn = new AbortController();
    drawScreen(`❯ ${prompt}\n\n`);
    const spinnerTimer = setInterval(drawScreen, FRAME_MS);
    await conversation.runHook("UserPromptSubmit", { prompt });
    conversation.appendEntry({ type: "user", text: prompt });
    const answer = await conversation.requestCompletion(turn.signal).catch(() => undefined);
    // An interrupt fires no hook.
    if (answer !== undefined) {
      conversation.appendEntry({ type: "assistant", text: answer });
      await conversation.runHook("Stop", { last_assistant_message: answer });
    }
    clearInterval(spinnerTimer);
    turn = undefined;
    drawScreen(`● ${answer ?? "Interrupted"}\n\n`);
  }

  const history = conversation
    .listMessages()
    .map(({ role, content }) => `${role === "user" ? "❯" : "●"} ${content}\n\n`);
  writeOutput("\x1b[?2004h");
  drawScreen(history.join(""));
  await conversation.runHook("SessionStart");

  for await (const key of keys) {
    if (key === KEY_SEQUENCES.interrupt || (key === KEY_SEQUENCES.enter && inputText === "/exit")) return;
    if (key === KEY_SEQUENCES.escape) turn?.abort();
    else if (key === KEY_SEQUENCES.backspace) inputText = inputText.slice(0, -1);
    else if (key.startsWith(PASTE_MARKERS.start)) {
      inputText += key.slice(PASTE_MARKERS.start.length, -PASTE_MARKERS.end.length).replaceAll("\r", "\n");
      ignoreNextEnter = hasQuirk("slow-enter");
    } else if (key >= " ") inputText += key;
    else if (key === KEY_SEQUENCES.enter && ignoreNextEnter) ignoreNextEnter = false;
    else if (key === KEY_SEQUENCES.enter && inputText && !turn) {
      const prompt = inputText.trim();
      inputText = "";
      if (prompt.startsWith("/rename ")) {
        name = prompt.slice("/rename ".length);
        conversation.appendEntry({ type: "custom-title", customTitle: name });
      } else void runTurn(prompt);
    }
    drawScreen();
  }
}

export async function runStubTui(args: string[]): Promise<number> {
  const options = { resume: { type: "string" }, "plugin-dir": { type: "string" } } as const;
  const { resume, "plugin-dir": plugin } = parseArgs({ args, options, strict: false }).values as Record<string, string>;
  const conversation = new StubConversation(resume, plugin);
  const footer = new Footer();
  const keys = readKeys();

  if (!isTrusted()) {
    const choices = ["No, exit", "Yes, I trust this folder"];
    const answer = await promptForChoice(
      footer,
      keys,
      "Trust this folder?",
      hasQuirk("yes-first") ? choices.reverse() : choices,
    );
    if (!answer.startsWith("Yes")) return 1;
    trustCurrentDirectory();
  }
  if (hasQuirk("survey"))
    await promptForChoice(footer, keys, "Share your usage with us?", ["Share everything", "Not now"]);
  await runInputLoop(footer, keys, conversation);
  return 0;
}
