// The client of the daemon's control socket. The protocol is one JSON request per line.
import type { Store } from "../db/store.ts";
import { GitmootError } from "../platform/errors.ts";
import { getSocketPath, type Home } from "../platform/home.ts";
import { connectLineSocket, type LineSocket } from "../platform/line-socket.ts";

/** The daemon's command-line flags. They override the config. `poll` is in milliseconds. */
export interface DaemonFlags {
  /** Null undoes an earlier value. */
  repo?: string | null;
  poll?: number;
  workers?: number;
  port?: number;
  watchIssues?: boolean;
}

export interface DaemonStatus {
  pid: number;
  version: string;
  flags: DaemonFlags;
  workers: number;
  poll: number;
  running: number;
  /** The base URL of the dashboard and the HTTP API. */
  url?: string;
}

export type ControlRequest =
  /** Notifies the daemon of a commit to the store. It has no response. */
  | { op: "poke" }
  /** Subscribes to commits: the daemon sends an empty line after each one. */
  | { op: "watch" }
  | { op: "status" | "stop" }
  | { op: "configure"; flags: DaemonFlags };

export type ControlResponse = DaemonStatus | { error: string; next?: string };

const RESPONSE_TIMEOUT_MS = 30_000;
/** While no daemon is listening, a watcher reconnects and rereads the store at this interval. */
const RECONNECT_INTERVAL_MS = 100;

export function getControlSocketPath(home: Home): string {
  return getSocketPath(home, "server");
}

/** Returns the daemon's response to `request`, or undefined if no daemon is listening. */
export async function sendDaemonRequest(
  home: Home,
  request: ControlRequest,
  timeoutMs = RESPONSE_TIMEOUT_MS,
): Promise<DaemonStatus | undefined> {
  const { promise, resolve, reject } = Promise.withResolvers<string | undefined>();
  const socket = await connectLineSocket(getControlSocketPath(home), resolve);
  if (!socket) return undefined;
  const timer = setTimeout(
    () =>
      reject(
        new GitmootError(
          `daemon request ${request.op} timed out after ${timeoutMs} ms`,
          "gitmoot daemon restart is safe",
        ),
      ),
    timeoutMs,
  );
  socket.send(JSON.stringify(request));
  const line = await promise.finally(() => {
    clearTimeout(timer);
    socket.close();
  });
  const response: ControlResponse | undefined = line ? JSON.parse(line) : undefined;
  if (response && "error" in response) throw new GitmootError(response.error, response.next);
  return response;
}

/** Notifies the daemon of a commit to the store. Returns whether a daemon is listening. */
export async function notifyDaemon(home: Home): Promise<boolean> {
  const socket = await connectLineSocket(getControlSocketPath(home), () => {});
  socket?.send(JSON.stringify({ op: "poke" }));
  socket?.close();
  return socket !== undefined;
}

/**
 * Makes `store.onChange` fire for other processes' commits, and notifies the daemon of this process's commits. Returns
 * a function that disconnects.
 */
async function subscribeToDaemon(store: Store): Promise<() => void> {
  let socket: LineSocket | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isSubscribed = true;
  async function connectSocket(): Promise<void> {
    const scheduleReconnect = (): void => {
      socket = undefined;
      clearTimeout(timer);
      if (isSubscribed) timer = setTimeout(connectSocket, RECONNECT_INTERVAL_MS);
    };
    socket = await connectLineSocket(getControlSocketPath(store.home), (line) =>
      line === undefined ? scheduleReconnect() : store.notifyExternalChange(),
    );
    if (socket) socket.send(JSON.stringify({ op: "watch" }));
    else scheduleReconnect();
    store.notifyExternalChange();
  }
  await connectSocket();
  const sendNotification = (): void => socket?.send(JSON.stringify({ op: "poke" }));
  const unsubscribe = store.onChange((origin) => origin === "here" && sendNotification());
  // Covers commits made before the connection was established.
  sendNotification();
  return () => {
    isSubscribed = false;
    unsubscribe();
    clearTimeout(timer);
    socket?.close();
  };
}

/** Calls `isDone` immediately and after every change to `store`, until it returns true. */
export async function watchStoreUntil(store: Store, isDone: () => boolean): Promise<void> {
  const disconnect = await subscribeToDaemon(store);
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  let hasFinished = false;
  const checkCondition = (): void => {
    try {
      hasFinished ||= isDone();
      if (hasFinished) resolve();
    } catch (error) {
      reject(error);
    }
  };
  const unsubscribe = store.onChange(checkCondition);
  // Covers a process that committed and exited before it notified the daemon.
  const pollTimer = setInterval(checkCondition, 1000);
  checkCondition();
  await promise.finally(() => {
    clearInterval(pollTimer);
    unsubscribe();
    disconnect();
  });
}
