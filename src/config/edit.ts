import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { parse, patch } from "@decimalturn/toml-patch";
import { stringify } from "smol-toml";
import { withFileLock } from "../platform/file-lock.ts";
import { writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";
import { parseConfig, readConfigText } from "./load.ts";

/** Sets keys of `[section.name]`, keeping every comment. Nothing is written unless the result is a valid config. */
export function editConfig(home: Home, section: string, name: string, values: Record<string, unknown>): Promise<void> {
  return withFileLock(join(ensureStateDirectory(home, "run"), "config.lock"), async () => {
    const text = readConfigText(home);
    const keys = Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
    const document = parse(text);
    const existing = document[section]?.[name];
    // A new table is appended to the file. That is invalid TOML if `section` is an inline table, which is patched.
    const shouldAppend = !existing && !new RegExp(String.raw`^\s*${section}\s*=`, "m").test(text);
    if (!shouldAppend) document[section][name] = Object.assign(existing ?? {}, keys);
    const appendedText = `${text.trim() && "\n\n"}${stringify({ [section]: { [name]: keys } }).trimEnd()}\n`;
    const edited = shouldAppend
      ? text.trimEnd() + appendedText.replaceAll("\n", text.includes("\r\n") ? "\r\n" : "\n")
      : patch(text, document);
    parseConfig(edited, home.config);
    // The file may be a symlink, for example into a dotfiles repository.
    writeAtomically(existsSync(home.config) ? realpathSync(home.config) : home.config, edited);
  });
}
