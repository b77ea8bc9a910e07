// Derives a run's state from the states of its jobs, in the transaction that changes them.

import { and, desc, eq, inArray, isNull, type SQL, sql } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import { type Run, runSteps, runs } from "../../db/schema/runs.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import { type Context, enqueueJob, findJob, getJob, type Job, matchActiveJobs, updateJob } from "../../engine/index.ts";
import { quoteShellWord } from "../../platform/exec.ts";
import { getOwnProcessId, isProcessAlive } from "../../platform/identity.ts";
import { findRun, getApplyJobId, getJobCommitRef, getRunClone, listRunSteps, requireNoActiveRun } from "./lookup.ts";

// Scans in descending order, which finds an unsettled step soonest. A step with no job row yet counts as unsettled.
const unsettledStepQuery = cachePreparedQuery((db) =>
  db
    .select({ seq: runSteps.seq })
    .from(runSteps)
    .leftJoin(jobs, eq(jobs.id, runSteps.jobId))
    .where(and(eq(runSteps.runId, sql.placeholder("id")), isNull(jobs.outcome)))
    .orderBy(desc(runSteps.seq))
    .limit(1)
    .prepare(),
);

function updateRun(ctx: Context, run: Run, changes: Partial<Run>): void {
  ctx.db.update(runs).set(changes).where(eq(runs.seq, run.seq)).run();
}

function enqueueApplyJob(ctx: Context, run: Run, { owner, sender, source }: Job): void {
  const { id: rootId, repo, branch, sha } = run;
  const instructions = "Bring the run's commits to the checkout";
  const fields = { type: "step", agent: "gitmoot", assignee: { kind: "none" }, instructions } as const;
  enqueueJob(ctx, { ...fields, id: getApplyJobId(rootId), rootId, repo, branch, sha, owner, sender, source });
}

function formatUnappliedCommitsNote(ctx: Context, run: Run, applyJob: Job | undefined): string {
  // Not under `gitmoot/`, which git cannot create beside a branch that is named `gitmoot`.
  const refspec = `${getJobCommitRef(run.id)}/*:refs/heads/gitmoot-${run.id}-steps/*`;
  const fetchCommand = `git fetch ${quoteShellWord(getRunClone(ctx.home, run).gitDir)} ${quoteShellWord(refspec)}`;
  const cause = applyJob?.reason ? `: ${applyJob.reason}` : "";
  const options = run.usesCheckout ? "Resume the run, or get" : "Get";
  return `The finished steps' commits were not applied${cause}. ${options} them as branches with: ${fetchCommand}`;
}

/** If `job` was the last to settle, ends the run, or enqueues the apply job if there are commits to apply. */
export function resolveRunOutcome(ctx: Context, job: Job): void {
  if (unsettledStepQuery(ctx).get({ id: job.rootId })) return;
  const run = findRun(ctx, job.rootId);
  const applyJob = findJob(ctx, getApplyJobId(job.rootId));
  if (run?.state !== "running" || (applyJob && !applyJob.outcome)) return;
  const steps = listRunSteps(ctx, run.id);
  const outcomes = new Set([...steps.map((entry) => entry.job.outcome), applyJob?.outcome]);
  const hasFailed = outcomes.has("failed") || outcomes.has("blocked");
  const state = hasFailed ? "failed" : outcomes.has("cancelled") ? "cancelled" : "completed";
  const hasCommits = steps.some((entry) => entry.step.headSha && entry.job.outcome === "succeeded");
  const canApply = state === "completed" && run.usesCheckout;
  if (hasCommits && canApply && !applyJob) enqueueApplyJob(ctx, run, job);
  else {
    const note = hasCommits && !canApply ? (run.note ?? formatUnappliedCommitsNote(ctx, run, applyJob)) : run.note;
    updateRun(ctx, run, { state, note, endedAt: Date.now() });
  }
}

/** Sets an ended run back to `running` when a step is retried. Throws if another run is active in the checkout. */
export function reopenRun(ctx: Context, job: Job): void {
  const run = findRun(ctx, job.rootId);
  if (!run || run.state === "running") return;
  if (run.usesCheckout) requireNoActiveRun(ctx, run.checkout);
  updateRun(ctx, run, { state: "running", note: null, endedAt: null });
}

function matchUnfinishedJobs(runId: string): SQL | undefined {
  return and(eq(jobs.rootId, runId), inArray(jobs.state, ["queued", "running"]));
}

/**
 * Makes this process the owner of the run's unfinished jobs that have no live owner. Used when no daemon is running.
 */
export function adoptRunJobs(ctx: Context, runId: string): void {
  ctx.write(() => {
    for (const { id, owner } of ctx.db
      .select({ id: jobs.id, owner: jobs.owner })
      .from(jobs)
      .where(matchUnfinishedJobs(runId))
      .all()) {
      if (!owner || !isProcessAlive(owner)) updateJob(ctx, getJob(ctx, id), { owner: getOwnProcessId() });
    }
  });
}

/** False if the run has ended, or if all of its remaining jobs are waiting for user input. */
export function canRunProgress(ctx: Context, runId: string): boolean {
  const runnableFilter = and(eq(jobs.rootId, runId), matchActiveJobs());
  return ctx.db.select({ seq: jobs.seq }).from(jobs).where(runnableFilter).limit(1).get() !== undefined;
}
