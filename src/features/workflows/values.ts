// The types of params and outputs, and the evaluation of `when` conditions.
import type { OutputField, Scalar, StepCondition } from "../../db/schema/runs.ts";

export const PARAM_TYPES = ["string", "text", "int", "bool", "enum"] as const;

export interface ValueType {
  type: (typeof PARAM_TYPES)[number] | OutputField["type"];
  choices?: string[];
}

/** Any value may become an environment variable, which Linux limits to 128 KiB. */
const MAX_VALUE_BYTES = 100_000;

export function formatEnvValue(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Returns the reason why `value` cannot be passed in an environment variable, or undefined if it can. */
export function getEnvValueProblem(value: unknown): string | undefined {
  const text = formatEnvValue(value);
  if (text.includes("\0")) return "must not contain a NUL character";
  return Buffer.byteLength(text) > MAX_VALUE_BYTES ? "must not be longer than 100 kB" : undefined;
}

export function describeType({ type, choices = [] }: ValueType): string {
  if (type === "enum") return `one of ${choices.map((choice) => JSON.stringify(choice)).join(", ")}`;
  const descriptions = {
    int: "a whole number",
    bool: "true or false",
    string_list: "a list of strings",
    object: "an object",
  };
  return type === "string" || type === "text" ? "a string" : descriptions[type];
}

/** Parses the user input `rawValue` as `type`. Returns undefined if it is invalid. */
export function parseValue({ type, choices = [] }: ValueType, rawValue: unknown): Scalar | undefined {
  if (typeof rawValue === "object" || rawValue === undefined) return undefined;
  const text = String(rawValue);
  if (type === "string" || type === "text") return text.replaceAll("\r\n", "\n");
  const normalized = text.trim().toLowerCase();
  if (type === "int")
    return /^[+-]?\d+$/.test(normalized) && Number.isSafeInteger(Number(normalized)) ? Number(normalized) : undefined;
  if (type === "bool")
    return /^(true|yes|on|1)$/.test(normalized) || (/^(false|no|off|0)$/.test(normalized) ? false : undefined);
  return choices.find((choice) => choice === text) ?? choices.find((choice) => choice.toLowerCase() === normalized);
}

function matchesOutputType({ type, choices = [] }: OutputField, value: unknown): boolean {
  if (type === "int") return Number.isSafeInteger(value);
  if (type === "bool") return typeof value === "boolean";
  if (type === "string_list") return Array.isArray(value) && value.every((item) => typeof item === "string");
  if (type === "object") return typeof value === "object" && value !== null && !Array.isArray(value);
  return typeof value === "string" && (type === "string" || choices.includes(value));
}

export function listOutputProblems(
  declared: Record<string, OutputField>,
  outputs: Record<string, unknown> = {},
): string[] {
  return Object.entries(declared).flatMap(([name, field]) => {
    if (!Object.hasOwn(outputs, name)) return `outputs.${name} is missing: it must be ${describeType(field)}`;
    const problem = matchesOutputType(field, outputs[name])
      ? getEnvValueProblem(outputs[name])
      : `must be ${describeType(field)}`;
    return problem ? `outputs.${name} ${problem}` : [];
  });
}

export function evaluateCondition(
  { operator, value }: Pick<StepCondition, "operator" | "value">,
  actual: unknown,
): boolean {
  if (operator === "eq" || operator === "in") return [value].flat().includes(actual as Scalar);
  if (operator === "ne") return actual !== value;
  const [left, right] = [Number(actual), Number(value)];
  return { lt: left < right, lte: left <= right, gt: left > right, gte: left >= right }[operator];
}
