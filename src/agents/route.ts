// Routes a job to an agent or an agent type, checking repo access and capabilities.

import { findConfigEntry } from "../config/load.ts";
import type { AgentType, Config } from "../config/schema.ts";
import type { Agent } from "../db/schema/agents.ts";
import type { Job } from "../db/schema/jobs.ts";
import type { Store } from "../db/store.ts";
import { GitmootError } from "../platform/errors.ts";
import { type Action, isUnregisteredRepo } from "../platform/vocabulary.ts";
import { findAgent, isAgentAllowed, listAgents } from "./registry.ts";
import { getTemplate, getTemplateDefaults, type Template, type TemplateDefaults } from "./templates.ts";

/** The fields that routing needs, from a registered agent or an agent type. */
export interface RoutableAgent {
  name: string;
  kind: "agent" | "type";
  runtime: string;
  role: string;
  capabilities: Action[];
  template: string | undefined;
  /** Why a type's template, and so its capabilities, cannot be read. */
  problem?: string;
}

export type Route = Pick<Job, "agent" | "assignee" | "templateId" | "templateContent">;

function describeRegisteredAgent({ name, runtime, role, capabilities, template }: Agent): RoutableAgent {
  return { name, kind: "agent", runtime, role, capabilities, template: template ?? undefined };
}

/** Returns why the template `id` cannot be used, or else its default role and capabilities. */
export function inspectTemplate(store: Store, id: string | null | undefined): TemplateDefaults & { problem?: string } {
  try {
    return getTemplateDefaults(id ? getTemplate(store.home, id) : undefined);
  } catch (error) {
    if (!(error instanceof GitmootError)) throw error;
    return { ...getTemplateDefaults(undefined), problem: error.message };
  }
}

/** A missing or invalid template is a `problem`, not an error, so that it hides no other agent. */
export function describeAgentType(store: Store, name: string, type: AgentType): RoutableAgent {
  const { runtime, template } = type;
  const { problem, ...defaults } = inspectTemplate(store, template);
  const { role = defaults.role, capabilities = defaults.capabilities } = type;
  return { name, kind: "type", runtime, role, capabilities, template, problem };
}

/** Every agent may work on an unregistered repository, which only a workflow can name. */
function canWorkOnRepo(agent: Agent | undefined, repo: string): boolean {
  return !agent || isUnregisteredRepo(repo) || isAgentAllowed(agent, repo);
}

/** Lists the agents and types that accept background jobs on `repo`. A type shadows an agent of the same name. */
export function listRepoAgents(store: Store, config: Config, repo: string): RoutableAgent[] {
  const types = Object.entries(config.agents)
    .filter(([name]) => canWorkOnRepo(findAgent(store, name), repo))
    .map(([name, type]) => describeAgentType(store, name, type))
    .filter(({ problem }) => !problem);
  const registered = listAgents(store).filter(
    (agent) => canWorkOnRepo(agent, repo) && !findConfigEntry(config.agents, agent.name),
  );
  return [...registered.map(describeRegisteredAgent), ...types];
}

export function isKnownAgent(store: Store, config: Config, name: string): boolean {
  return Boolean(findAgent(store, name) ?? findConfigEntry(config.agents, name));
}

export function resolveTemplateFields(
  template: Template | undefined,
  action: Action,
): Omit<Route, "agent" | "assignee"> {
  if (template && !template.mutation && action === "implement") {
    throw new GitmootError(`template ${template.id} forbids implement`, "use an agent with another template");
  }
  return { templateId: template?.id ?? null, templateContent: template?.content ?? null };
}

export interface RouteRequest {
  agent: string;
  action: Action;
  repo: string;
  /** Which to use when an agent and a type have the same name. Background jobs prefer the type. */
  prefer?: "agent" | "type";
  /** Overrides the agent's own template. */
  template?: string;
}

/**
 * Returns the job's assignee and template fields. Throws if the agent is unknown, or lacks access or the capability.
 */
export function routeJob(store: Store, config: Config, request: RouteRequest): Route {
  const { action, repo, prefer = "type" } = request;
  const agent = findAgent(store, request.agent);
  const type = prefer === "agent" && agent ? undefined : findConfigEntry(config.agents, request.agent);
  const routableAgent = type ? describeAgentType(store, ...type) : agent && describeRegisteredAgent(agent);
  if (!routableAgent) {
    const names = listRepoAgents(store, config, repo).map(({ name }) => name);
    const next = names.length > 0 ? `the agents of ${repo} are ${names.join(", ")}` : "add one with gitmoot setup";
    throw new GitmootError(`agent ${request.agent} not found`, next);
  }
  const { name, capabilities, problem } = routableAgent;
  if (problem)
    throw new GitmootError(problem, `correct the template of type ${name}; gitmoot agent template list shows them`);
  if (!canWorkOnRepo(agent, repo)) {
    throw new GitmootError(`agent ${name} is not allowed on ${repo}`, `run gitmoot agent allow ${name} --repo ${repo}`);
  }
  if (!capabilities.includes(action)) {
    const flags = [...capabilities, action].map((capability) => `--capability ${capability}`).join(" ");
    const next = `run gitmoot agent ${type ? "type set" : "subscribe"} ${name} ${flags}`;
    throw new GitmootError(`agent ${name} lacks the ${action} capability (it has ${capabilities.join(", ")})`, next);
  }
  const template = request.template ?? routableAgent.template;
  return {
    agent: name,
    assignee: type ? { kind: "type", type: name } : { kind: "agent" },
    ...resolveTemplateFields(template ? getTemplate(store.home, template) : undefined, action),
  };
}
