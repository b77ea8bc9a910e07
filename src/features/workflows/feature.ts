// Engine hooks for workflow steps. Every command that changes jobs loads this file, so git code is imported lazily.
import { eq } from "drizzle-orm";
import { type RunStep, runSteps } from "../../db/schema/runs.ts";
import type { Result } from "../../db/shapes.ts";
import {
  type AttemptEnvironment,
  type CommitAuthor,
  type Context,
  type Feature,
  hasEnded,
  type Job,
  type WorktreeSource,
} from "../../engine/index.ts";
import { reopenRun, resolveRunOutcome } from "./lifecycle.ts";
import { findRun, findStep, getApplyJobId, getRun, getStep, listRunSteps } from "./lookup.ts";
import {
  isSuccessfulResult,
  listStepResultProblems,
  parseCommandResult,
  prepareStepPrompt,
  resolveReference,
  saveStepOutputs,
  selectDeclaredOutputs,
} from "./results.ts";
import { evaluateCondition } from "./values.ts";

/** Returns the base commit of `step`: the merge of its dependencies' commits, or `run.sha` if they have none. */
async function resolveStepWorktree(ctx: Context, step: RunStep): Promise<WorktreeSource> {
  const run = getRun(ctx, step.runId);
  const dependencies = step.spec.needs.map((id) => getStep(ctx, run.id, id));
  const shas = new Set(dependencies.flatMap(({ headSha, base }) => headSha ?? base ?? []));
  // A resumed run may start at a later commit than its restored steps did.
  if (run.resumes) shas.add(run.sha);
  let [sha = run.sha] = shas;
  if (shas.size > 1) sha = await (await import("./commits.ts")).mergeDependencyCommits(ctx, run, step, [...shas]);
  const base = sha === run.sha ? null : sha;
  if (base !== step.base)
    ctx.write(() => ctx.db.update(runSteps).set({ base }).where(eq(runSteps.seq, step.seq)).run());
  return { sha };
}

/** Includes the runs that `runId` resumes, because a restored step has no attempt of its own. */
function listRunAuthors(ctx: Context, runId: string | null): CommitAuthor[] {
  const run = runId ? findRun(ctx, runId) : undefined;
  if (!run) return [];
  const stepAuthors = listRunSteps(ctx, run.id).map(({ step }) => ({ jobId: step.jobId, sha: step.headSha }));
  return [...stepAuthors, ...listRunAuthors(ctx, run.resumes)];
}

async function finalizeStep(
  ctx: Context,
  step: RunStep,
  result: Result,
  { worktree }: AttemptEnvironment,
): Promise<Result> {
  if (step.spec.commits && worktree) await (await import("./commits.ts")).commitStep(ctx, step, result, worktree);
  const outputs = selectDeclaredOutputs(step, result);
  saveStepOutputs(ctx.home, step, outputs);
  return { ...result, outputs };
}

async function resolveApplyWorktree(ctx: Context, job: Job): Promise<WorktreeSource | undefined> {
  return (await import("./commits.ts")).resolveMergeWorktree(ctx, job);
}

async function finalizeRun(ctx: Context, job: Job, { worktree }: AttemptEnvironment): Promise<Result> {
  return (await import("./commits.ts")).applyRunCommits(ctx, job, worktree);
}

export const workflowsFeature: Feature = {
  onEvent(ctx, event) {
    if (event.type === "job_settled" && event.job.type === "step") resolveRunOutcome(ctx, event.job);
    if (event.type !== "job_transitioned") return;
    const { job, from } = event;
    if (job.type === "step" && job.state === "queued" && from && hasEnded({ state: from })) reopenRun(ctx, job);
  },

  getSkipReason(ctx, job) {
    const step = findStep(ctx, job);
    const falseCondition = step?.spec.when.find(
      (condition) => !evaluateCondition(condition, resolveReference(ctx, job.rootId, condition)),
    );
    // Omits the compared values: they are agent output, and this reason is shown in tooltips and lists.
    return falseCondition && `the \`when\` condition on ${falseCondition.from}.${falseCondition.field} is false`;
  },

  resolveWorktree(ctx, job) {
    if (job.type === "step" && job.id === getApplyJobId(job.rootId)) return resolveApplyWorktree(ctx, job);
    const step = findStep(ctx, job);
    return step && resolveStepWorktree(ctx, step);
  },

  listCommitAuthors: (ctx, job) => listRunAuthors(ctx, job.rootId),

  buildPromptSections(ctx, job, environment) {
    const step = findStep(ctx, job);
    if (!step) return undefined;
    const sections = prepareStepPrompt(ctx, step, environment);
    if (!step.spec.preflight) return sections;
    return import("./preflight.ts").then(async ({ runPreflightCheck }) => [
      await runPreflightCheck(ctx, job),
      ...sections,
    ]);
  },

  parseRawOutput(ctx, job, output) {
    const step = findStep(ctx, job);
    return step?.spec.run ? parseCommandResult(step, output) : undefined;
  },

  validateResult(ctx, job, result) {
    const step = findStep(ctx, job);
    return step && isSuccessfulResult(result) ? listStepResultProblems(ctx.home, step, result) : [];
  },

  finalizeResult(ctx, job, result, environment) {
    if (job.type !== "step") return undefined;
    if (job.id === getApplyJobId(job.rootId)) return finalizeRun(ctx, job, environment);
    const step = findStep(ctx, job);
    return step && isSuccessfulResult(result) ? finalizeStep(ctx, step, result, environment) : undefined;
  },
};
