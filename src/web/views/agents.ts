import { listAgents } from "../../agents/registry.ts";
import type { Context } from "../../engine/index.ts";
import { listAgentRuntimes, type RuntimeStatus } from "../../features/workflows/assign.ts";

export interface AgentRow {
  name: string;
  /** A type is a config section from which agent instances are created on demand. */
  kind: "agent" | "type";
  runtime: string;
  role: string | null;
  model: string | null;
  policy: string;
  capabilities: string[] | null;
  /** Null for a type, which is available in every repo. */
  repos: string[] | null;
}

export interface AgentOverview {
  agents: AgentRow[];
  runtimes: RuntimeStatus[];
}

/** Omits a shell agent's command, because it may contain a secret. */
export function getAgentOverview(ctx: Context): AgentOverview {
  const agents = listAgents(ctx).map(
    ({ name, runtime, role, model, policy, capabilities, repos }): AgentRow => ({
      name,
      kind: "agent",
      runtime,
      role,
      model,
      policy,
      capabilities,
      repos,
    }),
  );
  const types = Object.entries(ctx.config().agents).map(
    ([name, { runtime, role = null, model = null, autonomy_policy: policy, capabilities = null }]): AgentRow => ({
      name,
      kind: "type",
      runtime,
      role,
      model,
      policy,
      capabilities,
      repos: null,
    }),
  );
  return { agents: [...agents, ...types], runtimes: listAgentRuntimes(ctx.config()) };
}
