// FFI bindings to the libc functions for which Deno has no API.
import type { Server } from "node:net";

type Libc = Record<"write" | "ioctl" | "poll", (...args: unknown[]) => number | bigint>;
declare const Deno: { dlopen(path: string, symbols: object): { symbols: Libc } };

const isMacOs = process.platform === "darwin";
export const LIBC_PATH: string = isMacOs ? "libSystem.B.dylib" : "libc.so.6";
const FIOCLEX = isMacOs ? 0x20006601n : 0x5451n;
let cachedLibc: Libc | undefined;

export function loadLibc(): Libc {
  cachedLibc ??= Deno.dlopen(LIBC_PATH, {
    write: { parameters: ["i32", "buffer", "usize"], result: "isize" },
    ioctl: { parameters: ["i32", "usize"], result: "i32" },
    poll: { parameters: ["buffer", "u32", "i32"], result: "i32" },
  }).symbols;
  return cachedLibc;
}

export function setCloseOnExec(fd: number): void {
  loadLibc().ioctl(fd, FIOCLEX);
}

/**
 * On Deno, children inherit a listening Unix socket, so an agent could keep a dead daemon's socket open and accept on
 * it.
 */
export function preventSocketInheritance(server: Server): void {
  if (process.versions.deno) setCloseOnExec((server as unknown as { _handle: { fd: number } })._handle.fd);
}
