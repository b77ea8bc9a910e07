// Attaches this process's terminal to a session.
import { GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { SESSION_VARIABLE } from "../../runtimes/tui/variables.ts";
import { findDetachKey } from "../keys.ts";
import type { TerminalSize } from "../storage/record.ts";
import { connectToRunner, waitForExitCode } from "./connection.ts";

export const DETACH_KEY = "Ctrl-]";

const ENTER_ALTERNATE = "\x1b[?1049h";
const LEAVE_ALTERNATE = "\x1b[?1049l";
/** Disables the terminal modes that a program may have enabled. */
const RESET_MODES = [
  "\x1b[<99u\x1b[>4m", // keyboard protocols
  "\x1b[?9;1000;1002;1003;1004;1005;1006;1015;2004;2026;2031l", // mouse, focus, paste and other reports
  "\x1b[?1l\x1b>\x1b[4l\x1b[?7h", // cursor keys, keypad, insert mode, wrapping
  "\x1b7\x1b[r\x1b8", // the scroll region, without moving the cursor
  "\x1b(B\x0f\x1b[0m\x1b[0 q\x1b[?25h", // character set, colours, cursor
].join("");

export function hasTerminal(): boolean {
  const { isatty } = process.getBuiltinModule("node:tty");
  return isatty(0) && isatty(1);
}

/** Returns undefined if the terminal reports no size. */
export function getTerminalSize(): TerminalSize | undefined {
  const [cols, rows] = process.stdout.getWindowSize();
  return cols && rows ? { cols, rows } : undefined;
}

export function checkAttachable(id: string): void {
  if (process.env[SESSION_VARIABLE] === id) {
    throw new GitmootError(`this terminal is already inside session ${id}`, "attach from another terminal");
  }
  if (!hasTerminal()) throw new GitmootError("attach needs a terminal", `gitmoot session tail ${id} -f`);
}

export type AttachResult = { detached: true } | { detached: false; code: number | undefined };

/** Returns undefined if the session exited before its first snapshot. Always restores the terminal's modes. */
export async function attachTerminal(home: Home, id: string): Promise<AttachResult | undefined> {
  const { stdin, stdout } = process;
  const { promise: finished, resolve: finish } = Promise.withResolvers<"detached" | "ended">();
  let isAttached = true;
  let isAlternateScreen = false;
  let snapshotCount = 0;
  let code: number | undefined;
  // CAN (0x18) cancels an incomplete escape sequence.
  const buildResetSequence = (): string =>
    `\x18${isAlternateScreen ? `\x1b[<99u${LEAVE_ALTERNATE}` : ""}${RESET_MODES}`;

  const channel = await connectToRunner(home, id, {
    onBytes(bytes) {
      if (!isAttached) return;
      const enterIndex = bytes.lastIndexOf(ENTER_ALTERNATE);
      const leaveIndex = bytes.lastIndexOf(LEAVE_ALTERNATE);
      if (enterIndex !== leaveIndex) isAlternateScreen = enterIndex > leaveIndex;
      if (!stdout.write(bytes)) channel?.pause();
    },
    onMessage(response) {
      if (response.type === "exit") code = response.code ?? undefined;
      if (response.type !== "snapshot" || !isAttached) return;
      // The newlines scroll the user's previous screen content into their terminal's scrollback.
      stdout.write(`${snapshotCount++ === 0 ? "\n".repeat(stdout.rows) : buildResetSequence()}\x1b[H\x1b[J`);
      isAlternateScreen = false;
    },
    onClose: () => finish("ended"),
  });
  if (!channel) return undefined;

  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"]) process.on(signal, () => finish("detached"));
  stdout.on("drain", channel.resume).on("error", () => finish("detached"));
  stdout.on("resize", () => {
    const size = getTerminalSize();
    if (size) channel.send({ type: "resize", size });
  });
  stdin.setRawMode(true);
  stdin.on("end", () => finish("detached")).on("error", () => finish("detached"));
  stdin.on("data", (bytes: Buffer) => {
    const detachIndex = findDetachKey(bytes);
    channel.send(bytes.subarray(0, detachIndex));
    if (detachIndex !== undefined) finish("detached");
  });
  channel.send({ type: "attach", size: getTerminalSize() });

  const reason = await finished;
  isAttached = false;
  channel.end();
  if (snapshotCount > 0) await new Promise((done) => stdout.write(`${buildResetSequence()}\r\n\x1b[J`, done));
  stdin.setRawMode(false);
  if (reason === "ended" && snapshotCount === 0) return undefined;
  return reason === "detached"
    ? { detached: true }
    : { detached: false, code: code ?? (await waitForExitCode(home, id)) };
}
