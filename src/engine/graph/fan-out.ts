// Grows the graph below a job that has ended: children that run side by side, then one continuation that joins them.
// The parent's outcome stays unset meanwhile (see `shouldDeferOutcome`), and becomes that of the continuation.

import type { Context, Job } from "../context.ts";
import { publishEvent } from "../event-log.ts";
import type { NewJob } from "./enqueue.ts";
import { enqueueJob } from "./enqueue.ts";
import { getContinuationId } from "./queries.ts";

type InheritedField = "repo" | "sender" | "source";

export interface ChildJob extends Omit<NewJob, InheritedField | "id" | "needs"> {
  /** Unique among the siblings. It is the last segment of the job's id. */
  label: string;
  /** The labels of the siblings that must succeed first. They must not form a cycle. */
  dependencies: string[];
}

function getInheritedFields(parent: Job): Pick<NewJob, InheritedField> & Partial<NewJob> {
  const { rootId, repo, pr, branch, sha, forkBase, taskId, owner, source, replyTarget } = parent;
  const treeFields = { rootId, parentId: parent.id, depth: parent.depth + 1, sender: parent.agent };
  return { ...treeFields, repo, pr, branch, sha, forkBase, taskId, owner, source, replyTarget };
}

/** Enqueues `children`. Once all of them have settled, the engine publishes `children_settled`. */
export function fanOutJob(ctx: Context, parent: Job, children: ChildJob[]): void {
  const pendingChildren = new Map(children.map((child) => [child.label, child]));
  const getChildId = (label: string): string => `${parent.id}/delegation/${label}`;
  // An edge may only reference a stored job, so dependencies are inserted before their dependents.
  function enqueueChild(childLabel: string): void {
    const child = pendingChildren.get(childLabel);
    if (!child) return;
    pendingChildren.delete(childLabel);
    const { label, dependencies, ...fields } = child;
    dependencies.forEach(enqueueChild);
    const edges = dependencies.map((dependency) => ({ needs: getChildId(dependency), until: "success" as const }));
    const needs = edges.length > 0 ? edges : undefined;
    const job = enqueueJob(ctx, {
      ...getInheritedFields(parent),
      ...fields,
      id: getChildId(label),
      kind: "delegation",
      needs,
    });
    if (!needs) publishEvent(ctx, { type: "job_released", job });
  }
  for (const { label } of children) enqueueChild(label);
}

/** Enqueues the only continuation of `parent`, for the same assignee. Its prompt gets the results of `children`. */
export function fanInJobs(
  ctx: Context,
  parent: Job,
  children: Job[],
  fields: Pick<NewJob, "instructions" | "round">,
): void {
  const { type, assignee, thread, options, templateId, templateContent } = parent;
  enqueueJob(ctx, {
    ...getInheritedFields(parent),
    ...fields,
    id: getContinuationId(parent),
    kind: "continuation",
    type,
    assignee,
    agent: assignee.kind === "type" ? assignee.type : parent.agent,
    thread,
    options,
    templateId,
    templateContent,
    needs: children.map((child) => ({ needs: child.id, until: "settled" })),
  });
}
