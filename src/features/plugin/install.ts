import { dirname, join } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import { execProcess, findExecutable, quoteShellWord } from "../../platform/exec.ts";
import type { Home } from "../../platform/home.ts";
import {
  buildPluginPackage,
  getPluginPackagePath,
  PLUGIN_DESCRIPTION,
  type PluginTarget,
  writeJson,
} from "./package.ts";

export const PLUGIN_SCOPES = ["user", "project", "local"] as const;
export type PluginScope = (typeof PLUGIN_SCOPES)[number];

const MARKETPLACE_NAME = "gitmoot-local";
export const PLUGIN_ID = `gitmoot@${MARKETPLACE_NAME}`;
const CLI_TIMEOUT_MS = 120_000;

/** The marketplace root is the package's parent directory, so there is only one copy of the package to update. */
export function getMarketplace(home: Home, target: PluginTarget): { root: string; file: string; content: object } {
  const root = dirname(getPluginPackagePath(home, target));
  if (target === "codex") {
    const plugins = [{ name: "gitmoot", source: { source: "local", path: "./gitmoot" } }];
    return { root, file: join(root, ".agents/plugins/marketplace.json"), content: { name: MARKETPLACE_NAME, plugins } };
  }
  const plugins = [{ name: "gitmoot", source: "./gitmoot" }];
  const content = { name: MARKETPLACE_NAME, description: PLUGIN_DESCRIPTION, owner: { name: "gitmoot" }, plugins };
  return { root, file: join(root, ".claude-plugin/marketplace.json"), content };
}

function buildInstallCommands(target: PluginTarget, root: string, scope: PluginScope): string[][] {
  const scopeArgs = target === "claude" ? ["--scope", scope] : [];
  return [
    [target, "plugin", "marketplace", "add", root, ...scopeArgs],
    [target, "plugin", target === "claude" ? "install" : "add", PLUGIN_ID, ...scopeArgs],
  ];
}

export interface PluginInstallation {
  runtime: PluginTarget;
  package: string;
  marketplace: string;
  /** False if the runtime's CLI is not on PATH, in which case the user must run `commands`. */
  installed: boolean;
  commands: string[];
}

export async function installPlugin(
  home: Home,
  target: PluginTarget,
  scope: PluginScope,
  force: boolean,
): Promise<PluginInstallation> {
  const dir = getPluginPackagePath(home, target);
  buildPluginPackage(dir, target, force);
  const { root, file, content } = getMarketplace(home, target);
  writeJson(file, content);
  const argvList = buildInstallCommands(target, root, scope);
  const commands = argvList.map((argv) => argv.map(quoteShellWord).join(" "));
  const installed = findExecutable(target) !== undefined;
  // The marketplace may be registered from another home. If it is not registered, `remove` fails, which is ignored.
  if (installed && force)
    await execProcess([target, "plugin", "marketplace", "remove", MARKETPLACE_NAME], { timeoutMs: CLI_TIMEOUT_MS });
  for (const [index, argv] of installed ? argvList.entries() : []) {
    const { code, stdout, stderr } = await execProcess(argv, { timeoutMs: CLI_TIMEOUT_MS });
    if (code === 0) continue;
    const next = force ? "fix the error and run the command manually" : `--force re-registers ${MARKETPLACE_NAME}`;
    throw new GitmootError(`\`${commands[index]}\` failed: ${`${stderr}${stdout}`.trim()}`, next);
  }
  return { runtime: target, package: dir, marketplace: root, installed, commands };
}
