// What a job can wait for, and how that is stored in its row.
import type { SQL } from "drizzle-orm";
import { and, inArray, sql } from "drizzle-orm";
import { jobs } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import { formatDuration, formatIsoTime } from "../../platform/duration.ts";
import { findRepo } from "../../repos/registry.ts";
import type { Job } from "../context.ts";
import { getJob, getJobLabel, listDependencyOutcomes } from "./queries.ts";

/** A queued job waits for one of the first four. An ended job can wait for a person. */
export type WaitCondition =
  | { kind: "dependency" }
  /** `key` is a lock's key, `type:NAME` for a free instance, or `attempt:JOB` for the end of the previous attempt. */
  | { kind: "lock"; key: string }
  | { kind: "timer"; durationMs: number }
  /** `key` starts with `USAGE_LIMIT_PREFIX`, and `resetsAt` is in epoch milliseconds. */
  | { kind: "usage_limit"; key: string; resetsAt: number }
  | { kind: "approval"; cause: NonNullable<Job["pause"]>; durationMs: number };

/** The values of `jobs.waitCondition` that are not lock keys. */
const DEPENDENCY_WAIT_VALUE = "needs";
const TIMER_WAIT_VALUE = "later";
export const USAGE_LIMIT_PREFIX = "usage-limit:";

/** Returns the column values that make a job wait for `condition`. The deadline is `durationMs` from now. */
export function encodeWaitCondition(condition: WaitCondition): Partial<Pick<Job, WaitColumn>> {
  switch (condition.kind) {
    case "dependency":
      return { waitCondition: DEPENDENCY_WAIT_VALUE };
    case "lock":
      return { waitCondition: condition.key };
    case "timer":
      return {
        waitCondition: TIMER_WAIT_VALUE,
        dueAt: Date.now() + condition.durationMs,
        timerMs: condition.durationMs,
      };
    case "usage_limit":
      return { waitCondition: condition.key, dueAt: condition.resetsAt, timerMs: condition.resetsAt - Date.now() };
    case "approval":
      return { pause: condition.cause, dueAt: Date.now() + condition.durationMs };
  }
}

type WaitColumn = "waitCondition" | "pause" | "dueAt" | "timerMs";

export function getWaitKind({
  waitCondition,
  pause,
}: Pick<Job, "waitCondition" | "pause">): WaitCondition["kind"] | undefined {
  if (pause) return "approval";
  if (waitCondition === DEPENDENCY_WAIT_VALUE) return "dependency";
  if (waitCondition === TIMER_WAIT_VALUE) return "timer";
  if (waitCondition?.startsWith(USAGE_LIMIT_PREFIX)) return "usage_limit";
  return waitCondition ? "lock" : undefined;
}

/** Whether `job` is running, or will run without another job's outcome, which may depend on a person. */
export function isJobActive(job: Pick<Job, "state" | "waitCondition" | "pause">): boolean {
  return job.state === "running" || (job.state === "queued" && getWaitKind(job) !== "dependency");
}

/** `isJobActive` in SQL. */
export function matchActiveJobs(): SQL | undefined {
  return and(inArray(jobs.state, ["queued", "running"]), sql`${jobs.waitCondition} is not ${DEPENDENCY_WAIT_VALUE}`);
}

export function describeUsageLimitWait({ id, dueAt, reason }: Pick<Job, "id" | "dueAt" | "reason">): string {
  const delay = formatDuration((dueAt ?? 0) - Date.now());
  return `deferred for ${delay}, until ${formatIsoTime(dueAt)}: ${reason}; to try sooner, gitmoot job retry ${id}`;
}

/** Returns why `job` cannot run or settle yet. Undefined if it is not waiting, or waits only for a free worker. */
export function getWaitReason(
  store: Store,
  job: Pick<Job, "id" | "state" | "repo" | "agent" | "outcome" | "reason" | "waitCondition" | "pause" | "dueAt">,
): string | undefined {
  const { id, state, waitCondition, pause, reason } = job;
  if (pause === "questions") return `it has questions; gitmoot job resume ${id} answer "…"`;
  if (pause) return `it failed and waits for a person; gitmoot job resume ${id} retry|continue|abort`;
  if (state === "blocked") return reason ?? getJob(store, id).result?.summary;
  if (state === "succeeded" && job.outcome === "blocked") return reason ?? undefined;
  if (state !== "queued") return undefined;
  if (findRepo(store, job.repo)?.enabled === false) return `its repo is disabled; gitmoot repo enable ${job.repo}`;
  switch (getWaitKind(job)) {
    case "timer":
      return `deferred for ${formatDuration((job.dueAt ?? 0) - Date.now())}: ${reason}`;
    case "usage_limit":
      return describeUsageLimitWait(job);
    case "lock":
      if (waitCondition?.startsWith("type:")) return `every instance of ${job.agent} is busy`;
      if (waitCondition?.startsWith("attempt:")) return "its last attempt is still being stopped";
      return `waiting for ${waitCondition}`;
    case "dependency": {
      const pendingDependencies = listDependencyOutcomes(store, job).filter((dependency) => !dependency.outcome);
      return `waiting for ${pendingDependencies.map(getJobLabel).join(", ")}`;
    }
    default:
      return undefined;
  }
}
