// Replays the order of events observed on kimi 2.11.1 and 2.12.0, with a fake clock and real session files.
import { afterEach, beforeEach, expect, test } from "bun:test";
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { STATUS_DEBOUNCE_MS, StatusMachine } from "../../src/pty/runner/status.ts";
import { kimiTuiAdapter } from "../../src/runtimes/kimi/tui.ts";

const KIMI_PID = 4242;
const originalKimiHome = process.env.KIMI_CODE_HOME;
let kimiHome = "";

beforeEach(() => {
  kimiHome = mkdtempSync(join(tmpdir(), "gm-kimi-"));
  process.env.KIMI_CODE_HOME = kimiHome;
});

afterEach(() => {
  rmSync(kimiHome, { recursive: true });
  if (originalKimiHome === undefined) delete process.env.KIMI_CODE_HOME;
  else process.env.KIMI_CODE_HOME = originalKimiHome;
});

function createView(lastRow: string, hasProgress = false) {
  return { rows: [lastRow, " ╭────╮", " │ >  │", " ╰────╯", "context: 0%"], cursorRow: 2, title: "", hasProgress };
}
const BUSY_VIEW = createView("🌑", true);
const SPINNER_VIEW = createView("🌑");

/** Creates an idle session. `showView` displays a view for `durationMs`, and returns the resulting status. */
function createKimiSession() {
  const sessionDir = join(kimiHome, "session");
  mkdirSync(join(sessionDir, "agents/main"), { recursive: true });
  mkdirSync(join(sessionDir, "presence"));
  writeFileSync(join(sessionDir, `presence/${KIMI_PID}-a.json`), "{}");
  writeFileSync(join(kimiHome, "session_index.jsonl"), `${JSON.stringify({ sessionId: "session_a", sessionDir })}\n`);
  const state = new StatusMachine(kimiTuiAdapter, {
    canAcceptDialogs: false,
    expectsInitialPrompt: false,
    readTurnEnd: (view) => kimiTuiAdapter.readTurnEnd({ view, pid: KIMI_PID }),
  });
  let now = 0;
  function showView(view, durationMs = 200) {
    const end = now + durationMs;
    while (now <= end) now += state.observeView(view, now).recheckDelayMs ?? Number.POSITIVE_INFINITY;
    now = end;
    return state.status;
  }
  const appendRecord = (record) =>
    appendFileSync(join(sessionDir, "agents/main/wire.jsonl"), `${JSON.stringify({ ...record, time: now })}\n`);
  function appendCompletedTurn(text: string) {
    appendRecord({ type: "turn.prompt" });
    appendRecord({ type: "context.append_loop_event", event: { type: "content.part", part: { type: "text", text } } });
    appendRecord({ type: "turn.ended", reason: "completed" });
  }
  expect(showView(createView("Welcome"))).toBe("idle");
  return { showView, appendRecord, appendCompletedTurn };
}

test("a turn stays open while the progress indicator is cleared and the wire log has no turn.ended", () => {
  const { showView, appendRecord } = createKimiSession();
  appendRecord({ type: "turn.prompt" });
  showView(BUSY_VIEW);
  expect(showView(SPINNER_VIEW, 1000)).toBe("working");
  const errorView = createView("Error: [provider.api_error] no such model");
  expect(showView(errorView, 1000)).toBe("working");
  appendRecord({ type: "turn.ended", reason: "failed", error: { message: "no such model" } });
  expect(showView(errorView)).toBe("idle");
  expect(kimiTuiAdapter.readTurnError({ view: errorView, pid: KIMI_PID })).toBe("no such model");
});

test("a recorded turn ends when its answer is on the screen", () => {
  const { showView, appendCompletedTurn } = createKimiSession();
  showView(BUSY_VIEW);
  appendCompletedTurn("It is **forty-two**.");
  expect(showView(SPINNER_VIEW, 500)).toBe("working");
  expect(showView(createView("● It is forty-two."))).toBe("idle");
});

test("the previous turn's turn.ended does not end the next turn", () => {
  const { showView, appendRecord, appendCompletedTurn } = createKimiSession();
  appendRecord({ type: "turn.ended", reason: "failed", error: { message: "no such model" } });
  showView(BUSY_VIEW);
  expect(showView(createView("● fine"), 1000)).toBe("working");
  appendCompletedTurn("fine");
  expect(showView(createView("● fine"))).toBe("idle");
});

test("a queued prompt's turn needs its own turn.ended", () => {
  const { showView, appendCompletedTurn } = createKimiSession();
  showView(BUSY_VIEW);
  appendCompletedTurn("first");
  expect(showView(createView("● first"), 10)).toBe("working");
  showView(BUSY_VIEW);
  expect(showView(createView("● second"), 1000)).toBe("working");
  appendCompletedTurn("second");
  expect(showView(createView("● second"))).toBe("idle");
});

test("a cancelled turn ends without an answer", () => {
  const { showView, appendRecord } = createKimiSession();
  showView(BUSY_VIEW);
  appendRecord({ type: "turn.ended", reason: "cancelled" });
  expect(showView(createView("Interrupted by user"))).toBe("idle");
});

test("a command that records no turn ends when the screen stops changing", () => {
  const { showView } = createKimiSession();
  showView(BUSY_VIEW);
  expect(showView(createView("$ ls"), STATUS_DEBOUNCE_MS.interrupt + 200)).toBe("idle");
});

test("the input box is recognized in shell mode", () => {
  const rows = [" ╭ ! shell mode ──╮", " │ ! ls           │", " ╰────────────────╯", "context: 0%"];
  expect(kimiTuiAdapter.findInputBox({ rows, cursorRow: 1, title: "", hasProgress: false })?.text).toStartWith("ls");
});
