// The jobs that a task queues automatically: reviews of commits that gitmoot pushed, and fixes for their findings.

import { listRepoAgents, type Route, routeJob } from "../../../agents/route.ts";
import type { Task } from "../../../db/schema/tasks.ts";
import {
  createLocalJobId,
  describeResult,
  enqueueJob,
  getJob,
  getOutcomeJob,
  type Job,
  type NewJob,
  type PromptSection,
  type RetryPolicy,
} from "../../../engine/index.ts";
import { describeError, GitmootError } from "../../../platform/errors.ts";
import { formatBlockQuote, isSameName, truncateText } from "../../../platform/text.ts";
import type { Action } from "../../../platform/vocabulary.ts";
import type { FeatureContext } from "../../context.ts";
import { getLiveOwner, getTask, isAutomaticJob, updateTask } from "../records.ts";
import { acquireBranchLock } from "../work/branch-locks.ts";
import { getLatestInstructions } from "../work/parts.ts";
import { filterVerdicts, listVerdicts, type Verdict } from "./verdicts.ts";

export const FIX_POLICY: RetryPolicy = { maxRetries: 3 };
const MAX_REQUEST_LENGTH = 8000;
const MAX_FINDINGS_LENGTH = 100_000;

/** The lock that serializes the jobs that share the task's worktree. */
function getWorktreeLockKey(task: Pick<Task, "id">): string {
  return `task:${task.id}`;
}

/** Returns the fields that associate a new job with `task`. */
export function getTaskJobFields(task: Task, type: NewJob["type"]): Partial<NewJob> {
  const { id: taskId, pr, branch, pullHeadSha: sha } = task;
  const options = type === "implement" ? { locks: [getWorktreeLockKey(task)] } : {};
  return { taskId, pr, branch, sha, replyTarget: pr ? { thread: pr } : null, options };
}

function formatOriginalRequest(ctx: FeatureContext, task: Task): string {
  return `The implementer was asked:\n\n${formatBlockQuote(truncateText(getLatestInstructions(ctx, task), MAX_REQUEST_LENGTH))}`;
}

function listFindings(ctx: FeatureContext, changeRequests: Verdict[]): string[] {
  return changeRequests.map(
    ({ agent, jobId }) => `### ${agent}\n${describeResult(getOutcomeJob(ctx, getJob(ctx, jobId)))}`,
  );
}

/** Returns a section for each text that was truncated in the instructions of `job`, an automatic review or fix. */
export function buildTruncatedTextSections(ctx: FeatureContext, job: Job): PromptSection[] {
  if (!job.taskId || !isAutomaticJob(job)) return [];
  const request = getLatestInstructions(ctx, getTask(ctx, job.taskId));
  const verdicts = job.type === "implement" ? listVerdicts(ctx, job.repo, job.pr, job.sha) : [];
  const findings = listFindings(ctx, filterVerdicts(verdicts, "changes_requested"));
  const sections: PromptSection[] = [];
  if (request.length > MAX_REQUEST_LENGTH)
    sections.push({ title: "The implementer's request, quoted below", body: "", completeBody: request });
  if (findings.some((text) => text.length > MAX_FINDINGS_LENGTH))
    sections.push({ title: "The reviewers' findings, quoted below", body: "", completeBody: findings.join("\n\n") });
  return sections;
}

function enqueueAutomaticJob(
  ctx: FeatureContext,
  task: Task,
  type: Action,
  agentRoute: Route,
  instructions: string,
): void {
  const id = createLocalJobId(type, agentRoute.agent);
  const common = { repo: task.repo, sender: "gitmoot", source: { kind: "task" }, owner: getLiveOwner(task) } as const;
  enqueueJob(ctx, { ...agentRoute, ...getTaskJobFields(task, type), ...common, id, type, instructions });
}

function tryRoute(ctx: FeatureContext, task: Task, agent: string, action: Action): Route | GitmootError {
  try {
    return routeJob(ctx, ctx.config(), { agent, action, repo: task.repo });
  } catch (error) {
    if (error instanceof GitmootError) return error;
    throw error;
  }
}

/** If gitmoot pushed the PR head, queues a review for each reviewer that has neither written nor reviewed it. */
export function startReviews(ctx: FeatureContext, task: Task): void {
  if (!task.pushedSha || task.pushedSha !== task.pullHeadSha) return;
  const excludedAgents = [
    ...task.authors,
    ...listVerdicts(ctx, task.repo, task.pr, task.pullHeadSha).map(({ agent }) => agent),
  ];
  const instructions = `Review this pull request as it now stands. ${formatOriginalRequest(ctx, task)}`;
  for (const { name, capabilities } of listRepoAgents(ctx, ctx.config(), task.repo)) {
    if (!capabilities.includes("review") || excludedAgents.some((other) => isSameName(other, name))) continue;
    const agentRoute = tryRoute(ctx, task, name, "review");
    if (!(agentRoute instanceof Error)) enqueueAutomaticJob(ctx, task, "review", agentRoute, instructions);
    else {
      const blocker = `${name} cannot review: ${describeError(agentRoute)}; then run gitmoot task retry ${task.id}`;
      updateTask(ctx, task.id, { blocker });
    }
  }
}

/** Returns the route of the task's first agent that can still implement. A coordinator often cannot. */
export function findFixRoute(ctx: FeatureContext, task: Task): Route | undefined {
  const routes = [task.agent, ...task.authors].map((agent) => tryRoute(ctx, task, agent, "implement"));
  return routes.find((agentRoute): agentRoute is Route => !(agentRoute instanceof Error));
}

export function queueFix(ctx: FeatureContext, task: Task, fixRoute: Route, changeRequests: Verdict[]): void {
  const round = task.fixCount + 1;
  updateTask(ctx, task.id, { fixCount: round, lastFixTargetSha: task.pullHeadSha });
  acquireBranchLock(ctx, task, fixRoute.agent);
  const findings = listFindings(ctx, changeRequests).map((text) => truncateText(text, MAX_FINDINGS_LENGTH));
  const request = `Reviewers asked for changes to this pull request (round ${round} of ${FIX_POLICY.maxRetries}). Address each finding, or say in your summary why it is mistaken. ${formatOriginalRequest(ctx, task)}`;
  enqueueAutomaticJob(ctx, task, "implement", fixRoute, [request, ...findings].join("\n\n"));
}

/** Queues a job without an agent that commits, merges and pushes the task's changes. */
export function enqueuePublishJob(
  ctx: FeatureContext,
  task: Task,
  fields: Pick<NewJob, "id" | "sender" | "source" | "instructions" | "options">,
): Job {
  const agentlessFields = { type: "implement", agent: task.agent, assignee: { kind: "none" } } as const;
  return enqueueJob(ctx, {
    ...getTaskJobFields(task, "implement"),
    ...agentlessFields,
    repo: task.repo,
    owner: getLiveOwner(task),
    ...fields,
  });
}
