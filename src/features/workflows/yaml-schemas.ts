// zod schemas for the collections that `readDocument` returns. An invalid collection parses as an empty one, so that
// rules can still run on the rest of the document and every problem is reported at once.
import * as z from "zod/mini";

/** The maximum size of any one list or mapping. */
const MAX_ENTRIES = 500;
export const MAX_PROBLEMS = 200;
/** The keys that a shorthand can imply: `sum: int` and `test.ok: false`. */
const SHORTHAND_KEYS = ["type", "eq"] as const;

export interface ValidationProblem {
  path: PropertyKey[];
  message: string;
}

/** `path` is relative to the value that the rule checks. */
export type ReportProblem = (path: PropertyKey[], message: string) => void;

/**
 * A check that involves several values. It runs even if some are invalid: a collection then has its declared type, but
 * a scalar may have any type, or be absent.
 */
export type ValidationRule<T> = (value: T, report: ReportProblem, hasProblems: boolean) => void;

export type JsonSchemaKeywords = z.core.JSONSchema.BaseSchema;

interface EditorHint {
  /** JSON Schema keywords to add: descriptions, and the constraints that zod cannot derive from a function. */
  keywords?: JsonSchemaKeywords;
  /** The schema to convert instead, for one whose input zod cannot convert to JSON Schema. */
  createEquivalent?: () => z.ZodMiniType;
}

/** Not zod's metadata registry, which omits `default` and `examples` from any schema that has a transform. */
export const editorHints = new WeakMap<z.core.$ZodType, EditorHint>();

export function annotateSchema<T extends z.ZodMiniType>(schema: T, keywords: JsonSchemaKeywords): T {
  const hint = editorHints.get(schema);
  editorHints.set(schema, { ...hint, keywords: { ...hint?.keywords, ...keywords } });
  return schema;
}

export function createRuleCheck<T>(rule?: ValidationRule<T>): z.core.$ZodCheck<T> {
  return z.superRefine<T>(
    (value, context) => {
      // Aliases can multiply the invalid values of a small file into millions of issues.
      context.issues.splice(MAX_PROBLEMS + 1);
      const report: ReportProblem = (path, message) => {
        if (context.issues.length <= MAX_PROBLEMS) context.addIssue({ code: "custom", path, message });
      };
      rule?.(value, report, context.issues.length > 0);
    },
    { when: () => true },
  );
}

function rejectCollection(context: z.core.ParsePayload, message: string): [] {
  context.issues.push({ code: "custom", message, input: context.value });
  return [];
}

/** Returns the entries of the mapping `value` that have string keys. A null is an empty mapping. */
function listEntries(value: unknown, context: z.core.ParsePayload): [string, unknown][] {
  if (value === null) return [];
  if (!(value instanceof Map)) return rejectCollection(context, "must be a mapping of names to values");
  if (value.size > MAX_ENTRIES) return rejectCollection(context, `has more than ${MAX_ENTRIES} entries`);
  const entries = [...value].filter(([key]) => typeof key === "string");
  // With any other issue code, the pipe would stop before it validates the remaining entries.
  if (entries.length < value.size)
    context.issues.push({ code: "unrecognized_keys", keys: [], message: "has a key that is not a name", input: {} });
  return entries;
}

/** A mapping whose keys the author chooses. Not `z.record`, which reorders numeric keys and ignores `__proto__`. */
export function createMapSchema<T>(
  keySchema: z.ZodMiniType<string, string>,
  valueSchema: z.ZodMiniType<T>,
  rule?: ValidationRule<Map<string, T>>,
): z.ZodMiniType<Map<string, T>> {
  const schema = z.pipe(
    z.transform((value: unknown, context) => new Map(listEntries(value, context))),
    z.map(keySchema, valueSchema).check(createRuleCheck(rule)),
  );
  const createEquivalent = (): z.ZodMiniType => z.record(keySchema, valueSchema);
  editorHints.set(schema, { createEquivalent, keywords: { maxProperties: MAX_ENTRIES } });
  return schema;
}

export type Fields<Shape extends z.core.$ZodShape> = z.infer<z.ZodMiniObject<Shape, z.core.$strict>>;

/** A mapping with the keys of `shape`. A key whose value is null counts as absent, unless `keepsNull` is set. */
export function createFieldsSchema<Shape extends z.core.$ZodShape>(
  shape: Shape,
  rule: ValidationRule<Fields<Shape>>,
  { keepsNull = false } = {},
): z.ZodMiniType<Fields<Shape>> {
  const isPresent = ([key, value]: [string, unknown]): boolean =>
    value !== null || keepsNull || !Object.hasOwn(shape, key);
  return z.pipe(
    z.transform((value: unknown, context): unknown =>
      Object.fromEntries(listEntries(value, context).filter(isPresent)),
    ),
    z.strictObject(shape, `unknown key; use one of ${Object.keys(shape).join(", ")}`).check(createRuleCheck(rule)),
  );
}

/** A list. A single value is shorthand for a list of that value. */
export function createListSchema<T>(itemSchema: z.ZodMiniType<T>): z.ZodMiniType<T[]> {
  const schema = z.pipe(
    z.transform((value: unknown, context): unknown[] => {
      if (!Array.isArray(value)) return [value];
      return value.length > MAX_ENTRIES ? rejectCollection(context, `has more than ${MAX_ENTRIES} entries`) : value;
    }),
    z.array(itemSchema).check(createRuleCheck()),
  );
  editorHints.set(schema, { createEquivalent: () => z.union([itemSchema, z.array(itemSchema)]) });
  return schema;
}

/** `fieldsSchema`, for which a value that is not a mapping is shorthand for `{ [key]: value }`. */
export function createShorthandSchema<T>(
  key: keyof T & (typeof SHORTHAND_KEYS)[number],
  valueSchema: z.ZodMiniType,
  fieldsSchema: z.ZodMiniType<T>,
): z.ZodMiniType<T> {
  const schema = z.pipe(
    z.transform((value: unknown): unknown => (value instanceof Map ? value : new Map([[key, value]]))),
    fieldsSchema,
  );
  editorHints.set(schema, { createEquivalent: () => z.union([valueSchema, fieldsSchema]) });
  return schema;
}

/** Returns `path` without the segments that exist only in the expansion of a shorthand in `document`. */
function getSourcePath(document: unknown, path: readonly PropertyKey[]): PropertyKey[] {
  let value = document;
  return path.filter((key) => {
    if (typeof key === "number" && Array.isArray(value)) value = value[key];
    else if (typeof key === "string" && value instanceof Map) value = value.get(key);
    else return typeof key === "string" && !SHORTHAND_KEYS.some((shorthandKey) => shorthandKey === key);
    return true;
  });
}

function flattenIssue(issue: z.core.$ZodIssue): ValidationProblem[] {
  const { path, message } = issue;
  if (issue.code === "unrecognized_keys" && issue.keys.length > 0)
    return issue.keys.map((key) => ({ path: [...path, key], message }));
  if (issue.code !== "invalid_union") return [{ path, message }];
  const lastOptionProblems = issue.errors.at(-1)?.flatMap(flattenIssue) ?? [];
  return lastOptionProblems.map((problem) => ({ ...problem, path: [...path, ...problem.path] }));
}

/**
 * Returns one problem for each unknown key, and lists these first, because a misspelled key often causes the others.
 * For a union, returns the problems of its last option.
 */
export function listProblems(document: unknown, issues: readonly z.core.$ZodIssue[]): ValidationProblem[] {
  const { unknownKey = [], other = [] } = Object.groupBy(issues, ({ code }) =>
    code === "unrecognized_keys" ? "unknownKey" : "other",
  );
  return [...unknownKey, ...other]
    .flatMap(flattenIssue)
    .map(({ path, message }) => ({ path: getSourcePath(document, path), message }));
}
