// The validation of an agent's `gitmoot_result`.
import { type Result, resultSchema } from "../../db/result-schema.ts";
import { formatKeyPath } from "../../platform/text.ts";
import { checkDelegationSet, formatDelegationProblem } from "./delegation-set.ts";

const MAX_PROBLEMS = 100;
/** Serializing a deeper value can exhaust the stack or the memory, and SQLite rejects JSON past 1,000 levels. */
const MAX_DEPTH = 100;

export type ResultValidation = { result: Result } | { problems: string[] };

function exceedsDepth(value: unknown, maxDepth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return maxDepth === 0 || Object.values(value).some((child) => exceedsDepth(child, maxDepth - 1));
}

/** Returns a failed validation if `value` is nested too deeply to store. */
export function checkResultDepth(value: unknown): ResultValidation | undefined {
  if (!exceedsDepth(value, MAX_DEPTH)) return undefined;
  return { problems: [`the result is nested more than ${MAX_DEPTH} levels deep`] };
}

/** Validates `value`. Returns every problem at once, so that one repair turn can correct them all. */
export function parseResult(value: unknown): ResultValidation {
  const depthFailure = checkResultDepth(value);
  if (depthFailure) return depthFailure;
  const parsed = resultSchema.safeParse(value);
  const rawDelegations = (value as { delegations?: unknown } | null)?.delegations;
  const set = Array.isArray(rawDelegations) ? rawDelegations : [];
  const problems = (parsed.error?.issues ?? []).slice(0, MAX_PROBLEMS).map(({ path, message }) => {
    const [field, index, ...rest] = path;
    if (field !== "delegations" || typeof index !== "number")
      return `${formatKeyPath(path) || "gitmoot_result"} ${message}`;
    return formatDelegationProblem(set, index, `${formatKeyPath(rest)} ${message}`.trim());
  });
  problems.push(...checkDelegationSet(set).slice(0, MAX_PROBLEMS));
  return parsed.success && problems.length === 0 ? { result: parsed.data } : { problems };
}
