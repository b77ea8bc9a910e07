import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quoteShellWord } from "../../platform/exec.ts";
import { findBoxAroundCursor, findLastRecord, removeArguments, type TuiAdapter } from "../tui/adapter.ts";
import { AGENT_VARIABLES } from "../tui/variables.ts";
import { isSpinner } from "../tui/view.ts";

const HOOK_EVENTS = ["SessionStart", "UserPromptSubmit", "Stop", "StopFailure"];

export const claudeTuiAdapter: TuiAdapter = {
  headlessArguments: [
    ...["-p", "--print", "-v", "--version", "-h", "--help"],
    ...["auth", "config", "doctor", "install", "mcp", "plugin", "plugins", "setup-token", "update", "upgrade"],
  ],
  dialogs: [
    { description: "to run without permission checks", pattern: /running in Bypass Permissions mode/ },
    { description: "whether to use an API key", pattern: /Detected a custom API key/ },
    { description: "you to log in", pattern: /Select login method/ },
    {
      description: "whether to trust this folder",
      pattern: /Trust this folder\?|Is this a project you created/,
      acceptOption: /^Yes\b/,
    },
    { description: "for a theme", pattern: /Choose the text style/, acceptOption: /^Auto\b/ },
    {
      description: "you to read its security notes",
      pattern: /Security notes:/,
      acceptOption: /^Press Enter to continue/,
    },
    { description: "for permission", pattern: /Do you want to .*\?/ },
  ],

  // As a plugin, because a second --settings would replace the user's own.
  prepareLaunch({ args, hookCommand, dir }) {
    const plugin = join(dir, "plugin");
    const handlers = [{ hooks: [{ type: "command", command: hookCommand.map(quoteShellWord).join(" ") }] }];
    const manifest = {
      name: "gitmoot-session",
      hooks: Object.fromEntries(HOOK_EVENTS.map((event) => [event, handlers])),
    };
    mkdirSync(join(plugin, ".claude-plugin"), { recursive: true });
    writeFileSync(join(plugin, ".claude-plugin/plugin.json"), JSON.stringify(manifest));
    return { args: [`--plugin-dir=${plugin}`, ...args], env: AGENT_VARIABLES.claude };
  },

  buildResumeArguments: (args, conversation) => [
    ...["--resume", conversation],
    ...removeArguments(args, ["-c", "--continue", "--fork-session"], ["-r", "--resume", "--session-id"]),
  ],

  findInputBox: (view) => findBoxAroundCursor(view, /^─{2}.*─$/, /^[❯!]\s?/),
  isReady: (_, hasHookFired) => hasHookFired,
  isBusy: ({ title }) => isSpinner(title) && !title.startsWith("✳"),

  readConversationInfo: ({ transcript }) => ({
    name: findLastRecord<{ customTitle?: string }>(transcript, /^\{"type":"custom-title"/)?.customTitle,
  }),
};
