import { resolve } from "node:path";
import { checkPlugin } from "../features/plugin/doctor.ts";
import { installPlugin, PLUGIN_ID, PLUGIN_SCOPES } from "../features/plugin/install.ts";
import {
  buildPluginPackage,
  getPluginPackagePath,
  PLUGIN_TARGETS,
  type PluginTarget,
} from "../features/plugin/package.ts";
import { createUsageError } from "../platform/errors.ts";
import { defineCommand, defineCommandGroup, jsonFlag } from "./define.ts";
import { printFields, printJson, printLines, printTable, printWarning, runWithSpinner } from "./output.ts";

const runtimeArg = { type: "positional", description: "claude or codex" } as const;
const forceFlag = { type: "boolean", description: "Overwrite a manifest or skill that gitmoot did not build" } as const;

function parsePluginTarget(name: string): PluginTarget {
  const target = PLUGIN_TARGETS.find((candidate) => candidate === name.toLowerCase());
  if (!target) throw createUsageError(`"${name}" is not a plugin target`, `use ${PLUGIN_TARGETS.join(" or ")}`);
  return target;
}

function printPath(runtime: PluginTarget, path: string, json: boolean): void {
  if (json) printJson({ runtime, path });
  else printLines(path);
}

const buildCommand = defineCommand({
  description: "Build the plugin package, and print its path",
  examples: ["gitmoot plugin build claude", "gitmoot plugin build codex --out ./gitmoot-plugin"],
  args: {
    runtime: runtimeArg,
    out: { type: "string", valueHint: "dir", description: "The package's directory, instead of the one in the home" },
    force: forceFlag,
    json: jsonFlag,
  },
  run({ runtime, out, force, json }, home) {
    const target = parsePluginTarget(runtime);
    const dir = out ? resolve(out) : getPluginPackagePath(home, target);
    buildPluginPackage(dir, target, force);
    printPath(target, dir, json);
  },
});

const pathCommand = defineCommand({
  description: "Print where the plugin package is built",
  examples: ["gitmoot plugin path claude"],
  args: { runtime: runtimeArg, json: jsonFlag },
  run({ runtime, json }, home) {
    const target = parsePluginTarget(runtime);
    printPath(target, getPluginPackagePath(home, target), json);
  },
});

const installCommand = defineCommand({
  description: "Build the plugin and install it through the runtime's own CLI",
  examples: ["gitmoot plugin install codex", "gitmoot plugin install claude --scope project"],
  args: {
    runtime: runtimeArg,
    scope: { type: "enum", options: [...PLUGIN_SCOPES], default: "user", description: "Where Claude Code records it" },
    force: { type: "boolean", description: "Overwrite an edited package, and register the marketplace afresh" },
    json: jsonFlag,
  },
  async run({ runtime, scope, force, json }, home) {
    const target = parsePluginTarget(runtime);
    if (target === "codex" && scope !== "user")
      printWarning(`codex has no ${scope} scope: the plugin is installed for the user`);
    const installation = await runWithSpinner(() => `waiting for ${target}`, installPlugin(home, target, scope, force));
    if (json) return printJson(installation);
    printFields({ package: installation.package, marketplace: installation.marketplace });
    if (installation.installed) printLines(`installed ${PLUGIN_ID} for ${target}; it loads in new conversations`);
    else
      printLines(
        `${target} is not on PATH`,
        "manual install commands:",
        ...installation.commands.map((line) => `  ${line}`),
      );
  },
});

const doctorCommand = defineCommand({
  description: "Check the plugin's package, its marketplace and the runtime's CLI",
  examples: ["gitmoot plugin doctor", "gitmoot plugin doctor claude --json"],
  args: { runtime: { ...runtimeArg, required: false }, json: jsonFlag },
  run({ runtime, json }, home) {
    const targets = runtime ? [parsePluginTarget(runtime)] : PLUGIN_TARGETS;
    const checks = targets.flatMap((target) => checkPlugin(home, target, runtime !== undefined));
    if (json) printJson(checks);
    else
      printTable(checks, [
        { header: "RUNTIME", getCell: (check) => check.runtime },
        { header: "CHECK", getCell: (check) => check.name },
        { header: "STATUS", getCell: (check) => check.status },
        { header: "DETAIL", getCell: (check) => check.detail },
      ]);
    return checks.some(({ status }) => status === "fail") ? 1 : 0;
  },
});

export default defineCommandGroup("The plugin that teaches Claude Code and Codex to use gitmoot", {
  build: buildCommand,
  path: pathCommand,
  install: installCommand,
  doctor: doctorCommand,
});
