// Passes a step's commits to its dependent steps, and applies a completed run's commits to the user's checkout.
import { eq } from "drizzle-orm";
import { type Run, type RunStep, runSteps, runs } from "../../db/schema/runs.ts";
import type { Result } from "../../db/shapes.ts";
import {
  type Context,
  getCommitOptions,
  getJob,
  type Job,
  recordWorktreeCommit,
  type WorktreeSource,
} from "../../engine/index.ts";
import { readCheckoutHead } from "../../git/checkout.ts";
import { type Clone, ensureCommit, openClone } from "../../git/clone.ts";
import { commitWorktree, isAncestor } from "../../git/commit.ts";
import { readCommitContext } from "../../git/commit-context.ts";
import { sanitizeCommitMessage } from "../../git/commit-message.ts";
import { copyLfsObjectsToCheckout } from "../../git/lfs.ts";
import { MergeConflictError, mergeCommits } from "../../git/merge.ts";
import { verifyMergeCommits } from "../../git/merge-hooks.ts";
import { retainInClone } from "../../git/refs.ts";
import { runGit, tryGit } from "../../git/run.ts";
import type { Worktree } from "../../git/worktree.ts";
import { GitmootError } from "../../platform/errors.ts";
import { createSecretScanner } from "../../platform/redact.ts";
import { collapseWhitespace, truncateText } from "../../platform/text.ts";
import { buildAgentEnv } from "../../sandbox/environment.ts";
import { listUncommittedFiles } from "./checkout.ts";
import { getJobCommitRef, getRun, getRunClone, listRunSteps } from "./lookup.ts";
import { listSecretParamValues } from "./secrets.ts";

/** Creates a ref to `sha`, so that `git gc` in `clone` does not prune it. */
export async function retainCommit(clone: Clone, jobId: string, sha: string): Promise<void> {
  const ref = getJobCommitRef(jobId);
  // If `ref` was refused, this throws git's reason.
  if (!(await retainInClone(clone.gitDir, ref, sha))) await runGit(clone, ["update-ref", ref, sha]);
}

function formatMergeMessage(run: Run): string {
  return `Merge the steps of ${run.definition}`;
}

function listStepShas(ctx: Context, run: Run): string[] {
  return listRunSteps(ctx, run.id).flatMap(({ step }) => step.headSha ?? []);
}

/** Returns a commit that contains `run.sha` and all of `shas`. */
async function mergeRunCommits(
  ctx: Context,
  run: Run,
  shas: readonly string[],
): Promise<{ clone: Clone; sha: string }> {
  const clone = await openClone(ctx.home, getRunClone(ctx.home, run).source);
  await ensureCommit(clone, run.sha);
  const tips = (await runGit(clone, ["merge-base", "--independent", run.sha, ...shas])).split("\n");
  try {
    // Preserves the input order, so that the user's commit `run.sha` is the first parent.
    const ordered = [run.sha, ...shas].filter((sha) => tips.includes(sha));
    return { clone, sha: await mergeCommits(clone, ordered, formatMergeMessage(run)) };
  } catch (error) {
    if (!(error instanceof MergeConflictError)) throw error;
    throw new GitmootError(
      `cannot merge the steps' commits: ${error.message}`,
      "add one of the conflicting steps to the `needs` of the other",
    );
  }
}

export async function mergeDependencyCommits(
  ctx: Context,
  run: Run,
  step: RunStep,
  shas: readonly string[],
): Promise<string> {
  const { clone, sha } = await mergeRunCommits(ctx, run, shas);
  // Not under refs/heads, where the merge would be mistaken for the step's own commit.
  await runGit(clone, ["update-ref", `refs/bases/${step.jobId}`, sha]);
  return sha;
}

export async function commitStep(ctx: Context, step: RunStep, result: Result, worktree: Worktree): Promise<void> {
  const run = getRun(ctx, step.runId);
  const clone = getRunClone(ctx.home, run);
  const base = step.base ?? run.sha;
  const { redactSecrets } = createSecretScanner(listSecretParamValues(run));
  const summary = step.spec.run ? `${run.definition}: ${step.spec.id}` : redactSecrets(result.summary.trim());
  const subject = truncateText(collapseWhitespace(summary), 72);
  const message = [subject, ...(subject === summary ? [] : [summary]), `Gitmoot-Step: ${step.jobId}`].join("\n\n");
  const job = getJob(ctx, step.jobId);
  const context = await readCommitContext(clone, worktree, getCommitOptions(ctx, job, worktree));
  // The user wrote the commands of a `run` step, and so the messages of its commits.
  const sanitizeMessage = step.spec.run ? undefined : (text: string) => sanitizeCommitMessage(text, job.instructions);
  const sha = await commitWorktree(context, { message, base, sanitizeMessage, includesLocalBranches: true });
  const headSha = sha === base ? null : sha;
  if (headSha) await retainCommit(clone, step.jobId, headSha);
  ctx.write(() => {
    ctx.db.update(runSteps).set({ headSha }).where(eq(runSteps.seq, step.seq)).run();
    recordWorktreeCommit(ctx, worktree, sha);
  });
}

/** Returns the worktree in which the apply job `job` runs the merge hooks, or undefined if the run has no merge. */
export async function resolveMergeWorktree(ctx: Context, job: Job): Promise<WorktreeSource | undefined> {
  const run = getRun(ctx, job.rootId);
  const shas = listStepShas(ctx, run);
  if (shas.length < 2 && !run.resumes) return undefined;
  const { clone, sha } = await mergeRunCommits(ctx, run, shas);
  return (await runGit(clone, ["rev-list", "-1", "--merges", `${run.sha}..${sha}`, "--"])) ? { sha } : undefined;
}

/** Fast-forwards `run.branch` to `tipSha`. Returns the reason if it cannot, else undefined. */
async function fastForwardCheckout(ctx: Context, job: Job, run: Run, tipSha: string): Promise<string | undefined> {
  const [head, changes] = await Promise.all([
    readCheckoutHead(run.checkout),
    listUncommittedFiles(ctx.home, run.checkout),
  ]);
  if (!run.branch) return "the checkout was not on a branch";
  if (head.branch !== run.branch) return `the checkout is no longer on ${run.branch}`;
  // On a retry after a crash, the branch may already contain `tipSha`.
  if (head.sha !== run.sha)
    return (await isAncestor(run.checkout, tipSha, head.sha)) ? undefined : `${run.branch} has moved`;
  if (changes.length > 0) return "the checkout has uncommitted changes";
  if (getJob(ctx, job.id).state !== "running") return "the run was stopped";
  const mergeArgs = ["merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", tipSha];
  const { code, stderr } = await tryGit(run.checkout, mergeArgs, { env: buildAgentEnv() });
  return code === 0 ? undefined : `git refused to fast-forward (${truncateText(collapseWhitespace(stderr), 300)})`;
}

/** Runs the apply job: fast-forwards the checkout to the run's commits, or else stores them on a new branch. */
export async function applyRunCommits(ctx: Context, job: Job, worktree: Worktree | undefined): Promise<Result> {
  const run = getRun(ctx, job.rootId);
  const clone = getRunClone(ctx.home, run);
  const ref = getJobCommitRef(job.id);
  // Reuses the ref on a retry: a second merge would have a different SHA from the one the checkout may already have.
  let tipSha = (await tryGit(clone, ["rev-parse", "--verify", "--quiet", ref])).stdout.trim();
  if (!tipSha) {
    if (worktree) {
      const environment = { ...getCommitOptions(ctx, job, worktree), branch: run.branch ?? undefined };
      tipSha = await verifyMergeCommits(
        await readCommitContext(clone, worktree, environment),
        run.sha,
        formatMergeMessage(run),
      );
    } else tipSha = (await mergeRunCommits(ctx, run, listStepShas(ctx, run))).sha;
    await retainCommit(clone, job.id, tipSha);
  }
  const fetchArgs = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
  await runGit(run.checkout, [...fetchArgs, "--", clone.gitDir, ref]);
  await copyLfsObjectsToCheckout(clone, run.checkout, tipSha);
  const refusalReason = await fastForwardCheckout(ctx, job, run, tipSha);
  // Git cannot create `gitmoot/ID` beside a branch that is named `gitmoot`.
  const isPrefixTaken =
    refusalReason && (await tryGit(run.checkout, ["show-ref", "--verify", "--quiet", "refs/heads/gitmoot"])).code === 0;
  const branch = `gitmoot${isPrefixTaken ? "-" : "/"}${run.id}`;
  if (refusalReason) await runGit(run.checkout, ["update-ref", `refs/heads/${branch}`, tipSha]);
  const note = refusalReason
    ? `The commits are on branch ${branch}, because ${refusalReason}. Take them with: git merge ${branch}`
    : `${run.branch} was fast-forwarded to ${tipSha.slice(0, 12)}.`;
  ctx.write(() => ctx.db.update(runs).set({ note }).where(eq(runs.id, run.id)).run());
  return { decision: "approved", summary: note };
}
