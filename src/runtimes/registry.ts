import type { Config } from "../config/schema.ts";
import { GitmootError } from "../platform/errors.ts";
import { claudeRuntime } from "./claude/headless.ts";
import { codexRuntime } from "./codex/headless.ts";
import { createCustomRuntime } from "./custom.ts";
import { kimiRuntime } from "./kimi/headless.ts";
import { opencodeRuntime } from "./opencode/headless.ts";
import { piRuntime } from "./pi/headless.ts";
import type { Runtime } from "./runtime.ts";
import { shellRuntime } from "./shell.ts";

export const AGENT_CLIS = ["claude", "codex", "kimi", "pi", "opencode"] as const;
export type AgentCli = (typeof AGENT_CLIS)[number];

export const BUILT_IN_RUNTIMES: Record<AgentCli | "shell", Runtime> = {
  claude: claudeRuntime,
  codex: codexRuntime,
  kimi: kimiRuntime,
  pi: piRuntime,
  opencode: opencodeRuntime,
  shell: shellRuntime,
};

export function listRuntimeNames(config: Config): string[] {
  const customNames = Object.keys(config.runtimes).filter((name) => config.runtimes[name]?.command);
  return [...new Set([...Object.keys(BUILT_IN_RUNTIMES), ...customNames])];
}

export function getRuntime(name: string, config: Config): Runtime {
  const builtIn = Object.values(BUILT_IN_RUNTIMES).find((runtime) => runtime.name === name);
  const { command, writable } = config.runtimes[name] ?? {};
  if (builtIn && command) {
    throw new GitmootError(
      `runtimes.${name}.command would replace a built-in runtime`,
      "give yours another name in config.toml",
    );
  }
  if (builtIn) return builtIn;
  if (command) return createCustomRuntime(name, command, writable);
  throw new GitmootError(`unknown runtime "${name}"`, `use one of ${listRuntimeNames(config).join(", ")}`);
}
