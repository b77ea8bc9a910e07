// GitHub's rate limits. They apply per account, so their state is in the store: shared by processes, kept on restart.
import { eq, sql } from "drizzle-orm";
import type { Config } from "../../config/schema.ts";
import { throttles } from "../../db/schema/forge.ts";
import { cachePreparedQuery, type Store } from "../../db/store.ts";
import { PUBLIC_HOST, stripPort } from "../../git/hosts.ts";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
/** The fraction of a limit allowed as a burst. The rest refills evenly, so no window exceeds the limit. */
const BURST_FRACTION = 0.25;
const RESERVED_BURST_FRACTION = 1 / 3;

/** The store, and the host whose limits are meant: github.com by default. */
type HostStore = Store & { readonly host?: string };

function getThrottleName({ host = PUBLIC_HOST }: HostStore, name: string): string {
  return host === PUBLIC_HOST ? name : `${name} ${stripPort(host)}`;
}

const getThrottleQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(throttles)
    .where(eq(throttles.name, sql.placeholder("name")))
    .prepare(),
);

function getRemainingMs(store: HostStore, name: string): number {
  const row = getThrottleQuery(store).get({ name: getThrottleName(store, name) });
  const now = Date.now();
  // A `setAt` in the future means that the system clock has moved backwards, so the row is ignored.
  return !row || now < row.setAt ? 0 : Math.max(0, row.until - now);
}

function setRemainingMs(store: HostStore, name: string, ms: number): void {
  const set = { setAt: Date.now(), until: Math.round(Date.now() + ms) };
  store.db
    .insert(throttles)
    .values({ name: getThrottleName(store, name), ...set })
    .onConflictDoUpdate({ target: throttles.name, set })
    .run();
}

/** Returns the time until the rate-limit pause ends and requests may be sent again. */
export function getRateLimitPauseMs(store: HostStore): number {
  return getRemainingMs(store, "pause");
}

export function pauseRequests(store: HostStore, ms: number): void {
  store.write(() => setRemainingMs(store, "pause", Math.max(ms, getRateLimitPauseMs(store))));
}

/** Returns the rate-limit delay in ms, from `headers`. `rateLimitCount` is the number of consecutive earlier limits. */
export function computeRateLimitDelayMs(headers: Record<string, string | undefined>, rateLimitCount: number): number {
  const retryAfterMs = Number(headers["retry-after"]) * 1000;
  const untilResetMs = Number(headers["x-ratelimit-reset"]) * 1000 - (Date.parse(headers.date ?? "") || Date.now());
  const clampDelay = (ms: number): number => Math.min(Math.max(ms, 1000), HOUR_MS);
  if (retryAfterMs >= 0) return clampDelay(retryAfterMs);
  if (headers["x-ratelimit-remaining"] === "0" && !Number.isNaN(untilResetMs)) return clampDelay(untilResetMs + 1000);
  return clampDelay(MINUTE_MS * 2 ** rateLimitCount);
}

/**
 * Consumes a token for one write and returns 0, or else returns the milliseconds until a token is available.
 * A write with `isLowPriority` leaves `RESERVED_BURST_FRACTION` of each burst for the others.
 */
export function acquireWriteToken(store: HostStore, limits: Config["github"], isLowPriority = false): number {
  const burstFraction = BURST_FRACTION * (isLowPriority ? 1 - RESERVED_BURST_FRACTION : 1);
  return store.write(() => {
    // Each token bucket is stored as the time that it needs to refill completely.
    const buckets = [
      { name: "minute", limit: limits.writes_per_minute, windowMs: MINUTE_MS },
      { name: "hour", limit: limits.writes_per_hour, windowMs: HOUR_MS },
    ].map(({ name, limit, windowMs }) => {
      const refillIntervalMs = windowMs / (limit * (1 - BURST_FRACTION));
      const timeToFullMs = getRemainingMs(store, name);
      return {
        name,
        timeToFullMs: timeToFullMs + refillIntervalMs,
        delayMs: timeToFullMs - Math.max(0, limit * burstFraction - 1) * refillIntervalMs,
      };
    });
    const delayMs = Math.max(0, ...buckets.map((bucket) => Math.ceil(bucket.delayMs)));
    if (delayMs === 0) for (const { name, timeToFullMs } of buckets) setRemainingMs(store, name, timeToFullMs);
    return delayMs;
  });
}
