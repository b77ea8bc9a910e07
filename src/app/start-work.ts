// The one entry point for work. Comments, commands and the dashboard all call `startWork`.
import type { RouteRequest } from "../agents/route.ts";
import { routeJob } from "../agents/route.ts";
import type { JobOptions } from "../db/shapes.ts";
import { createLocalJobId, enqueueJob, type Job, type JobOrigin, type NewJob } from "../engine/index.ts";
import type { FeatureContext } from "../features/context.ts";
import { findOpenTaskByPull } from "../features/tasks/records.ts";
import type { ImplementTarget } from "../features/tasks/requests.ts";
import type { StartedRun, StartRequest } from "../features/workflows/start.ts";
import { retryRequest } from "../forge/errors.ts";
import type { Pull } from "../forge/forge.ts";
import { readCheckoutHead } from "../git/checkout.ts";
import { GitmootError } from "../platform/errors.ts";
import { followRepoRemote, requireRepoCheckout } from "../repos/registration.ts";
import { getRepo } from "../repos/registry.ts";

/** A command reports an outage sooner than the inbox, which retries by itself. */
const CLI_RETRY_TIMEOUT_MS = 3000;

/** What an action works on. */
export type ActionSubject =
  /** The HEAD of the checkout at `path`, by default the repo's registered one. */
  | { kind: "checkout"; path?: string }
  /** A task's branch, which `ActionRequest.target` selects. Only for `implement`. */
  | { kind: "task" }
  /** The result is posted on it. An action on an issue runs at the checkout's HEAD. */
  | { kind: "pull" | "issue"; number: number };

export interface ActionRequest extends RouteRequest {
  kind: "action";
  origin: JobOrigin;
  subject: ActionSubject;
  instructions: string;
  /** By default a random one. */
  id?: string;
  options?: JobOptions;
  target?: Omit<ImplementTarget, "pull">;
  /** Runs in the transaction that queues `job`. */
  onQueued?(job: Job): void;
}

export interface WorkflowRequest extends StartRequest {
  kind: "workflow";
}

export function createIssueError(number: number): GitmootError {
  return new GitmootError(`#${number} is an issue`, "on issues, agents take only `ask`");
}

async function fetchPull(ctx: FeatureContext, { origin, repo, action }: ActionRequest, number: number): Promise<Pull> {
  if (origin.source.kind !== "cli") return ctx.forge.getPull(repo, number);
  const pull = await retryRequest(() => ctx.forge.getPull(repo, number), CLI_RETRY_TIMEOUT_MS);
  // No daemon may be running to tell the task what has happened to its pull request.
  if (action !== "ask") await (await import("../features/tasks/pull-sync.ts")).observePull(ctx, repo, pull);
  return pull;
}

/** Returns the job's fields that pin it to its subject as that is now. */
async function resolveSubject(
  ctx: FeatureContext,
  request: ActionRequest,
): Promise<{ fields: Partial<NewJob>; pull?: Pull }> {
  const { subject, action } = request;
  const repo = getRepo(ctx, request.repo);
  if (subject.kind === "task") {
    await followRepoRemote(ctx, repo.name);
    return { fields: {} };
  }
  if (subject.kind === "checkout" && subject.path) {
    const { pinOtherCheckout } = await import("./other-checkout.ts");
    return { fields: await pinOtherCheckout(ctx, repo.name, subject.path, !request.options?.inCheckout) };
  }
  if (subject.kind === "checkout") {
    const [head] = await Promise.all([readCheckoutHead(repo.path), requireRepoCheckout(ctx, repo.name)]);
    return { fields: head };
  }
  const threadFields = { pr: subject.number, replyTarget: { thread: subject.number } };
  if (subject.kind === "issue") {
    if (action !== "ask") throw createIssueError(subject.number);
    return { fields: { ...threadFields, ...(await readCheckoutHead(repo.path)) } };
  }
  const pull = await fetchPull(ctx, request, subject.number);
  const { head, base, isFork } = pull;
  return { pull, fields: { ...threadFields, branch: head.ref, sha: head.sha, forkBase: isFork ? base.sha : null } };
}

async function startAction(ctx: FeatureContext, request: ActionRequest): Promise<Job> {
  const { origin, action, repo, instructions, options } = request;
  const route = routeJob(ctx, ctx.config(), request);
  const { fields, pull } = await resolveSubject(ctx, request);
  const id = request.id ?? createLocalJobId(action, route.agent);
  const draft: NewJob = { ...origin, ...route, ...fields, id, type: action, repo, instructions, options };
  const tasks = action === "ask" ? undefined : await import("../features/tasks/requests.ts");
  return ctx.write(() => {
    let job: Job;
    if (!tasks) job = enqueueJob(ctx, { ...draft, taskId: pull && findOpenTaskByPull(ctx, repo, pull.number)?.id });
    else if (action === "review") job = tasks.requestReview(ctx, draft);
    else job = tasks.requestImplement(ctx, draft, { ...request.target, pull });
    request.onQueued?.(job);
    return job;
  });
}

/** Queues an action's job, or a workflow's run. It throws before it writes anything if `request` is refused. */
export function startWork(ctx: FeatureContext, request: ActionRequest): Promise<Job>;
export function startWork(ctx: FeatureContext, request: WorkflowRequest): Promise<StartedRun>;
export async function startWork(
  ctx: FeatureContext,
  request: ActionRequest | WorkflowRequest,
): Promise<Job | StartedRun> {
  if (request.kind === "action") return startAction(ctx, request);
  return (await import("../features/workflows/start.ts")).startRun(ctx, request);
}
