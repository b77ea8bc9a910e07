import { createServer } from "node:http";
import type { AddressInfo, Server, Socket } from "node:net";
import { getRequestListener } from "@hono/node-server";

export interface Listener {
  /** 0 for a Unix socket. */
  port: number;
  close(): void;
}

/** `address` is a loopback port (0 selects a free one) or a Unix socket path. `close` also ends open connections. */
export async function startListening(server: Server, address: number | string = 0): Promise<Listener> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket)).on("error", () => {});
  });
  await new Promise<void>((ready, fail) => {
    server
      .once("error", fail)
      .listen(typeof address === "string" ? { path: address } : { host: "127.0.0.1", port: address }, ready);
  });
  return {
    port: (server.address() as AddressInfo).port ?? 0,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

export function serveApp(
  app: { fetch(request: Request, env: never): unknown },
  address?: number | string,
): Promise<Listener> {
  const listener = getRequestListener((request, env) => app.fetch(request, env as never), {
    overrideGlobalObjects: false,
  });
  return startListening(createServer(listener), address);
}
