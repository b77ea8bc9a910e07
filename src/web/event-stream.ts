// The server-sent event stream. An event only signals a change; each subscriber then fetches the data that it displays.
import type { Context as HonoContext, MiddlewareHandler } from "hono";
import { getLastEventId } from "../app/views/jobs.ts";
import type { Store } from "../db/store.ts";
import { watchSessions } from "../pty/client/watch.ts";
import { type AccessControl, watchAuthorization } from "./access.ts";
import { getRequestMetadata } from "./request.ts";

const MIN_NOTIFY_INTERVAL_MS = 30;
const MAX_NOTIFY_INTERVAL_MS = 2000;
/** After `notificationCount` notifications in one burst, the minimum interval is `intervalMs`, to limit rendering CPU. */
const BURST_THROTTLE = { notificationCount: 15, intervalMs: 300 };
/** The notification interval is at least `readTimeMs` times this, so that the engine keeps most of the event loop. */
const READ_TIME_MULTIPLIER = 12;
/** A burst ends after this long without a change. */
const BURST_IDLE_MS = 100;
const HEARTBEAT_INTERVAL_MS = 15_000;

export interface EventStream {
  openStream(c: HonoContext): Response;
  /** Measures how long GET requests block the event loop. */
  measureReadTime: MiddlewareHandler;
}

export function createEventStream(store: Store, access: AccessControl): EventStream {
  const subscribers = new Set<(text: string) => void>();
  let stopWatching: (() => void) | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let notifiedAtMs = Number.NEGATIVE_INFINITY;
  let readTimeMs = 0;
  let burstCount = 0;

  const broadcastText = (text: string): void => {
    for (const sendText of subscribers) sendText(text);
  };
  const formatJobsEvent = (): string =>
    `event: jobs\ndata: ${JSON.stringify({ last_event_id: getLastEventId(store) })}\n\n`;
  const sessionsEvent = "event: sessions\ndata: {}\n\n";

  function notifyJobsChanged(): void {
    const minIntervalMs =
      burstCount < BURST_THROTTLE.notificationCount ? MIN_NOTIFY_INTERVAL_MS : BURST_THROTTLE.intervalMs;
    const delayMs =
      notifiedAtMs +
      Math.min(MAX_NOTIFY_INTERVAL_MS, Math.max(minIntervalMs, readTimeMs * READ_TIME_MULTIPLIER)) -
      performance.now();
    timer = delayMs > 0 ? setTimeout(notifyJobsChanged, delayMs) : undefined;
    if (timer) return;
    [notifiedAtMs, readTimeMs, burstCount] = [performance.now(), 0, burstCount + 1];
    broadcastText(formatJobsEvent());
  }

  function watchChanges(): () => void {
    let changedAtMs = 0;
    const heartbeat = setInterval(() => broadcastText(":\n\n"), HEARTBEAT_INTERVAL_MS);
    const disposers = [
      store.onChange(() => {
        if (performance.now() - changedAtMs > BURST_IDLE_MS) burstCount = 0;
        changedAtMs = performance.now();
        // Deferred, so that the work that the change triggers, such as starting the next step, runs first.
        timer ??= setTimeout(notifyJobsChanged);
      }),
      watchSessions(store.home, () => broadcastText(sessionsEvent)),
    ];
    return () => {
      clearInterval(heartbeat);
      for (const dispose of disposers) dispose();
    };
  }

  function openStream(c: HonoContext): Response {
    const headers = { "content-type": "text/event-stream" };
    // The body of a HEAD response is never read or cancelled, so its subscription would leak.
    if (c.req.method === "HEAD") return c.body(null, 200, headers);
    let unsubscribe: () => void;
    const startStream = (controller: ReadableStreamDefaultController<Uint8Array>): void => {
      const closeStream = (): void => {
        unsubscribe();
        controller.close();
      };
      // Disconnects a subscriber whose queue is full. If it reconnects, it starts from the current state.
      const sendText = (text: string): void =>
        (controller.desiredSize ?? 0) > 0 ? controller.enqueue(Buffer.from(text)) : closeStream();
      const stopChecking = watchAuthorization(access, getRequestMetadata(c), closeStream);
      unsubscribe = () => {
        stopChecking();
        subscribers.delete(sendText);
        if (subscribers.size > 0) return;
        stopWatching?.();
        stopWatching = undefined;
      };
      subscribers.add(sendText);
      stopWatching ??= watchChanges();
      sendText(`retry: 500\n${formatJobsEvent()}${sessionsEvent}`);
    };
    const body = new ReadableStream({ start: startStream, cancel: () => unsubscribe() }, { highWaterMark: 1000 });
    return c.body(body, 200, headers);
  }

  return {
    openStream,
    measureReadTime(_, next) {
      // Queries are synchronous, so they are done by the time `next` returns its promise.
      const startedAtMs = performance.now();
      const responsePromise = next();
      readTimeMs += performance.now() - startedAtMs;
      return responsePromise;
    },
  };
}
