// The event log. `publishEvent` appends a domain event to it, and passes the event to every feature's `onEvent`.

import { insertRow } from "../db/rows.ts";
import { type EventRow, events } from "../db/schema/jobs.ts";
import { truncateText } from "../platform/text.ts";
import type { Context, DomainEvent, Job } from "./context.ts";

const MAX_MESSAGE_LENGTH = 4000;

/** An event without a `kind` only announces a change to the graph, which the job's own row records. */
function toEventRow(
  event: DomainEvent,
): (Omit<EventRow, "id" | "at" | "topic" | "data"> & Partial<EventRow>) | undefined {
  if (!("kind" in event)) return undefined;
  const { kind } = event;
  const message = truncateText(event.message, MAX_MESSAGE_LENGTH);
  switch (event.type) {
    case "job_transitioned":
    case "job_activity":
      return { subjectId: event.job.id, state: event.job.state, kind, message };
    case "task_changed":
      return { topic: "task", subjectId: event.taskId, state: event.state, kind, message, data: { from: event.from } };
    case "branch_lock_changed": {
      const { repo, branch, owner } = event.lock;
      const state = kind === "acquired" ? "locked" : "unlocked";
      return { topic: "lock", subjectId: branch, state, kind, message, data: { repo, owner } };
    }
  }
}

/** The log entry and all reactions commit together, in the caller's transaction if one is open. */
export function publishEvent(ctx: Context, event: DomainEvent): void {
  ctx.write(() => {
    const row = toEventRow(event);
    if (row) insertRow(ctx, events, { ...row, at: Date.now() });
    for (const feature of ctx.features) feature.onEvent?.(ctx, event);
  });
}

/** Publishes something that happened to `job` without a change of its state. */
export function recordEvent(ctx: Context, job: Pick<Job, "id" | "state">, kind: string, message: string): void {
  publishEvent(ctx, { type: "job_activity", job, kind, message });
}
