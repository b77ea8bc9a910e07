import { eq } from "drizzle-orm";
import { attempts, jobs } from "../../db/schema/jobs.ts";
import { type Context, getContinuationId, type Job, MAX_WIDTH } from "../../engine/index.ts";

const MAX_DEPTH = 8;
const MAX_JOBS = 64;
const MAX_RUNNING_MS = 2 * 3_600_000;

export interface ExceededLimit {
  event: string;
  message: string;
}

/** Returns the time in ms during which at least one attempt ran. Waiting for a worker or a person does not count. */
function getRunningTimeMs(spans: { startedAt: number; endedAt: number | null }[]): number {
  let total = 0;
  let coveredUntil = 0;
  for (const { startedAt, endedAt } of spans.toSorted((a, b) => a.startedAt - b.startedAt)) {
    const end = endedAt ?? Date.now();
    total += Math.max(0, end - Math.max(startedAt, coveredUntil));
    coveredUntil = Math.max(coveredUntil, end);
  }
  return total;
}

/** Returns the first limit that `childCount` more children, and their continuation, would exceed. */
export function findExceededLimit(ctx: Context, job: Job, childCount: number): ExceededLimit | undefined {
  const createExceededLimit = (limit: string, message: string): ExceededLimit => ({
    event: `delegation_${limit}_exceeded`,
    message,
  });
  if (job.depth >= MAX_DEPTH)
    return createExceededLimit("depth", `the tree has reached the depth limit of ${MAX_DEPTH}`);
  if (childCount > MAX_WIDTH)
    return createExceededLimit("width", `${childCount} delegations pass the limit of ${MAX_WIDTH} in one result`);

  const inTree = eq(jobs.rootId, job.rootId);
  const members = ctx.db
    .select({ kind: jobs.kind, state: jobs.state, outcome: jobs.outcome, id: jobs.id })
    .from(jobs)
    .where(inTree)
    .all();
  const ids = new Set(members.map(({ id }) => id));
  // Every coordinator that still waits for children, including `job`, will add one continuation.
  const awaitingContinuation = members.filter(
    (member) => member.state === "succeeded" && !member.outcome && !ids.has(getContinuationId(member)),
  );
  if (members.length + awaitingContinuation.length + childCount > MAX_JOBS) {
    return createExceededLimit("budget", `${childCount} more jobs would pass the limit of ${MAX_JOBS} in one tree`);
  }

  const { startedAt, endedAt, inputTokens, outputTokens, costUsd } = attempts;
  const treeAttempts = ctx.db
    .select({ startedAt, endedAt, inputTokens, outputTokens, costUsd })
    .from(jobs)
    .innerJoin(attempts, eq(attempts.jobId, jobs.id))
    .where(inTree)
    .all();
  if (getRunningTimeMs(treeAttempts) >= MAX_RUNNING_MS)
    return createExceededLimit("walltime", "the tree has run for more than 2h");
  const { max_delegation_token_budget: maxTokens, max_delegation_cost_usd: maxCost } = ctx.config().orchestrate;
  const tokens = treeAttempts.reduce((sum, attempt) => sum + attempt.inputTokens + attempt.outputTokens, 0);
  const cost = treeAttempts.reduce((sum, attempt) => sum + attempt.costUsd, 0);
  if (maxTokens && tokens >= maxTokens)
    return createExceededLimit("cost", `the tree has used ${tokens} of its ${maxTokens} tokens`);
  if (maxCost && cost >= maxCost)
    return createExceededLimit("cost", `the tree has cost $${cost.toFixed(4)} of its $${maxCost}`);
  return undefined;
}
