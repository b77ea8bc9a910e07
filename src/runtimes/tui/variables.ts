import type { Env } from "../../platform/exec.ts";

/** The environment variable that contains the session's id inside a session. */
export const SESSION_VARIABLE = "GITMOOT_SESSION";

/** These describe the terminal or agent that started the session, so they would be wrong inside it. */
export const TERMINAL_VARIABLES = [
  ...["COLUMNS", "LINES", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMCAP", "VTE_VERSION", "WT_SESSION"],
  ...["TMUX", "TMUX_PANE", "STY", "ZELLIJ", "KITTY_WINDOW_ID", "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"],
];

/** Set for the runner only. Without it, Bun's garbage collection timer wakes the process every second. */
export const RUNNER_VARIABLES = { BUN_GC_TIMER_DISABLE: "1" };

/** Set for an agent's TUI, to make it draw inline, report its turns and skip update checks. */
export const AGENT_VARIABLES = {
  claude: { DISABLE_AUTOUPDATER: "1", CLAUDE_CODE_DISABLE_ALTERNATE_SCREEN: "1" },
  kimi: { KIMI_CODE_NO_AUTO_UPDATE: "1", KIMI_CODE_TUI_FULL_SCREEN: "0", ConEmuANSI: "ON" },
  pi: { PI_SKIP_VERSION_CHECK: "1" },
};

/** For a process that outlives the session it was started from, such as the daemon. */
export function omitSessionVariables(env: Env): Env {
  if (!env[SESSION_VARIABLE]) return env;
  const sessionVariables = [SESSION_VARIABLE, ...Object.values(AGENT_VARIABLES).flatMap(Object.keys)];
  return Object.fromEntries(Object.entries(env).filter(([name]) => !sessionVariables.includes(name)));
}
