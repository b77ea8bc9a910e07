import { quoteShellWord } from "../../platform/exec.ts";
import { computeShortHash } from "../../platform/ids.ts";
import { findLastRecord, removeArguments, type TuiAdapter } from "../tui/adapter.ts";
import { isSpinner } from "../tui/view.ts";

const HOOK_EVENTS = { SessionStart: "session_start", UserPromptSubmit: "user_prompt_submit", Stop: "stop" };

/** Codex runs a hook only if it is given the hash of its normalised definition. This trusts only gitmoot's hooks. */
function buildHookSettings(command: string): string[] {
  const trusted = Object.values(HOOK_EVENTS).map((event) => {
    const definition = { event_name: event, hooks: [{ async: false, command, timeout: 600, type: "command" }] };
    const hash = computeShortHash(JSON.stringify(definition), 64);
    return `"/<session-flags>/config.toml:${event}:0:0"={trusted_hash="sha256:${hash}"}`;
  });
  const handlers = `[{hooks=[{type="command",command=${JSON.stringify(command)}}]}]`;
  return [
    ...Object.keys(HOOK_EVENTS).map((event) => `hooks.${event}=${handlers}`),
    `hooks.state={${trusted.join(",")}}`,
  ];
}

export const codexTuiAdapter: TuiAdapter = {
  headlessArguments: [
    ...["-V", "--version", "-h", "--help"],
    ...["exec", "e", "review", "login", "logout", "mcp", "plugin", "app-server", "completion", "sandbox", "apply"],
    ...["cloud", "debug", "features", "update", "help"],
  ],
  dialogs: [
    { description: "you to log in", pattern: /Choose how you want to use Codex|Sign in with ChatGPT/ },
    { description: "you to review hooks", pattern: /Hooks need review/ },
    { description: "whether to install an update", pattern: /Update available[\s\S]*Update now/ },
    {
      description: "whether to trust this folder",
      pattern: /Trust this folder\?/,
      acceptOption: /^Trust and continue/,
    },
    { description: "for permission", pattern: /Would you like to .*\?/ },
  ],

  prepareLaunch({ args, hookCommand }) {
    const settings = [
      "check_for_update_on_startup=false",
      ...buildHookSettings(hookCommand.map(quoteShellWord).join(" ")),
    ];
    // Codex's shared daemon would run commands with an earlier launch's environment, and its alternate screen has no
    // scrollback.
    const flags = ["--no-daemon", "--no-alt-screen"].filter((flag) => !args.includes(flag));
    const insertIndex = ["resume", "fork"].includes(args[0] ?? "") ? 1 : 0;
    return { args: args.toSpliced(insertIndex, 0, ...flags, ...settings.flatMap((setting) => ["-c", setting])) };
  },

  buildResumeArguments: (args, conversation) => [
    "resume",
    conversation,
    ...removeArguments(args, ["--last", "--all"], ["resume", "fork"]),
  ],

  findInputBox({ rows, cursorRow }) {
    const top = rows.slice(0, cursorRow + 1).findLastIndex((row) => /^\S/.test(row));
    const text = rows.slice(top, cursorRow + 1).join("\n");
    return /^[›!](?! \d+\. )/.test(text) ? { top, text: text.replace(/^›\s?/, "") } : undefined;
  },
  isReady: ({ title }) => title !== "",
  isBusy: ({ title }) => isSpinner(title),

  readTurnError: ({ transcript }) =>
    findLastRecord<{ payload?: { error?: { message?: string } } }>(transcript, /"type":"task_(started|complete)"/)
      ?.payload?.error?.message,
};
