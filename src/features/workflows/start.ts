// Starts a run: validates the request, then inserts the run and all of its jobs in one transaction.

import { rmSync } from "node:fs";
import { type Run, runSteps, runs, type StepSpec } from "../../db/schema/runs.ts";
import { type Context, enqueueJob, type JobOrigin } from "../../engine/index.ts";
import { readCheckoutHead } from "../../git/checkout.ts";
import { GitmootError } from "../../platform/errors.ts";
import { ensureStateDirectory } from "../../platform/home.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import { getEnabledRepo, getRepo, listRepos } from "../../repos/registry.ts";
import { assignSteps, expandDefinitionSteps, type StepAssignment } from "./assign.ts";
import { getDefinition } from "./catalog.ts";
import { listUncommittedFiles, recordCheckoutUse, requireCheckout } from "./checkout.ts";
import { ConflictError, getRun, getStepJobId, requireNoActiveRun } from "./lookup.ts";
import { listSecretParamNames, resolveParams } from "./params.ts";
import { copyStepResults, type FinishedStep, findReusableSteps, markJobRestored } from "./restore.ts";

export interface RunStartOptions {
  origin: JobOrigin;
  /** Overrides the agent or runtime of every step that has a prompt. */
  worker: Run["worker"];
}

/** A run starts from the HEAD of the checkout that contains `dir`, or from a commit of a registered repo. */
export type RunSubject =
  { kind: "checkout"; dir: string } | { kind: "commit"; repo: string; sha: string; branch: string | null };

export interface StartRequest extends RunStartOptions {
  subject: RunSubject;
  definition: string;
  /** See `getDefinition`. */
  minimumSource?: Run["definitionSource"];
  params: Record<string, unknown>;
  /** Returns the value for a param that is absent from `params`, or undefined. */
  getFallbackParam?(name: string): unknown;
}

export interface StartedRun {
  id: string;
}

async function requireCleanCheckout(ctx: Context, checkout: string): Promise<void> {
  const files = await listUncommittedFiles(ctx.home, checkout);
  if (files.length === 0) return;
  const fileSummary = `${files.slice(0, 3).join(", ")}${files.length > 3 ? ` and ${files.length - 3} more` : ""}`;
  throw new ConflictError(
    `${checkout} has uncommitted changes (${fileSummary})`,
    "commit or stash them: a run sees only commits",
  );
}

/**
 * Returns the repo's name if `checkout` is registered, so that its setup command and agent allow-lists apply. Otherwise
 * returns the path.
 */
export function getCheckoutRepoName(ctx: Context, checkout: string): string {
  return listRepos(ctx).find(({ path, enabled }) => path === checkout && enabled)?.name ?? checkout;
}

interface RunPlan {
  run: Omit<Run, "seq" | "note" | "endedAt">;
  steps: StepSpec[];
  assignments: ReadonlyMap<string, StepAssignment>;
  finished: ReadonlyMap<string, FinishedStep>;
}

function insertRun(ctx: Context, { run, steps, assignments, finished }: RunPlan, origin: JobOrigin): void {
  if (run.usesCheckout) {
    requireNoActiveRun(ctx, run.checkout);
    recordCheckoutUse(ctx, run.checkout);
  }
  ctx.db.insert(runs).values(run).run();
  // Inserts all step rows before any job, so that an immediately skipped step is not mistaken for the run's last.
  for (const spec of steps) {
    const previous = finished.get(spec.id)?.step;
    // A restored commit keeps its base, for its diff. Other steps use the new `run.sha`, which may have another
    // history.
    const base = previous?.base ?? (previous?.headSha ? getRun(ctx, previous.runId).sha : null);
    const restoredColumns = previous && { base, headSha: previous.headSha, restoredFrom: previous.runId };
    ctx.db
      .insert(runSteps)
      .values({ jobId: getStepJobId(run.id, spec.id), runId: run.id, spec, ...restoredColumns })
      .run();
  }
  const commonJobFields = {
    rootId: run.id,
    type: "step",
    ...origin,
    repo: run.repo,
    branch: run.branch,
    sha: run.sha,
  } as const;
  for (const spec of steps) {
    const previous = finished.get(spec.id)?.job;
    const job = enqueueJob(ctx, {
      ...commonJobFields,
      ...(previous
        ? { agent: previous.agent, assignee: { kind: "none" } }
        : (assignments.get(spec.id) as StepAssignment)),
      id: getStepJobId(run.id, spec.id),
      instructions: spec.prompt ?? spec.run ?? "",
      needs: spec.needs.map((need) => ({ needs: getStepJobId(run.id, need), until: "success" })),
    });
    if (previous) markJobRestored(ctx, job.id, previous);
  }
}

async function resolveStartCommit(
  ctx: Context,
  checkout: string,
  subject: RunSubject,
): Promise<Pick<Run, "repo" | "branch" | "sha" | "usesCheckout">> {
  if (subject.kind === "commit") {
    return { repo: getRepo(ctx, subject.repo).name, branch: subject.branch, sha: subject.sha, usesCheckout: false };
  }
  const [head] = await Promise.all([readCheckoutHead(checkout), requireCleanCheckout(ctx, checkout)]);
  requireNoActiveRun(ctx, checkout);
  return { repo: getCheckoutRepoName(ctx, checkout), ...head, usesCheckout: true };
}

async function createRun(ctx: Context, request: StartRequest, resumedRun?: Run): Promise<StartedRun> {
  const { subject } = request;
  const checkout =
    subject.kind === "commit" ? getEnabledRepo(ctx, subject.repo).path : await requireCheckout(subject.dir);
  const definition = await getDefinition(ctx.home, checkout, request.definition, request.minimumSource);
  const params = resolveParams(definition.params, request.params, request.getFallbackParam);
  const locationFields = { checkout, ...(await resolveStartCommit(ctx, checkout, subject)) };

  const { name, flat } = definition;
  const { worker } = request;
  const id = `run-${name}-${generateRandomHex(10)}`;
  const secretParams = listSecretParamNames(definition.params, resumedRun);
  const definitionFields = {
    definition: name,
    definitionSource: definition.source,
    flat,
    params,
    secretParams,
    worker,
    resumes: resumedRun?.id ?? null,
  };
  const run = { id, ...locationFields, ...definitionFields, state: "running" as const, startedAt: Date.now() };
  const steps = expandDefinitionSteps(ctx, definition, worker);
  const finished = resumedRun ? await findReusableSteps(ctx, resumedRun, run, steps) : new Map<string, FinishedStep>();
  const remaining = steps.filter((spec) => !finished.has(spec.id));
  const assignments = assignSteps(ctx, run.repo, remaining, worker);
  const runDirectory = ensureStateDirectory(ctx.home, "runs", id);
  try {
    await copyStepResults(ctx, run, [...finished.values()]);
    ctx.write(() => insertRun(ctx, { run, steps, assignments, finished }, request.origin));
  } catch (error) {
    rmSync(runDirectory, { recursive: true, force: true });
    throw error;
  }
  return { id };
}

export function startRun(ctx: Context, request: StartRequest): Promise<StartedRun> {
  return createRun(ctx, request);
}

/** Starts a new run with the params of run `id`, using the current definition and checkout. */
export async function restartRun(
  ctx: Context,
  id: string,
  mode: "resume" | "scratch",
  options: RunStartOptions,
): Promise<StartedRun> {
  const previousRun = getRun(ctx, id);
  if (mode === "resume" && previousRun.flat) {
    const next = `run gitmoot run --def ${previousRun.definition}`;
    throw new GitmootError(`${id} cannot be resumed: flat routes restart from scratch`, next);
  }
  if (mode === "resume" && previousRun.state === "completed") {
    throw new ConflictError(
      `${id} is completed, so it has no steps to resume`,
      `gitmoot run --def ${previousRun.definition} starts a new run`,
    );
  }
  const worker = options.worker.agent || options.worker.runtime ? options.worker : previousRun.worker;
  const getFallbackParam = (name: string): unknown =>
    Object.hasOwn(previousRun.params, name) ? previousRun.params[name] : undefined;
  const { usesCheckout, checkout, repo, sha, branch } = previousRun;
  const subject: RunSubject = usesCheckout
    ? { kind: "checkout", dir: checkout }
    : { kind: "commit", repo, sha, branch };
  const request = {
    ...options,
    worker,
    subject,
    definition: previousRun.definition,
    minimumSource: previousRun.definitionSource,
    params: {},
    getFallbackParam,
  };
  return createRun(ctx, request, mode === "resume" ? previousRun : undefined);
}
