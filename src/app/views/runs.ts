// Read-only views of runs, for the CLI, the API and the dashboard.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { and, desc, eq, getColumns } from "drizzle-orm";
import type { Job } from "../../db/schema/jobs.ts";
import { type Run, type RunState, type RunStep, runs, type Scalar } from "../../db/schema/runs.ts";
import type { Store } from "../../db/store.ts";
import { getWaitReason } from "../../engine/index.ts";
import { type Artifact, listStepArtifacts } from "../../features/workflows/artifacts.ts";
import {
  getRun,
  getRunClone,
  getRunDirectory,
  getStep,
  listRunSteps,
  NotFoundError,
} from "../../features/workflows/lookup.ts";
import { createSecretParamRedactor, type DataRedactor, maskSecretParams } from "../../features/workflows/secrets.ts";
import type { Clone } from "../../git/clone.ts";
import { runGit, tryGit } from "../../git/run.ts";
import { formatIsoTime } from "../../platform/duration.ts";
import { readRange } from "../../platform/files.ts";
import { ensureStateDirectory } from "../../platform/home.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import { collapseWhitespace, truncateMiddle, truncateText } from "../../platform/text.ts";
import type { JobState } from "../../platform/vocabulary.ts";

export { findRun, NotFoundError } from "../../features/workflows/lookup.ts";
export type { Artifact, RunState };

export interface StepView {
  id: string;
  state: JobState;
  /** Null until it has succeeded. */
  outputs: Record<string, unknown> | null;
  job_id: string;
  /** The agent's or the runtime's name; `shell` for a command. */
  agent: string;
  /** Step ids. */
  needs: string[];
  /** The references in its `when` conditions, such as `probe.ok`, without their values. Empty if it has no `when`. */
  gates: string[];
  /** What it waits for, or why it failed, was skipped or was cancelled. */
  why: string | null;
  summary: string | null;
  /** `restored from <run id>` */
  note: string | null;
  artifacts: Artifact[];
  /** The SHA of its last commit. `getStepCommits` returns all of them. */
  commit: string | null;
  started_at: string | null;
  ended_at: string | null;
}

export interface RunSummary {
  id: string;
  state: RunState;
  def: string;
  /** A flat run cannot be resumed. */
  flat: boolean;
  /** The user's checkout. */
  repo: string;
  branch: string | null;
  /** Says whether its commits were applied, and to which branch. */
  note: string | null;
  resumes: string | null;
  started_at: string | null;
  ended_at: string | null;
}

export interface RunView extends RunSummary {
  /** The directory of its results and artifacts. */
  dir: string;
  params: Record<string, Scalar>;
  /** In topological order. */
  steps: StepView[];
}

const { params: _, ...summaryColumns } = getColumns(runs);

function summarizeRun(run: Omit<Run, "params">): RunSummary {
  const { id, state, definition: def, flat, checkout: repo, branch, note, resumes } = run;
  const times = { started_at: formatIsoTime(run.startedAt), ended_at: formatIsoTime(run.endedAt) };
  return { id, state, def, flat, repo, branch, note, resumes, ...times };
}

function getStepStateReason(store: Store, job: Job): string | undefined {
  if (job.state === "running" || job.state === "succeeded") return undefined;
  const fallbackReason = job.state === "queued" ? "waiting for a worker" : (job.reason ?? job.result?.summary);
  return getWaitReason(store, job) ?? fallbackReason;
}

function buildStepView(store: Store, step: RunStep, job: Job, redactData: DataRedactor): StepView {
  const { id, needs, when } = step.spec;
  const succeeded = job.state === "succeeded";
  const why = redactData(getStepStateReason(store, job));
  return {
    id,
    state: job.state,
    outputs: succeeded ? redactData(job.result?.outputs ?? {}) : null,
    job_id: job.id,
    agent: job.agent,
    needs,
    gates: [...new Set(when.map(({ from, field }) => `${from}.${field}`))],
    why: why ? truncateMiddle(collapseWhitespace(why), 2000) : null,
    summary: redactData(job.result?.summary ?? null),
    note: step.restoredFrom && `restored from ${step.restoredFrom}`,
    artifacts: job.outcome ? listStepArtifacts(store.home, step) : [],
    commit: succeeded ? step.headSha : null,
    started_at: formatIsoTime(job.startedAt),
    ended_at: formatIsoTime(job.endedAt),
  };
}

/** Throws `NotFoundError` if run `id` does not exist. */
export function getRunView(store: Store, id: string): RunView {
  const run = getRun(store, id);
  const redactData = createSecretParamRedactor(run);
  const steps = listRunSteps(store, id).map(({ step, job }) => buildStepView(store, step, job, redactData));
  return { ...summarizeRun(run), dir: getRunDirectory(store.home, id), params: maskSecretParams(run), steps };
}

/** Returns a function that redacts the secret params of run `id` from data that `getRunView` does not hold. */
export function createRunRedactor(store: Store, id: string): DataRedactor {
  return createSecretParamRedactor(getRun(store, id));
}

/** Newest first. */
export function listRuns(
  store: Store,
  { checkout, state, limit = 50 }: { checkout?: string; state?: RunState; limit?: number } = {},
): RunSummary[] {
  const where = and(checkout ? eq(runs.checkout, checkout) : undefined, state && eq(runs.state, state));
  return store.db
    .select(summaryColumns)
    .from(runs)
    .where(where)
    .orderBy(desc(runs.seq))
    .limit(limit)
    .all()
    .map(summarizeRun);
}

/** The arguments may be untrusted request input, so only a declared artifact that is a regular file is returned. */
export function findArtifact(store: Store, runId: string, stepId: string, name: string): Artifact {
  const artifact = listStepArtifacts(store.home, getStep(store, runId, stepId)).find((file) => file.name === name);
  if (!artifact) throw new NotFoundError(`step ${stepId} has no artifact ${name}`);
  return artifact;
}

const MAX_DISPLAY_BYTES = 1 << 20;
const DESCRIPTION_FILE = "PR-DESCRIPTION.md";

export interface StepCommits {
  /** Oldest first. */
  commits: { sha: string; subject: string }[];
  /** One unified diff of all `commits`. */
  diff: string;
  /** Whether `diff` was truncated at 1 MiB. */
  truncated: boolean;
  /** PR-DESCRIPTION.md, if the step added or changed it. */
  description: string | null;
}

export async function getStepCommits(store: Store, runId: string, stepId: string): Promise<StepCommits> {
  const run = getRun(store, runId);
  const { headSha, base } = getStep(store, runId, stepId);
  if (!headSha) return { commits: [], diff: "", truncated: false, description: null };
  const clone = getRunClone(store.home, run);
  const baseSha = base ?? run.sha;
  // git writes the diff to a file, so that a large diff is never loaded into memory in full.
  const patchPath = join(ensureStateDirectory(store.home, "run"), `diff-${generateRandomHex(12)}`);
  try {
    const [log, changedDescriptionPath] = await Promise.all([
      runGit(clone, ["rev-list", "--reverse", "--pretty=oneline", `${baseSha}..${headSha}`]),
      runGit(clone, ["diff-tree", "--name-only", "--diff-filter=AM", baseSha, headSha, "--", DESCRIPTION_FILE]),
      runGit(clone, ["diff-tree", "--patch", "--find-renames", `--output=${patchPath}`, baseSha, headSha]),
    ]);
    const lines = log.split("\n").filter(Boolean);
    const commits = lines.map((line) => ({
      sha: line.slice(0, headSha.length),
      subject: line.slice(headSha.length + 1),
    }));
    const diff = readRange(patchPath, 0, MAX_DISPLAY_BYTES + 1);
    const description = changedDescriptionPath ? await readDescription(clone, headSha) : null;
    return {
      commits,
      diff: diff.toString("utf8", 0, MAX_DISPLAY_BYTES),
      truncated: diff.length > MAX_DISPLAY_BYTES,
      description,
    };
  } finally {
    rmSync(patchPath, { force: true });
  }
}

/** Git prints a blob whole, so a larger description is not read. */
const MAX_DESCRIPTION_BYTES = 16 << 20;

async function readDescription(clone: Clone, sha: string): Promise<string | null> {
  const blob = `${sha}:${DESCRIPTION_FILE}`;
  const size = Number((await tryGit(clone, ["cat-file", "-s", blob])).stdout);
  if (size > MAX_DESCRIPTION_BYTES) return `${DESCRIPTION_FILE} is larger than 16 MiB.`;
  return truncateText((await tryGit(clone, ["cat-file", "blob", blob])).stdout, MAX_DISPLAY_BYTES) || null;
}
