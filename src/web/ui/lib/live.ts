// Fetches API data, and refetches it when the daemon's event stream reports a change.
import { useLayoutEffect, useState } from "preact/hooks";
import { sleepMs } from "../../../platform/wait.ts";
import { ApiError, buildUrlWithKey, getJson, isOffline } from "./api.ts";
import { createObservable, type Observable } from "./observable.ts";

const TOPICS = ["jobs", "sessions"] as const;
type Topic = (typeof TOPICS)[number];

const RETRY_DELAY_MS = 500;
const notifications = new EventTarget();

type ConnectionState = "live" | "lost" | "signed-out";
export const connectionState: Observable<ConnectionState> = createObservable<ConnectionState>("live");

/** Subscribes only while the tab is visible, because a browser's tabs share six connections per host. */
export function connectEventStream(): void {
  let source: EventSource | undefined;
  let retryTimer: ReturnType<typeof setTimeout> | undefined;
  function openEventSource(): void {
    source?.close();
    clearTimeout(retryTimer);
    if (document.hidden) return;
    source = new EventSource(buildUrlWithKey("stream"));
    for (const topic of TOPICS) source.addEventListener(topic, () => notifications.dispatchEvent(new Event(topic)));
    source.onopen = () => connectionState.set("live");
    source.onerror = () => {
      // `readyState` is CLOSED after an HTTP error status, and CONNECTING after a dropped connection.
      const isRejected = source?.readyState === EventSource.CLOSED;
      source?.close();
      if (isRejected) getJson("agents").catch((error) => error.status === 401 && connectionState.set("signed-out"));
      else connectionState.set("lost");
      retryTimer = setTimeout(openEventSource, isRejected ? 4 * RETRY_DELAY_MS : RETRY_DELAY_MS);
    };
  }
  document.addEventListener("visibilitychange", openEventSource);
  // Fires when another tab signs in, which changes the key.
  addEventListener("storage", openEventSource);
  openEventSource();
}

export interface LoadState<T> {
  data?: T;
  error?: ApiError;
}

interface DataOptions {
  /** Refetch after each event of this topic. */
  topic?: Topic;
  /** Refetch when this value changes. */
  version?: unknown;
  /** Also refetch at this interval, for changes that emit no event. */
  pollIntervalMs?: number;
  /** The minimum delay between two requests. */
  minIntervalMs?: number;
}

/** At most one request is in flight. Events that arrive during it are coalesced into one more request. */
export function useData<T>(
  path: string | undefined,
  { topic, version, pollIntervalMs, minIntervalMs = 0 }: DataOptions = {},
): LoadState<T> {
  const [loaded, setLoaded] = useState<LoadState<T> & { path?: string }>({});
  useLayoutEffect(() => {
    if (path === undefined) return;
    let [isStale, isLoading, isDisposed] = [false, false, false];
    async function loadData(): Promise<void> {
      isStale = true;
      if (isLoading) return;
      for (isLoading = true; isStale && !isDisposed;) {
        isStale = false;
        try {
          const data = await getJson<T>(path as string);
          if (!isDisposed) setLoaded({ path, data });
          if (minIntervalMs) await sleepMs(minIntervalMs);
        } catch (error) {
          if (error instanceof ApiError && error.status) {
            if (error.status === 401) connectionState.set("signed-out");
            if (!isDisposed) setLoaded({ path, error });
          } else {
            // While the daemon is unreachable, keeps the last data and retries.
            isStale = true;
            await sleepMs(RETRY_DELAY_MS);
          }
        }
      }
      isLoading = false;
    }
    void loadData();
    if (isOffline) return;
    if (topic) notifications.addEventListener(topic, loadData);
    const timer = pollIntervalMs ? setInterval(() => document.hidden || loadData(), pollIntervalMs) : undefined;
    return () => {
      isDisposed = true;
      clearInterval(timer);
      if (topic) notifications.removeEventListener(topic, loadData);
    };
  }, [path, topic, version, pollIntervalMs, minIntervalMs]);
  return loaded.path === path ? loaded : {};
}
