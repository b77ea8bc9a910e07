// Builders for shell agent scripts. The scripts use only builtins, so they need nothing but sh and git.
import { quoteShellWord } from "../platform/exec.ts";
import type { Decision } from "../platform/vocabulary.ts";

/** A result as an agent writes it. `decision` defaults to `approved`. */
export interface AgentResult {
  decision?: Decision;
  summary: string;
  [field: string]: unknown;
}

export function formatResultJson(result: AgentResult): string {
  return JSON.stringify({ gitmoot_result: { decision: "approved", ...result } });
}

/** Returns shell code that prints `result`. A string is used as the summary. */
export function buildResultScript(result: AgentResult | string): string {
  return `printf '%s\\n' ${quoteShellWord(formatResultJson(typeof result === "string" ? { summary: result } : result))}`;
}

/** Returns shell code that writes the prompt to `path`. */
export function buildSavePromptScript(path: string): string {
  return `printf '%s\\n' "$1" >${quoteShellWord(path)}`;
}

/** Returns a `case` statement on `$variable`. `branches` maps patterns to code: `{ "*\/continuation": …, "*": … }`. */
export function buildCaseScript(variable: string, branches: Record<string, string>): string {
  const cases = Object.entries(branches).map(([pattern, code]) => `${pattern}) ${code};;`);
  return `case "$${variable}" in ${cases.join(" ")} esac`;
}
