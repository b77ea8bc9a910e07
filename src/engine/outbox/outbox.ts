// An external write is first a row, committed with the change that requires it. `sender.ts` sends the rows.
import { eq, ne, sql } from "drizzle-orm";
import { type OutboxRow, outbox } from "../../db/schema/forge.ts";
import type { Store } from "../../db/store.ts";

/** Identifies one kind of write. Code that queues it imports this alone, and `EffectHandler` implements it. */
export interface EffectKind<Payload> {
  /** Stored with each row. */
  readonly name: string;
  /** Never set: it carries the payload's type. */
  readonly payloadType?: Payload;
}

export interface Effect<Payload> {
  /** The idempotency key: a second effect with the same key is dropped. */
  key: string;
  /** Effects with the same ordering key are sent in order, one at a time. */
  orderingKey: string;
  /** Stored as JSON. */
  payload: Payload;
  /** The process that sends it, usually the job's owner; null for the daemon. Defaults to `defaultSender.owner`. */
  owner?: string | null;
}

export interface RateLimiter {
  /** Returns the time in ms until the destination accepts any request. */
  getPauseMs(): number;
  /** Takes the token for one write and returns 0, or returns the time in ms until there is one. Runs in a transaction. */
  takeToken(): number;
}

/** How the sender treats the limits and errors of one destination. */
export interface DeliveryPolicy<Ctx, Payload = unknown> {
  /** Must return the same object for all writes that share one limit. */
  getRateLimiter?(ctx: Ctx, payload: Payload): RateLimiter;
  /** Whether to retry after `error`. Any other error fails the row. */
  isTransientError(error: unknown): boolean;
  /** Whether the destination may have applied the write although `send` threw `error`. */
  isAmbiguousError(error: unknown): boolean;
  /** Whether the transient `error` lasts until a person acts, so that a foreground command does not wait for it. */
  needsUserAction(error: unknown): boolean;
}

/**
 * Sends one kind of write. `Outcome` is the destination's response, and is never undefined.
 *
 *     const handler: EffectHandler<Context, { pr: number }, true> = {
 *       ...policy,
 *       kind: CLOSE_PULL,
 *       send: (ctx, { pr }) => closePull(ctx, pr),
 *       reconcile: async (ctx, { pr }) => (await isClosed(ctx, pr)) || undefined,
 *     };
 */
export interface EffectHandler<Ctx, Payload = unknown, Outcome = unknown> extends DeliveryPolicy<Ctx, Payload> {
  kind: EffectKind<Payload>;
  /** For a write that is not idempotent: returns how long in ms an ambiguous send may take to become visible. */
  getResendDelayMs?(ctx: Ctx): number;
  send(ctx: Ctx, payload: Payload, key: string): Promise<Outcome>;
  /** Called before every send but the first. Returns the outcome if an earlier send was applied. */
  reconcile(ctx: Ctx, payload: Payload, key: string): Promise<Outcome | undefined>;
  /** Runs in the transaction that closes the row. */
  onSent?(ctx: Ctx, payload: Payload, outcome: Outcome): void;
  /** Runs in the transaction that closes the row. Later rows with its ordering key are still sent. */
  onFailed?(ctx: Ctx, payload: Payload, error: unknown): void;
}

/** `owner` is this process while it runs a foreground engine. */
export const defaultSender: { owner: string | null } = { owner: null };

/** A literal, because SQLite uses a partial index only when it can see the value. */
export const isPending = sql`${outbox.state} = 'pending'`;

function insertEffect(store: Store, row: Omit<typeof outbox.$inferInsert, "createdAt">): boolean {
  const insert = store.db
    .insert(outbox)
    .values({ ...row, createdAt: Date.now() })
    .onConflictDoNothing();
  return store.write(() => Number(insert.run().changes) > 0);
}

/** Some feature must list a handler for `kind` in its `effects`. Returns false if `effect.key` was already used. */
export function queueEffect<Payload>(
  store: Store,
  kind: EffectKind<Payload>,
  effect: Effect<NoInfer<Payload>>,
): boolean {
  const { owner = defaultSender.owner } = effect;
  return insertEffect(store, { ...effect, kind: kind.name, owner, state: "pending" });
}

/** Records a write that another store has sent, so that this one drops an effect with the same `key`. */
export function recordSentEffect(store: Store, kind: EffectKind<unknown>, key: string, orderingKey: string): void {
  insertEffect(store, { kind: kind.name, key, orderingKey, state: "sent" });
}

export function hasEffect(store: Store, key: string): boolean {
  return store.db.select({ id: outbox.id }).from(outbox).where(eq(outbox.key, key)).get() !== undefined;
}

/** Returns the rows that are pending or have failed. */
export function listUnsentEffects(store: Store): OutboxRow[] {
  return store.db.select().from(outbox).where(ne(outbox.state, "sent")).all();
}
