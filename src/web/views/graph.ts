// A run or a delegation tree as one graph.

import { eq, sql } from "drizzle-orm";
import {
  findRun,
  getRunView,
  NotFoundError,
  type RunState,
  type RunView,
  type StepView,
} from "../../app/views/runs.ts";
import { attempts, edges, type Job, jobs } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import {
  createSupervisor,
  findJob,
  getAttemptDirectory,
  getJobLabel,
  getWaitReason,
  isJobActive,
  listAttempts,
  listTreeJobs,
} from "../../engine/index.ts";
import { formatIsoTime } from "../../platform/duration.ts";
import { collapseWhitespace, truncateMiddle } from "../../platform/text.ts";
import type { JobState } from "../../platform/vocabulary.ts";
import { formatJobTitle, getWaitingInfo, type WaitingInfo } from "./jobs.ts";

export interface GraphNode extends Pick<StepView, "job_id" | "agent" | "needs" | "gates" | "why" | "note"> {
  /** A step's id, or a job's. */
  id: string;
  label: string;
  state: JobState | "stalled";
  /** The ids of the nodes that have a drawn edge to this one. */
  after: string[];
  attempt: number;
  artifacts: { name: string; size: number }[];
  commit: string | null;
  waiting: WaitingInfo | null;
  started_at: string | null;
  ended_at: string | null;
}

export interface Graph {
  id: string;
  title: string;
  state: RunState | "blocked";
  repo: string;
  branch: string | null;
  pull_request: number;
  started_at: string | null;
  ended_at: string | null;
  tokens: number;
  cost_usd: number;
  /** Null for a delegation tree. */
  run: Pick<RunView, "flat" | "params" | "note" | "resumes"> | null;
  nodes: GraphNode[];
}

function isStalled(store: Store, job: Job): boolean {
  const attempt = job.state === "running" ? listAttempts(store, job).at(-1) : undefined;
  return (
    attempt !== undefined &&
    createSupervisor(getAttemptDirectory(store.home, attempt), attempt.turn).hasDiedWithoutStatus()
  );
}

function describeNodeReason(store: Store, job: Job): string | null {
  const failureSummary = job.state === "failed" ? job.result?.summary : undefined;
  const fallbackReason =
    job.state === "queued" ? "waiting for a worker" : job.state === "running" ? null : (job.reason ?? failureSummary);
  const why = getWaitReason(store, job) ?? fallbackReason;
  return why ? truncateMiddle(collapseWhitespace(why), 2000) : null;
}

function buildGraphNodes(store: Store, rootId: string, tree: Job[], steps: StepView[]): GraphNode[] {
  const stepsByJobId = new Map(steps.map((step) => [step.job_id, step]));
  // Omits a run's final job: it only updates the user's branch, and the run's `note` reports the result.
  const visibleJobs = tree.filter((job) => job.type !== "step" || stepsByJobId.has(job.id) || job.parentId);
  const nodeIdsByJobId = new Map(visibleJobs.map((job) => [job.id, stepsByJobId.get(job.id)?.id ?? job.id]));
  const edgeRows = store.db
    .select({ job: edges.jobId, needs: edges.needs })
    .from(jobs)
    .innerJoin(edges, eq(edges.jobId, jobs.id))
    .where(eq(jobs.rootId, rootId))
    .all();
  const edgesByJobId = Map.groupBy(edgeRows, ({ job }) => job);
  const listDependencyIds = (id: string): string[] => edgesByJobId.get(id)?.map(({ needs }) => needs) ?? [];
  const toNodeIds = (jobIds: string[]): string[] => jobIds.flatMap((id) => nodeIdsByJobId.get(id) ?? []);

  function listPredecessorIds(job: Job): string[] {
    const needs = listDependencyIds(job.id);
    if (needs.length === 0) return job.parentId ? [job.parentId] : [];
    if (job.kind !== "continuation") return needs;
    // A continuation depends on every child. Omitting the transitively implied edges keeps the graph readable.
    const indirectIds = new Set(needs.flatMap(listDependencyIds));
    return needs.filter((id) => !indirectIds.has(id));
  }

  return visibleJobs.map((job) => {
    const step = stepsByJobId.get(job.id);
    return {
      id: step?.id ?? job.id,
      label: step?.id ?? (job.parentId ? getJobLabel(job) : job.type),
      job_id: job.id,
      agent: job.agent,
      state: isStalled(store, job) ? "stalled" : (job.outcome ?? job.state),
      needs: step?.needs ?? toNodeIds(listDependencyIds(job.id)),
      after: step?.needs ?? toNodeIds(listPredecessorIds(job)),
      gates: step?.gates ?? [],
      why: step ? step.why : describeNodeReason(store, job),
      note: step?.note ?? null,
      attempt: job.attempt,
      artifacts: step?.artifacts.map(({ name, size }) => ({ name, size })) ?? [],
      commit: step?.commit ?? null,
      waiting: getWaitingInfo(store, job),
      started_at: formatIsoTime(job.startedAt),
      ended_at: formatIsoTime(job.endedAt),
    };
  });
}

function sumTreeUsage(store: Store, rootId: string): Pick<Graph, "tokens" | "cost_usd"> {
  const sums = {
    tokens: sql<number>`total(${attempts.inputTokens} + ${attempts.outputTokens})`,
    cost_usd: sql<number>`total(${attempts.costUsd})`,
  };
  const query = store.db.select(sums).from(jobs).innerJoin(attempts, eq(attempts.jobId, jobs.id));
  return query.where(eq(jobs.rootId, rootId)).get() ?? { tokens: 0, cost_usd: 0 };
}

function deriveTreeState(root: Job, tree: Job[]): Graph["state"] {
  if (root.outcome) return root.outcome === "succeeded" || root.outcome === "skipped" ? "completed" : root.outcome;
  const hasActiveJob = tree.some(isJobActive);
  return !hasActiveJob && tree.some((job) => job.pause) ? "blocked" : "running";
}

/** `id` is a run id, or the id of any job in the graph. */
export function buildGraphView(store: Store, id: string): Graph {
  const rootId = findJob(store, id)?.rootId ?? id;
  const run = findRun(store, rootId) && getRunView(store, rootId);
  const tree = listTreeJobs(store, rootId);
  const [root] = tree;
  if (!root) throw new NotFoundError(`there is no run or job ${id}`);
  const common = {
    id: rootId,
    pull_request: root.pr,
    ...sumTreeUsage(store, rootId),
    nodes: buildGraphNodes(store, rootId, tree, run?.steps ?? []),
  };
  if (run) {
    const { def, state, repo, branch, started_at, ended_at, flat, params, note, resumes } = run;
    return { ...common, title: def, state, repo, branch, started_at, ended_at, run: { flat, params, note, resumes } };
  }
  return {
    ...common,
    title: formatJobTitle(root.instructions),
    state: deriveTreeState(root, tree),
    repo: root.repo,
    branch: root.branch,
    started_at: formatIsoTime(root.createdAt),
    ended_at: root.outcome ? formatIsoTime(Math.max(...tree.map((job) => job.endedAt ?? 0))) : null,
    run: null,
  };
}
