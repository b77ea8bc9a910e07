import { statSync } from "node:fs";
import { parse } from "smol-toml";
import { describeError, GitmootError } from "../platform/errors.ts";
import { readUserFile } from "../platform/files.ts";
import type { Home } from "../platform/home.ts";
import { formatKeyPath, isSameName } from "../platform/text.ts";
import { type Config, configSchema } from "./schema.ts";

const MAX_CONFIG_BYTES = 1 << 20;

export interface ParsedConfig {
  config: Config;
  unknownKeys: string[];
}

function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function listUnknownKeys(input: unknown, output: unknown, path: string[] = []): string[] {
  if (!isTable(input) || !isTable(output)) return [];
  return Object.keys(input).flatMap((key) =>
    Object.hasOwn(output, key)
      ? listUnknownKeys(input[key], output[key], [...path, key])
      : [formatKeyPath([...path, key])],
  );
}

export function parseConfig(text: string, file: string): ParsedConfig {
  let input: unknown;
  try {
    input = parse(text);
  } catch (error) {
    throw new GitmootError(`${file}: ${describeError(error).trim()}`, "correct that line");
  }
  const parsed = configSchema.safeParse(input);
  if (!parsed.success) {
    const problems = parsed.error.issues.map((issue) => `${formatKeyPath(issue.path)} ${issue.message}`);
    throw new GitmootError(`${file}: ${problems.join("; ")}`, "correct the value, or remove it for the default");
  }
  // Runtime names ignore case. The built-in ones are lowercase.
  for (const type of Object.values(parsed.data.agents)) {
    const customRuntime = findConfigEntry(parsed.data.runtimes, type.runtime);
    type.runtime = customRuntime?.[1].command ? customRuntime[0] : type.runtime.toLowerCase();
  }
  return { config: parsed.data, unknownKeys: listUnknownKeys(input, parsed.data) };
}

export function readConfigText(home: Home): string {
  return readUserFile(home.config, MAX_CONFIG_BYTES) ?? "";
}

const cache = new Map<string, ParsedConfig & { stamp: string }>();

/** Returns the config on disk. The file is parsed again only if its inode, mtime or size has changed. */
export function loadConfig(home: Home): ParsedConfig {
  const stat = statSync(home.config, { throwIfNoEntry: false });
  const stamp = `${stat?.ino}:${stat?.mtimeMs}:${stat?.size}`;
  const cached = cache.get(home.config);
  if (cached?.stamp === stamp) return cached;
  const parsed = { ...parseConfig(readConfigText(home), home.config), stamp };
  cache.set(home.config, parsed);
  return parsed;
}

/** Returns the entry of `table` whose key equals `name` case-insensitively, with the key as written. */
export function findConfigEntry<T>(table: Record<string, T>, name: string): [string, T] | undefined {
  return Object.entries(table).find(([key]) => isSameName(key, name));
}
