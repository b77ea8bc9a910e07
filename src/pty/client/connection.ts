// The client side of the runner's socket.
import { GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { connectUnix } from "../../platform/pty-socket.ts";
import { pollUntil } from "../../platform/wait.ts";
import {
  type Channel,
  type ChannelHandlers,
  createFramedListener,
  type RunnerRequest,
  type RunnerResponse,
} from "../protocol.ts";
import { getSessionSocketPath } from "../storage/record.ts";
import { isSessionLive, loadSession } from "./sessions.ts";

const CONNECT_TIMEOUT_MS = 10_000;

/** Returns undefined if the session has exited. */
export async function connectToRunner(
  home: Home,
  id: string,
  handlers: ChannelHandlers<RunnerResponse>,
): Promise<Channel<RunnerRequest> | undefined> {
  let channel: Channel<RunnerRequest> | undefined;
  const createSocketListener = createFramedListener<RunnerResponse, RunnerRequest>((opened) => {
    channel = opened;
    return handlers;
  });
  // A live record has no socket while its runner is starting or exiting.
  const tryConnect = async (): Promise<boolean> => {
    const record = await loadSession(home, id);
    if (!record || !isSessionLive(record)) return true;
    if (record.pid) await connectUnix(getSessionSocketPath(home, id), createSocketListener).catch(() => {});
    return channel !== undefined;
  };
  if (await pollUntil(tryConnect, { timeoutMs: CONNECT_TIMEOUT_MS })) return channel;
  throw new GitmootError(
    `connecting to the runner of session ${id} timed out after ${CONNECT_TIMEOUT_MS} ms`,
    `gitmoot session restart ${id}`,
  );
}

/** Call after the socket closes. Waits until the record is marked as exited, and returns its exit code. */
export async function waitForExitCode(home: Home, id: string): Promise<number | undefined> {
  const loadExitedRecord = async (): Promise<{ exitCode?: number } | undefined> => {
    const record = await loadSession(home, id);
    return record && isSessionLive(record) ? undefined : (record ?? {});
  };
  return (await pollUntil(loadExitedRecord, { timeoutMs: 5000 }))?.exitCode;
}

/**
 * Sends `message` and waits for its response. Without `message`, waits until the session exits. Aborting `signal`
 * cancels the request.
 */
export async function sendRunnerRequest(
  home: Home,
  id: string,
  message: RunnerRequest | undefined,
  signal?: AbortSignal,
): Promise<"done" | "ended" | "aborted"> {
  const { promise, resolve, reject } = Promise.withResolvers<"done" | "ended" | "aborted">();
  const channel = await connectToRunner(home, id, {
    onMessage(response) {
      if (response.type === "done") resolve("done");
      if (response.type === "error") reject(new GitmootError(response.message, response.next));
    },
    onClose: () => resolve("ended"),
  });
  if (!channel) return "ended";
  if (signal?.aborted) resolve("aborted");
  else if (message) channel.send(message);
  signal?.addEventListener("abort", () => resolve("aborted"));
  return promise.finally(channel.end);
}
