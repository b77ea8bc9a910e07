import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { STATUS_DEBOUNCE_MS, StatusMachine } from "../../src/pty/runner/status.ts";
import { claudeTuiAdapter } from "../../src/runtimes/claude/tui.ts";
import { codexTuiAdapter } from "../../src/runtimes/codex/tui.ts";

const createView = (rows: string[], title = "") => ({
  rows,
  title,
  hasProgress: false,
  cursorRow: rows.findLastIndex((row) => /^\s*[❯›]/.test(row)),
});
const createInputView = (...above: string[]) => createView([...above, "─────", "❯", "─────"], "✳ Claude");
const createMenuView = (question: string, options: string[], selected: number) =>
  createView([
    question,
    ...options.map((option, i) => ` ${i === selected ? "❯" : " "} ${option}`),
    "enter to confirm · esc to cancel",
  ]);
const TRUST_DIALOG = createMenuView("Trust this folder?", ["No, exit", "Yes, I trust this folder"], 0);

/**
 * Creates a status machine with a fake clock. `showView` displays a view for `durationMs`, and returns the pressed
 * keys.
 */
function createMachine(adapter = claudeTuiAdapter, canAcceptDialogs = true) {
  const state = new StatusMachine(adapter, { canAcceptDialogs, expectsInitialPrompt: false });
  let now = 0;
  function showView(screen, durationMs = 200) {
    const keys = [];
    const end = now + durationMs;
    for (let action = { recheckDelayMs: 0 }; now + (action.recheckDelayMs ?? Number.POSITIVE_INFINITY) <= end;) {
      now += action.recheckDelayMs;
      action = state.observeView(screen, now);
      if (action.key) keys.push(action.key);
    }
    now = end;
    return keys;
  }
  return { state, showView, fireHook: (kind, text?) => state.handleHook({ kind, text }, now) };
}

function createReadyMachine() {
  const fixture = createMachine();
  fixture.fireHook("session");
  fixture.showView(createInputView());
  return fixture;
}

test("Enter is pressed only on the accepting option, at any index", async () => {
  await fc.assert(
    fc.property(
      fc.shuffledSubarray(["No, exit", "Yes, I trust this folder", "Ask later"], { minLength: 3 }),
      fc.nat(2),
      (options, first) => {
        const { showView } = createMachine();
        let selected = first;
        for (let key = ""; key !== "enter";) {
          [key] = showView(createMenuView("Trust this folder?", options, selected), STATUS_DEBOUNCE_MS.menu);
          expect(key).toBeDefined();
          selected += { up: -1, down: 1, enter: 0 }[key];
        }
        expect(options[selected]).toStartWith("Yes");
      },
    ),
    { seed: 5 },
  );
});

test("no key is sent to a menu within its debounce interval", () => {
  expect(createMachine().showView(TRUST_DIALOG, 200)).toEqual([]);
});

test("a trust dialog that never closes results in needs_input", () => {
  const { state, showView } = createMachine();
  expect(new Set(showView(TRUST_DIALOG, 120_000))).toEqual(new Set(["down"]));
  expect(state.status).toBe("needs_input");
});

test.each([
  ["trust without consent", createMachine(claudeTuiAdapter, false), TRUST_DIALOG],
  ["trust after start-up", createReadyMachine(), TRUST_DIALOG],
  [
    "an API key",
    createMachine(),
    createMenuView("Detected a custom API key in your environment", ["Yes", "No (recommended)"], 1),
  ],
  [
    "bypass",
    createMachine(),
    createMenuView("WARNING: Claude Code running in Bypass Permissions mode", ["No, exit", "Yes, I accept"], 0),
  ],
  ["an unknown menu", createMachine(), createMenuView("Try the new model?", ["Yes", "No"], 0)],
  [
    "an update",
    createMachine(codexTuiAdapter),
    createView(["Update available", "› 1. Update now (runs npm install -g)", "  2. Skip"], "app"),
  ],
])("%s needs user input", (_, { state, showView }, screen) => {
  expect(showView(screen, STATUS_DEBOUNCE_MS.key)).toEqual([]);
  expect(state.status).toBe("needs_input");
});

test("an unknown screen is never idle", () => {
  const { state, showView } = createReadyMachine();
  showView(createView(["Paste code here >"]));
  expect(state.status).toBe("working");
  showView(createView(["Paste code here >"]), STATUS_DEBOUNCE_MS.unknown);
  expect(state.status).toBe("needs_input");
});

test("prose that quotes a dialog is not one", () => {
  const { state, showView, fireHook } = createMachine();
  fireHook("session");
  expect(showView(createInputView(...TRUST_DIALOG.rows), STATUS_DEBOUNCE_MS.key)).toEqual([]);
  expect(state.status).toBe("idle");
});

test("a turn ends when its answer is on the screen, not when its hook fires", () => {
  const { state, showView, fireHook } = createReadyMachine();
  fireHook("prompt");
  fireHook("stop", "It is **forty-two**.");
  showView(createInputView("It is"));
  expect(state.status).toBe("working");
  showView(createInputView("It is forty-", "two."));
  expect(state.status).toBe("idle");
});

test("an interrupted turn ends without a hook, and a busy one does not", () => {
  const { state, showView, fireHook } = createReadyMachine();
  fireHook("prompt");
  showView({ ...createInputView(), title: "◐ Claude" }, 60_000);
  expect(state.status).toBe("working");
  showView(createInputView("Interrupted"), STATUS_DEBOUNCE_MS.interrupt + 200);
  expect(state.status).toBe("idle");
});

test("with hooks disabled, readiness and turns are detected from the screen", () => {
  const { state, showView } = createMachine();
  showView(createInputView());
  expect(state.status).toBe("starting");
  showView(createInputView(), STATUS_DEBOUNCE_MS.unknown);
  expect(state.status).toBe("idle");
  showView({ ...createInputView(), title: "◐ Claude" });
  expect(state).toMatchObject({ status: "working", promptCount: 1 });
});

test("a menu without a selection is entered with the arrow key of its accepting option", () => {
  const { showView } = createMachine();
  const options = ["No, exit", "Yes, I trust this folder"];
  const unselectedView = createView(["Trust this folder?", ` ↑ ${options[0]}`, ` ↓ ${options[1]}`, "↑/↓ to choose"]);
  expect(showView(unselectedView, 1000)[0]).toBe("down");
  expect(showView(createMenuView("Trust this folder?", options, 1), 1000)[0]).toBe("enter");
});
