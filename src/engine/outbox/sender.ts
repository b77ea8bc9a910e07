// Sends the oldest pending row of each ordering key exactly once, wherever the destination or this process fails.
import { and, eq, inArray, min, sql } from "drizzle-orm";
import { type OutboxRow, outbox } from "../../db/schema/forge.ts";
import { cachePreparedQuery, isTransientSystemError } from "../../db/store.ts";
import { terminateOrphanedGit } from "../../git/orphans.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { getOwnProcessId, isProcessAlive } from "../../platform/identity.ts";
import { getBackoffMs, startRetryQueue } from "../../platform/retry-queue.ts";
import { pollUntil } from "../../platform/wait.ts";
import type { Context, EngineHost, Service } from "../context.ts";
import { defaultSender, type EffectHandler, isPending, type RateLimiter } from "./outbox.ts";

const SWEEP_INTERVAL_MS = 1000;
const MAX_CONCURRENT_SENDS = 8;
/** A foreground process stops waiting for a row after this many failures, or for a delay above this timeout. */
const MAX_DRAIN_FAILURE_COUNT = 6;
const DRAIN_TIMEOUT_MS = 180_000;

type Handler = EffectHandler<Context>;
type HeadRow = Pick<OutboxRow, "id" | "orderingKey" | "owner">;
type SendResult = { outcome: unknown } | { error: unknown };

const headRowsQuery = cachePreparedQuery((db) =>
  db
    .select({ id: outbox.id, orderingKey: outbox.orderingKey, owner: outbox.owner })
    .from(outbox)
    .where(
      inArray(
        outbox.id,
        db
          .select({ id: min(outbox.id) })
          .from(outbox)
          .where(isPending)
          .groupBy(outbox.orderingKey),
      ),
    )
    .orderBy(outbox.id)
    .prepare(),
);

const ownedKeysQuery = cachePreparedQuery((db) =>
  db
    .selectDistinct({ orderingKey: outbox.orderingKey })
    .from(outbox)
    .where(and(isPending, eq(outbox.owner, sql.placeholder("owner"))))
    .prepare(),
);

/** This process's state for one pending row. Times are on the `performance.now()` clock. */
interface Delivery {
  failureCount: number;
  needsUserAction?: boolean;
  /** The limiter that had no token for it. Such rows share one delay, and are then sent oldest first. */
  blockedBy?: RateLimiter;
  /** Until this time an earlier send may still become visible. Undefined until the row has been read. */
  resendAtMs?: number;
  /** Set before the row is closed, so that a busy store causes no second request. */
  result?: SendResult;
}

/** A daemon sends every row without a live owner. A foreground process sends its own, and those ordered before them. */
export function startSender(ctx: Context, host: EngineHost): Service {
  const handlers = ctx.features.flatMap((feature) => feature.effects ?? []);
  const processId = getOwnProcessId();
  const deliveries = new Map<number, Delivery>();
  const nextTokenTimesMs = new Map<RateLimiter | undefined, number>();
  if (host.kind === "foreground") defaultSender.owner = processId;

  const getDelivery = (id: number): Delivery => deliveries.getOrInsertComputed(id, () => ({ failureCount: 0 }));
  const updateRow = (id: number, changes: Partial<OutboxRow>): unknown =>
    ctx.db.update(outbox).set(changes).where(eq(outbox.id, id)).run();

  function listHeadRows(): HeadRow[] {
    const rows = headRowsQuery(ctx).all();
    if (host.kind === "daemon" || rows.length === 0) return rows;
    const ownedRows = ownedKeysQuery(ctx).all({ owner: processId });
    const ownedKeys = new Set(ownedRows.map(({ orderingKey }) => orderingKey.toLowerCase()));
    return rows.filter(({ orderingKey }) => ownedKeys.has(orderingKey.toLowerCase()));
  }

  function claimRow(id: number): OutboxRow | undefined {
    return ctx.write(() => {
      const row = ctx.db
        .select()
        .from(outbox)
        .where(and(eq(outbox.id, id), isPending))
        .get();
      if (!row || row.owner === processId) return row;
      if (row.owner && isProcessAlive(row.owner)) return undefined;
      updateRow(id, { owner: processId });
      return row;
    });
  }

  /** Sets `delivery.result`, or returns the delay in ms before the next try. */
  async function deliverRow(row: OutboxRow, handler: Handler, delivery: Delivery): Promise<number> {
    const rateLimiter = handler.getRateLimiter?.(ctx, row.payload);
    const getResendTimeMs = (): number =>
      handler.getResendDelayMs ? performance.now() + handler.getResendDelayMs(ctx) : 0;
    delivery.resendAtMs ??= row.sendCount > 0 ? getResendTimeMs() : 0;
    const pauseMs = rateLimiter?.getPauseMs() ?? 0;
    if (pauseMs > 0) return pauseMs;
    if (row.sendCount > 0) {
      const reconciledAtMs = performance.now();
      const outcome = await handler.reconcile(ctx, row.payload, row.key);
      if (outcome !== undefined) delivery.result = { outcome };
      if (delivery.result) return 0;
      if (reconciledAtMs < delivery.resendAtMs) return delivery.resendAtMs - performance.now();
    }
    const tokenDelayMs = ctx.write(() => {
      const delayMs = rateLimiter?.takeToken() ?? 0;
      if (delayMs === 0) updateRow(row.id, { sendCount: row.sendCount + 1 });
      return delayMs;
    });
    delivery.blockedBy = tokenDelayMs > 0 ? rateLimiter : undefined;
    if (delivery.blockedBy) {
      nextTokenTimesMs.set(rateLimiter, performance.now() + tokenDelayMs);
      return 0;
    }
    try {
      delivery.result = { outcome: await handler.send(ctx, row.payload, row.key) };
      return 0;
    } catch (error) {
      if (handler.isAmbiguousError(error)) delivery.resendAtMs = getResendTimeMs();
      throw error;
    }
  }

  function closeRow(row: OutboxRow, handler: Handler | undefined, result: SendResult): void {
    const error = "error" in result ? describeError(result.error) : null;
    ctx.write(() => {
      updateRow(row.id, { state: error === null ? "sent" : "failed", error, owner: null, payload: null });
      if ("error" in result) handler?.onFailed?.(ctx, row.payload, result.error);
      else handler?.onSent?.(ctx, row.payload, result.outcome);
    });
    deliveries.delete(row.id);
    if (error !== null) ctx.log("warn", `${row.kind} for ${row.orderingKey} failed: ${error}`);
  }

  async function processRow({ id }: HeadRow): Promise<number> {
    const row = claimRow(id);
    if (!row) {
      deliveries.delete(id);
      return SWEEP_INTERVAL_MS;
    }
    const delivery = getDelivery(id);
    const handler = handlers.find(({ kind }) => kind.name === row.kind);
    let delayMs = 0;
    try {
      if (!handler) throw new GitmootError(`this version cannot send a ${row.kind}`);
      if (row.owner && row.owner !== processId) await terminateOrphanedGit(row.owner);
      if (!delivery.result) delayMs = await deliverRow(row, handler, delivery);
    } catch (error) {
      delivery.needsUserAction = handler?.needsUserAction(error);
      if (isTransientSystemError(error) || handler?.isTransientError(error)) throw error;
      delivery.result = { error };
    }
    if (delivery.result) closeRow(row, handler, delivery.result);
    return delayMs;
  }

  const queue = startRetryQueue<HeadRow>({
    listItems: () => listHeadRows().filter(({ owner }) => !owner || owner === processId || !isProcessAlive(owner)),
    getKey: ({ id }) => id,
    getStartDelayMs: ({ id }) => (nextTokenTimesMs.get(deliveries.get(id)?.blockedBy) ?? 0) - performance.now(),
    runItem: processRow,
    handleFailure({ id, orderingKey }, error) {
      ctx.log("warn", `a write to ${orderingKey} will be tried again: ${describeError(error)}`);
      // Not the queue's count, which restarts after a try that only waited for a resend or a token.
      return getBackoffMs(++getDelivery(id).failureCount);
    },
    handleListError: (error) => ctx.log("warn", `cannot read the outbox: ${describeError(error)}`),
    maxConcurrency: MAX_CONCURRENT_SENDS,
    sweepIntervalMs: SWEEP_INTERVAL_MS,
  });
  const unsubscribe = ctx.onChange(queue.wake);

  return {
    async drain() {
      const deadlineMs = performance.now() + DRAIN_TIMEOUT_MS;
      const isStalled = ({ id }: HeadRow): boolean => {
        const state = queue.getState(id);
        // A row that the queue does not list belongs to another live process.
        if (!state) return performance.now() > deadlineMs;
        const { needsUserAction, failureCount = 0 } = deliveries.get(id) ?? {};
        const isDelayed = state.retryAtMs > performance.now() + DRAIN_TIMEOUT_MS;
        return !state.execution && (needsUserAction || failureCount >= MAX_DRAIN_FAILURE_COUNT || isDelayed);
      };
      await pollUntil(() => listHeadRows().every(isStalled), { maxIntervalMs: 20 });
      for (const { orderingKey } of listHeadRows()) {
        ctx.log("warn", `writes to ${orderingKey} are still in the outbox, for the daemon`);
      }
    },
    stop() {
      queue.stop();
      unsubscribe();
    },
  };
}
