// Enqueues a child job for each delegation in a result.

import { findAgent } from "../../agents/registry.ts";
import { listRepoAgents, type Route, resolveTemplateFields, routeJob } from "../../agents/route.ts";
import { getTemplate } from "../../agents/templates.ts";
import { findConfigEntry } from "../../config/load.ts";
import type { Delegation, EphemeralWorker } from "../../db/shapes.ts";
import {
  type ChildJob,
  type Context,
  fanOutJob,
  findDelegationByFingerprint,
  formatDelegationProblem,
  getEffectivePolicy,
  type Job,
  listSiblingDependencies,
  recordEvent,
  updateJob,
} from "../../engine/index.ts";
import { parseDuration } from "../../platform/duration.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { computeShortHash, generateRandomHex } from "../../platform/ids.ts";
import { POLICIES, type Policy } from "../../platform/vocabulary.ts";
import { getRuntime } from "../../runtimes/registry.ts";
import { enqueueContinuation, getDelegationRound } from "./continuation.ts";
import { findExceededLimit } from "./limits.ts";

type DelegationTarget = Route & Pick<Job, "options">;

/** Returns the most permissive policy that the ephemeral workers of the coordinator `job` may have. */
function getMaxPolicy(ctx: Context, job: Job): Policy {
  if (job.forkBase) return "read-only";
  const type = job.assignee.kind === "type" ? findConfigEntry(ctx.config().agents, job.assignee.type)?.[1] : undefined;
  const setting = type?.autonomy_policy ?? findAgent(ctx, job.agent)?.policy ?? "read-only";
  const name = job.assignee.kind === "type" ? job.assignee.type : job.agent;
  const canImplement = listRepoAgents(ctx, ctx.config(), job.repo)
    .find((member) => member.name === name)
    ?.capabilities.includes("implement");
  return getEffectivePolicy(setting, canImplement ? "implement" : "ask");
}

function resolveEphemeralTarget(
  ctx: Context,
  parent: Job,
  { id, action }: Delegation,
  worker: EphemeralWorker,
): DelegationTarget {
  const runtime = getRuntime(worker.runtime, ctx.config()).name;
  const policy = getEffectivePolicy(worker.autonomy_policy ?? "read-only", action);
  const maxPolicy = getMaxPolicy(ctx, parent);
  if (POLICIES.indexOf(policy) > POLICIES.indexOf(maxPolicy)) {
    throw new GitmootError(`ephemeral.autonomy_policy ${policy} is above the coordinator's own, ${maxPolicy}`);
  }
  if (worker.capabilities?.length && !worker.capabilities.includes(action)) {
    throw new GitmootError(`ephemeral.capabilities lacks ${action}`);
  }
  const template = worker.template ? getTemplate(ctx.home, worker.template) : undefined;
  return {
    agent: `${id}-ephemeral-${generateRandomHex(8)}`,
    assignee: { kind: "ephemeral", runtime, role: worker.role ?? template?.role },
    options: { policy, model: worker.model, effort: worker.effort },
    ...resolveTemplateFields(template, action),
  };
}

function resolveTarget(ctx: Context, parent: Job, item: Delegation): DelegationTarget {
  const { action, agent = "", ephemeral } = item;
  if (action === "implement" && parent.forkBase) throw new GitmootError("implement is refused on a fork's PR");
  if (ephemeral) return resolveEphemeralTarget(ctx, parent, item, ephemeral);
  return { ...routeJob(ctx, ctx.config(), { agent, action, repo: parent.repo }), options: {} };
}

function rejectDelegations(ctx: Context, parent: Job, problems: string[]): void {
  const agentDescriptions = listRepoAgents(ctx, ctx.config(), parent.repo).map(
    ({ name, capabilities }) => `${name} (${capabilities.join(", ")})`,
  );
  recordEvent(ctx, parent, "delegation_preflight_failed", problems.join("; "));
  enqueueContinuation(ctx, parent, getDelegationRound(parent), [
    `None of your delegations was started:\n${problems.map((problem) => `- ${problem}`).join("\n")}`,
    `The valid agents are: ${agentDescriptions.join(", ") || "none"}.`,
  ]);
}

function buildChildJob(set: Delegation[], item: Delegation, target: DelegationTarget): ChildJob {
  const { prompt, ...delegation } = item;
  const { model = target.options.model, effort = target.options.effort } = item;
  return {
    ...target,
    label: item.id,
    dependencies: listSiblingDependencies(set, item).map(({ id }) => id),
    type: item.action,
    instructions: prompt,
    delegation,
    options: { ...target.options, model, effort, timeout: parseDuration(item.timeout ?? "") },
  };
}

/** Queues all of the children, or none of them and a continuation that says why. */
export function dispatchDelegations(ctx: Context, job: Job, set: Delegation[]): void {
  const exceededLimit = findExceededLimit(ctx, job, set.length);
  if (exceededLimit) {
    recordEvent(ctx, job, exceededLimit.event, exceededLimit.message);
    enqueueContinuation(ctx, job, { ...getDelegationRound(job), last: exceededLimit.message }, [
      "None of your delegations was started.",
    ]);
    return;
  }

  const targets = new Map<Delegation, DelegationTarget>();
  const problems: string[] = [];
  for (const [index, item] of set.entries()) {
    try {
      if (findDelegationByFingerprint(set, item) === item) targets.set(item, resolveTarget(ctx, job, item));
    } catch (error) {
      if (!(error instanceof GitmootError)) throw error;
      problems.push(formatDelegationProblem(set, index, describeError(error)));
    }
  }
  if (problems.length > 0) {
    rejectDelegations(ctx, job, problems);
    return;
  }

  const round = getDelegationRound(job);
  const serializedItems = set.map(({ agent, ephemeral, action, prompt }) =>
    JSON.stringify([agent ?? ephemeral, action, prompt]),
  );
  const hash = computeShortHash(serializedItems.sort().join());
  if (round.sets.includes(hash)) recordEvent(ctx, job, "delegation_loop_warning", "this set has been delegated before");
  const parent = updateJob(ctx, job, { round: { ...round, sets: [...round.sets, hash] } });
  for (const item of set.filter((item) => !targets.has(item))) {
    recordEvent(
      ctx,
      parent,
      "delegation_deduped",
      `delegation "${item.id}" equals "${findDelegationByFingerprint(set, item).id}"`,
    );
  }
  fanOutJob(
    ctx,
    parent,
    [...targets].map(([item, target]) => buildChildJob(set, item, target)),
  );
}
