import { integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Action, PolicySetting } from "../../platform/vocabulary.ts";
import { caseInsensitiveText } from "../columns.ts";
import type { TokenUsage } from "../shapes.ts";

export const repos = sqliteTable("repos", {
  /** `owner/repo` */
  name: caseInsensitiveText().primaryKey(),
  /** The user's checkout. */
  path: text().notNull(),
  enabled: integer({ mode: "boolean" }).notNull().default(true),
  registeredAt: integer("registered_at").notNull(),
});

export const agents = sqliteTable("agents", {
  name: caseInsensitiveText().primaryKey(),
  runtime: text().notNull(),
  role: text().notNull(),
  /** A shell agent's command, or a conversation that belongs to `sessionRepo`. */
  session: text(),
  sessionRepo: caseInsensitiveText("session_repo"),
  template: text(),
  model: text(),
  effort: text(),
  policy: text().$type<PolicySetting>().notNull(),
  capabilities: text({ mode: "json" }).$type<Action[]>().notNull(),
  passEnv: text("pass_env", { mode: "json" }).$type<string[]>().notNull(),
  repos: text({ mode: "json" }).$type<string[]>().notNull(),
});

/** The managed instances of agent types. */
export const instances = sqliteTable("instances", {
  name: caseInsensitiveText().primaryKey(),
  type: caseInsensitiveText().notNull(),
  usedAt: integer("used_at").notNull(),
});

/** Conversations that gitmoot started for jobs, as opposed to those that a user registered. */
export const conversations = sqliteTable(
  "conversations",
  {
    agent: caseInsensitiveText().notNull(),
    repo: caseInsensitiveText().notNull(),
    thread: text().notNull(),
    runtime: text().notNull(),
    ref: text().notNull(),
  },
  (table) => [primaryKey({ columns: [table.agent, table.repo, table.thread, table.runtime] })],
);

/** The last usage totals that a CLI reported for a conversation, for CLIs that report cumulative usage. */
export const usageTotals = sqliteTable("meters", {
  key: text().primaryKey(),
  totals: text({ mode: "json" }).$type<TokenUsage>().notNull(),
});

export type Repo = typeof repos.$inferSelect;
export type Agent = typeof agents.$inferSelect;
