// Claude Code's file tools are confined by its own --restricted mode, and its shell by the OS sandbox.
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import { type Env, findExecutable, quoteShellWord } from "../../platform/exec.ts";
import type { Policy } from "../../platform/vocabulary.ts";
import type { Command } from "../../sandbox/confine.ts";
import type { Grants } from "../../sandbox/grants.ts";
import { isWithinDirectory, resolveRealPaths } from "../../sandbox/paths.ts";
import type { CommandSandbox, Turn } from "../runtime.ts";
import { getCliStateDirectory, readObject } from "../state.ts";

interface ClaudeSettings {
  env?: Record<string, string>;
  permissions?: { deny?: string[] };
}

const READING_TOOLS = ["Bash", "Read", "Grep", "Glob", "WebSearch", "WebFetch"];
const EDITING_TOOLS = ["Edit", "Write", "NotebookEdit"];
/** A skill or subagent can grant itself tools, which is harmless only inside the sandbox. */
const SANDBOXED_TOOLS = ["Skill", "Agent", "TaskStop"];
/** Written to the turn's directory when commands cannot be sandboxed. It contains the instruction to fix that. */
export const NO_SANDBOX_FILE = "no-sandbox";
/** Written to the turn's directory. It may contain the user's API key, so it is removed after the turn. */
export const SETTINGS_FILE = "claude-settings.json";

export function getClaudeDirectory(env: Env): string {
  return getCliStateDirectory(env, "CLAUDE_CONFIG_DIR", ".claude");
}

/** Rules use gitignore patterns, and `//` for an absolute path. */
function formatEditRule(path: string): string {
  return `Edit(/${path.replace(/[\\*?[\]]/g, "\\$&")}/**)`;
}

/** Claude Code passes every command, hook and tool server to this script as one argument. */
function writeShellPrefix(turn: Turn, prefix: string[]): string {
  const shell = /\/(ba|z)sh$/.test(turn.env.SHELL ?? "") ? turn.env.SHELL : findExecutable("bash", turn.env);
  const path = join(turn.dir, "sandboxed-shell");
  const argv = [...prefix, shell ?? "/bin/sh", "-c"].map(quoteShellWord).join(" ");
  writeFileSync(path, `#!/bin/sh\nexec ${argv} "$1"\n`, { mode: 0o700 });
  return path;
}

/**
 * --restricted ignores every settings file. This copies the user's login, model and plugins, but not their allow rules.
 */
function writeSettings(turn: Turn, { read, write }: Grants, env: Record<string, string>, isSandboxed: boolean): string {
  const userSettings = readObject<ClaudeSettings>(join(getClaudeDirectory(turn.env), "settings.json")) ?? {};
  const readOnlyPaths = read.directories.filter(
    (path) =>
      !write.directories.some(
        (writablePath) => isWithinDirectory(writablePath, path) || isWithinDirectory(path, writablePath),
      ),
  );
  const settings = {
    ...userSettings,
    env: { ...userSettings.env, ...env },
    permissions: {
      // Without a rule for Bash, only the commands that Claude Code knows to be read-only run.
      allow: [
        "WebSearch",
        "WebFetch",
        ...(isSandboxed ? ["Bash", ...SANDBOXED_TOOLS] : []),
        ...write.directories.map(formatEditRule),
      ],
      deny: [...(userSettings.permissions?.deny ?? []), ...readOnlyPaths.map(formatEditRule)],
    },
    // A hook can approve any tool call, and Claude Code's own sandbox cannot start inside ours.
    disableAllHooks: true,
    sandbox: { enabled: false },
  };
  const path = join(turn.dir, SETTINGS_FILE);
  writeFileSync(path, JSON.stringify(settings), { mode: 0o600 });
  return path;
}

/** --restricted also disables the user's and the repo's skills. This loads them as plugins that contain only skills. */
function createSkillPlugins(turn: Turn): string[] {
  const sources = { user: getClaudeDirectory(turn.env), project: join(turn.cwd, ".claude") };
  return Object.entries(sources).flatMap(([name, directory]) => {
    const plugin = join(turn.dir, "plugins", name);
    const [skills] = resolveRealPaths([join(directory, "skills")]);
    if (!skills) return [];
    if (mkdirSync(plugin, { recursive: true })) symlinkSync(skills, join(plugin, "skills"));
    return `--plugin-dir=${plugin}`;
  });
}

export function checkClaudePolicy(policy: Policy, env: Env): void {
  if (policy === "danger-full-access" && process.getuid?.() === 0 && env.IS_SANDBOX !== "1") {
    throw new GitmootError(
      "Claude Code refuses danger-full-access when it runs as root",
      "run gitmoot as another user, or give the agent --policy workspace-write",
    );
  }
}

export function buildClaudeSettings(turn: Turn, grants: Grants, sandbox: CommandSandbox): Command {
  const { read, write } = grants;
  const isSandboxed = "prefix" in sandbox;
  if (!isSandboxed) writeFileSync(join(turn.dir, NO_SANDBOX_FILE), sandbox.fix);
  const env = {
    CLAUDE_CODE_SHELL_PREFIX: isSandboxed ? writeShellPrefix(turn, sandbox.prefix) : "",
    // Claude Code's shell returns its results through files in this directory.
    CLAUDE_CODE_TMPDIR: write.scratch,
    // With --add-dir, this loads the repo's CLAUDE.md, which --restricted ignores.
    CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1",
  };
  const tools = [
    ...READING_TOOLS,
    ...(write.directories.length ? EDITING_TOOLS : []),
    ...(isSandboxed ? SANDBOXED_TOOLS : []),
  ];
  const instructions = join(getClaudeDirectory(turn.env), "CLAUDE.md");
  const argv = [
    ...["--restricted", "--strict-mcp-config", "--permission-mode=dontAsk", `--tools=${tools}`],
    `--settings=${writeSettings(turn, grants, env, isSandboxed)}`,
    ...resolveRealPaths([turn.cwd, write.scratch, ...read.directories, ...write.directories]).map(
      (path) => `--add-dir=${path}`,
    ),
    ...(isSandboxed ? createSkillPlugins(turn) : []),
    ...(existsSync(instructions) ? [`--append-system-prompt-file=${instructions}`] : []),
  ];
  return { argv, env };
}
