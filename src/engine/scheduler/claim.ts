// Selects the next jobs to run, and commits their attempts.

import { and, eq, gt, isNotNull, isNull, notInArray, or, type SQL, sql } from "drizzle-orm";
import { touchInstance } from "../../agents/instances.ts";
import { insertRow, updateRows } from "../../db/rows.ts";
import { repos } from "../../db/schema/agents.ts";
import { attempts, events, jobs } from "../../db/schema/jobs.ts";
import { cachePreparedQuery, type Db } from "../../db/store.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { getOwnProcessId, isFromThisBoot } from "../../platform/identity.ts";
import { getRuntime } from "../../runtimes/registry.ts";
import { getAttemptDirectory } from "../attempt/paths.ts";
import { createSupervisor } from "../attempt/supervisor.ts";
import type { Attempt, Context, Job } from "../context.ts";
import { recordEvent } from "../event-log.ts";
import { findJob, listAttempts } from "../graph/queries.ts";
import { transitionJob, updateJob } from "../graph/transition.ts";
import { deferIfUsageLimited } from "../graph/usage-limits.ts";
import { encodeWaitCondition, getWaitKind } from "../graph/wait-condition.ts";
import { acquireLocks, getConversationLockKey, isConversationLockKey, isLockHeld } from "./locks.ts";
import { type AgentResolution, resolveAgent } from "./resolve-agent.ts";

export interface Claim {
  job: Job;
  attempt: Attempt;
}

/** The queued jobs that one engine serves. */
export interface ClaimScope {
  owner: string | null;
  repo: string | null;
}

function buildScopeCondition(db: Db): SQL | undefined {
  const repo = sql.placeholder("repo");
  const disabled = db.select({ name: repos.name }).from(repos).where(eq(repos.enabled, false));
  return and(
    eq(jobs.state, "queued"),
    sql`${jobs.owner} is ${sql.placeholder("owner")}`,
    // A workflow's unregistered repository, named by its path, is run by any daemon regardless of `--repo`.
    or(isNull(repo), eq(jobs.repo, repo), sql`${jobs.repo} like '/%'`),
    notInArray(jobs.repo, disabled),
  );
}

const oldestWaitingJobQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(jobs)
    .where(and(buildScopeCondition(db), sql`${jobs.waitCondition} is ${sql.placeholder("waitCondition")}`))
    .orderBy(jobs.seq)
    .limit(1)
    .prepare(),
);

const nextWaitConditionQuery = cachePreparedQuery((db) =>
  db
    .select({ waitCondition: jobs.waitCondition })
    .from(jobs)
    .where(
      and(
        eq(jobs.state, "queued"),
        sql`${jobs.owner} is ${sql.placeholder("owner")}`,
        gt(jobs.waitCondition, sql.placeholder("after")),
      ),
    )
    .orderBy(jobs.waitCondition)
    .limit(1)
    .prepare(),
);

/** Returns the runnable values of `waitCondition`: null, and each awaited lock key that may now be free. */
function listRunnableWaitConditions(ctx: Context, { owner }: ClaimScope): Set<string | null> {
  const waitConditions = new Set<string | null>([null]);
  // One index probe for each distinct key, however many jobs wait on it.
  const findNextKey = (after: string): string | null | undefined =>
    nextWaitConditionQuery(ctx).get({ owner, after })?.waitCondition;
  for (let key = findNextKey(""); key; key = findNextKey(key)) {
    if (getWaitKind({ waitCondition: key, pause: null }) === "lock" && !isLockHeld(ctx, key)) waitConditions.add(key);
  }
  return waitConditions;
}

type ClaimResult = { kind: "claimed"; claim: Claim } | { kind: "waiting"; lockKey: string } | { kind: "dequeued" };

/** Keeps `job` queued but not ready, until the lock `lockKey` is free. */
function waitForLock(ctx: Context, job: Job, lockKey: string): ClaimResult {
  const result = { kind: "waiting", lockKey } as const;
  if (job.waitCondition === lockKey) return result;
  updateJob(ctx, job, encodeWaitCondition({ kind: "lock", key: lockKey }));
  if (!isConversationLockKey(lockKey)) return result;
  const isLockWaitEvent = and(eq(events.subjectId, job.id), eq(events.kind, "runtime_lock_wait"));
  if (!ctx.db.select().from(events).where(isLockWaitEvent).get()) recordEvent(ctx, job, "runtime_lock_wait", lockKey);
  return result;
}

function findBlockingLock(ctx: Context, job: Job, { resolvedAgent, keys }: AgentResolution): string | undefined {
  // After a cancel and an immediate retry, the previous attempt's processes may still be terminating.
  if (job.attempt > 0 && listAttempts(ctx, job).some(({ endedAt }) => endedAt === null)) return `attempt:${job.id}`;
  const heldKey = keys.find((key) => isLockHeld(ctx, key));
  if (heldKey || !resolvedAgent?.session) return heldKey;
  const isOpenElsewhere = getRuntime(resolvedAgent.runtime, ctx.config()).isOpenElsewhere?.(
    resolvedAgent.session,
    process.env,
  );
  return isOpenElsewhere ? getConversationLockKey(resolvedAgent.runtime, resolvedAgent.session) : undefined;
}

/** Commits an attempt for `queued`, unless it must wait for a lock or a usage limit, or its assignee no longer exists. */
function tryClaim(ctx: Context, queued: Job): ClaimResult {
  let resolution: ReturnType<typeof resolveAgent>;
  try {
    resolution = resolveAgent(ctx, queued);
  } catch (error) {
    if (!(error instanceof GitmootError)) throw error;
    const reason = describeError(error);
    transitionJob(ctx, queued, { to: "blocked", message: reason, changes: { reason } });
    return { kind: "dequeued" };
  }
  if ("lockKey" in resolution) return waitForLock(ctx, queued, resolution.lockKey);
  if (resolution.resolvedAgent && deferIfUsageLimited(ctx, queued, resolution.resolvedAgent))
    return { kind: "dequeued" };
  const lockKey = findBlockingLock(ctx, queued, resolution);
  if (lockKey) return waitForLock(ctx, queued, lockKey);

  const { name, resolvedAgent, keys } = resolution;
  const startedAt = Date.now();
  const number = queued.attempt + 1;
  const fields = { jobId: queued.id, number, owner: getOwnProcessId(), startedAt, resolvedAgent };
  const initialFields = {
    turn: 0,
    endedAt: null,
    inputTokens: 0,
    outputTokens: 0,
    costUsd: 0,
    environment: null,
    result: null,
  };
  const attempt = { ...fields, ...initialFields, id: insertRow(ctx, attempts, fields) };
  if (queued.assignee.kind === "type") touchInstance(ctx, name, queued.assignee.type);
  acquireLocks(ctx, queued, attempt.id, keys);
  const message = resolvedAgent ? `attempt ${number} on ${resolvedAgent.runtime}` : `attempt ${number}`;
  const changes = { attempt: number, agent: name, startedAt, reason: null };
  const job = transitionJob(ctx, queued, { to: "running", message, changes });
  return job ? { kind: "claimed", claim: { job, attempt } } : { kind: "dequeued" };
}

/** Commits attempts for up to `maxCount` jobs, oldest first, skipping those whose locks are held. */
export function claimJobs(ctx: Context, scope: ClaimScope, maxCount: number): Claim[] {
  const waitConditions = listRunnableWaitConditions(ctx, scope);
  const findNextJob = (): Job | undefined =>
    [...waitConditions]
      .flatMap((waitCondition) => oldestWaitingJobQuery(ctx).get({ ...scope, waitCondition }) ?? [])
      .sort((a, b) => a.seq - b.seq)
      .at(0);
  // Most calls find no job, so check before acquiring the write lock.
  if (maxCount <= 0 || !findNextJob()) return [];
  return ctx.write(() => {
    const claims: Claim[] = [];
    for (let job = findNextJob(); job; job = claims.length < maxCount ? findNextJob() : undefined) {
      const result = tryClaim(ctx, job);
      if (result.kind === "waiting") waitConditions.delete(result.lockKey);
      else if (result.kind === "claimed") claims.push(result.claim);
    }
    return claims;
  });
}

const ownedAttemptsQuery = cachePreparedQuery((db) =>
  db.select().from(attempts).where(isNotNull(attempts.owner)).prepare(),
);

/** Takes ownership of the attempts whose owner `isDead` and whose job passes `shouldAdopt`. */
export function adoptAttempts(
  ctx: Context,
  isDead: (owner: string) => boolean,
  shouldAdopt: (job: Job) => boolean,
): Claim[] {
  const listOrphanedClaims = (): Claim[] =>
    ownedAttemptsQuery(ctx)
      .all()
      .flatMap((attempt) => {
        const job = attempt.owner && isDead(attempt.owner) ? findJob(ctx, attempt.jobId) : undefined;
        return job && shouldAdopt(job) ? { job, attempt } : [];
      });
  if (listOrphanedClaims().length === 0) return [];
  return ctx.write(() =>
    listOrphanedClaims().map(({ job, attempt }) => {
      updateRows(ctx, attempts, { id: attempt.id }, { owner: getOwnProcessId() });
      // A power failure can lose the pid file of a process that did run, and it must not run twice.
      if (attempt.endedAt === null && !isFromThisBoot(attempt.owner ?? ""))
        createSupervisor(getAttemptDirectory(ctx.home, attempt), attempt.turn).preventStart();
      if (attempt.endedAt === null) recordEvent(ctx, job, "adopted", `attempt ${attempt.number} has a new owner`);
      return { job, attempt };
    }),
  );
}
