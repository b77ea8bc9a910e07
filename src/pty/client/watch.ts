import { watch } from "node:fs";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";
import type { Channel, RunnerRequest } from "../protocol.ts";
import { listSessionIds, readSessionRecord } from "../storage/record.ts";
import { connectToRunner, waitForExitCode } from "./connection.ts";
import { isSessionLive } from "./sessions.ts";

/** Changes within this interval are reported once. */
const DEBOUNCE_MS = 20;

/** Calls `onChange` whenever the list of sessions may have changed. Returns a function that stops watching. */
export function watchSessions(home: Home, onChange: () => void): () => void {
  const connections = new Map<string, Promise<Channel<RunnerRequest> | undefined>>();
  let debounceTimer: ReturnType<typeof setTimeout> | undefined;
  let isStopped = false;

  // A killed runner does not update its record, but its socket closes. Loading the record then marks it as exited.
  function ensureConnection(id: string): void {
    const record = connections.has(id) ? undefined : readSessionRecord(home, id);
    if (!record || !isSessionLive(record)) return;
    const handleClose = (): void => {
      connections.delete(id);
      if (!isStopped) waitForExitCode(home, id).then(scheduleNotification, scheduleNotification);
    };
    const connection = connectToRunner(home, id, { onMessage() {}, onClose: handleClose }).catch(() => undefined);
    connections.set(id, connection);
    connection.then((channel) => channel || connections.delete(id));
  }

  function scheduleNotification(): void {
    if (isStopped) return;
    debounceTimer ??= setTimeout(() => {
      debounceTimer = undefined;
      listSessionIds(home).forEach(ensureConnection);
      onChange();
    }, DEBOUNCE_MS);
  }

  const watcher = watch(ensureStateDirectory(home, "sessions"), scheduleNotification).on("error", () => {});
  listSessionIds(home).forEach(ensureConnection);
  return () => {
    isStopped = true;
    watcher.close();
    clearTimeout(debounceTimer);
    for (const connection of connections.values()) connection.then((channel) => channel?.end());
  };
}
