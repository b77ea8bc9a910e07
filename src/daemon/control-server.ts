// The server of the daemon's control socket.

import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import {
  type ControlRequest,
  type ControlResponse,
  type DaemonStatus,
  getControlSocketPath,
} from "../app/daemon-client.ts";
import type { Store } from "../db/store.ts";
import { preventSocketInheritance } from "../platform/deno-libc.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { createLineSplitter } from "../platform/lines.ts";

const MAX_REQUEST_LENGTH = 64 << 10;

export type ControlHandler = (request: Exclude<ControlRequest, { op: "poke" | "watch" }>) => Promise<DaemonStatus>;

/** Call it only while holding the daemon lock, because it replaces any existing socket file. */
export async function serveControl(store: Store, handleRequest: ControlHandler): Promise<() => void> {
  const watchers = new Set<Socket>();
  store.onChange(() => {
    // A watcher that still has a buffered notification does not need another.
    for (const watcher of watchers) if (watcher.writableLength === 0) watcher.write("\n");
  });

  // Covers a process that committed and exited before it notified the daemon. `data_version` changes only when another
  // connection commits.
  let lastDataVersion: unknown;
  const pollTimer = setInterval(() => {
    const [[version] = []] = store.db.values("pragma data_version");
    if (version !== lastDataVersion) store.notifyExternalChange();
    lastDataVersion = version;
  }, 1000);

  async function handleLine(socket: Socket, line: string): Promise<ControlResponse | undefined> {
    const request: ControlRequest = JSON.parse(line);
    if (request.op === "poke") store.notifyExternalChange();
    else if (request.op === "watch") {
      watchers.add(socket);
      socket.write("\n");
    } else return handleRequest(request);
    return undefined;
  }

  const server = createServer((socket) => {
    const splitLines = createLineSplitter(MAX_REQUEST_LENGTH, () => socket.destroy());
    socket.setEncoding("utf8");
    socket.on("error", () => socket.destroy()).on("close", () => watchers.delete(socket));
    socket.on("data", (text: string) => {
      for (const line of splitLines(text)) {
        void handleLine(socket, line)
          .catch(
            (error): ControlResponse =>
              error instanceof GitmootError
                ? { error: error.message, next: error.next }
                : { error: describeError(error) },
          )
          .then((response) => response && socket.write(`${JSON.stringify(response)}\n`));
      }
    });
  });
  const path = getControlSocketPath(store.home);
  rmSync(path, { force: true });
  await new Promise<void>((resolve, reject) => server.once("error", reject).listen(path, resolve));
  preventSocketInheritance(server);
  return () => {
    clearInterval(pollTimer);
    rmSync(path, { force: true });
  };
}
