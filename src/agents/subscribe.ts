// Builds a new or updated agent from user input.
import type { Config } from "../config/schema.ts";
import type { Agent } from "../db/schema/agents.ts";
import type { Store } from "../db/store.ts";
import { createUsageError, GitmootError } from "../platform/errors.ts";
import { isSameName } from "../platform/text.ts";
import type { Action, PolicySetting } from "../platform/vocabulary.ts";
import { getRuntime, listRuntimeNames } from "../runtimes/registry.ts";
import type { Runtime } from "../runtimes/runtime.ts";
import { findAgent, validateAgentName } from "./registry.ts";
import { resolveTemplateFields } from "./route.ts";
import { getTemplate, getTemplateDefaults } from "./templates.ts";

/** An undefined field or an empty list keeps the agent's current value. An empty string clears it. */
export interface AgentProfile {
  runtime?: string;
  session?: string;
  template?: string;
  role?: string;
  model?: string;
  effort?: string;
  policy?: PolicySetting;
  capability?: Action[];
  passEnv?: string[];
  repos?: string[];
}

export function resolveRuntimeByName(name: string | undefined, config: Config): Runtime {
  const registeredName = listRuntimeNames(config).find((other) => isSameName(name, other));
  if (registeredName) return getRuntime(registeredName, config);
  throw createUsageError(
    name ? `unknown runtime "${name}"` : "--runtime is missing",
    `use --runtime with one of ${listRuntimeNames(config).join(", ")}`,
  );
}

async function resolveSessionOption(
  runtime: Runtime,
  session: string | null | undefined,
  cwd: string,
): Promise<string | null> {
  if (runtime.name === "shell") {
    if (!session?.trim()) throw createUsageError("a shell agent needs a command", "pass it as --session 'COMMAND'");
    return session;
  }
  if (!session) return null;
  if (!runtime.canResume) throw createUsageError(`${runtime.name} keeps no conversations`, "leave out --session");
  const id = session === "last" ? await runtime.findLastConversation?.(cwd, process.env) : session;
  if (!id)
    throw new GitmootError(
      `${runtime.name} has no conversation yet`,
      "leave out --session, or use gitmoot agent start",
    );
  if (!/^\w[\w.:-]{0,199}$/.test(id)) throw createUsageError(`"${id}" is not a conversation id`, "pass an id, or last");
  return id;
}

const dedupeNonEmpty = <T>(list: T[] | undefined): T[] | undefined => (list?.length ? [...new Set(list)] : undefined);

/** Returns the agent to save, without saving it. `--session last` searches for a conversation in `cwd` first. */
export async function buildAgentDraft(
  store: Store,
  config: Config,
  name: string,
  profile: AgentProfile,
  cwd: string,
): Promise<Omit<Agent, "sessionRepo">> {
  validateAgentName(name);
  const existing = findAgent(store, name);
  const runtime = resolveRuntimeByName(profile.runtime ?? existing?.runtime, config);
  // A conversation, command or model is specific to its runtime, so it is dropped when the runtime changes.
  const existingOnSameRuntime = existing?.runtime === runtime.name ? existing : undefined;
  const templateId = profile.template ?? existing?.template;
  const template = templateId ? getTemplate(store.home, templateId) : undefined;
  const defaults = existing && (template?.id ?? null) === existing.template ? existing : getTemplateDefaults(template);
  const capabilities = dedupeNonEmpty(profile.capability) ?? defaults.capabilities;
  for (const capability of capabilities) resolveTemplateFields(template, capability);
  const invalidVariable = profile.passEnv?.find((variable) => !/^[A-Za-z_]\w*$/.test(variable));
  if (invalidVariable !== undefined) throw createUsageError("--pass-env takes a variable's name, without a value");
  return {
    name,
    runtime: runtime.name,
    session: await resolveSessionOption(runtime, profile.session ?? existingOnSameRuntime?.session, cwd),
    template: template?.id ?? null,
    role: profile.role || defaults.role,
    model: (profile.model ?? existingOnSameRuntime?.model) || null,
    effort: (profile.effort ?? existingOnSameRuntime?.effort) || null,
    policy: profile.policy ?? existing?.policy ?? "auto",
    capabilities,
    passEnv: dedupeNonEmpty(profile.passEnv) ?? existing?.passEnv ?? [],
    repos: dedupeNonEmpty(profile.repos) ?? existing?.repos ?? [],
  };
}
