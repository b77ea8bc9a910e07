import { inspect } from "node:util";

/**
 * The expected value of an assertion: a primitive; a RegExp; a predicate; an array, matched item by item;
 * or an object, whose listed keys must match.
 */
// biome-ignore lint/suspicious/noExplicitAny: a predicate may declare any type for the actual value
export type Expected = ((actual: any) => boolean) | object | string | number | boolean | null | undefined;

type Matcher = (actual: unknown) => boolean;

export function matchesExpected(actual: unknown, expected: unknown): boolean {
  if (typeof expected === "function") return expected(actual);
  if (expected instanceof RegExp) return typeof actual === "string" && expected.test(actual);
  if (typeof expected !== "object" || expected === null) return actual === expected;
  if (typeof actual !== "object" || actual === null) return false;
  if (Array.isArray(expected) && !(Array.isArray(actual) && actual.length === expected.length)) return false;
  return Object.entries(expected).every(([key, value]) =>
    matchesExpected((actual as Record<string, unknown>)[key], value),
  );
}

export function formatValue(value: unknown): string {
  return typeof value === "string" ? value : inspect(value, { depth: 6, breakLength: 100, maxStringLength: 2000 });
}

/** Makes a failure report print `matcher` as `name(parts)`. */
function labelMatcher(name: string, parts: unknown[], matcher: Matcher): Matcher {
  const text = `${name}(${parts.map((part) => inspect(part, { depth: 6 })).join(", ")})`;
  return Object.assign(matcher, { [inspect.custom]: () => text });
}

function containsPart(actual: unknown, part: Expected): boolean {
  if (Array.isArray(actual)) return actual.some((item) => matchesExpected(item, part));
  return (
    typeof actual === "string" && (typeof part === "string" ? actual.includes(part) : matchesExpected(actual, part))
  );
}

/** Matches a string that contains all of `parts`, or an array with a matching item for each. */
export function hasAll(...parts: Expected[]): Matcher {
  return labelMatcher("has", parts, (actual) => parts.every((part) => containsPart(actual, part)));
}

/** Matches a string or an array that contains none of `parts`. */
export function hasNone(...parts: Expected[]): Matcher {
  const isSearchable = (actual: unknown): boolean => typeof actual === "string" || Array.isArray(actual);
  return labelMatcher(
    "lacks",
    parts,
    (actual) => isSearchable(actual) && !parts.some((part) => containsPart(actual, part)),
  );
}

/** Matches an array that contains `parts` as a subsequence. */
export function hasInOrder(...parts: Expected[]): Matcher {
  return labelMatcher("inOrder", parts, (actual) => {
    let nextIndex = 0;
    for (const item of Array.isArray(actual) ? actual : [])
      if (nextIndex < parts.length && matchesExpected(item, parts[nextIndex])) nextIndex++;
    return nextIndex === parts.length;
  });
}
