import { createServer, type Socket } from "node:net";
import { startListening } from "./serve.ts";

/** Blocks shell agents at a chosen point in their script until the test calls `open`. */
export interface Latch {
  /** Shell code that blocks until the latch is open. It needs only git, and uses no CPU. */
  readonly wait: string;
  /** Returns the number of processes that have reached `wait` so far. */
  countArrivals(): number;
  /** Returns the number of processes that are alive and blocked in `wait`. */
  countWaiters(): number;
  /** Unblocks current and future waiters. */
  open(): void;
  close(): void;
}

export async function createLatch(): Promise<Latch> {
  const sockets: Socket[] = [];
  let isOpen = false;
  const server = createServer((socket) => {
    // A socket detects that its peer has exited only while it is being read.
    sockets.push(socket.resume());
    if (isOpen) socket.destroy();
  });
  const { port, close } = await startListening(server);
  return {
    // A minimal machine has no `sleep`, but git blocks on a server that sends nothing.
    wait: `git -C / ls-remote git://127.0.0.1:${port}/gate >/dev/null 2>&1 || :`,
    countArrivals: () => sockets.length,
    countWaiters: () => sockets.filter((socket) => !socket.destroyed).length,
    open() {
      isOpen = true;
      for (const socket of sockets) socket.destroy();
    },
    close,
  };
}
