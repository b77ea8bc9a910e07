import { and, eq } from "drizzle-orm";
import { type Job, jobs } from "../../../db/schema/jobs.ts";
import type { Store } from "../../../db/store.ts";
import { getContinuedJob, getOutcomeJob } from "../../../engine/index.ts";
import { isSameName } from "../../../platform/text.ts";
import { getAssigneeName } from "../records.ts";

export interface Verdict {
  agent: string;
  /** `none` means that the review ended without a verdict. */
  decision: "approved" | "changes_requested" | "pending" | "none";
  jobId: string;
}

function parseVerdictDecision(decision: string | undefined): Verdict["decision"] {
  return decision === "approved" || decision === "changes_requested" ? decision : "none";
}

function getReviewDecision(store: Store, review: Job): Verdict["decision"] {
  if (!review.outcome) return "pending";
  const decision = review.outcome === "succeeded" ? getOutcomeJob(store, review).result?.decision : undefined;
  return parseVerdictDecision(decision);
}

/** Returns each agent's latest verdict on `sha`. A delegated review counts only through its coordinator's verdict. */
export function listVerdicts(store: Store, repo: string, pr: number, sha: string | null): Verdict[] {
  const matchesHead = and(eq(jobs.repo, repo), eq(jobs.pr, pr), eq(jobs.sha, sha ?? ""));
  const reviews = store.db
    .select()
    .from(jobs)
    .where(and(matchesHead, eq(jobs.type, "review"), eq(jobs.kind, "root")))
    .orderBy(jobs.seq)
    .all();
  const latest = new Map(reviews.map((job) => [getAssigneeName(job).toLowerCase(), job]));
  return [...latest.values()].map((job) => ({
    agent: getAssigneeName(job),
    decision: getReviewDecision(store, job),
    jobId: job.id,
  }));
}

export function filterVerdicts<V extends Pick<Verdict, "decision">>(verdicts: V[], decision: Verdict["decision"]): V[] {
  return verdicts.filter((verdict) => verdict.decision === decision);
}

/** Whether an agent that did not write the head has approved it. */
export function isIndependentlyApproved(verdicts: Pick<Verdict, "agent" | "decision">[], authors: string[]): boolean {
  return filterVerdicts(verdicts, "approved").some(({ agent }) => !authors.some((author) => isSameName(author, agent)));
}

export function formatAgentNames(verdicts: Pick<Verdict, "agent">[]): string {
  return verdicts.map(({ agent }) => agent).join(", ");
}

const VERDICT_TRAILER_PATTERN = /^<!-- gitmoot-verdict (\S+) (\w+) (approved|changes_requested|none) -->$/m;

/** Returns the trailer of a review's comment, from which a CI run or another machine can read the verdict. */
export function formatVerdictTrailer(store: Store, job: Job): string | undefined {
  if (job.type !== "review" || getContinuedJob(store, job).kind !== "root") return undefined;
  const { decision, delegations } = job.result ?? {};
  // A coordinator has no verdict until its continuation job returns one.
  const verdictDecision = job.state === "succeeded" && !delegations?.length ? parseVerdictDecision(decision) : "none";
  return `<!-- gitmoot-verdict ${getAssigneeName(job)} ${job.sha} ${verdictDecision} -->`;
}

/**
 * Adds the non-approving verdicts that other machines posted in `comments`. A comment can block a merge, never
 * allow one.
 */
export function addPostedVerdicts(
  localVerdicts: Verdict[],
  comments: { body?: string | null }[],
  sha: string,
): Pick<Verdict, "agent" | "decision">[] {
  const latest = new Map<string, string | undefined>();
  for (const { body } of comments) {
    const [, agent, head, decision] = VERDICT_TRAILER_PATTERN.exec(body ?? "") ?? [];
    if (agent && head === sha && !localVerdicts.some((verdict) => isSameName(verdict.agent, agent)))
      latest.set(agent, decision);
  }
  const postedVerdicts = [...latest].map(([agent, decision]) => ({ agent, decision: parseVerdictDecision(decision) }));
  return [...localVerdicts, ...postedVerdicts.filter(({ decision }) => decision !== "approved")];
}
