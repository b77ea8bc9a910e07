import { sql } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import { caseInsensitiveText } from "../columns.ts";

/** Writes to GitHub. A sent or failed row keeps its `key`, so that the same write is never queued twice. */
export const outbox = sqliteTable(
  "outbox",
  {
    id: integer().primaryKey({ autoIncrement: true }),
    key: text().notNull(),
    /** Rows with the same ordering key are sent in `id` order. */
    orderingKey: caseInsensitiveText("lane").notNull(),
    kind: text().notNull(),
    state: text().$type<"pending" | "sent" | "failed">().notNull(),
    /** The process that sends it; null for the daemon. */
    owner: text(),
    /** Incremented before each send. If it is above 0, GitHub may already have applied the write. */
    sendCount: integer("tries").notNull().default(0),
    createdAt: integer("created_at").notNull(),
    error: text(),
    payload: text({ mode: "json" }),
  },
  (table) => [
    uniqueIndex("outbox_key").on(table.key),
    index("outbox_pending").on(table.orderingKey, table.id).where(sql`state = 'pending'`),
  ],
);

/** The rate-limit pause and the token buckets, which every process of a home shares. */
export const throttles = sqliteTable("throttles", {
  name: text().primaryKey(),
  setAt: integer("set_at").notNull(),
  until: integer().notNull(),
});

/** The polling cursor of each of a repo's comment lists. */
export const feeds = sqliteTable(
  "feeds",
  {
    repo: caseInsensitiveText().notNull(),
    source: text().$type<"issues" | "pulls">().notNull(),
    /** `repos.registeredAt` of the registration that this cursor belongs to. */
    registeredAt: integer("registered_at").notNull(),
    /** `registeredAt` on GitHub's clock. Older comments are ignored. Null until GitHub's first response. */
    baseline: integer(),
    /** The `since` parameter of the next poll, on GitHub's clock. */
    since: integer().notNull(),
    etag: text(),
    /** The newest comment's time. */
    activeAt: integer("active_at").notNull(),
  },
  (table) => [primaryKey({ columns: [table.repo, table.source] })],
);

/** The forge events that have been received. GitHub's comment ids are unique across repos and renames. */
export const inbox = sqliteTable(
  "inbox",
  {
    seq: integer().primaryKey(),
    /** `issues/ID` or `pulls/ID` for a comment, and `pull/REPO#NUMBER` for a pull request's latest state. */
    key: text().notNull(),
    repo: caseInsensitiveText().notNull(),
    pr: integer().notNull(),
    /** A `ForgeEvent`; null once it has been handled. */
    event: text({ mode: "json" }),
  },
  (table) => [
    uniqueIndex("inbox_key").on(table.key),
    index("inbox_waiting").on(table.seq).where(sql`event is not null`),
  ],
);

export type OutboxRow = typeof outbox.$inferSelect;
export type Feed = typeof feeds.$inferSelect;
