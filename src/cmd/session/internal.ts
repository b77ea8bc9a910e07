import { defineCommand } from "../define.ts";

export const runSessionCommand = defineCommand({
  description: "Be a session's runner",
  hidden: true,
  examples: [],
  args: { id: { type: "positional", description: "The session" } },
  run: async ({ id }, home) => (await import("../../pty/runner/runner.ts")).runSession(home, id),
});

export const sessionHookCommand = defineCommand({
  description: "Pass an agent's hook event from stdin to its session",
  hidden: true,
  examples: [],
  args: { socket: { type: "positional", description: "The runner's socket" } },
  run: async ({ socket }) => (await import("../../pty/client/hook.ts")).forwardHook(socket),
});
