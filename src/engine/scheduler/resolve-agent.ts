// Resolves a job's assignee to a runtime, its settings and a conversation, just before an attempt starts.

import { findConversation } from "../../agents/conversations.ts";
import { getInstanceLockKey, pickInstance } from "../../agents/instances.ts";
import { getAgent, isAgentAllowed } from "../../agents/registry.ts";
import { findConfigEntry } from "../../config/load.ts";
import type { ResolvedAgent } from "../../db/shapes.ts";
import { GitmootError } from "../../platform/errors.ts";
import { isSameName } from "../../platform/text.ts";
import { isUnregisteredRepo, type Policy, type PolicySetting } from "../../platform/vocabulary.ts";
import { getRuntime } from "../../runtimes/registry.ts";
import type { Context, Job } from "../context.ts";
import { getConversationLockKey } from "./locks.ts";

export function getEffectivePolicy(setting: PolicySetting, type: Job["type"]): Policy {
  if (setting !== "auto") return setting;
  return type === "implement" ? "workspace-write" : "read-only";
}

interface AgentSettings extends Partial<Omit<ResolvedAgent, "policy">> {
  name: string;
  runtime: string;
  policy: PolicySetting;
  keys?: string[];
}

function getRegisteredAgentSettings(ctx: Context, job: Job): AgentSettings {
  const agent = getAgent(ctx, job.agent);
  const { name, runtime, role, policy, passEnv } = agent;
  if (!isUnregisteredRepo(job.repo) && !isAgentAllowed(agent, job.repo)) {
    throw new GitmootError(
      `agent ${name} is no longer allowed on ${job.repo}`,
      `run gitmoot agent allow ${name} --repo ${job.repo}`,
    );
  }
  const usesRegisteredConversation = runtime === "shell" || (isSameName(agent.sessionRepo, job.repo) && !job.forkBase);
  const conversation = (usesRegisteredConversation && agent.session) || undefined;
  return {
    name,
    runtime,
    role,
    policy,
    passEnv,
    session: conversation,
    model: agent.model ?? undefined,
    effort: agent.effort ?? undefined,
  };
}

/** Returns undefined while all `max_background` instances of the type are busy. */
function getManagedInstanceSettings(ctx: Context, job: Job, typeName: string): AgentSettings | undefined {
  const type = findConfigEntry(ctx.config().agents, typeName)?.[1];
  if (!type) throw new GitmootError(`agent type ${typeName} no longer exists`, "add it with gitmoot agent type set");
  const name = pickInstance(ctx, typeName, type.max_background, job.kind === "continuation" ? job.sender : job.agent);
  if (!name) return undefined;
  const { runtime, role, model, effort, autonomy_policy: policy, job_timeout: timeout } = type;
  return { name, runtime, role, model, effort, policy, timeout, thread: "instance", keys: [getInstanceLockKey(name)] };
}

export interface AgentResolution {
  /** The name of the agent or of the managed instance. */
  name: string;
  resolvedAgent: ResolvedAgent | null;
  /** The locks that the attempt needs. */
  keys: string[];
}

/** Returns the key to wait for if no instance is free. Throws a `GitmootError` if the assignee no longer exists. */
export function resolveAgent(ctx: Context, job: Job): AgentResolution | { lockKey: string } {
  const { assignee, options } = job;
  const keys = [...(options.locks ?? [])];
  if (assignee.kind === "none") return { name: job.agent, resolvedAgent: null, keys };
  let settings: AgentSettings | undefined;
  if (assignee.kind === "agent") settings = getRegisteredAgentSettings(ctx, job);
  else if (assignee.kind === "type") settings = getManagedInstanceSettings(ctx, job, assignee.type);
  else if (assignee.kind === "ephemeral") settings = { ...assignee, name: job.agent, policy: "read-only" };
  else settings = { ...assignee, name: job.agent, policy: "auto", session: assignee.command };
  if (!settings) return { lockKey: `type:${"type" in assignee ? assignee.type : job.agent}` };

  const config = ctx.config();
  const runtime = getRuntime(settings.runtime, config);
  const { name } = settings;
  const resolvedAgent: ResolvedAgent = {
    runtime: runtime.name,
    role: settings.role,
    policy: job.forkBase ? "read-only" : (options.policy ?? getEffectivePolicy(settings.policy, job.type)),
    model: options.model ?? settings.model ?? findConfigEntry(config.runtimes, runtime.name)?.[1].default_model,
    effort: options.effort ?? settings.effort,
    session: settings.session,
    passEnv: settings.passEnv,
    timeout: options.timeout ?? settings.timeout ?? config.daemon.job_timeout_default,
  };
  // A fork's job uses a temporary conversation, which needs no lock because no other job can resume it.
  if (runtime.canResume && !job.forkBase) {
    if (!resolvedAgent.session) {
      resolvedAgent.thread = settings.thread ?? (assignee.kind === "agent" ? job.thread : `job:${job.id}`);
      resolvedAgent.session = findConversation(ctx, {
        agent: name,
        repo: job.repo,
        thread: resolvedAgent.thread,
        runtime: runtime.name,
      });
    }
    keys.push(
      getConversationLockKey(runtime.name, resolvedAgent.session ?? `${name}/${job.repo}/${resolvedAgent.thread}`),
    );
  }
  return { name, resolvedAgent, keys: [...keys, ...(settings.keys ?? [])] };
}
