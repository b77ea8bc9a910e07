// Builds a session's command line: the original or the resume command, with hooks added for this launch only.
import { basename } from "node:path";
import type { Env } from "../platform/exec.ts";
import type { Home } from "../platform/home.ts";
import { buildSelfCommand } from "../platform/self.ts";
import { claudeTuiAdapter } from "../runtimes/claude/tui.ts";
import { codexTuiAdapter } from "../runtimes/codex/tui.ts";
import { kimiTuiAdapter } from "../runtimes/kimi/tui.ts";
import { piTuiAdapter } from "../runtimes/pi/tui.ts";
import { removeArguments, type TuiAdapter } from "../runtimes/tui/adapter.ts";
import { RUNNER_VARIABLES, SESSION_VARIABLE, TERMINAL_VARIABLES } from "../runtimes/tui/variables.ts";
import { type AdapterName, getSessionDirectory, getSessionSocketPath, type SessionRecord } from "./storage/record.ts";

const ADAPTERS: Partial<Record<AdapterName, TuiAdapter>> = {
  claude: claudeTuiAdapter,
  codex: codexTuiAdapter,
  kimi: kimiTuiAdapter,
  pi: piTuiAdapter,
};

/** The delay between SIGHUP and SIGKILL. */
export const KILL_GRACE_MS = 2000;

/** Returns `shell`, the adapter without turns, for any command that does not open an agent's TUI. */
export function detectAdapterName([program = "", ...args]: string[]): AdapterName {
  const name = basename(program) as AdapterName;
  const adapter = Object.hasOwn(ADAPTERS, name) ? ADAPTERS[name] : undefined;
  if (!adapter) return "shell";
  const isHeadless = adapter.headlessArguments.some((word) =>
    word.startsWith("-") ? args.includes(word) : args[0] === word,
  );
  return isHeadless ? "shell" : name;
}

export function buildResumeCommand({ adapter, command, resume }: SessionRecord): string[] {
  const agent = ADAPTERS[adapter];
  if (!agent || !resume) return command;
  const [program = "", ...args] = resume.command;
  return [program, ...agent.buildResumeArguments(args, resume.conversation)];
}

/** Guesses whether an argument is the agent's first prompt: it contains whitespace, or it does not follow a flag. */
export function hasInitialPrompt({ command, resume }: SessionRecord): boolean {
  const args = removeArguments(command.slice(1), [], ["resume", "fork"]);
  const isPrompt = (word: string, previousWord = ""): boolean =>
    /\s/.test(word) || previousWord === "--" || !previousWord.startsWith("-");
  return !resume && args.some((word, index) => !/^[-{]/.test(word) && isPrompt(word, args[index - 1]));
}

export function prepareLaunch(home: Home, record: SessionRecord): { argv: string[]; env: Env; adapter?: TuiAdapter } {
  const adapter = ADAPTERS[record.adapter];
  const [program = "", ...args] = buildResumeCommand(record);
  const hookCommand = buildSelfCommand("session", "hook", getSessionSocketPath(home, record.id));
  const invocation = adapter?.prepareLaunch({ args, hookCommand, dir: getSessionDirectory(home, record.id) }) ?? {
    args,
  };
  const env = {
    ...process.env,
    ...Object.fromEntries([...TERMINAL_VARIABLES, ...Object.keys(RUNNER_VARIABLES)].map((name) => [name, undefined])),
    TERM: "xterm-256color",
    COLORTERM: "truecolor",
    PWD: record.cwd,
    [SESSION_VARIABLE]: record.id,
    ...invocation.env,
  };
  return { argv: [record.path ?? program, ...invocation.args], env, adapter };
}
