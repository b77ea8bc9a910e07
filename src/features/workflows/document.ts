// From a definition's text to untyped values.
import { parseYaml } from "../../platform/yaml.ts";
import type { ValidationProblem } from "./yaml-schemas.ts";

/**
 * Every scalar is read as a string, and the schema converts it: `default: 1.10` and `run: true` keep their source text.
 * Every mapping is read as a Map, because an object would reorder keys such as `2` and `1`.
 */
export function readDocument(text: string): { value: unknown } | { problems: ValidationProblem[] } {
  const parsed = parseYaml(text, { schema: "failsafe", customTags: ["null"], merge: true, mapAsMap: true });
  if ("value" in parsed) return parsed;
  return { problems: parsed.problems.map(({ line, message }) => ({ path: line ? [`line ${line}`] : [], message })) };
}
