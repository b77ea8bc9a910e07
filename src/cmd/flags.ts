// Flags that several commands share.
import { ACTIONS, type Action, POLICY_SETTINGS, type PolicySetting } from "../platform/vocabulary.ts";

export const repoFlag = {
  type: "string",
  valueHint: "owner/repo",
  description: "The repo; by default the current directory's origin",
} as const;

export const repoFilterFlag = { type: "string", valueHint: "owner/repo", description: "Only this repo" } as const;
export const pathFlag = {
  type: "string",
  valueHint: "dir",
  description: "The repo's checkout; by default the current directory",
} as const;
export const followFlag = { type: "boolean", alias: "f", description: "Keep printing as more arrives" } as const;
export const startDaemonFlag = { type: "boolean", description: "Start the daemon unless it is running" } as const;
export const agentNameArg = { type: "positional", description: "The agent's name" } as const;
export const jobIdArg = { type: "positional", description: "The job's id" } as const;

export const modelFlags = {
  model: { type: "string", description: "The model, as the runtime names it" },
  effort: { type: "string", description: "Reasoning effort, such as low, medium or high" },
} as const;

export const profileFlags = {
  runtime: { type: "string", description: "claude, codex, kimi, pi, opencode, shell, or one from config.toml" },
  template: { type: "string", valueHint: "id", description: "A template for every job's prompt" },
  role: { type: "string", description: "What it is for; by default the template's role, else agent" },
  capability: {
    type: "enum",
    options: [...ACTIONS] as Action[],
    multiple: true,
    description: "What it may be asked (repeatable); by default the template's, else all",
  },
  policy: {
    type: "enum",
    options: [...POLICY_SETTINGS] as PolicySetting[],
    description: "What it may change; auto is read-only, and workspace-write for implement",
  },
  ...modelFlags,
} as const;
