// The daemon's TCP listener. The HTTP server is imported on the first connection, to save an idle daemon's memory.

import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import type { FeatureContext } from "../features/context.ts";
import { describeError, GitmootError, getErrorCode } from "../platform/errors.ts";
import { readText, writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory } from "../platform/home.ts";

const DEFAULT_PORT = 7391;

export interface WebServer {
  port: number;
  url: string;
  close(): void;
}

async function bindPort(port: number): Promise<Server> {
  const server = createServer({ pauseOnConnect: true, noDelay: true });
  await new Promise<void>((resolve, reject) =>
    server.once("error", reject).listen({ host: "127.0.0.1", port }, resolve),
  );
  return server;
}

async function bindFirstFreePort([port = 0, ...fallbackPorts]: number[]): Promise<Server> {
  try {
    return await bindPort(port);
  } catch (error) {
    if (fallbackPorts.length > 0) return bindFirstFreePort(fallbackPorts);
    const cause = getErrorCode(error) === "EADDRINUSE" ? "it is in use" : describeError(error);
    throw new GitmootError(`cannot listen on port ${port}: ${cause}`, "pass another --port, or 0 for any free one");
  }
}

/** Listens on `requestedPort`, which must be free. 0 means any port, and undefined prefers `DEFAULT_PORT`. */
export async function startWebServer(ctx: FeatureContext, requestedPort: number | undefined): Promise<WebServer> {
  // An OS-assigned port is saved and reused, so that open pages can reconnect after a daemon restart.
  const portFile = join(ensureStateDirectory(ctx.home, "run"), "port");
  const previousPort = Number(readText(portFile)) || 0;
  const server = await bindFirstFreePort(
    requestedPort ? [requestedPort] : [...(requestedPort === 0 ? [] : [DEFAULT_PORT]), previousPort, 0],
  );
  const { port } = server.address() as AddressInfo;
  if (!requestedPort && port !== DEFAULT_PORT && port !== previousPort) writeAtomically(portFile, String(port));

  // Importing node:http alone costs several MiB, so this is a node:net server that forwards its sockets to it.
  let httpServer: Promise<Server> | undefined;
  const sockets = new Set<Socket>();
  server.on("connection", async (socket) => {
    sockets.add(socket);
    socket.on("error", () => socket.destroy()).on("close", () => sockets.delete(socket));
    httpServer ??= import("./server.ts").then(({ createHttpServer }) => createHttpServer(ctx, port));
    (await httpServer).emit("connection", socket);
    socket.resume();
  });
  return {
    port,
    url: `http://127.0.0.1:${port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
