// The values of a run's params.
import type { Run, Scalar } from "../../db/schema/runs.ts";
import { createUsageError } from "../../platform/errors.ts";
import { isSameName, truncateText } from "../../platform/text.ts";
import type { Param } from "./definition.ts";
import { describeType, getEnvValueProblem, parseValue } from "./values.ts";

/**
 * Resolves each param from `providedValues`, then `getFallbackParam`, then its default. Throws one error that lists
 * every invalid param.
 */
export function resolveParams(
  params: readonly Param[],
  providedValues: Record<string, unknown>,
  getFallbackParam: (name: string) => unknown = () => undefined,
): Record<string, Scalar> {
  const problems: string[] = [];
  const valuesByParam = new Map<Param, unknown>();
  for (const [key, value] of Object.entries(providedValues)) {
    const param = params.find(({ name }) => name === key) ?? params.find(({ name }) => isSameName(name, key));
    if (param) valuesByParam.set(param, value);
    else if (problems.length < 10) problems.push(`unknown param ${truncateText(key, 80)}`);
  }
  const values: Record<string, Scalar> = {};
  for (const param of params) {
    const raw = valuesByParam.get(param) ?? getFallbackParam(param.name) ?? null;
    // A blank form field counts as absent, except for a string or text param that has a default.
    const canBeEmpty = param.default !== undefined && (param.type === "string" || param.type === "text");
    const isAbsent = raw === null || (typeof raw === "string" && !raw.trim() && !canBeEmpty);
    const value = isAbsent ? param.default : parseValue(param, raw);
    const invalidMessage = isAbsent ? "is required" : `must be ${describeType(param)}`;
    const problem = value === undefined ? invalidMessage : getEnvValueProblem(value);
    if (problem) problems.push(`param ${param.name} ${problem}`);
    else values[param.name] = value as Scalar;
  }
  if (problems.length === 0) return values;
  const names = params.map(({ name }) => name).join(", ");
  throw createUsageError(problems.join("; "), names ? `its params are ${names}` : "it takes no params");
}

/** A resumed run reuses the values and the results of `resumedRun`, so a param that was secret there stays secret. */
export function listSecretParamNames(params: readonly Param[], resumedRun?: Run): string[] {
  return params.flatMap(({ name, secret }) => (secret || resumedRun?.secretParams.includes(name) ? name : []));
}
