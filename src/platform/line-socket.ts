import { createLineSplitter } from "./lines.ts";

export interface LineSocket {
  send(line: string): void;
  close(): void;
}

/**
 * Connects to a Unix socket with a line-based protocol, or returns undefined if nothing listens on `path`.
 * `onLine` is called with undefined when the socket closes.
 */
export async function connectLineSocket(
  path: string,
  onLine: (line: string | undefined) => void,
): Promise<LineSocket | undefined> {
  const [decoder, splitLines] = [new TextDecoder(), createLineSplitter()];
  const onData = (bytes: Buffer): void => {
    for (const line of splitLines(decoder.decode(bytes, { stream: true }))) onLine(line);
  };
  const handleClose = (): void => onLine(undefined);
  // node:net would add the stream library to the start-up of every command that notifies the daemon.
  if (typeof Bun !== "undefined") {
    const handlers = { data: (_: unknown, bytes: Buffer) => onData(bytes), close: handleClose };
    const socket = await Bun.connect({ unix: path, socket: handlers }).catch(() => undefined);
    return socket && { send: (line) => void socket.write(`${line}\n`), close: () => void socket.end() };
  }
  const socket = process.getBuiltinModule("node:net").connect(path);
  return new Promise((resolve) => {
    socket.on("error", () => resolve(undefined));
    socket.on("connect", () => {
      socket.on("data", onData).on("close", handleClose);
      resolve({ send: (line) => void socket.write(`${line}\n`), close: () => void socket.end() });
    });
  });
}
