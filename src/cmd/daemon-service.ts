import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { startDaemon, stopDaemon } from "../daemon/lifecycle.ts";
import { buildLaunchdAgent, buildSystemdUnit, runManagerCommand, type ServiceFile } from "../daemon/service.ts";
import { listMissingSecretNames } from "../daemon/service-environment.ts";
import { GitmootError } from "../platform/errors.ts";
import { quoteShellWord } from "../platform/exec.ts";
import { writeAtomically } from "../platform/files.ts";
import type { Home } from "../platform/home.ts";
import { getServiceEnvPath } from "../sandbox/environment.ts";
import { defineCommand } from "./define.ts";
import { printLines, printWarning } from "./output.ts";

const managerFlag = {
  type: "enum",
  options: ["systemd", "launchd"] as string[],
  default: process.platform === "darwin" ? "launchd" : "systemd",
  description: "The service manager",
} as const;

function buildServiceFile(home: Home, name: string): ServiceFile {
  return name === "launchd" ? buildLaunchdAgent(home) : buildSystemdUnit(home);
}

/** Runs `commands` in order until one fails. Returns its error message, or undefined if all succeed. */
async function runCommandsUntilError(commands: string[][]): Promise<string | undefined> {
  for (const argv of commands) {
    const errorMessage = await runManagerCommand(argv);
    if (errorMessage) return errorMessage;
  }
  return undefined;
}

export const installServiceCommand = defineCommand({
  description: "Run the daemon at login, as a systemd user unit or a launchd agent",
  examples: ["gitmoot daemon install", "gitmoot daemon install --print"],
  args: { manager: managerFlag, print: { type: "boolean", description: "Only print the file" } },
  async run(args, home) {
    const { path, renderText, enable, disable } = buildServiceFile(home, args.manager);
    if (args.print) return printLines(renderText().trimEnd());
    if (existsSync(path)) await runCommandsUntilError(disable);
    mkdirSync(dirname(path), { recursive: true });
    writeAtomically(path, renderText());
    printLines(`wrote ${path}`);
    const stopped = await stopDaemon(home);
    const errorMessage = await runCommandsUntilError(enable);
    if (errorMessage) {
      if (stopped) await startDaemon(home, stopped.flags);
      throw new GitmootError(
        `the service did not start: ${errorMessage}`,
        enable.map((argv) => argv.map(quoteShellWord).join(" ")).join(" && "),
      );
    }
    printLines("the service is started, and will start at every login");
    const secretNames = listMissingSecretNames(home, process.env);
    if (secretNames.length === 0) return;
    const fix = `add those that it needs to ${getServiceEnvPath(home)} as NAME=value lines, then run gitmoot daemon restart`;
    printWarning(`this shell's secrets were not copied to the service (${secretNames.join(", ")}): ${fix}`);
  },
});

export const uninstallServiceCommand = defineCommand({
  description: "Stop the service and remove its file",
  examples: ["gitmoot daemon uninstall"],
  args: { manager: managerFlag },
  async run(args, home) {
    const { path, disable } = buildServiceFile(home, args.manager);
    if (!existsSync(path)) return printLines("no service is installed");
    const errorMessage = await runCommandsUntilError(disable);
    if (errorMessage) printWarning(errorMessage);
    rmSync(path);
    printLines(`removed ${path}`);
  },
});
