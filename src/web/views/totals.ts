// Aggregates over all jobs and attempts. They are cached between requests, and each request adds only the new rows.
import { and, count, eq, gt, inArray, isNotNull, lte, max, notInArray, type SQL, sql } from "drizzle-orm";
import { attempts, jobs } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import { formatIsoTime } from "../../platform/duration.ts";

export interface DayUsage {
  /** `YYYY-MM-DD`, in the daemon's time zone. */
  day: string;
  attempts: number;
  input_tokens: number;
  output_tokens: number;
  cost_usd: number;
}

export interface RepoTotals {
  repo: string;
  jobs: number;
  running: number;
  last_job_at: string | null;
}

export interface Totals {
  /** Oldest first, ending today. */
  usage: DayUsage[];
  /** The most recently used first. */
  repos: RepoTotals[];
}

const USAGE_DAY_COUNT = 30;
/** The bucket size for usage. Every UTC offset is a multiple of it, so no bucket spans a local midnight. */
const QUARTER_HOUR_MS = 15 * 60_000;
const USAGE_FIELDS = ["attempts", "input_tokens", "output_tokens", "cost_usd"] as const;

function getLocalDate(epochMs: number): Temporal.PlainDate {
  // Date resolves the local zone: on Deno with an empty TZ, Temporal rejects the result of `Temporal.Now.timeZoneId()`.
  const date = new Date(epochMs);
  return new Temporal.PlainDate(date.getFullYear(), date.getMonth() + 1, date.getDate());
}

const createEmptyDay = (day: string): DayUsage => ({
  day,
  attempts: 0,
  input_tokens: 0,
  output_tokens: 0,
  cost_usd: 0,
});

function addUsage(store: Store, days: Map<string, DayUsage>, where: SQL | undefined): void {
  const quarter = sql`${attempts.startedAt} / ${sql.raw(String(QUARTER_HOUR_MS))}`.mapWith(Number);
  const sums = {
    quarter,
    attempts: count(),
    input_tokens: sql<number>`total(${attempts.inputTokens})`,
    output_tokens: sql<number>`total(${attempts.outputTokens})`,
    cost_usd: sql<number>`total(${attempts.costUsd})`,
  };
  for (const row of store.db.select(sums).from(attempts).where(where).groupBy(quarter).all()) {
    const day = getLocalDate(row.quarter * QUARTER_HOUR_MS).toString();
    const sum = { ...(days.get(day) ?? createEmptyDay(day)) };
    for (const field of USAGE_FIELDS) sum[field] += row[field];
    days.set(day, sum);
  }
}

function createUsageCounter(store: Store): () => DayUsage[] {
  const finalizedDays = new Map<string, DayUsage>();
  let lastCountedId = 0;
  /** Ids up to `lastCountedId` of the attempts that had an owner, and whose usage could therefore still grow. */
  let activeIds: number[] = [];
  return () => {
    const maxAttemptId =
      store.db
        .select({ id: max(attempts.id) })
        .from(attempts)
        .get()?.id ?? 0;
    const owned = store.db.select({ id: attempts.id }).from(attempts).where(isNotNull(attempts.owner)).all();
    const currentActiveIds = owned.map(({ id }) => id).filter((id) => id <= maxAttemptId);
    addUsage(
      store,
      finalizedDays,
      and(gt(attempts.id, lastCountedId), lte(attempts.id, maxAttemptId), notInArray(attempts.id, currentActiveIds)),
    );
    addUsage(store, finalizedDays, and(inArray(attempts.id, activeIds), notInArray(attempts.id, currentActiveIds)));
    [lastCountedId, activeIds] = [maxAttemptId, currentActiveIds];

    const days = new Map(finalizedDays);
    addUsage(store, days, inArray(attempts.id, activeIds));
    const today = getLocalDate(Date.now());
    return Array.from({ length: USAGE_DAY_COUNT }, (_, i) => {
      const day = today.subtract({ days: USAGE_DAY_COUNT - 1 - i }).toString();
      return days.get(day) ?? createEmptyDay(day);
    });
  };
}

function createRepoCounter(store: Store): () => RepoTotals[] {
  const repos = new Map<string, { repo: string; jobs: number; last: number }>();
  let lastCountedSeq = 0;
  return () => {
    // The first query is fastest with the index on `repo`. In later ones, the unary `+` stops SQLite from using it.
    const newRows = store.db
      .select({ repo: jobs.repo, jobs: count(), last: sql`max(${jobs.seq})`.mapWith(Number) })
      .from(jobs)
      .where(lastCountedSeq ? gt(jobs.seq, lastCountedSeq) : undefined)
      .groupBy(lastCountedSeq ? sql`+${jobs.repo}` : jobs.repo)
      .all();
    for (const row of newRows) {
      const key = row.repo.toLowerCase();
      repos.set(key, { ...row, jobs: row.jobs + (repos.get(key)?.jobs ?? 0) });
      lastCountedSeq = Math.max(lastCountedSeq, row.last);
    }
    const running = store.db.select({ repo: jobs.repo }).from(jobs).where(eq(jobs.state, "running")).all();
    const runningByRepo = Map.groupBy(running, ({ repo }) => repo.toLowerCase());
    const getCreatedAt = (seq: number): number | null =>
      store.db.select({ at: jobs.createdAt }).from(jobs).where(eq(jobs.seq, seq)).get()?.at ?? null;
    return [...repos]
      .sort(([, a], [, b]) => b.last - a.last)
      .slice(0, 100)
      .map(([key, { repo, jobs, last }]) => ({
        repo,
        jobs,
        running: runningByRepo.get(key)?.length ?? 0,
        last_job_at: formatIsoTime(getCreatedAt(last)),
      }));
  };
}

export function createTotalsReader(store: Store): () => Totals {
  const [countUsage, countRepos] = [createUsageCounter(store), createRepoCounter(store)];
  return () => ({ usage: countUsage(), repos: countRepos() });
}
