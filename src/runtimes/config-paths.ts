/**
 * Files and directories, at any depth, from which an agent CLI takes instructions, hooks, plugins or tool servers.
 * Match them in any letter case: on macOS `.Claude` is `.claude`.
 */
export const AGENT_CONFIG_PATHS: readonly string[] = [
  ...["AGENTS.md", "AGENTS.override.md", ".agents", ".mcp.json"],
  ...["CLAUDE.md", "CLAUDE.local.md", ".claude", ".claude.json", ".claude-plugin"],
  ...[".codex", ".codex-plugin"],
  ...["KIMI.md", ".kimi", ".kimi-code"],
  ".pi",
  ...[".opencode", "opencode.json", "opencode.jsonc", "CONTEXT.md"],
  // Read by CLIs that users configure as custom runtimes.
  ...["GEMINI.md", ".gemini", ".grok", ".cursor", ".cursorrules"],
];
