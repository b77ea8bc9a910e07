import { and, eq, ne, sql } from "drizzle-orm";
import { type Agent, agents, conversations } from "../db/schema/agents.ts";
import { cachePreparedQuery, type Store } from "../db/store.ts";
import { createUsageError, GitmootError } from "../platform/errors.ts";
import { isSameName } from "../platform/text.ts";
import { NAME_HINT, NAME_PATTERN } from "../platform/vocabulary.ts";

/** These are verbs in `/gitmoot <word>`, so they cannot be agent names. */
const RESERVED_NAMES = ["ask", "help", "status", "retry", "cancel", "resume", "merge"];

const getAgentByNameQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(agents)
    .where(eq(agents.name, sql.placeholder("name")))
    .prepare(),
);

const getAllAgentsQuery = cachePreparedQuery((db) => db.select().from(agents).orderBy(agents.name).prepare());

export function validateAgentName(name: string): void {
  if (!NAME_PATTERN.test(name)) throw createUsageError(`"${name}" cannot name an agent`, `use ${NAME_HINT}`);
  if (RESERVED_NAMES.includes(name.toLowerCase()))
    throw createUsageError(`"${name}" is a comment verb`, "choose another name");
}

export function findAgent(store: Store, name: string): Agent | undefined {
  return getAgentByNameQuery(store).get({ name });
}

export function getAgent(store: Store, name: string): Agent {
  const agent = findAgent(store, name);
  if (!agent) throw new GitmootError(`agent ${name} not found`, "gitmoot agent list shows the agents");
  return agent;
}

export function listAgents(store: Store): Agent[] {
  return getAllAgentsQuery(store).all();
}

export function isAgentAllowed(agent: Pick<Agent, "repos">, repo: string): boolean {
  return agent.repos.some((name) => isSameName(name, repo));
}

/** Inserts or replaces an agent. A new conversation is bound to its first repo; an unchanged one keeps its binding. */
export function saveAgent(store: Store, draft: Omit<Agent, "sessionRepo">): Agent {
  return store.write(() => {
    const existing = findAgent(store, draft.name);
    const repos = draft.repos.filter((repo, i) => draft.repos.findIndex((other) => isSameName(other, repo)) === i);
    const conversation = draft.runtime === "shell" ? null : draft.session;
    const boundRepo = existing?.session === conversation ? existing?.sessionRepo : null;
    const agent = {
      ...draft,
      name: existing?.name ?? draft.name,
      repos,
      sessionRepo: conversation && (boundRepo ?? repos[0] ?? null),
    };
    if (conversation) {
      const sameConversation = and(
        eq(agents.runtime, agent.runtime),
        eq(agents.session, conversation),
        ne(agents.name, agent.name),
      );
      const owningAgent = store.db.select().from(agents).where(sameConversation).get();
      if (owningAgent) {
        const next = "leave out --session to give this agent its own";
        throw new GitmootError(`conversation ${conversation} belongs to agent ${owningAgent.name}`, next);
      }
    }
    store.db.insert(agents).values(agent).onConflictDoUpdate({ target: agents.name, set: agent }).run();
    return agent;
  });
}

export function setAgentAllowed(store: Store, name: string, repo: string, allowed: boolean): Agent {
  return store.write(() => {
    const agent = getAgent(store, name);
    const repos = allowed ? [...agent.repos, repo] : agent.repos.filter((other) => !isSameName(other, repo));
    return saveAgent(store, { ...agent, repos });
  });
}

export function removeAgent(store: Store, name: string): Agent {
  return store.write(() => {
    const agent = getAgent(store, name);
    store.db.delete(agents).where(eq(agents.name, name)).run();
    store.db.delete(conversations).where(eq(conversations.agent, name)).run();
    return agent;
  });
}
