import { parseArgs } from "node:util";
import { createUsageError } from "../platform/errors.ts";
import { isSameName } from "../platform/text.ts";
import type { ArgSpec, ArgSpecs } from "./define.ts";

function listAliases(arg: ArgSpec): string[] {
  return "alias" in arg && arg.alias ? [arg.alias].flat() : [];
}

function validateEnumValue(label: string, arg: ArgSpec, value: string): string {
  if (arg.type !== "enum" || !arg.options) return value;
  const choice = arg.options.find((option) => isSameName(option, value));
  if (choice === undefined) throw createUsageError(`${label} "${value}" is not one of ${arg.options.join(", ")}`);
  return choice;
}

/** Parses `argv` strictly against `args`. citty's parser accepts unknown flags and keeps only the last of a repeated one. */
export function parseCommandLine(args: ArgSpecs, argv: string[]): Record<string, unknown> {
  const flags = new Map<string, [string, ArgSpec]>();
  for (const [name, arg] of Object.entries(args)) {
    if (arg.type !== "positional") for (const spelling of [name, ...listAliases(arg)]) flags.set(spelling, [name, arg]);
  }
  const options = Object.fromEntries(
    [...flags].map(([spelling, [, arg]]) => [
      spelling,
      { type: arg.type === "boolean" ? "boolean" : "string" } as const,
    ]),
  );
  const valuesByFlag = new Map<string, string[]>();
  const positionals: string[] = [];
  for (const token of parseArgs({ args: argv, options, strict: false, tokens: true }).tokens) {
    if (token.kind === "positional") positionals.push(token.value);
    if (token.kind !== "option") continue;
    const [name, arg] = flags.get(token.name) ?? [];
    if (!name || !arg)
      throw createUsageError(`unknown flag ${argv[token.index]} (put text that starts with a dash after --)`);
    const isValueMissing = token.value === undefined || (!token.inlineValue && /^--\w/.test(token.value));
    if (arg.type !== "boolean" && isValueMissing) throw createUsageError(`${token.rawName} needs a value`);
    if (arg.type === "boolean" && !/^(true|false)$/.test(token.value ?? "true")) {
      throw createUsageError(`${token.rawName} takes no value`);
    }
    valuesByFlag.getOrInsertComputed(name, () => []).push(token.value ?? "true");
  }

  const parsed: Record<string, unknown> = {};
  for (const [name, arg] of Object.entries(args)) {
    const isPositional = arg.type === "positional";
    const label = isPositional ? name.toUpperCase() : `--${name}`;
    const rawValues = isPositional
      ? positionals.splice(0, arg.multiple ? positionals.length : 1)
      : (valuesByFlag.get(name) ?? []);
    // An unset shell variable must not select a default. Only a list of words, such as a command, may hold an empty one.
    if (!(isPositional && arg.multiple) && rawValues.some((value) => !value.trim()))
      throw createUsageError(`${label} is empty`);
    const values = rawValues.map((value) => validateEnumValue(label, arg, value));
    const required = arg.required ?? (isPositional && arg.default === undefined);
    if (required && values.length === 0) throw createUsageError(`${label} is missing: ${arg.description}`);
    if (arg.type === "boolean") parsed[name] = values.at(-1) === "true";
    else parsed[name] = arg.multiple ? values : (values.at(-1) ?? arg.default);
  }
  if (positionals.length > 0)
    throw createUsageError(`unexpected argument "${positionals[0]}" (quote text that has spaces)`);
  return parsed;
}

export function parseIntegerFlag(flag: string, text: string, min: number, max = Number.MAX_SAFE_INTEGER): number {
  const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  throw createUsageError(`--${flag} "${text}" is not a whole number ${range}`);
}
