import { sql } from "drizzle-orm";
import { index, integer, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Policy } from "../../platform/vocabulary.ts";

export const OUTPUT_TYPES = ["string", "int", "bool", "enum", "string_list", "object"] as const;
export const OPERATORS = ["eq", "ne", "lt", "lte", "gt", "gte", "in"] as const;

export type RunState = "running" | "completed" | "failed" | "cancelled";
export type Scalar = string | number | boolean;

/** `params.NAME`, or a field of a step's outputs. */
export interface ValueReference {
  from: string;
  field: string;
}

export interface StepCondition extends ValueReference {
  operator: (typeof OPERATORS)[number];
  value: Scalar | Scalar[];
}

export interface OutputField {
  type: (typeof OUTPUT_TYPES)[number];
  description?: string;
  choices?: string[];
}

/** The agent or runtime that executes an agent step, or a flat definition's route. */
export interface StepAssignee {
  agent?: string;
  runtime?: string;
  model?: string;
  effort?: string;
}

/**
 * A step with its references resolved. This is a stored format: add optional fields, never change a meaning. It is not
 * inferred from the definition schema, so that a change to the YAML format cannot change it. Times are milliseconds.
 */
export interface StepSpec extends StepAssignee {
  id: string;
  prompt?: string;
  run?: string;
  policy?: Policy;
  timeout?: number;
  silenceTimeout?: number;
  needs: string[];
  inputs: Record<string, ValueReference>;
  when: StepCondition[];
  output: Record<string, OutputField>;
  artifacts: string[];
  commits: boolean;
  /** Whether to check the runtime's CLI before sending it a prompt. */
  preflight?: boolean;
}

/** One execution of a definition. Its id is the `rootId` of its jobs. */
export const runs = sqliteTable(
  "runs",
  {
    seq: integer().primaryKey(),
    id: text().notNull(),
    definition: text().notNull(),
    /** Where the definition was found. Null for a run that an earlier release started. */
    definitionSource: text("definition_source").$type<"repo" | "home" | "built-in">(),
    flat: integer({ mode: "boolean" }).notNull(),
    /** The real path of the user's checkout. */
    checkout: text().notNull(),
    /** As in its jobs: `owner/repo` if the checkout is registered, else its path. */
    repo: text().notNull(),
    /** The checkout's branch and commit when the run started. `branch` is null for a detached HEAD. */
    branch: text(),
    sha: text().notNull(),
    state: text().$type<RunState>().notNull(),
    startedAt: integer("started_at").notNull(),
    endedAt: integer("ended_at"),
    /** The run that this one resumes. */
    resumes: text(),
    /** A message that says where the run's commits were applied. */
    note: text(),
    /** `--agent` or `--runtime`. */
    worker: text({ mode: "json" }).$type<Pick<StepAssignee, "agent" | "runtime">>().notNull(),
    params: text({ mode: "json" }).$type<Record<string, Scalar>>().notNull(),
    /** The names of the params that the definition marked `secret`. */
    secretParams: text("secret_params", { mode: "json" }).$type<string[]>().notNull().default([]),
    /** False for a run that started from a commit. It reads its definition in `checkout`, and never changes that. */
    usesCheckout: integer("uses_checkout", { mode: "boolean" }).notNull().default(true),
  },
  (table) => [
    uniqueIndex("runs_id").on(table.id),
    index("runs_checkout").on(table.checkout),
    uniqueIndex("runs_one_at_a_time").on(table.checkout).where(sql`state = 'running' and uses_checkout`),
  ],
);

/** The workflow-specific columns of a run's job. */
export const runSteps = sqliteTable(
  "run_steps",
  {
    seq: integer().primaryKey(),
    jobId: text("job_id").notNull(),
    runId: text("run_id").notNull(),
    /** The commit that it started from, if that is not the run's. */
    base: text(),
    /** The commit that it made, if any. */
    headSha: text("head"),
    /** The run whose result it reuses. */
    restoredFrom: text("restored_from"),
    spec: text({ mode: "json" }).$type<StepSpec>().notNull(),
  },
  (table) => [uniqueIndex("run_steps_job").on(table.jobId), index("run_steps_run").on(table.runId)],
);

/** Recently opened checkouts, which the dashboard lists. */
export const openedCheckouts = sqliteTable("opened_checkouts", {
  path: text().primaryKey(),
  usedAt: integer("used_at").notNull(),
});

export type Run = typeof runs.$inferSelect;
export type RunStep = typeof runSteps.$inferSelect;
