// Codex sandboxes its own commands. A permission profile sets what they may access, and overrides its config files.
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "smol-toml";
import type { Env } from "../../platform/exec.ts";
import { readText } from "../../platform/files.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import type { Command } from "../../sandbox/confine.ts";
import type { Grants } from "../../sandbox/grants.ts";
import { listServiceSockets } from "../../sandbox/paths.ts";
import { buildScratchEnv } from "../../sandbox/scratch.ts";
import type { Turn } from "../runtime.ts";
import { getCliStateDirectory } from "../state.ts";

export const PROFILE_PREFIX = "gitmoot-";

export function getCodexDirectory(env: Env): string {
  return getCliStateDirectory(env, "CODEX_HOME", ".codex");
}

/** Formats `value` as single-line TOML, as `-c` requires. */
function formatInlineToml(value: unknown): string {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return JSON.stringify(value);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}=${formatInlineToml(item)}`).join(",")}}`;
}

export function formatConfigFlags(values: Record<string, unknown>): string[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === undefined ? [] : ["-c", `${key}=${formatInlineToml(value)}`],
  );
}

function readMcpServers(file: string): [string, { command?: string; url?: string }][] {
  try {
    return Object.entries(parse(readText(file) ?? "").mcp_servers ?? {});
  } catch {
    // Codex itself reports a config that it cannot read.
    return [];
  }
}

/** Tool servers run outside the sandbox, and can only be turned off one by one. */
function buildDisabledMcpServers(cwd: string, env: Env): object {
  const files = [];
  for (let dir = cwd; dir !== dirname(dir); dir = dirname(dir)) files.unshift(join(dir, ".codex/config.toml"));
  const servers = ["/etc/codex/config.toml", join(getCodexDirectory(env), "config.toml"), ...files].flatMap(
    readMcpServers,
  );
  // An entry must be valid by itself, because an untrusted project's file is not loaded. The values are placeholders,
  // because the real ones may contain secrets.
  const createDisabledEntry = ({ url }: { url?: string }): object => ({
    enabled: false,
    ...(url ? { url: "http://localhost" } : { command: "false" }),
  });
  return Object.fromEntries(servers.map(([name, server]) => [name, createDisabledEntry(server)]));
}

export function buildCodexSettings(turn: Turn, { read, write, network }: Grants): Command {
  const mapPathsToAccess = (paths: string[], level: string): object =>
    Object.fromEntries(paths.map((path) => [path, level]));
  // With the network disabled, Codex cannot connect to any socket, so none needs hiding.
  const sockets = network
    ? listServiceSockets().filter((path) => !read.required.some((requiredPath) => requiredPath.startsWith(path)))
    : [];
  const filesystem = {
    ":root": "read",
    ...mapPathsToAccess([write.scratch, ...write.directories], "write"),
    ...mapPathsToAccess(write.readOnly, "read"),
    // Hiding any path makes Codex read its instructions through the sandbox. The slower start is accepted for safety.
    ...mapPathsToAccess([...read.hidden, ...sockets], "none"),
  };
  // Tables merge across config files, so one of them could add permissions to a profile with a predictable name.
  const profile = PROFILE_PREFIX + generateRandomHex(12);
  const argv = formatConfigFlags({
    default_permissions: profile,
    [`permissions.${profile}`]: { filesystem, network: { enabled: network } },
    mcp_servers: buildDisabledMcpServers(realpathSync(turn.cwd), turn.env),
    notify: [],
  });
  // An allow rule, a hook and a connected app all act outside the sandbox.
  return {
    argv: [...argv, "--ignore-rules", "--disable=hooks", "--disable=apps"],
    env: buildScratchEnv(write.scratch),
  };
}
