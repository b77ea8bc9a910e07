// Reusing the finished steps of an earlier run.
import { copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Run, RunStep, StepSpec } from "../../db/schema/runs.ts";
import { type Context, getJob, type Job, transitionJob } from "../../engine/index.ts";
import { ensureCommit, openClone } from "../../git/clone.ts";
import { isAncestor } from "../../git/commit.ts";
import { listStepArtifacts } from "./artifacts.ts";
import { retainCommit } from "./commits.ts";
import { ConflictError, getRunClone, getStepArtifactsDirectory, getStepJobId, listRunSteps } from "./lookup.ts";
import { saveStepOutputs } from "./results.ts";

export interface FinishedStep {
  step: RunStep;
  job: Job;
}

type NewRun = Pick<Run, "id" | "repo" | "checkout" | "sha">;

/** Serializes the fields that determine a step's result. Changing its assignee or timeouts does not invalidate it. */
function getStepFingerprint({ prompt, run, needs, inputs, when, output, artifacts, commits }: StepSpec): string {
  return JSON.stringify([prompt, run, needs, inputs, when, output, artifacts, commits]);
}

/** Returns the steps of `previousRun` that succeeded, have the same fingerprint, and depend only on reusable steps. */
export async function findReusableSteps(
  ctx: Context,
  previousRun: Run,
  run: NewRun,
  steps: readonly StepSpec[],
): Promise<Map<string, FinishedStep>> {
  const previousSteps = new Map(listRunSteps(ctx, previousRun.id).map((entry) => [entry.step.spec.id, entry]));
  const reused = new Map<string, FinishedStep>();
  for (const spec of steps) {
    const entry = previousSteps.get(spec.id);
    if (entry?.job.state !== "succeeded" || getStepFingerprint(entry.step.spec) !== getStepFingerprint(spec)) continue;
    const hasAllArtifacts = listStepArtifacts(ctx.home, entry.step).length === spec.artifacts.length;
    if (hasAllArtifacts && spec.needs.every((need) => reused.has(need))) reused.set(spec.id, entry);
  }
  // If `previousRun.sha` is not an ancestor of `run.sha`, merging these commits would restore discarded history.
  if (
    previousRun.sha !== run.sha &&
    [...reused.values()].some(({ step }) => step.headSha) &&
    !(await isAncestor(run.checkout, previousRun.sha, run.sha))
  ) {
    const next = "check out a branch that contains it, or restart from scratch";
    throw new ConflictError(
      `the checkout's history no longer contains ${previousRun.sha.slice(0, 12)}, on which ${previousRun.id} made commits`,
      next,
    );
  }
  return reused;
}

/** Copies outputs and artifacts to `run`, so that the previous run's directory can be deleted. */
export async function copyStepResults(
  ctx: Context,
  run: NewRun,
  finishedSteps: readonly FinishedStep[],
): Promise<void> {
  for (const { step, job } of finishedSteps) {
    const copy = { ...step, runId: run.id };
    saveStepOutputs(ctx.home, copy, job.result?.outputs ?? {});
    for (const { name, path } of listStepArtifacts(ctx.home, step)) {
      await mkdir(getStepArtifactsDirectory(ctx.home, copy), { recursive: true, mode: 0o700 });
      await copyFile(path, join(getStepArtifactsDirectory(ctx.home, copy), name));
    }
    if (step.headSha || step.base) await retainRestoredCommits(ctx, run, { step, job });
  }
}

async function retainRestoredCommits(ctx: Context, run: NewRun, { step, job }: FinishedStep): Promise<void> {
  const clone = await openClone(ctx.home, getRunClone(ctx.home, run).source);
  if (job.repo !== run.repo) {
    // The checkout was registered or unregistered after the previous run, so it now has a different private clone.
    const { gitDir } = getRunClone(ctx.home, { ...run, repo: job.repo });
    await ensureCommit({ ...clone, source: { name: job.repo, path: gitDir } }, step.headSha ?? step.base ?? "");
  }
  if (step.headSha) await retainCommit(clone, getStepJobId(run.id, step.spec.id), step.headSha);
}

/** Completes the newly queued job `id` with the result of `previousJob`. */
export function markJobRestored(ctx: Context, id: string, previousJob: Job): void {
  const message = `restored from ${previousJob.rootId}`;
  const running = transitionJob(ctx, getJob(ctx, id), { to: "running", event: "restored", message });
  const changes = { result: previousJob.result, startedAt: Date.now() };
  if (running) transitionJob(ctx, running, { to: "succeeded", message, changes });
}
