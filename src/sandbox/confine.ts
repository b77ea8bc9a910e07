// Turns `Grants` and a command into a confined process. No other module starts the OS sandbox.
import { type Env, execProcess, findExecutable } from "../platform/exec.ts";
import { collapseWhitespace } from "../platform/text.ts";
import { buildBubblewrapArguments, ISOLATION_ARGUMENTS } from "./bubblewrap.ts";
import type { Grants } from "./grants.ts";
import { buildSeatbeltArguments } from "./seatbelt.ts";
import { findAppArmorFix, findUserNamespaceFix } from "./user-namespaces.ts";

export interface Command {
  argv: string[];
  /** Merged into the base environment. An undefined value removes the variable. */
  env?: Env;
}

/** Why the OS sandbox is unavailable, and the instruction to fix that. */
export interface SandboxProblem {
  problem: string;
  fix: string;
}

const BACKENDS = {
  linux: {
    program: "bwrap",
    probeArguments: ISOLATION_ARGUMENTS,
    buildArguments: buildBubblewrapArguments,
    install: "install bubblewrap (apt install bubblewrap)",
    repair: "allow bubblewrap to create user namespaces",
  },
  darwin: {
    program: "/usr/bin/sandbox-exec",
    probeArguments: ["-p", "(version 1) (allow default)"],
    buildArguments: buildSeatbeltArguments,
    install: "use a macOS that has sandbox-exec",
    repair: "start gitmoot outside any other sandbox",
  },
};

const BACKEND = process.platform === "darwin" ? BACKENDS.darwin : BACKENDS.linux;

const verifiedPrograms = new Set<string>();

/** Returns the OS sandbox, after one test run: an installed bubblewrap fails where user namespaces are forbidden. */
async function findSandbox(env: Env): Promise<{ program: string } | SandboxProblem> {
  const program = findExecutable(BACKEND.program, env);
  if (!program) return { problem: `${BACKEND.program} was not found`, fix: findAppArmorFix() ?? BACKEND.install };
  if (!verifiedPrograms.has(program)) {
    const { code, stderr } = await execProcess([program, ...BACKEND.probeArguments, "/bin/sh", "-c", ":"], {
      env: {},
      timeoutMs: 10_000,
    });
    if (code !== 0)
      return {
        problem: `${BACKEND.program} failed its test run (${collapseWhitespace(stderr)})`,
        fix: findUserNamespaceFix(stderr) ?? BACKEND.repair,
      };
    verifiedPrograms.add(program);
  }
  return { program };
}

/** Returns undefined if the OS sandbox works. */
export async function findSandboxProblem(env: Env): Promise<SandboxProblem | undefined> {
  const sandbox = await findSandbox(env);
  return "problem" in sandbox ? sandbox : undefined;
}

/**
 * Returns the argv that confines any command appended to it, for a program that starts the commands itself. Without an
 * OS sandbox, that argv fails and does not run the command. This does not throw, so that a git filter which the repo
 * never uses causes no error.
 */
export async function buildSandboxPrefix(grants: Grants): Promise<string[]> {
  const sandbox = await findSandbox(grants.environment);
  if ("program" in sandbox) return [sandbox.program, ...BACKEND.buildArguments(grants)];
  const errorMessage = `this command needs the agent's sandbox, but ${sandbox.problem}; ${sandbox.fix}`;
  return ["sh", "-c", 'echo "$0" >&2; exit 1', errorMessage];
}

/** Returns the argv and the complete environment that run `command` with only the permissions in `grants`. */
export async function confineCommand(grants: Grants, command: Command): Promise<Required<Command>> {
  return {
    argv: [...(await buildSandboxPrefix(grants)), ...command.argv],
    env: { ...grants.environment, ...command.env },
  };
}
