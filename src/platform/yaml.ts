// From YAML text to untyped values, with the limits that apply before a schema does.
import type { Document, DocumentOptions, ParseOptions, Scalar, SchemaOptions, ToJSOptions } from "yaml";
import { describeError } from "./errors.ts";
import yaml from "./lazy-yaml.cts";

const MAX_ALIASES = 2000;
const MAX_DEPTH = 100;

export interface YamlProblem {
  /** Starts at 1. Undefined for a problem of the whole document. */
  line: number | undefined;
  message: string;
}

/** Returns the offset at which `text` exceeds `MAX_DEPTH`. The library's time and memory grow faster than the depth. */
function findExcessiveNesting(text: string): number | undefined {
  const parser = new (yaml().Parser)();
  for (const lexeme of new (yaml().Lexer)().lex(text)) {
    Array.from(parser.next(lexeme));
    if (parser.stack.length > MAX_DEPTH) return parser.offset;
  }
  return undefined;
}

/** The library's own search for repeated keys, and for an alias's anchor, takes quadratic time. */
function checkStructure(document: Document, reportProblem: (offset: number, message: string) => void): void {
  let aliases = 0;
  yaml().visit(document, {
    Alias(_, alias) {
      if (++aliases === MAX_ALIASES) reportProblem(alias.range?.[0] ?? 0, "too many aliases");
    },
    Map(_, map) {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        const { value, range } = (key ?? {}) as Scalar;
        if (typeof value !== "string") continue;
        if (seen.has(value)) reportProblem(range?.[0] ?? 0, `the key ${value} is repeated`);
        seen.add(value);
      }
    },
  });
}

export function parseYaml(
  source: string,
  options: ParseOptions & DocumentOptions & SchemaOptions & ToJSOptions = {},
): { value: unknown } | { problems: YamlProblem[] } {
  const text = source.replace(/\r\n?/g, "\n");
  const problems: YamlProblem[] = [];
  const lineCounter = new (yaml().LineCounter)();
  const reportProblem = (offset: number, message: string): void => {
    problems.push({ line: lineCounter.linePos(offset).line, message });
  };
  try {
    const nestingOffset = findExcessiveNesting(text);
    if (nestingOffset !== undefined) {
      const line = text.slice(0, nestingOffset).split("\n").length;
      return { problems: [{ line, message: `it is nested more than ${MAX_DEPTH} levels deep` }] };
    }
    const document = yaml().parseDocument(text, { ...options, uniqueKeys: false, prettyErrors: false, lineCounter });
    for (const { pos, message } of document.errors) reportProblem(pos[0], message);
    if (problems.length === 0) checkStructure(document, reportProblem);
    if (problems.length === 0) return { value: document.toJS({ maxAliasCount: MAX_ALIASES, ...options }) };
  } catch (error) {
    problems.push({ line: undefined, message: describeError(error) });
  }
  return { problems };
}
