// Validation across all the delegations of one result.
import type { Delegation } from "../../db/shapes.ts";
import { truncateText } from "../../platform/text.ts";

export const MAX_WIDTH = 16;

/** A delegation whose fields have not been validated. */
type UnvalidatedDelegation = Partial<Record<keyof Delegation, unknown>> | null | undefined;

export function formatDelegationProblem(set: readonly unknown[], index: number, problem: string): string {
  const id = (set[index] as UnvalidatedDelegation)?.id;
  return `delegations[${index}] (id ${JSON.stringify(typeof id === "string" ? truncateText(id, 80) : "")}): ${problem}`;
}

/** `String` throws on an object that has its own `toString` key. */
const formatScalar = (value: unknown): string => (typeof value === "object" ? "" : String(value));

const listDependencyIds = (item: UnvalidatedDelegation): unknown[] => (Array.isArray(item?.deps) ? item.deps : []);

/** Returns the delegation that runs for `item`: the first in `set` with its `fingerprint`, else `item` itself. */
export function findDelegationByFingerprint<T extends UnvalidatedDelegation>(set: readonly T[], item: T): T {
  return item?.fingerprint ? (set.find((other) => other?.fingerprint === item.fingerprint) ?? item) : item;
}

/** Lists the siblings that `item` depends on, after deduplication by `fingerprint`. */
export function listSiblingDependencies<T extends UnvalidatedDelegation>(set: readonly T[], item: T): T[] {
  const named = set
    .filter((other) => listDependencyIds(item).includes(other?.id))
    .map((other) => findDelegationByFingerprint(set, other));
  return [...new Set(named)].filter((other) => other !== item);
}

function hasDependencyCycle(set: readonly UnvalidatedDelegation[], item: UnvalidatedDelegation): boolean {
  const reached = new Set(listSiblingDependencies(set, item));
  for (const next of reached) for (const dependency of listSiblingDependencies(set, next)) reached.add(dependency);
  return reached.has(item);
}

function listDelegationProblems(
  set: readonly UnvalidatedDelegation[],
  item: UnvalidatedDelegation,
  index: number,
): string[] {
  if (typeof item !== "object" || !item) return [];
  const problems: string[] = [];
  // Ids become paths and branch names, which some file systems compare case-insensitively.
  const getNormalizedId = (other: UnvalidatedDelegation): string => formatScalar(other?.id).toLowerCase();
  if (item.id && set.findIndex((other) => getNormalizedId(other) === getNormalizedId(item)) < index)
    problems.push("id is used twice");
  if (!item.agent === !item.ephemeral) problems.push("agent or ephemeral is required, but not both");
  for (const dep of new Set(listDependencyIds(item))) {
    if (dep === item.id) problems.push("deps names the delegation itself");
    else if (!set.some((other) => other?.id === dep))
      problems.push(`deps names ${JSON.stringify(dep)}, which is not a sibling's id`);
  }
  if (hasDependencyCycle(set, item)) problems.push("deps form a cycle");
  const voterCount = set.filter((other) => findDelegationByFingerprint(set, other) === other).length;
  const quorum = Number(formatScalar(item.quorum));
  if (formatScalar(item.synthesis_rule).toLowerCase() === "quorum" && !(quorum >= 1 && quorum <= voterCount)) {
    problems.push(`quorum must be from 1 to ${voterCount} with the quorum rule`);
  }
  return problems;
}

export function checkDelegationSet(rawDelegations: readonly unknown[]): string[] {
  // A set larger than `MAX_WIDTH` is rejected by `findExceededLimit` instead, and never runs.
  if (rawDelegations.length > MAX_WIDTH) return [];
  const set = rawDelegations as readonly UnvalidatedDelegation[];
  return set.flatMap((item, i) =>
    listDelegationProblems(set, item, i).map((problem) => formatDelegationProblem(set, i, problem)),
  );
}
