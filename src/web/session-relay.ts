// Relays a session's terminal over a WebSocket. The server checks the token, the Host and the Origin first.
import type { RawData, WebSocket } from "ws";
import * as z from "zod/mini";
import { describeError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { connectToRunner, waitForExitCode } from "../pty/client/connection.ts";
import { findSession, SessionNotFoundError } from "../pty/client/sessions.ts";
import { readLastLines } from "../pty/client/text.ts";
import { MAX_TEXT_BYTES, type RunnerResponse } from "../pty/protocol.ts";

const ViewerMessage = z.discriminatedUnion("type", [
  z.object({ type: z.literal("input"), data: z.string() }),
  z.object({ type: z.literal("resize"), cols: z.int(), rows: z.int() }),
]);

/** With this many bytes unsent, the relay stops reading. The runner then drops output for this viewer only. */
const MAX_BUFFERED_BYTES = 1 << 18;

async function runRelay(
  home: Home,
  target: string,
  ws: WebSocket,
  pendingMessages: [RawData, boolean][],
): Promise<void> {
  const { id, cols, rows } = await findSession(home, target);
  let bufferedBytes = 0;
  let hasExited = false;
  const sendToViewer = (content: RunnerResponse | Buffer): void => {
    const data = Buffer.isBuffer(content) ? content : JSON.stringify(content);
    bufferedBytes += data.length;
    if (bufferedBytes >= MAX_BUFFERED_BYTES) channel?.pause();
    ws.send(data, () => {
      bufferedBytes -= data.length;
      if (bufferedBytes === 0) channel?.resume();
    });
  };
  const closeWebSocket = async (): Promise<void> => {
    if (ws.readyState !== ws.OPEN) return;
    if (!hasExited) sendToViewer({ type: "exit", code: (await waitForExitCode(home, id)) ?? null });
    ws.close(1000);
  };
  const channel = await connectToRunner(home, id, {
    onBytes: sendToViewer,
    onMessage(runnerMessage) {
      hasExited ||= runnerMessage.type === "exit";
      sendToViewer(runnerMessage);
    },
    onClose: () => void closeWebSocket().catch(() => ws.close(1011)),
  });
  if (!channel) {
    sendToViewer({ type: "size", cols, rows });
    sendToViewer({ type: "snapshot" });
    sendToViewer(Buffer.from((await readLastLines(home, id, 1000)).replaceAll("\n", "\r\n")));
    return closeWebSocket();
  }

  const handleViewerMessage = (raw: RawData, isBinary: boolean): void => {
    const bytes = Buffer.from(raw as Buffer);
    try {
      if (bytes.length > MAX_TEXT_BYTES) throw new Error("the message is over 1 MiB");
      const message = isBinary ? undefined : ViewerMessage.parse(JSON.parse(bytes.toString()));
      if (message?.type === "resize") channel.send({ type: "resize", size: message });
      else channel.send(message ? Buffer.from(message.data) : bytes);
    } catch {
      sendToViewer({ type: "error", message: "send bytes, or an input or resize message, of at most 1 MiB" });
    }
  };
  const disconnectRunner = (): void => {
    // A paused socket would never emit its end event.
    channel.resume();
    channel.end();
  };
  if (ws.readyState !== ws.OPEN) return disconnectRunner();
  channel.send({ type: "attach" });
  ws.removeAllListeners("message").on("message", handleViewerMessage).on("close", disconnectRunner);
  for (const [raw, isBinary] of pendingMessages) handleViewerMessage(raw, isBinary);
}

/** Connects an open WebSocket to a session: sends a snapshot, then live output, and forwards input and resizes. */
export function relaySession(home: Home, id: string, ws: WebSocket): void {
  // Buffers the messages that arrive before the connection to the runner is open.
  const pendingMessages: [RawData, boolean][] = [];
  ws.on("message", (raw, isBinary) => pendingMessages.push([raw, isBinary])).on("error", () => ws.terminate());
  runRelay(home, id, ws, pendingMessages).catch((error) => {
    ws.send(JSON.stringify({ type: "error", message: describeError(error) }));
    ws.close(error instanceof SessionNotFoundError ? 4404 : 1011);
  });
}
