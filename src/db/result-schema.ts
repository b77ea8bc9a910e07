// An agent's `gitmoot_result`. This is a stored format: add optional fields, never change a meaning.
// Only code that parses a result imports this file; other code gets the types from shapes.ts, and loads no schema.
import * as z from "zod/mini";
import { createEnumSchema, createIntegerSchema } from "../config/schema.ts";
import { DURATION_HINT, parseDuration } from "../platform/duration.ts";
import { ACTIONS, DECISIONS, NAME_HINT, NAME_PATTERN, POLICY_SETTINGS } from "../platform/vocabulary.ts";

const stringSchema = z.string("must be a string");
const nonBlankStringSchema = z
  .string("is required, as a string")
  .check(z.refine((value) => value.trim() !== "", "must not be blank"));
const createListSchema = <T extends z.ZodMiniType>(item: T): z.ZodMiniArray<T> => z.array(item, "must be a list");

/** Models write `null` or `""` for a field that they mean to leave out. */
function createOptionalSchema<T>(schema: z.ZodMiniType<T>): z.ZodMiniOptional<z.ZodMiniType<T | undefined>> {
  const emptyToUndefined = z.transform((value: unknown): unknown =>
    value === null || value === "" ? undefined : value,
  );
  return z.optional(z.pipe(emptyToUndefined, z.optional(schema)));
}

const ephemeralSchema = z.looseObject(
  {
    runtime: nonBlankStringSchema.check(
      z.toLowerCase(),
      z.refine((name) => name !== "shell", "must be an agent CLI, not shell"),
    ),
    model: createOptionalSchema(stringSchema),
    effort: createOptionalSchema(stringSchema),
    template: createOptionalSchema(stringSchema),
    role: createOptionalSchema(stringSchema),
    capabilities: createOptionalSchema(createListSchema(createEnumSchema(ACTIONS))),
    autonomy_policy: createOptionalSchema(createEnumSchema(POLICY_SETTINGS)),
  },
  "must be an object",
);

const delegationSchema = z.looseObject(
  {
    id: z.string("is required, as a string").check(z.regex(NAME_PATTERN, `must be ${NAME_HINT}`)),
    action: createEnumSchema(ACTIONS),
    prompt: nonBlankStringSchema,
    agent: createOptionalSchema(stringSchema),
    ephemeral: createOptionalSchema(ephemeralSchema),
    deps: createOptionalSchema(createListSchema(stringSchema)),
    failure_policy: createOptionalSchema(createEnumSchema(["block_parent", "continue", "escalate", "escalate_human"])),
    synthesis_rule: createOptionalSchema(createEnumSchema(["summary", "vote", "quorum", "verify"])),
    quorum: createOptionalSchema(createIntegerSchema(0, 64)),
    retry: createOptionalSchema(createIntegerSchema(0, 10)),
    timeout: createOptionalSchema(
      stringSchema.check(z.refine((value) => Boolean(parseDuration(value)), `must be ${DURATION_HINT}`)),
    ),
    model: createOptionalSchema(stringSchema),
    effort: createOptionalSchema(stringSchema),
    fingerprint: createOptionalSchema(stringSchema),
    artifacts: createOptionalSchema(
      z.union([z.boolean(), createListSchema(stringSchema)], "must be true or a list of names"),
    ),
  },
  "must be an object",
);

const questionSchema = z.looseObject(
  {
    id: nonBlankStringSchema,
    prompt: nonBlankStringSchema,
    choices: createOptionalSchema(createListSchema(stringSchema)),
  },
  "must be an object",
);

export const resultSchema = z.looseObject(
  {
    decision: createEnumSchema(DECISIONS),
    summary: nonBlankStringSchema,
    findings: createOptionalSchema(
      z.transform((value: unknown): unknown[] => (Array.isArray(value) ? value : [value])),
    ),
    changes_made: createOptionalSchema(createListSchema(stringSchema)),
    tests_run: createOptionalSchema(createListSchema(stringSchema)),
    needs: createOptionalSchema(createListSchema(stringSchema)),
    delegations: createOptionalSchema(createListSchema(delegationSchema)),
    artifact_body: createOptionalSchema(stringSchema),
    human_questions: createOptionalSchema(createListSchema(questionSchema)),
    outputs: createOptionalSchema(z.record(z.string(), z.unknown(), "must be an object")),
  },
  "must be an object",
);

/** Unknown keys are kept at run time, but omitted from the types, so that a misspelled key fails to compile. */
type KnownKeys<T> = T extends (infer Item)[]
  ? KnownKeys<Item>[]
  : T extends object
    ? Record<string, unknown> extends Required<T>
      ? T
      : { [Key in keyof T as string extends Key ? never : Key]: KnownKeys<T[Key]> }
    : T;

export type Result = KnownKeys<z.infer<typeof resultSchema>>;
export type Delegation = KnownKeys<z.infer<typeof delegationSchema>>;
export type EphemeralWorker = KnownKeys<z.infer<typeof ephemeralSchema>>;
export type Question = KnownKeys<z.infer<typeof questionSchema>>;
