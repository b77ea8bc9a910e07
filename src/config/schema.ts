import * as z from "zod/mini";
import { DURATION_HINT, parseDuration } from "../platform/duration.ts";
import { ACTIONS, POLICY_SETTINGS } from "../platform/vocabulary.ts";

/** A duration string such as `20m`, parsed to milliseconds. */
export const durationSchema = z.pipe(
  z
    .string(`must be ${DURATION_HINT}, in quotes`)
    .check(z.refine((text) => parseDuration(text) !== undefined, `must be ${DURATION_HINT}`)),
  z.transform((text) => parseDuration(text) ?? 0),
);

/** A schema for one of `values`, matched case-insensitively. */
export function createEnumSchema<const T extends readonly string[]>(values: T): z.ZodMiniType<T[number]> {
  return z.pipe(
    z.transform((value: unknown) => (typeof value === "string" ? value.trim().toLowerCase() : value)),
    z.enum(values, `must be one of ${values.join(", ")}`),
  ) as z.ZodMiniType<T[number]>;
}

export function createIntegerSchema(min: number, max: number): z.ZodMiniType<number> {
  const message = `must be a whole number from ${min} to ${max}`;
  return z.int(message).check(z.gte(min, message), z.lte(max, message));
}

const stringSchema = z.string("must be text in quotes");
const stringListSchema = z.array(stringSchema, 'must be a list like ["a", "b"]');
const booleanSchema = z.boolean("must be true or false");
const budgetSchema = z._default(z.number("must be a number").check(z.gte(0, "must be 0 (off) or more")), 0);
const positiveDurationSchema = durationSchema.check(z.refine((ms) => ms > 0, "must be longer than 0"));

const createTableSchema = <Shape extends z.core.$ZodLooseShape>(shape: Shape): z.ZodMiniObject<Shape> =>
  z.object(shape, "must be a [section]");
const createSectionSchema = <T extends z.ZodMiniType>(schema: T): z.ZodMiniPrefault<T> =>
  z.prefault(schema, {} as never);
const createRecordSchema = <T extends z.ZodMiniType>(
  schema: T,
): z.ZodMiniPrefault<z.ZodMiniRecord<z.ZodMiniString<string>, T>> =>
  createSectionSchema(z.record(z.string(), schema, "must be a [section]"));

export const configSchema = z.object({
  daemon: createSectionSchema(
    createTableSchema({
      poll: z.prefault(positiveDurationSchema, "2s"),
      workers: z._default(createIntegerSchema(1, 256), 4),
      port: z.optional(createIntegerSchema(0, 65_535)),
      job_timeout_default: z.prefault(positiveDurationSchema, "4h"),
      allowed_users: z.optional(stringListSchema),
      quiet_unknown: z._default(booleanSchema, false),
    }),
  ),
  github: createSectionSchema(
    createTableSchema({
      writes_per_minute: z._default(createIntegerSchema(1, 1_000_000), 80),
      writes_per_hour: z._default(createIntegerSchema(1, 60_000_000), 500),
      polls_per_minute: z._default(createIntegerSchema(1, 1_000_000), 300),
      timeout: z.prefault(positiveDurationSchema, "20s"),
      resend_after: z.prefault(durationSchema, "15s"),
      bots: z._default(stringListSchema, ["github-actions[bot]"]),
    }),
  ),
  agents: createRecordSchema(
    createTableSchema({
      runtime: stringSchema,
      template: z.optional(stringSchema),
      model: z.optional(stringSchema),
      effort: z.optional(stringSchema),
      role: z.optional(stringSchema),
      capabilities: z.optional(z.array(createEnumSchema(ACTIONS), 'must be a list like ["ask", "review"]')),
      autonomy_policy: z._default(createEnumSchema(POLICY_SETTINGS), "auto"),
      max_background: z._default(createIntegerSchema(1, 256), 1),
      idle_timeout: z.prefault(durationSchema, "20m"),
      job_timeout: z.optional(positiveDurationSchema),
    }),
  ),
  runtimes: createRecordSchema(
    createTableSchema({
      default_model: z.optional(stringSchema),
      command: z.optional(stringListSchema.check(z.minLength(1, "must name a program"))),
      writable: z.optional(stringListSchema),
    }),
  ),
  orchestrate: createSectionSchema(
    createTableSchema({
      escalation_ttl: z.prefault(positiveDurationSchema, "24h"),
      max_delegation_token_budget: budgetSchema,
      max_delegation_cost_usd: budgetSchema,
    }),
  ),
  merge_gate: createSectionSchema(
    createTableSchema({ auto_merge: z._default(booleanSchema, false), min_ci_wait: z.prefault(durationSchema, "60s") }),
  ),
  repos: createRecordSchema(
    createTableSchema({ setup: z.optional(stringSchema), confine_setup: z._default(booleanSchema, true) }),
  ),
  profiles: createRecordSchema(createTableSchema({ env: createRecordSchema(stringSchema) })),
});

/** Durations are in milliseconds. */
export type Config = z.output<typeof configSchema>;
export type AgentType = Config["agents"][string];
