import { and, eq, type SQL, sql } from "drizzle-orm";
import { conversations, usageTotals } from "../db/schema/agents.ts";
import type { TokenUsage } from "../db/shapes.ts";
import type { Store } from "../db/store.ts";
import type { TurnReport } from "../runtimes/runtime.ts";

export type ConversationKey = Omit<typeof conversations.$inferSelect, "ref">;

function buildKeyCondition({ agent, repo, thread, runtime }: ConversationKey): SQL | undefined {
  const table = conversations;
  return and(eq(table.agent, agent), eq(table.repo, repo), eq(table.thread, thread), eq(table.runtime, runtime));
}

export function findConversation(store: Store, key: ConversationKey): string | undefined {
  return store.db.select().from(conversations).where(buildKeyCondition(key)).get()?.ref;
}

/** Returns the agent's most recently stored conversation, filtered by `repo` and `thread` if they are set. */
export function findLatestConversation(
  store: Store,
  { agent, runtime, repo, thread }: Pick<ConversationKey, "agent" | "runtime"> & Partial<ConversationKey>,
): typeof conversations.$inferSelect | undefined {
  const table = conversations;
  const filters = [repo ? eq(table.repo, repo) : undefined, thread ? eq(table.thread, thread) : undefined];
  const query = store.db.select().from(table);
  return query
    .where(and(eq(table.agent, agent), eq(table.runtime, runtime), ...filters))
    .orderBy(sql`rowid desc`)
    .get();
}

/** Stores `ref` as the conversation of `key`, or deletes the stored one if `ref` is undefined. */
export function saveConversation(store: Store, key: ConversationKey, ref: string | undefined): void {
  store.db.delete(conversations).where(buildKeyCondition(key)).run();
  if (ref)
    store.db
      .insert(conversations)
      .values({ ...key, ref })
      .run();
}

/**
 * Returns the token usage of one turn; some CLIs report cumulative totals per conversation. Call it in a transaction.
 */
export function computeTurnUsage(
  store: Store,
  runtime: string,
  { usage, cumulative, conversation }: Omit<TurnReport, "message">,
): TokenUsage | undefined {
  if (!usage || !cumulative?.length || !conversation) return usage;
  const key = `${runtime}:${conversation}`;
  const previousTotals = store.db.select().from(usageTotals).where(eq(usageTotals.key, key)).get()?.totals;
  const turnUsage = { ...usage };
  // A total that has decreased was reset, so its whole value belongs to this turn.
  for (const counter of cumulative)
    if (previousTotals && usage[counter] >= previousTotals[counter]) turnUsage[counter] -= previousTotals[counter];
  store.db
    .insert(usageTotals)
    .values({ key, totals: usage })
    .onConflictDoUpdate({ target: usageTotals.key, set: { totals: usage } })
    .run();
  return turnUsage;
}
