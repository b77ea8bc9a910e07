import { type CommandDef, defineCommand, runCommand, type SubCommandsDef } from "citty";
import { createUsageError, describeError, GitmootError, isDiskFullError } from "../platform/errors.ts";
import { resolveHome } from "../platform/home.ts";
import { getLogger } from "../platform/logger.ts";
import { assertOutputWritten, writeOutput } from "../platform/stdout.ts";
import { stripControlCharacters } from "../platform/text.ts";
import { parseCommandLine } from "./args.ts";
import type { Command } from "./define.ts";
import { rootCommand } from "./root.ts";

interface GlobalOptions {
  home: string | undefined;
  help: boolean;
  remainingArgs: string[];
}

/** Extracts `--home` and `--help`, which are accepted at any position of `argv` before `--`. */
function extractGlobalOptions(argv: string[]): GlobalOptions {
  const globals: GlobalOptions = { home: undefined, help: false, remainingArgs: [] };
  const tokens = [...argv];
  for (let token = tokens.shift(); token !== undefined; token = tokens.shift()) {
    if (token === "--") globals.remainingArgs.push(token, ...tokens.splice(0));
    else if (token === "--help" || token === "-h") globals.help = true;
    else if (token === "--home" || token.startsWith("--home=")) {
      globals.home = token === "--home" ? tokens.shift() : token.slice("--home=".length);
      if (!globals.home || globals.home.startsWith("--")) throw createUsageError("--home needs a directory");
    } else globals.remainingArgs.push(token);
  }
  if (globals.remainingArgs[0] === "help")
    return { ...globals, help: true, remainingArgs: globals.remainingArgs.slice(1) };
  if (globals.remainingArgs[0] === "--version") globals.remainingArgs[0] = "version";
  return globals;
}

const USAGE_EXIT_CODE = 2;

function exitProcess(exitCode: number): never {
  assertOutputWritten();
  process.exit(exitCode);
}

async function exitWithHelp(command: Command, path: string[], exitCode: number): Promise<never> {
  const { renderHelp } = await import("./help.ts");
  const help = await renderHelp(command, path);
  if (exitCode === 0) writeOutput(`${help}\n`);
  else console.error(help);
  exitProcess(exitCode);
}

function exitWithError(error: unknown, path: string[]): never {
  const { code, message, next } = error instanceof GitmootError ? error : new GitmootError(describeError(error));
  const usageHint = code === "E_USAGE" ? `${path.join(" ")} --help` : undefined;
  const nextHint = next ?? usageHint ?? (isDiskFullError(error) ? "free some disk space, and try again" : undefined);
  getLogger().error(stripControlCharacters(`error: ${message}${nextHint ? `\nnext: ${nextHint}` : ""}`));
  if (process.env.GITMOOT_DEBUG) getLogger().error.raw(error);
  process.exit(code === "E_USAGE" ? USAGE_EXIT_CODE : 1);
}

/**
 * Binds `command` to this invocation, because `runCommand` neither passes `data` to a subcommand nor returns its
 * result. Each subcommand's name is appended to `path`, so that a usage error can name that command's `--help`.
 */
function bindCommand(command: Command, globals: GlobalOptions, path: string[]): CommandDef {
  const { action, args = {}, subCommands = {} } = command;
  if (action) {
    // `args` is withheld from citty, which would validate it first: before `--help`, and with case-sensitive enums.
    return defineCommand({
      async run({ rawArgs }) {
        if (globals.help) return exitWithHelp(command, path, 0);
        const exitCode = await action(parseCommandLine(args, rawArgs) as never, resolveHome(globals.home));
        exitProcess(typeof exitCode === "number" ? exitCode : 0);
      },
    });
  }
  const boundSubCommands: SubCommandsDef = {};
  for (const [name, load] of Object.entries(subCommands))
    boundSubCommands[name] = async () => bindCommand(await load(), globals, path);
  return defineCommand({
    subCommands: boundSubCommands,
    // citty would skip unknown flags before the name, and resolve an inherited property such as `constructor`.
    async setup({ rawArgs: [name] }) {
      if (name === undefined)
        return exitWithHelp(command, path, globals.help || path.length === 1 ? 0 : USAGE_EXIT_CODE);
      if (!Object.hasOwn(subCommands, name))
        throw (await import("./help.ts")).createUnknownCommandError(command, path, name);
      path.push(name);
    },
  });
}

export async function main(argv: string[]): Promise<void> {
  const path = ["gitmoot"];
  try {
    const globals = extractGlobalOptions(argv);
    await runCommand(bindCommand(rootCommand, globals, path), { rawArgs: globals.remainingArgs });
  } catch (error) {
    exitWithError(error, path);
  }
}
