// Queries for runs and steps, and the paths of their directories in the gitmoot home.
import { join } from "node:path";
import { and, eq, sql } from "drizzle-orm";
import { type Job, jobs } from "../../db/schema/jobs.ts";
import { type Run, type RunStep, runSteps, runs } from "../../db/schema/runs.ts";
import { cachePreparedQuery, type Store } from "../../db/store.ts";
import { type Clone, locateClone } from "../../git/clone.ts";
import { GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";

/** The requested run, step or artifact does not exist. */
export class NotFoundError extends GitmootError {}

/** The request is valid, but conflicts with the current state of the checkout or the run. */
export class ConflictError extends GitmootError {}

const id = sql.placeholder("id");
const runByIdQuery = cachePreparedQuery((db) => db.select().from(runs).where(eq(runs.id, id)).prepare());
const stepByJobQuery = cachePreparedQuery((db) => db.select().from(runSteps).where(eq(runSteps.jobId, id)).prepare());
const stepsByRunQuery = cachePreparedQuery((db) =>
  db
    .select({ step: runSteps, job: jobs })
    .from(runSteps)
    .innerJoin(jobs, eq(jobs.id, runSteps.jobId))
    .where(eq(runSteps.runId, id))
    .orderBy(runSteps.seq)
    .prepare(),
);

export function findRun(store: Store, id: string): Run | undefined {
  return runByIdQuery(store).get({ id });
}

export function getRun(store: Store, id: string): Run {
  const run = findRun(store, id);
  if (!run) throw new NotFoundError(`run ${id} not found`, "gitmoot workflow runs shows the ids");
  return run;
}

export function getStepJobId(runId: string, stepId: string): string {
  return `${runId}/${stepId}`;
}

/** Returns the id of the job that applies a run's commits. No step id can collide: none starts with an underscore. */
export function getApplyJobId(runId: string): string {
  return getStepJobId(runId, "_land");
}

export function findStep(store: Store, job: Pick<Job, "id" | "type">): RunStep | undefined {
  return job.type === "step" ? stepByJobQuery(store).get({ id: job.id }) : undefined;
}

export function getStep(store: Store, runId: string, stepId: string): RunStep {
  const step = stepByJobQuery(store).get({ id: getStepJobId(runId, stepId) });
  if (!step) throw new NotFoundError(`run ${runId} has no step ${stepId}`);
  return step;
}

/** Returns the steps in topological order. */
export function listRunSteps(store: Store, runId: string): { step: RunStep; job: Job }[] {
  return stepsByRunQuery(store).all({ id: runId });
}

export function requireNoActiveRun(store: Store, checkout: string): void {
  const activeRunFilter = and(eq(runs.checkout, checkout), sql`${runs.state} = 'running' and ${runs.usesCheckout}`);
  const activeRunId = store.db.select({ id: runs.id }).from(runs).where(activeRunFilter).get()?.id;
  if (!activeRunId) return;
  const next = `follow it with gitmoot run --resume ${activeRunId}, or end it with gitmoot workflow stop ${activeRunId}`;
  throw new ConflictError(`${activeRunId} is already running in this repository`, next);
}

export function getRunClone(home: Home, run: Pick<Run, "repo" | "checkout">): Clone {
  return locateClone(home, { name: run.repo, path: run.checkout });
}

/** The directory contains each step's outputs in `<step>.json` and its artifacts in `<step>/`. It is never pruned. */
export function getRunDirectory(home: Home, runId: string): string {
  return join(home.dir, "runs", runId);
}

export function getStepArtifactsDirectory(home: Home, { runId, spec }: Pick<RunStep, "runId" | "spec">): string {
  return join(getRunDirectory(home, runId), spec.id);
}

/** Returns the ref in the private clone that points to the commit of job `jobId`. */
export function getJobCommitRef(jobId: string): string {
  return `refs/heads/runs/${jobId}`;
}
