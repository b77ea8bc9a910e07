import { insertRow } from "../../db/rows.ts";
import { type Edge, edges, jobs } from "../../db/schema/jobs.ts";
import { GitmootError } from "../../platform/errors.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import type { Context, Job } from "../context.ts";
import { publishEvent } from "../event-log.ts";
import { releaseJobIfReady } from "./outcomes.ts";
import { encodeWaitCondition } from "./wait-condition.ts";

export const MAX_INSTRUCTIONS_LENGTH = 4 << 20;

type RequiredField = "id" | "type" | "agent" | "assignee" | "sender" | "source" | "repo" | "instructions";
type OptionalField =
  "rootId" | "parentId" | "kind" | "depth" | "pr" | "branch" | "sha" | "forkBase" | "taskId" | "thread";
type ExtraField = "owner" | "replyTarget" | "options" | "round" | "delegation" | "templateId" | "templateContent";

export interface NewJob extends Pick<Job, RequiredField>, Partial<Pick<Job, OptionalField | ExtraField>> {
  /** The job's dependencies, which must already be stored. Even an empty list makes the `getSkipReason` hooks run. */
  needs?: Omit<Edge, "jobId">[];
}

/** Who asked for a job and through what, and the foreground process that runs it (null for the daemon). */
export type JobOrigin = Pick<Job, "sender" | "source" | "owner">;

export function createLocalJobId(action: string, agent: string): string {
  return `local-${action}-${agent}-${generateRandomHex(12)}`;
}

function getDefaultThread(job: Omit<Job, "seq">): string {
  if (job.taskId) return `task:${job.taskId}`;
  return job.pr ? `pr:${job.pr}` : `job:${job.id}`;
}

export function checkInstructions(instructions: string): void {
  if (instructions.length > MAX_INSTRUCTIONS_LENGTH) {
    throw new GitmootError("the instructions are longer than 4 MiB", "put the material in a file in the repo");
  }
}

/** Stores a job with its edges and its `queued` event. Returns it as it was stored. */
export function enqueueJob(ctx: Context, { needs, ...fields }: NewJob): Job {
  checkInstructions(fields.instructions);
  const draft: Omit<Job, "seq"> = {
    rootId: fields.id,
    parentId: null,
    kind: "root",
    depth: 0,
    pr: 0,
    branch: null,
    sha: null,
    forkBase: null,
    taskId: null,
    thread: "",
    state: "queued",
    attempt: 0,
    waitCondition: null,
    timerMs: null,
    replyTarget: null,
    pause: null,
    dueAt: null,
    outcome: null,
    outcomeJob: null,
    owner: null,
    deferralCount: 0,
    retryCount: 0,
    createdAt: Date.now(),
    startedAt: null,
    endedAt: null,
    reason: null,
    options: {},
    round: null,
    delegation: null,
    templateId: null,
    templateContent: null,
    answer: null,
    result: null,
    ...(needs && encodeWaitCondition({ kind: "dependency" })),
    ...(Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as typeof fields),
  };
  draft.thread ||= getDefaultThread(draft);
  return ctx.write(() => {
    const job = { ...draft, seq: insertRow(ctx, jobs, draft) };
    if (needs?.length) {
      const rows = needs.map((edge) => ({ ...edge, jobId: job.id }));
      ctx.db.insert(edges).values(rows).onConflictDoNothing().run();
    }
    const message = `${job.type} for ${job.agent}, from ${job.sender}`;
    publishEvent(ctx, { type: "job_transitioned", job, from: undefined, kind: "queued", message });
    releaseJobIfReady(ctx, job);
    return job;
  });
}
