// Decides whether a worktree contains code that a confined agent wrote. The user's hooks, filters and `setup` may
// execute that code, so they then run with that agent's permissions.
import type { ResolvedAgent } from "../../db/shapes.ts";
import { isAncestor } from "../../git/commit.ts";
import { runGit } from "../../git/run.ts";
import type { Worktree } from "../../git/worktree.ts";
import { getRepoSource } from "../../repos/registry.ts";
import type { CommitAuthor, Context, Job } from "../context.ts";
import { listAttempts } from "../graph/queries.ts";

export function isConfined({ runtime, policy }: ResolvedAgent): boolean {
  return runtime !== "shell" && policy !== "danger-full-access";
}

/** Returns all of the job's authors if any was confined, since one may have committed what another wrote; else none. */
export function listUntrustedAuthors(ctx: Context, job: Job, history: ReadonlySet<string> = new Set()): CommitAuthor[] {
  const authors = ctx.features.flatMap((feature) => feature.listCommitAuthors?.(ctx, job, history) ?? []);
  const resolvedAgents = authors.flatMap(({ jobId }) =>
    listAttempts(ctx, { id: jobId }).flatMap(({ resolvedAgent }) => resolvedAgent ?? []),
  );
  return resolvedAgents.some(isConfined) ? authors : [];
}

/** The maximum number of commits to search for an agent's commits. */
const MAX_HISTORY_COMMITS = 10_000;

/** Whether HEAD contains a confined agent's commit. Commits that are on the default branch are trusted. */
export async function hasConfinedCommits(ctx: Context, job: Job, worktree: Worktree): Promise<boolean> {
  const history = new Set(
    (await runGit(worktree, ["rev-list", `--max-count=${MAX_HISTORY_COMMITS}`, "HEAD", "--"])).split("\n"),
  );
  const checkout = getRepoSource(ctx, job.repo).path;
  for (const { sha } of listUntrustedAuthors(ctx, job, history)) {
    if (sha && history.has(sha) && !(await isAncestor(checkout, sha, "refs/remotes/origin/HEAD"))) return true;
  }
  return false;
}
