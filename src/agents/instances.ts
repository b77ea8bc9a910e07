// Managed instances: the workers of an agent type, each with its own conversation per repo.
import { desc, eq } from "drizzle-orm";
import { findConfigEntry } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { conversations, instances } from "../db/schema/agents.ts";
import { locks } from "../db/schema/jobs.ts";
import type { Store } from "../db/store.ts";
import { generateRandomHex } from "../platform/ids.ts";

export type Instance = typeof instances.$inferSelect & { busy: boolean };

export function getInstanceLockKey(name: string): string {
  return `instance:${name}`;
}

/** Lists the instances, most recently used first. */
export function listInstances(store: Store, type?: string): Instance[] {
  const rows = store.db
    .select()
    .from(instances)
    .where(type === undefined ? undefined : eq(instances.type, type))
    .orderBy(desc(instances.usedAt))
    .all();
  const isBusy = (name: string): boolean =>
    store.db
      .select()
      .from(locks)
      .where(eq(locks.key, getInstanceLockKey(name)))
      .get() !== undefined;
  return rows.map((row) => ({ ...row, busy: isBusy(row.name) }));
}

/**
 * Returns the name of an idle instance (`preferred` first), else a new name, or undefined if `maxBusyCount` are busy.
 */
export function pickInstance(store: Store, type: string, maxBusyCount: number, preferred?: string): string | undefined {
  const all = listInstances(store, type);
  const idle = all.filter(({ busy }) => !busy);
  if (all.length - idle.length >= maxBusyCount) return undefined;
  return (idle.find(({ name }) => name === preferred) ?? idle[0])?.name ?? `${type}-bg-${generateRandomHex(8)}`;
}

export function touchInstance(store: Store, name: string, type: string): void {
  const usedAt = Date.now();
  store.db
    .insert(instances)
    .values({ name, type, usedAt })
    .onConflictDoUpdate({ target: instances.name, set: { usedAt } })
    .run();
}

/** Removes idle instances that have exceeded `idle_timeout` or whose type no longer exists. Returns their count. */
export function removeExpiredInstances(store: Store, config: Config): number {
  return store.write(() => {
    const expired = listInstances(store).filter(
      ({ busy, type, usedAt }) =>
        !busy && Date.now() - usedAt >= (findConfigEntry(config.agents, type)?.[1].idle_timeout ?? 0),
    );
    for (const { name } of expired) {
      store.db.delete(instances).where(eq(instances.name, name)).run();
      store.db.delete(conversations).where(eq(conversations.agent, name)).run();
    }
    return expired.length;
  });
}
