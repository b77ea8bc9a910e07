// Prepares an attempt's directory, worktree and prompt.
import { writeFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { updateRows } from "../../db/rows.ts";
import { attempts } from "../../db/schema/jobs.ts";
import { openClone } from "../../git/clone.ts";
import { describeMissingContent, type MissingContent } from "../../git/content-source.ts";
import { populateWorktree } from "../../git/populate.ts";
import { syncShallowCommits } from "../../git/shallow.ts";
import { GitmootError } from "../../platform/errors.ts";
import { getRepoSource } from "../../repos/registry.ts";
import type { Attempt, AttemptEnvironment, Context, Job, PromptSection, WorktreeSource } from "../context.ts";
import { getAttemptDirectory, getProcessFiles } from "./paths.ts";
import { buildPrompt, isBareCommand } from "./prompt.ts";
import { acquireWorktree } from "./worktree-pool.ts";

async function resolveWorktreeSource(ctx: Context, job: Job): Promise<WorktreeSource | undefined> {
  for (const feature of ctx.features) {
    const worktreeSource = await feature.resolveWorktree?.(ctx, job);
    if (worktreeSource) return worktreeSource;
  }
  if (job.options.inCheckout || job.assignee.kind === "none") return undefined;
  if (!job.sha || (job.type === "review" && !job.pr)) {
    throw new GitmootError(
      `job for ${job.branch ?? job.repo} has no head SHA`,
      "a review needs a pull request; use ask instead",
    );
  }
  return { sha: job.sha };
}

function buildMissingContentSections(missingContent: MissingContent[]): PromptSection[] {
  if (missingContent.length === 0) return [];
  const introduction =
    "These could not be fetched. A submodule is empty or outdated, and a Git LFS file is only a pointer:";
  return [{ title: "Missing content", body: [introduction, ...describeMissingContent(missingContent)].join("\n- ") }];
}

export async function prepareEnvironment(ctx: Context, job: Job, attempt: Attempt): Promise<AttemptEnvironment> {
  const dir = getAttemptDirectory(ctx.home, attempt);
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const source = getRepoSource(ctx, job.repo);
  const environment: AttemptEnvironment = {
    dir,
    cwd: job.options.checkoutPath ?? source.path,
    env: {},
    readable: [],
    writable: [],
  };
  const worktreeSource = await resolveWorktreeSource(ctx, job);
  let missingContent: MissingContent[] = [];
  if (worktreeSource) {
    const clone = await openClone(ctx.home, source);
    environment.worktree =
      "worktree" in worktreeSource
        ? worktreeSource.worktree
        : await acquireWorktree(ctx, clone, job, attempt, worktreeSource.sha);
    environment.cwd = environment.worktree.path;
    environment.readable.push(clone.gitDir);
    const kind = job.forkBase ? "fork" : "worktree" in worktreeSource ? "task" : "pooled";
    missingContent = await populateWorktree(clone, environment.worktree, kind);
  }
  const sections: PromptSection[] = [];
  for (const feature of ctx.features)
    sections.push(...((await feature.buildPromptSections?.(ctx, job, environment)) ?? []));
  sections.push(...buildMissingContentSections(missingContent));
  if (environment.worktree) await syncShallowCommits(environment.worktree);
  const sha = worktreeSource && "sha" in worktreeSource ? worktreeSource.sha : worktreeSource ? null : job.sha;
  if (attempt.resolvedAgent) {
    // A bare command gets an empty stdin: tools such as rg would search stdin instead of the worktree.
    const prompt = isBareCommand(job)
      ? ""
      : buildPrompt(ctx, { ...job, sha }, attempt.resolvedAgent, environment, sections);
    writeFileSync(getProcessFiles(dir, 0).stdin, prompt);
  }
  ctx.runTransactionWithoutFsync(() => updateRows(ctx, attempts, { id: attempt.id }, { environment }));
  return environment;
}

/** Returns the stored `environment` of `attempt` with the paths that it has now, if the home has been moved since. */
export function relocateEnvironment(
  { home }: Context,
  attempt: Attempt,
  environment: AttemptEnvironment,
): AttemptEnvironment {
  const suffix = getAttemptDirectory(home, attempt).slice(home.dir.length);
  const previousHome = environment.dir.slice(0, -suffix.length);
  if (previousHome === home.dir || !environment.dir.endsWith(suffix)) return environment;
  return JSON.parse(JSON.stringify(environment), (_, value) =>
    typeof value === "string" && value.startsWith(`${previousHome}/`)
      ? home.dir + value.slice(previousHome.length)
      : value,
  );
}
