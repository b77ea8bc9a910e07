// The parts of PTY sessions that need the store: directory trust, and opening an agent's conversation in a session.
import { existsSync } from "node:fs";
import { findLatestConversation } from "../agents/conversations.ts";
import { findAgent, getAgent } from "../agents/registry.ts";
import { findConfigEntry, loadConfig } from "../config/load.ts";
import type { Agent } from "../db/schema/agents.ts";
import { openStore, type Store } from "../db/store.ts";
import { lockConversation } from "../engine/index.ts";
import { GitmootError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { isSameName } from "../platform/text.ts";
import { resumeSession, type SessionStartOptions, startSession } from "../pty/client/launch.ts";
import { isSessionLive, listSessions } from "../pty/client/sessions.ts";
import { detectAdapterName } from "../pty/command.ts";
import { DEFAULT_SIZE, type SessionRecord, type TerminalSize } from "../pty/storage/record.ts";
import { getRepo } from "../repos/registry.ts";
import { getRuntime } from "../runtimes/registry.ts";
import { buildAgentEnv } from "../sandbox/environment.ts";
import { isTrustedDirectory } from "./trust.ts";

/**
 * Returns a TUI's launch options: whether `cwd` is trusted and, for a registered `agent`, how to lock its conversation.
 */
export function getAgentLaunchOptions(
  home: Home,
  { cwd, agent }: Pick<SessionRecord, "cwd" | "agent">,
): SessionStartOptions {
  const store = openStore(home);
  const trust = existsSync(cwd) && isTrustedDirectory(store, cwd);
  if (!agent) return { trust };
  const env = buildAgentEnv(findAgent(store, agent.name)?.passEnv);
  return {
    trust,
    env,
    async acquireLocks(runner) {
      lockConversation(store, agent.runtime, agent.conversation, runner);
      // A conversation that a job started has that job's worktree recorded as its directory.
      await getRuntime(agent.runtime, loadConfig(home).config).moveConversation?.(agent.conversation, cwd, env);
    },
  };
}

export interface ConversationFilter {
  repo: string | undefined;
  pr: number | undefined;
}

/** Returns the agent's registered conversation, else the latest one that its jobs started. */
function chooseConversation(
  store: Store,
  agent: Agent,
  { repo, pr }: ConversationFilter,
): { ref: string; repo: string } {
  const { name, runtime, session, sessionRepo } = agent;
  if (session && sessionRepo && (!repo || isSameName(sessionRepo, repo))) return { ref: session, repo: sessionRepo };
  const latest = findLatestConversation(store, { agent: name, runtime, repo, thread: pr ? `pr:${pr}` : undefined });
  if (latest) return latest;
  const scopeText = `${repo ? ` in ${repo}` : ""}${pr ? ` on #${pr}` : ""}`;
  throw new GitmootError(`agent ${name} has no conversation${scopeText} yet`, `gitmoot agent ask ${name} "…"`);
}

/** Opens the agent's conversation in a PTY session, or returns the live session that already has it open. */
export async function openAgentSession(
  home: Home,
  name: string,
  filter: ConversationFilter,
  size?: TerminalSize,
): Promise<SessionRecord> {
  const store = openStore(home);
  const registeredAgent = getAgent(store, name);
  const { runtime } = registeredAgent;
  if (detectAdapterName([runtime]) === "shell" && runtime !== "opencode") {
    throw new GitmootError(
      `agent ${registeredAgent.name} runs on ${runtime}, which has no TUI`,
      `gitmoot agent ask ${registeredAgent.name} "…"`,
    );
  }
  const { ref, repo } = chooseConversation(store, registeredAgent, filter);
  const agent = { name: registeredAgent.name, runtime, conversation: ref };

  const existingSession = (await listSessions(home)).find((session) => session.agent?.conversation === ref);
  if (existingSession && isSessionLive(existingSession)) return existingSession;
  const cwd = getRepo(store, repo).path;
  // Do not resume a session that had switched to another conversation, for example with /clear.
  if (existingSession?.resume?.conversation === ref && existingSession.cwd === cwd) {
    return resumeSession(home, existingSession.id, { ...getAgentLaunchOptions(home, existingSession), size });
  }
  const { config } = loadConfig(home);
  const model = registeredAgent.model ?? findConfigEntry(config.runtimes, runtime)?.[1].default_model;
  const runtimeArgs = getRuntime(runtime, config).getTuiArguments?.(ref, cwd, process.env) ?? [];
  const command = [runtime, ...(model ? ["--model", model] : []), ...runtimeArgs];
  return startSession(home, {
    ...getAgentLaunchOptions(home, { cwd, agent }),
    command,
    cwd,
    agent,
    size: size ?? DEFAULT_SIZE,
  });
}
