import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { findBoxAroundCursor, removeArguments, type TuiAdapter } from "../tui/adapter.ts";
import { AGENT_VARIABLES } from "../tui/variables.ts";
import extension from "./pi-extension.mjs" with { type: "text" };

export const piTuiAdapter: TuiAdapter = {
  headlessArguments: [
    ...["-p", "--print", "--mode", "--export", "--list-models", "-v", "--version", "-h", "--help"],
    ...["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"],
  ],
  dialogs: [
    { description: "whether to trust this folder", pattern: /Trust project folder\?/, acceptOption: /^Trust$/ },
  ],

  prepareLaunch({ args, hookCommand, dir }) {
    const path = join(dir, "gitmoot.mjs");
    writeFileSync(path, extension);
    writeFileSync(join(dir, "hook.json"), JSON.stringify(hookCommand));
    // In pi's full-screen mode, lines that scroll out of view never reach the terminal's scrollback.
    return { args: ["--extension", path, "--tui-mode", "regular", ...args], env: AGENT_VARIABLES.pi };
  },

  buildResumeArguments: (args, conversation) => [
    ...["--session-id", conversation],
    ...removeArguments(args, ["-c", "--continue", "-r", "--resume"], ["--session", "--session-id", "--fork"]),
  ],

  findInputBox: (view) => findBoxAroundCursor(view, /^─{2}.*─$/, /^/),
  isReady: (_, hasHookFired) => hasHookFired,
  isBusy: ({ rows }) => rows.some((row) => /^[─\s]*[\u2801-\u28ff] /.test(row)),
};
