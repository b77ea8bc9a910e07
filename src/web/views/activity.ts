// The current activity, for the home page.

import { and, count, eq, isNotNull, isNull, ne, not, type SQL, sql } from "drizzle-orm";
import { buildJobCondition } from "../../app/views/jobs.ts";
import { listRuns, type RunSummary } from "../../app/views/runs.ts";
import { jobs } from "../../db/schema/jobs.ts";
import { getJob } from "../../engine/index.ts";
import type { ForgeContext } from "../../forge/forge.ts";
import { getWaitingInfo, type JobRow, listNewestJobRows, type WaitingInfo } from "./jobs.ts";
import { type BlockedWork, getBlockedWork } from "./tasks.ts";

const MAX_LISTED_JOBS = 20;
const MAX_RECENT_ITEMS = 8;
/** The query for recently ended jobs scans only this many of the newest jobs. */
const RECENT_WINDOW_JOB_COUNT = 500;

export interface Activity extends BlockedWork {
  /** Jobs that are waiting for user action. */
  waiting: (JobRow & { waiting: WaitingInfo })[];
  running: JobRow[];
  /** Runs and root jobs that have ended. Newest first. */
  recent: (JobRow | RunSummary)[];
  counts: { waiting: number; running: number; queued: number };
}

// Every paused job has an expiry time in `due_at`, which is indexed.
const pausedFilter = and(sql`${jobs.seq} in (select seq from jobs where due_at > 0)`, isNotNull(jobs.pause));
// A tree is one row, its root's. A task that is blocked has its own row, and one at work or ended needs none.
const isCoveredByTask = sql`exists (select 1 from tasks where tasks.id = jobs.task_id
  and (tasks.state in ('blocked', 'implementing') or tasks.ended_at is not null))`;
const blockedFilter = and(
  buildJobCondition({ states: ["blocked"] }),
  eq(jobs.kind, "root"),
  ne(jobs.type, "step"),
  isNull(jobs.pause),
  not(isCoveredByTask),
);
const runningFilter = eq(jobs.state, "running");
const recentFilter = sql`${jobs.seq} > (select max(seq) from jobs) - ${RECENT_WINDOW_JOB_COUNT}`;

export function getActivity(ctx: ForgeContext): Activity {
  const countJobs = (where: SQL | undefined): number =>
    ctx.db.select({ n: count() }).from(jobs).where(where).get()?.n ?? 0;
  const waiting = [
    ...listNewestJobRows(ctx, pausedFilter, MAX_LISTED_JOBS),
    ...listNewestJobRows(ctx, blockedFilter, MAX_LISTED_JOBS),
  ]
    .slice(0, MAX_LISTED_JOBS)
    .flatMap((row) => {
      const waitingInfo = getWaitingInfo(ctx, getJob(ctx, row.id));
      return waitingInfo ? { ...row, waiting: waitingInfo } : [];
    });
  const { merges, tasks } = getBlockedWork(ctx);
  const ended = [
    ...listNewestJobRows(
      ctx,
      and(recentFilter, eq(jobs.id, jobs.rootId), ne(jobs.outcome, "blocked")),
      MAX_RECENT_ITEMS,
    ),
    ...listRuns(ctx, { limit: 2 * MAX_RECENT_ITEMS }).filter(({ ended_at }) => ended_at),
  ];
  return {
    waiting,
    merges,
    // Omits a task whose paused job is already listed in `waiting`.
    tasks: tasks.filter((task) => !waiting.some((job) => job.task_id === task.id && job.waiting.kind !== "blocked")),
    running: listNewestJobRows(ctx, runningFilter, MAX_LISTED_JOBS),
    recent: ended.sort((a, b) => (b.ended_at ?? "").localeCompare(a.ended_at ?? "")).slice(0, MAX_RECENT_ITEMS),
    counts: {
      waiting: countJobs(pausedFilter) + countJobs(blockedFilter),
      running: countJobs(runningFilter),
      queued: countJobs(eq(jobs.state, "queued")),
    },
  };
}
