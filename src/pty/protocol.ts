// The protocol of the runner's socket. A frame is a kind byte, a 32-bit length and a payload of terminal bytes or a
// JSON message.
import type { SocketConnection, SocketHandlers } from "../platform/pty-socket.ts";
import type { TerminalSize } from "./storage/record.ts";
import type { Submission } from "./submission.ts";

/** What an agent's hook reports. */
export interface HookEvent {
  kind: "session" | "prompt" | "stop" | "name";
  conversation?: string;
  transcript?: string;
  /** The prompt, the final answer or the name. */
  text?: string;
  /** Why the turn failed, if it did. */
  error?: string;
}

export type RunnerRequest =
  | { type: "attach"; size?: TerminalSize }
  | { type: "resize"; size: TerminalSize }
  | { type: "follow" }
  | { type: "send"; text: string; enter: boolean; wait: boolean }
  | { type: "keys"; keys: string[] }
  | { type: "turn" }
  | { type: "hook"; event: HookEvent };

/** The session's text at one moment: the scrollback up to `offset`, then `screen`. */
export interface TextState {
  offset: number;
  screen: string;
  /** The number of lines of `screen` that are complete output, as opposed to a prompt or a spinner. */
  settled: number;
}

export type RunnerResponse =
  | ({ type: "size" } & TerminalSize)
  /** The next bytes frame redraws the whole screen. */
  | { type: "snapshot" }
  | ({ type: "text" } & TextState)
  /** Sent to followers before the first text, and whenever a line is submitted. */
  | { type: "submission"; submission: Submission }
  | { type: "done" }
  | { type: "error"; message: string; next?: string }
  | { type: "exit"; code: number | null };

export const MAX_TEXT_BYTES = 1 << 20;

const BYTES_FRAME = 0;
const MESSAGE_FRAME = 1;
const HEADER_BYTES = 5;

export function encodeFrame(content: Uint8Array | RunnerRequest | RunnerResponse): Buffer {
  const payload = content instanceof Uint8Array ? content : Buffer.from(JSON.stringify(content));
  const frame = Buffer.allocUnsafe(HEADER_BYTES + payload.length);
  frame[0] = content instanceof Uint8Array ? BYTES_FRAME : MESSAGE_FRAME;
  frame.writeUInt32BE(payload.length, 1);
  frame.set(payload, HEADER_BYTES);
  return frame;
}

export interface ChannelHandlers<In> {
  onMessage(message: In): void;
  onBytes?(bytes: Buffer): void;
  onDrain?(): void;
  onClose?(): void;
}

/** Returns a function that decodes the stream from chunks of any size, and calls `handlers` for each frame. */
export function createFrameDecoder<In>(handlers: ChannelHandlers<In>): (chunk: Uint8Array) => void {
  let chunks: Uint8Array[] = [];
  let bufferedBytes = 0;
  let requiredBytes = HEADER_BYTES;
  return (chunk) => {
    chunks.push(chunk);
    bufferedBytes += chunk.length;
    if (bufferedBytes < requiredBytes) return;
    let rest = Buffer.concat(chunks);
    for (;;) {
      requiredBytes = HEADER_BYTES + (rest.length < HEADER_BYTES ? 0 : rest.readUInt32BE(1));
      if (rest.length < requiredBytes) break;
      const payload = rest.subarray(HEADER_BYTES, requiredBytes);
      if (rest[0] === BYTES_FRAME) handlers.onBytes?.(payload);
      else handlers.onMessage(JSON.parse(payload.toString()) as In);
      rest = rest.subarray(requiredBytes);
    }
    chunks = [rest];
    bufferedBytes = rest.length;
  };
}

export interface Channel<Out> extends Omit<SocketConnection, "write"> {
  send(content: Uint8Array | Out): void;
}

export function createFramedListener<In, Out extends RunnerRequest | RunnerResponse>(
  createHandlers: (channel: Channel<Out>) => ChannelHandlers<In>,
): (link: SocketConnection) => SocketHandlers {
  return ({ write, ...link }) => {
    const handlers = createHandlers({ ...link, send: (content) => write(encodeFrame(content)) });
    let isMalformed = false;
    const decodeFrames = createFrameDecoder(handlers);
    // An exception in a socket's handler would end the process, and with a runner its session.
    function handleData(chunk: Uint8Array): void {
      try {
        if (!isMalformed) decodeFrames(chunk);
      } catch (error) {
        if (!(error instanceof SyntaxError)) throw error;
        isMalformed = true;
        link.end();
      }
    }
    return { data: handleData, drain: () => handlers.onDrain?.(), close: () => handlers.onClose?.() };
  };
}
