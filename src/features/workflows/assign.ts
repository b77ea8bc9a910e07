// Assigns each workflow step to an agent or a runtime on this machine.
import { findAgent } from "../../agents/registry.ts";
import { type Route, routeJob } from "../../agents/route.ts";
import { findConfigEntry } from "../../config/load.ts";
import type { Config } from "../../config/schema.ts";
import type { Run, StepSpec } from "../../db/schema/runs.ts";
import type { Context, NewJob } from "../../engine/index.ts";
import { createUsageError, describeError, GitmootError } from "../../platform/errors.ts";
import { findExecutable } from "../../platform/exec.ts";
import { isSameName } from "../../platform/text.ts";
import { AGENT_CLIS, getRuntime, listRuntimeNames } from "../../runtimes/registry.ts";
import type { Runtime } from "../../runtimes/runtime.ts";
import type { Definition } from "./definition.ts";

const START_TIMEOUT_MS = 30_000;
const SILENCE_TIMEOUT_MS = 20 * 60_000;

export interface RuntimeStatus {
  name: string;
  installed: boolean;
  install: string;
}

/** Returns the runtimes that accept a prompt: all except `shell`. */
export function listAgentRuntimes(config: Config): RuntimeStatus[] {
  const names = listRuntimeNames(config).filter((name) => name !== "shell");
  return names.map((name) => {
    const { program, installHint } = getRuntime(name, config);
    return { name, installed: findExecutable(program) !== undefined, install: installHint };
  });
}

function findRuntimeName(config: Config, requestedName: string): string | undefined {
  return listRuntimeNames(config).find((name) => isSameName(name, requestedName));
}

/** The parser accepts unknown runtimes: another user's config may define them, and `--runtime` overrides them. */
export function listUnknownRuntimeErrors(config: Config, { steps, flat }: Definition): string[] {
  const invalidSteps = steps.filter(({ runtime }) => runtime && !findRuntimeName(config, runtime));
  const validRuntimeNames = listAgentRuntimes(config).map(({ name }) => name);
  return invalidSteps.map(
    ({ id }) => `${flat ? "routes" : "steps"}.${id}.runtime: must be one of ${validRuntimeNames.join(", ")}`,
  );
}

/** An agent type takes precedence over an agent with the same `name`, as in the routing of background jobs. */
export function findAgentProfile(ctx: Context, name: string): { runtime: string; policy: string } | undefined {
  const type = findConfigEntry(ctx.config().agents, name)?.[1];
  return type ? { runtime: type.runtime, policy: type.autonomy_policy } : findAgent(ctx, name);
}

export type StepAssignment = Pick<NewJob, keyof Route | "options">;

interface AssignmentContext {
  ctx: Context;
  repo: string;
  workerOverride: Run["worker"];
  installedRuntimeNames: string[];
}

function requireInstalledRuntime(
  { installedRuntimeNames }: AssignmentContext,
  { name, program, installHint }: Runtime,
): void {
  if (name === "shell" || installedRuntimeNames.includes(name)) return;
  const alternativeHint = installedRuntimeNames[0]
    ? `, or put the run on ${installedRuntimeNames[0]} with --runtime ${installedRuntimeNames[0]}`
    : "";
  throw new GitmootError(`${program} is not installed`, `${installHint}${alternativeHint}`);
}

function throwNoRuntimeError(): never {
  throw new GitmootError("no agent CLI is installed", `install one of ${AGENT_CLIS.join(", ")}, or pass --agent`);
}

function assignStep(assignmentContext: AssignmentContext, spec: StepSpec): StepAssignment {
  const { ctx, repo, workerOverride, installedRuntimeNames } = assignmentContext;
  const { timeout, silenceTimeout = SILENCE_TIMEOUT_MS } = spec;
  const timeouts = { timeout, silenceTimeout, startTimeout: START_TIMEOUT_MS };
  if (spec.run !== undefined) {
    return { agent: "shell", assignee: { kind: "runtime", runtime: "shell", command: spec.run }, options: timeouts };
  }
  const config = ctx.config();
  const policy = spec.policy ?? (spec.commits ? "workspace-write" : "read-only");
  const { agent, runtime: requestedRuntime } = workerOverride.agent || workerOverride.runtime ? workerOverride : spec;
  const agentRoute = agent && routeJob(ctx, config, { agent, repo, action: spec.commits ? "implement" : "ask" });
  const profile = agent ? findAgentProfile(ctx, agent) : undefined;
  if (profile?.policy === "read-only" && policy !== "read-only") {
    throw new GitmootError(`agent ${agent} is read-only, but the step must write`, "use another agent");
  }
  const name = profile?.runtime ?? requestedRuntime ?? installedRuntimeNames[0] ?? throwNoRuntimeError();
  const runtime = getRuntime(findRuntimeName(config, name) ?? name, config);
  if (!agentRoute && runtime.name === "shell") {
    throw new GitmootError("runtime `shell` does not support `prompt`", "pass --agent with a shell agent");
  }
  requireInstalledRuntime(assignmentContext, runtime);
  // `model` and `effort` are runtime-specific, so they are dropped if the step is moved to another runtime.
  const declaredRuntime = spec.agent ? findAgentProfile(ctx, spec.agent)?.runtime : (spec.runtime ?? runtime.name);
  const modelOptions = isSameName(declaredRuntime, runtime.name) ? { model: spec.model, effort: spec.effort } : {};
  const assigneeFields = agentRoute || {
    agent: runtime.name,
    assignee: { kind: "runtime" as const, runtime: runtime.name },
  };
  return { ...assigneeFields, options: { ...timeouts, ...modelOptions, policy } };
}

function listInstalledRuntimes(ctx: Context): string[] {
  return listAgentRuntimes(ctx.config()).flatMap(({ name, installed }) => (installed ? name : []));
}

/** Returns the definition's steps, with `routes: installed` expanded to one step per installed runtime. */
export function expandDefinitionSteps(
  ctx: Context,
  { steps, everyRuntime }: Definition,
  workerOverride: Run["worker"],
): StepSpec[] {
  const [route] = steps;
  if (!everyRuntime || !route) return steps;
  const overrideName = workerOverride.agent ?? workerOverride.runtime;
  const names = overrideName ? [overrideName] : listInstalledRuntimes(ctx);
  if (names.length === 0) throwNoRuntimeError();
  return names.map((name) => ({
    ...route,
    id: name.replace(/[^\w-]/g, "-"),
    runtime: overrideName ? undefined : name,
  }));
}

/** Returns the assignments by step id. Throws one error that lists every missing CLI and every unusable agent. */
export function assignSteps(
  ctx: Context,
  repo: string,
  steps: readonly StepSpec[],
  workerOverride: Run["worker"],
): Map<string, StepAssignment> {
  if (workerOverride.agent && workerOverride.runtime) throw createUsageError("choose an agent or a runtime, not both");
  const assignmentContext = { ctx, repo, workerOverride, installedRuntimeNames: listInstalledRuntimes(ctx) };
  const assignments = new Map<string, StepAssignment>();
  const stepIdsByError = new Map<string, string[]>();
  for (const spec of steps) {
    try {
      assignments.set(spec.id, assignStep(assignmentContext, spec));
    } catch (error) {
      if (!(error instanceof GitmootError)) throw error;
      stepIdsByError.getOrInsertComputed(describeError(error), () => []).push(spec.id);
    }
  }
  if (stepIdsByError.size === 0) return assignments;
  const lines = [...stepIdsByError].map(
    ([message, ids]) => `step${ids.length > 1 ? "s" : ""} ${ids.join(", ")}: ${message}`,
  );
  throw new GitmootError(lines.join("\n"));
}
