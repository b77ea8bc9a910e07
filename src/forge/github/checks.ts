// Combines a commit's check runs, workflow runs and commit statuses into one list of checks.
import { LRUCache } from "lru-cache";
import { isRefusal } from "../errors.ts";
import type { Check, CheckReport, CheckSource } from "../merge-types.ts";
import { fetchAllPages, ignoreRefusal } from "./client.ts";
import type { GitHubContext } from "./context.ts";
import type { Schemas } from "./convert.ts";

type CheckRun = Schemas["check-run"];
type WorkflowRun = Schemas["workflow-run"];
type CommitStatus = Schemas["simple-commit-status"];

/** The repos in which one source of runs was forbidden. A 403 has no ETag, so each repetition would cost quota. */
const forbiddenRunSources = new LRUCache<string, CheckSource>({ max: 1000, ttl: 10 * 60_000 });

/** GitHub adds conclusions from time to time: an unknown one never passes. */
function getRunState({ status, conclusion }: CheckRun | WorkflowRun): Check["state"] {
  if (status !== "completed" || conclusion === null) return "pending";
  if (conclusion === "skipped") return "skipped";
  return conclusion === "success" || conclusion === "neutral" ? "passed" : "failed";
}

function convertWorkflowRun(run: WorkflowRun): Check {
  const isAwaitingApproval = run.conclusion === "action_required" || run.status === "action_required";
  return {
    name: run.name || run.path,
    state: isAwaitingApproval ? "awaiting_approval" : getRunState(run),
    detail: run.conclusion && `The workflow run ended with ${run.conclusion}.`,
    triggeredAt: run.created_at,
  };
}

function convertCheckRun(run: CheckRun, triggeredAt = run.started_at ?? undefined): Check {
  return { name: run.name, state: getRunState(run), detail: run.output?.summary || run.output?.title, triggeredAt };
}

function convertCommitStatus({ context, state, description }: CommitStatus): Check {
  return {
    name: context,
    state: state === "success" ? "passed" : state === "pending" ? "pending" : "failed",
    detail: description,
  };
}

/**
 * Returns the latest run of each workflow and event. A skipped run tested nothing, so it supersedes no other. An
 * unfinished run is never superseded: a quick run that a label started can overtake the one that runs the tests.
 */
function listLatestRuns(runs: WorkflowRun[]): WorkflowRun[] {
  const getStartMs = (run: WorkflowRun): number => Date.parse(run.run_started_at ?? run.created_at);
  const sortedRuns = runs.toSorted((a, b) => getStartMs(a) - getStartMs(b) || Number(a.id) - Number(b.id));
  const groups = Map.groupBy(sortedRuns, (run) => `${run.workflow_id} ${run.event}`);
  return [...groups.values()].flatMap((group) => {
    const latestRun = group.findLast((run) => run.conclusion !== "skipped");
    return latestRun ? group.filter((run) => run === latestRun || getRunState(run) === "pending") : group;
  });
}

/** A workflow run is listed beside its jobs only if none of them has its state, as when it has no jobs yet. */
function combineRuns(checkRuns: CheckRun[], workflowRuns: WorkflowRun[]): Check[] {
  const workflowSuiteIds = new Set(workflowRuns.map((run) => run.check_suite_id ?? Number.NaN));
  // Under `gitmoot ci`, the run that evaluates the merge gate must not wait for itself.
  const otherRuns = workflowRuns.filter(({ id }) => String(id) !== process.env.GITHUB_RUN_ID);
  const workflowChecks = listLatestRuns(otherRuns).flatMap((run) => {
    const runCheck = convertWorkflowRun(run);
    const jobChecks = checkRuns
      .filter(({ check_suite }) => check_suite && check_suite.id === run.check_suite_id)
      .map((job) => convertCheckRun(job, run.created_at));
    return jobChecks.some(({ state }) => state === runCheck.state) ? jobChecks : [...jobChecks, runCheck];
  });
  const appCheckRuns = checkRuns.filter(({ check_suite }) => !check_suite || !workflowSuiteIds.has(check_suite.id));
  return [...appCheckRuns.map((run) => convertCheckRun(run)), ...workflowChecks];
}

export async function fetchCheckReport(ctx: GitHubContext, repo: string, sha: string): Promise<CheckReport> {
  const commitPath = `/repos/${repo}/commits/${sha}`;
  const cacheKey = `${ctx.host}/${repo}`;
  const skippedSource = forbiddenRunSources.get(cacheKey);
  const readSource = async <T>(source: CheckSource, path: string, query = {}): Promise<T[] | undefined> =>
    source === skippedSource ? undefined : ignoreRefusal(fetchAllPages<T>(ctx, path, query, source), 403);
  const [checkRuns, workflowRuns, statuses] = await Promise.all([
    readSource<CheckRun>("check_runs", `${commitPath}/check-runs`),
    readSource<WorkflowRun>("workflow_runs", `/repos/${repo}/actions/runs`, { head_sha: sha }).catch((error) =>
      // An Enterprise Server without Actions answers 404.
      isRefusal(error, 404) ? [] : Promise.reject(error),
    ),
    readSource<CommitStatus>("statuses", `${commitPath}/status`),
  ]);
  if (!checkRuns && !workflowRuns) forbiddenRunSources.delete(cacheKey);
  else if (!skippedSource && !(checkRuns && workflowRuns))
    forbiddenRunSources.set(cacheKey, checkRuns ? "workflow_runs" : "check_runs");
  const rowsBySource = { check_runs: checkRuns, workflow_runs: workflowRuns, statuses };
  return {
    checks: [...combineRuns(checkRuns ?? [], workflowRuns ?? []), ...(statuses ?? []).map(convertCommitStatus)],
    forbiddenSources: (Object.keys(rowsBySource) as CheckSource[]).filter((source) => !rowsBySource[source]),
  };
}
