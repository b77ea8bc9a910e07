// Lists registered agents and managed instances as one type.
import { findConfigEntry, loadConfig } from "../config/load.ts";
import type { Agent } from "../db/schema/agents.ts";
import type { Store } from "../db/store.ts";
import { isSameName } from "../platform/text.ts";
import { listRepos } from "../repos/registry.ts";
import { findLatestConversation } from "./conversations.ts";
import { listInstances } from "./instances.ts";
import { findAgent, getAgent, listAgents } from "./registry.ts";
import { describeAgentType, inspectTemplate } from "./route.ts";

/** For an instance, `type` is set and `session` is its latest conversation. `problem` says why it takes no job. */
export type AgentOrInstance = Agent & { type?: string; problem?: string };

/** Omits an instance whose type is no longer in the config, because it accepts no more jobs. */
function convertInstancesToAgents(store: Store, instances = listInstances(store)): AgentOrInstance[] {
  return instances.flatMap(({ name, type }) => {
    const settings = findConfigEntry(loadConfig(store.home).config.agents, type)?.[1];
    if (!settings) return [];
    const { runtime, role, capabilities, template = null } = describeAgentType(store, type, settings);
    const { model = null, effort = null, autonomy_policy: policy } = settings;
    const { ref: session = null, repo: sessionRepo = null } =
      findLatestConversation(store, { agent: name, runtime }) ?? {};
    const repos = findAgent(store, type)?.repos ?? listRepos(store).map((repo) => repo.name);
    return {
      name,
      type,
      runtime,
      role,
      session,
      sessionRepo,
      template,
      model,
      effort,
      policy,
      capabilities,
      passEnv: [],
      repos,
    };
  });
}

function addTemplateProblem(store: Store, agent: AgentOrInstance): AgentOrInstance {
  return { ...agent, problem: inspectTemplate(store, agent.template).problem };
}

export function listAgentsAndInstances(store: Store): AgentOrInstance[] {
  const instances = convertInstancesToAgents(store).sort((a, b) => a.name.localeCompare(b.name));
  return [...listAgents(store), ...instances].map((agent) => addTemplateProblem(store, agent));
}

export function getAgentOrInstance(store: Store, name: string): AgentOrInstance {
  const matchingInstances = listInstances(store).filter((instance) => isSameName(instance.name, name));
  return addTemplateProblem(store, convertInstancesToAgents(store, matchingInstances)[0] ?? getAgent(store, name));
}
