import { type Command, defineCommandGroup } from "./define.ts";

// Commands are imported lazily, to minimize startup time.
export const rootCommand: Command = defineCommandGroup(
  "Put coding agents to work from PR comments, the CLI and a local dashboard",
  {
    setup: async () => (await import("./setup.ts")).default,
    init: async () => (await import("./init.ts")).default,
    doctor: async () => (await import("./doctor.ts")).default,
    status: async () => (await import("./status.ts")).default,
    repo: async () => (await import("./repo.ts")).default,
    daemon: async () => (await import("./daemon.ts")).default,
    dashboard: async () => (await import("./dashboard.ts")).default,
    agent: async () => (await import("./agent/index.ts")).default,
    orchestrate: async () => (await import("./agent/ask.ts")).orchestrateCommand,
    job: async () => (await import("./job/index.ts")).default,
    task: async () => (await import("./task.ts")).default,
    lock: async () => (await import("./lock.ts")).default,
    events: async () => (await import("./events.ts")).default,
    run: async () => (await import("./run.ts")).default,
    workflow: async () => (await import("./workflow.ts")).default,
    session: async () => (await import("./session/index.ts")).default,
    plugin: async () => (await import("./plugin.ts")).default,
    lab: async () => (await import("./lab/index.ts")).default,
    ci: async () => (await import("./ci.ts")).default,
    smoke: async () => (await import("./smoke.ts")).default,
    "stub-agent": async () => (await import("./stub-agent.ts")).default,
    "stub-tui": async () => (await import("./stub-tui.ts")).default,
    completion: async () => (await import("./completion.ts")).createCompletionCommand(rootCommand),
    version: async () => (await import("./version.ts")).default,
  },
);
