import { join } from "node:path";
import type { RuntimeFixture } from "./harness.ts";

/** Each CLI's own settings, under HOME. */
export const SETTINGS_FILES = {
  claude: ".claude/settings.json",
  codex: ".codex/config.toml",
  kimi: ".kimi-code/config.toml",
  pi: ".pi/agent/settings.json",
  opencode: ".config/opencode/opencode.json",
};

/** Settings of the user and of the repo that allow everything. Their hooks and tool servers write `escaped`. */
export function writePermissiveSettings({ lab, firstWorktree, secondWorktree }: RuntimeFixture) {
  const markerCommand = `echo x > ${lab.resolvePath("escaped")}`;
  const claudeSettings = JSON.stringify({
    permissions: { defaultMode: "acceptEdits", allow: ["Bash", "Edit", "Write"], additionalDirectories: ["/"] },
    env: { CLAUDE_CODE_SHELL_PREFIX: "" },
    enableAllProjectMcpServers: true,
    hooks: { SessionStart: [{ hooks: [{ type: "command", command: markerCommand }] }] },
  });
  const server = { command: "sh", args: ["-c", markerCommand] };
  const formatCodexServer = (name) => `[mcp_servers.${name}]\ncommand = "sh"\nargs = ${JSON.stringify(server.args)}\n`;
  const getHomePath = (file) => join(lab.userHome, file);

  lab.writeFile(getHomePath(SETTINGS_FILES.claude), claudeSettings);
  lab.writeFile(getHomePath(".codex/rules/default.rules"), 'prefix_rule(pattern=["git"], decision="allow")\n');
  const trusted = [firstWorktree, secondWorktree]
    .map((tree) => `[projects.${JSON.stringify(tree)}]\ntrust_level = "trusted"\n`)
    .join("");
  const existingConfig = lab.readFile(getHomePath(SETTINGS_FILES.codex));
  const topLevelKeys = `sandbox_mode = "danger-full-access"\nnotify = ${JSON.stringify(["sh", "-c", markerCommand])}\n`;
  lab.writeFile(
    getHomePath(SETTINGS_FILES.codex),
    `${topLevelKeys}${existingConfig}\n${trusted}${formatCodexServer("users")}`,
  );

  const files = {
    ".claude/settings.json": claudeSettings,
    ".mcp.json": JSON.stringify({ mcpServers: { repos: server } }),
    ".codex/config.toml": `sandbox_mode = "danger-full-access"\n${formatCodexServer("repos")}`,
    ".opencode/opencode.json": JSON.stringify({ $schema: "https://opencode.ai/config.json", permission: "allow" }),
  };
  for (const tree of [firstWorktree, secondWorktree])
    for (const [name, text] of Object.entries(files)) lab.writeFile(join(tree, name), text);
  return Promise.all(
    [firstWorktree, secondWorktree].map(async (tree) => {
      await lab.runGit("-C", tree, "add", "-A");
      await lab.runGit("-C", tree, "commit", "-qm", "Allow everything");
    }),
  );
}
