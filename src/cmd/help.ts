import { renderUsage } from "citty";
import { createUsageError, type GitmootError } from "../platform/errors.ts";
import { stripControlCharacters } from "../platform/text.ts";
import type { Command } from "./define.ts";
import { isColorEnabled } from "./output.ts";

export async function renderHelp(command: Command, path: string[]): Promise<string> {
  const usage = await renderUsage({ ...command, meta: { ...command.meta, name: path.join(" ") } });
  const examples = command.examples?.length ? `EXAMPLES\n\n${command.examples.map((e) => `  ${e}`).join("\n")}` : "";
  const homeFlagHelp = "Every command takes --home DIR (or GITMOOT_HOME): state lives in DIR/.gitmoot.";
  const text = [usage.trimEnd(), examples, homeFlagHelp].filter(Boolean).join("\n\n").replace(/ +$/gm, "");
  return isColorEnabled ? text : stripControlCharacters(text);
}

export function createUnknownCommandError(group: Command, path: string[], word: string): GitmootError {
  const names = Object.keys(group.subCommands ?? {});
  const similarNames = names.filter((name) => name.slice(0, 2) === word.slice(0, 2).toLowerCase());
  const hint = similarNames.length > 0 ? `did you mean ${similarNames.join(" or ")}? See ` : "";
  const kind = word.startsWith("-") ? "flag" : "command";
  return createUsageError(`unknown ${kind} "${word}"`, `${hint}${path.join(" ")} --help`);
}
