import type { Scenario } from "./scenario.ts";

// One line per scenario, in report order: `name: () => import("./scenarios/name.ts"),`
export const SCENARIOS: Record<string, () => Promise<{ default: Scenario }>> = {
  plugin: () => import("./scenarios/plugin.ts"),
  "one-repo": () => import("./scenarios/one-repo.ts"),
  "two-repo": () => import("./scenarios/two-repo.ts"),
  delegation: () => import("./scenarios/delegation.ts"),
  ephemeral: () => import("./scenarios/ephemeral.ts"),
  template: () => import("./scenarios/template.ts"),
  planner: () => import("./scenarios/planner.ts"),
  "agent-start": () => import("./scenarios/agent-start.ts"),
  "execution-model": () => import("./scenarios/execution-model.ts"),
  merge: () => import("./scenarios/merge.ts"),
  recovery: () => import("./scenarios/recovery.ts"),
  session: () => import("./scenarios/session.ts"),
  workflow: () => import("./scenarios/workflow.ts"),
  lab: () => import("./scenarios/lab.ts"),
};
