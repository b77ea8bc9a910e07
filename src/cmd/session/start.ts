import { resolve } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { writeOutput } from "../../platform/stdout.ts";
import { attachTerminal, checkAttachable, DETACH_KEY, getTerminalSize, hasTerminal } from "../../pty/client/attach.ts";
import { waitForExitCode } from "../../pty/client/connection.ts";
import { restartSession, resumeSession, type SessionStartOptions, startSession } from "../../pty/client/launch.ts";
import { findSession } from "../../pty/client/sessions.ts";
import { tailText } from "../../pty/client/text.ts";
import { detectAdapterName } from "../../pty/command.ts";
import {
  clampSize,
  DEFAULT_SIZE,
  MAX_SIZE,
  MIN_SIZE,
  type SessionRecord,
  type TerminalSize,
} from "../../pty/storage/record.ts";
import { parseIntegerFlag } from "../args.ts";
import { type Command, defineCommand } from "../define.ts";
import { printLines, printWarning } from "../output.ts";
import { sessionIdArg } from "./shared.ts";

export const detachFlag = { type: "boolean", alias: "d", description: "Print the id, and do not attach" } as const;
const trustFlag = { type: "boolean", description: "Accept the agent's trust, theme and notice screens" } as const;

/** Returns the terminal's size, or undefined if the session will not be attached to it. */
export function getAttachSize(detach: boolean): TerminalSize | undefined {
  const size = !detach && hasTerminal() ? getTerminalSize() : undefined;
  return size && clampSize(size);
}

/** Opens the store only for an agent's session, because opening it is slow. */
async function resolveLaunchOptions(
  home: Home,
  session: Pick<SessionRecord, "command" | "cwd" | "agent">,
  trust: boolean,
): Promise<SessionStartOptions> {
  if (!session.agent && (trust || detectAdapterName(session.command) === "shell")) return { trust };
  const options = (await import("../../app/agent-sessions.ts")).getAgentLaunchOptions(home, session);
  return { ...options, trust: trust || options.trust };
}

/** Attaches to session `id`, or prints `id`. Returns the program's exit code if it exits while attached, else 0. */
export async function attachOrPrintId(home: Home, id: string, detach: boolean): Promise<number> {
  if (detach || !hasTerminal()) {
    printLines(id);
    return 0;
  }
  const attachResult = await attachTerminal(home, id);
  if (attachResult?.detached) {
    printWarning(`[detached; come back with: gitmoot session attach ${id}]`);
    return 0;
  }
  if (!attachResult) for await (const text of tailText(home, id, 1000)) writeOutput(text);
  const exitCode = attachResult?.code ?? (await waitForExitCode(home, id));
  if (exitCode === undefined)
    throw new GitmootError(`the runner of session ${id} was killed`, `gitmoot session resume ${id}`);
  printWarning(`[session ${id} exited with status ${exitCode}]`);
  return exitCode;
}

export const startSessionCommand = defineCommand({
  description: `Start a program in a new session, and attach when on a terminal (${DETACH_KEY} detaches)`,
  examples: ["gitmoot session start -- claude", "gitmoot session start -d --trust --cwd ~/app -- codex"],
  args: {
    command: { type: "positional", multiple: true, description: "The program and its arguments, after --" },
    detach: detachFlag,
    cwd: { type: "string", valueHint: "DIR", description: "Where it runs; the current directory by default" },
    cols: { type: "string", valueHint: "N", description: `Columns; the terminal's, or ${DEFAULT_SIZE.cols}` },
    rows: { type: "string", valueHint: "N", description: `Rows; the terminal's, or ${DEFAULT_SIZE.rows}` },
    trust: trustFlag,
  },
  async run(args, home) {
    const size = { ...(getAttachSize(args.detach) ?? DEFAULT_SIZE) };
    for (const dimension of ["cols", "rows"] as const) {
      const flagValue = args[dimension];
      if (flagValue !== undefined) size[dimension] = parseIntegerFlag(dimension, flagValue, MIN_SIZE, MAX_SIZE);
    }
    const session = { command: args.command, cwd: resolve(args.cwd ?? ".") };
    const { id } = await startSession(home, {
      ...(await resolveLaunchOptions(home, session, args.trust)),
      ...session,
      size,
    });
    return attachOrPrintId(home, id, args.detach);
  },
});

export const attachSessionCommand = defineCommand({
  description: `Show a session on this terminal (${DETACH_KEY} detaches)`,
  examples: ["gitmoot session attach 3fa9", "gitmoot session attach fix-the-build"],
  args: { id: sessionIdArg },
  async run(args, home) {
    const { id, status } = await findSession(home, args.id);
    if (status === "exited") {
      throw new GitmootError(`session ${id} has ended`, `gitmoot session resume ${id}, or read it with session tail`);
    }
    checkAttachable(id);
    return attachOrPrintId(home, id, false);
  },
});

function createRelaunchCommand(name: string, description: string, relaunchSession: typeof resumeSession): Command {
  return defineCommand({
    description,
    examples: [`gitmoot session ${name} 3fa9`, `gitmoot session ${name} -d fix-the-build`],
    args: { id: sessionIdArg, detach: detachFlag, trust: trustFlag },
    async run({ id: idOrSlug, detach, trust }, home) {
      const record = await findSession(home, idOrSlug);
      await relaunchSession(home, record.id, {
        ...(await resolveLaunchOptions(home, record, trust)),
        size: getAttachSize(detach),
      });
      return attachOrPrintId(home, record.id, detach);
    },
  });
}

export const resumeSessionCommand = createRelaunchCommand(
  "resume",
  "Start an ended session again: an agent resumes its conversation",
  resumeSession,
);
export const restartSessionCommand = createRelaunchCommand(
  "restart",
  "Kill a session if it is running, then resume it",
  restartSession,
);
