// Calls poll(2), for which neither Bun nor Deno has an API.
import { LIBC_PATH, loadLibc } from "./deno-libc.ts";

const [POLLOUT, POLLERR, POLLHUP] = [0x4, 0x8, 0x10];

type Poll = (fds: Uint8Array, count: number, timeoutMs: number) => unknown;
let cachedPoll: Poll | undefined;

function loadPoll(): Poll {
  if (typeof Bun === "undefined") return loadLibc().poll;
  const { dlopen } = process.getBuiltinModule("bun:ffi") as typeof import("bun:ffi");
  return dlopen(LIBC_PATH, { poll: { args: ["buffer", "u32", "i32"], returns: "i32" } }).symbols.poll;
}

/** Whether the other end of the pipe or socket `fd` is closed. */
export function isPeerClosed(fd: number): boolean {
  // struct pollfd { int fd; short events; short revents; }
  const pollFd = Buffer.alloc(8);
  pollFd.writeInt32LE(fd, 0);
  pollFd.writeInt16LE(POLLOUT, 4);
  cachedPoll ??= loadPoll();
  cachedPoll(pollFd, 1, 0);
  return (pollFd.readInt16LE(6) & (POLLERR | POLLHUP)) !== 0;
}
