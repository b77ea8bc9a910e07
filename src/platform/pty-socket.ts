// Unix stream sockets for sessions. On Bun they avoid node:net, which would cost every idle runner
// two more megabytes and every hook several milliseconds.
import type { Socket } from "node:net";
import { preventSocketInheritance } from "./deno-libc.ts";

export interface SocketConnection {
  /** Never blocks. The caller must not change `bytes` afterwards. */
  write(bytes: Uint8Array): void;
  /** Returns the number of bytes that are queued but not yet sent. */
  getBacklogBytes(): number;
  pause(): void;
  resume(): void;
  /** Closes the socket after the queued bytes are sent. */
  end(): void;
}

export interface SocketHandlers {
  data(bytes: Uint8Array): void;
  /** Called when the write queue becomes empty. */
  drain(): void;
  close(): void;
}

type ConnectionHandler = (connection: SocketConnection) => SocketHandlers;

function openOnBun(socket: Bun.Socket<SocketHandlers>, onOpen: ConnectionHandler): void {
  const queue: Uint8Array[] = [];
  let backlogBytes = 0;
  let isEnding = false;

  function flushQueue(): boolean {
    for (let bytes = queue[0]; bytes; bytes = queue[0]) {
      const writtenCount = Math.max(0, socket.write(bytes));
      backlogBytes -= writtenCount;
      if (writtenCount < bytes.length) {
        queue[0] = bytes.subarray(writtenCount);
        return false;
      }
      queue.shift();
    }
    if (isEnding) socket.end();
    return true;
  }

  const events = onOpen({
    write(bytes) {
      backlogBytes += bytes.length;
      if (queue.push(bytes) === 1) flushQueue();
    },
    getBacklogBytes: () => backlogBytes,
    pause: () => socket.pause(),
    resume: () => socket.resume(),
    end() {
      isEnding = true;
      flushQueue();
    },
  });
  socket.data = { ...events, drain: () => flushQueue() && events.drain() };
}

function createBunHandlers(onOpen: ConnectionHandler): Bun.SocketHandler<SocketHandlers> {
  return {
    open: (socket) => openOnBun(socket, onOpen),
    data: (socket, bytes) => socket.data.data(bytes),
    drain: (socket) => socket.data.drain(),
    close: (socket) => socket.data?.close(),
  };
}

function openOnNode(socket: Socket, onOpen: ConnectionHandler): void {
  const events = onOpen({
    write: (bytes) => void socket.write(bytes),
    getBacklogBytes: () => socket.writableLength,
    pause: () => void socket.pause(),
    resume: () => void socket.resume(),
    end: () => void socket.end(),
  });
  socket.on("data", events.data).on("drain", events.drain).on("close", events.close);
}

/** Listens on `path` until this process exits. */
export async function listenUnix(path: string, onOpen: ConnectionHandler): Promise<void> {
  if (typeof Bun !== "undefined") return void Bun.listen({ unix: path, socket: createBunHandlers(onOpen) });
  const server = process.getBuiltinModule("node:net").createServer((socket) => {
    socket.on("error", () => {});
    openOnNode(socket, onOpen);
  });
  await new Promise<void>((resolve, reject) => server.on("error", reject).listen(path, resolve));
  preventSocketInheritance(server);
}

export async function connectUnix(path: string, onOpen: ConnectionHandler): Promise<void> {
  if (typeof Bun !== "undefined") return void (await Bun.connect({ unix: path, socket: createBunHandlers(onOpen) }));
  const socket = process.getBuiltinModule("node:net").connect(path);
  await new Promise((resolve, reject) => socket.on("error", reject).on("connect", resolve));
  openOnNode(socket, onOpen);
}
