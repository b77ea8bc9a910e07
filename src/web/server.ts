// Creates the node:http server for the app and the terminal WebSockets.

import { createServer, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { getRequestListener } from "@hono/node-server";
import { WebSocketServer } from "ws";
import type { FeatureContext } from "../features/context.ts";
import { createAccessControl, type RequestMetadata, watchAuthorization } from "./access.ts";
import { createApp } from "./app.ts";
import { MAX_BODY_BYTES } from "./request.ts";
import { relaySession } from "./session-relay.ts";

const TERMINAL_PATH = /^\/api\/v1\/sessions\/([\w.-]+)\/ws$/;

function rejectUpgrade(socket: Duplex, { status, error }: { status: number; error: string }): void {
  const body = JSON.stringify({ ok: false, error });
  const headers = `connection: close\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`);
}

export function createHttpServer(ctx: FeatureContext, port: number): Server {
  const access = createAccessControl(ctx.home, port);
  // Twice the relay's limit, so that a slightly oversized message gets an error response instead of a disconnect.
  const webSocketServer = new WebSocketServer({ noServer: true, maxPayload: 2 * MAX_BODY_BYTES });
  // Other code in the daemon needs the native Request and Response globals.
  const listener = getRequestListener(createApp(ctx, access).fetch, { overrideGlobalObjects: false });
  return createServer(listener).on("upgrade", (request, socket, head) => {
    const url = URL.parse(request.url ?? "", "http://localhost") ?? new URL("http://localhost");
    const metadata: RequestMetadata = { url, header: (name) => request.headers[name]?.toString() };
    const id = TERMINAL_PATH.exec(url.pathname)?.[1];
    const denial = access.checkHostAndOrigin(metadata) ?? access.checkCredentials(metadata);
    if (denial || !id) rejectUpgrade(socket, denial ?? { status: 404, error: "there is no WebSocket at this path" });
    else {
      webSocketServer.handleUpgrade(request, socket, head, (ws) => {
        const stopChecking = watchAuthorization(access, metadata, () => ws.terminate());
        ws.on("close", stopChecking);
        relaySession(ctx.home, id, ws);
      });
    }
  });
}
