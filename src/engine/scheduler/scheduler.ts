// The scheduler. The daemon runs it for every job, and a foreground command for those that it owns.

import { and, eq, isNull, ne, or, sql } from "drizzle-orm";
import { attempts, jobs } from "../../db/schema/jobs.ts";
import { cachePreparedQuery } from "../../db/store.ts";
import { terminateOrphanedGit } from "../../git/orphans.ts";
import { describeError, isDiskFullError } from "../../platform/errors.ts";
import { getOwnProcessId, isProcessAlive } from "../../platform/identity.ts";
import { coalesceCalls, sleepMs } from "../../platform/wait.ts";
import { releaseAttempt, runAttempt } from "../attempt/attempt.ts";
import type { Context, EngineHost, Job, Service } from "../context.ts";
import { listAttempts } from "../graph/queries.ts";
import { startSender } from "../outbox/sender.ts";
import { adoptAttempts, type Claim, claimJobs } from "./claim.ts";
import { disownJobsOfDeadOwners } from "./ownership.ts";
import { clampDueTimes, processDueJobs } from "./timers.ts";

/** The periodic sweep covers a lost notification, a dead owner, and a conversation that was closed outside gitmoot. */
const SWEEP_INTERVAL_MS = 1000;

/** Selects the unfinished attempts of `owner` whose job was cancelled, has failed or has started a newer attempt. */
const supersededAttemptsQuery = cachePreparedQuery((db) =>
  db
    .select({ id: attempts.id })
    .from(attempts)
    .innerJoin(jobs, eq(jobs.id, attempts.jobId))
    .where(
      and(
        eq(attempts.owner, sql.placeholder("owner")),
        isNull(attempts.endedAt),
        or(ne(jobs.state, "running"), ne(jobs.attempt, attempts.number)),
      ),
    )
    .prepare(),
);

export interface Engine {
  /** Returns the number of attempts whose final transition is not yet committed. */
  getRunningCount(): number;
  /** Resolves when no attempt is running or being cleaned up. */
  waitUntilIdle(): Promise<void>;
  /** Lets the services, such as the outbox sender, finish their pending work. */
  drain(): Promise<void>;
  /** Stops claiming jobs. Running agents are left for the next owner to adopt. */
  stop(): void;
}

/** `shouldAdopt` selects the jobs whose attempts are adopted when their owner is dead. */
export async function startEngine(ctx: Context, host: EngineHost, shouldAdopt: (job: Job) => boolean): Promise<Engine> {
  const owner = getOwnProcessId();
  const abortControllers = new Map<number, AbortController>();
  const pendingExecutions = new Set<Promise<void>>();
  const services: Service[] = [];
  let stopped = false;
  let dueTimer: ReturnType<typeof setTimeout> | undefined;
  let lastWarning = "";

  function logWarning(error: unknown): void {
    const cause = error instanceof Error && error.cause ? error.cause : error;
    const remedy = isDiskFullError(cause) ? `waiting for free disk space in ${ctx.home.dir}` : "waiting to try again";
    const warning = `${describeError(cause)}; ${remedy}`;
    if (warning !== lastWarning) ctx.log("warn", warning);
    lastWarning = warning;
  }

  /**
   * Retries `operation` with backoff, so that a held write lock or a full disk loses no result. Reloads `claim.attempt`
   * before each retry.
   */
  async function retryWithBackoff<T>(claim: Claim, operation: () => Promise<T>): Promise<T | undefined> {
    for (let delayMs = 0; !stopped; delayMs = Math.min(delayMs * 2 + 100, 5000)) {
      try {
        if (delayMs > 0) {
          await sleepMs(delayMs);
          claim.attempt = listAttempts(ctx, claim.job).find(({ id }) => id === claim.attempt.id) ?? claim.attempt;
        }
        return await operation();
      } catch (error) {
        logWarning(error);
      }
    }
    return undefined;
  }

  /** Claims jobs for the free workers, counting `finishingCount` of the busy ones as free. */
  function claimForFreeWorkers(finishingCount = 0): Claim[] {
    const daemon = host.kind === "daemon" ? host.getSettings() : undefined;
    const freeWorkerCount = (daemon ?? ctx.config().daemon).workers - abortControllers.size + finishingCount;
    return freeWorkerCount > 0 && !stopped
      ? claimJobs(ctx, { owner: daemon ? null : owner, repo: daemon?.repo ?? null }, freeWorkerCount)
      : [];
  }

  function startAttempt(claim: Claim): void {
    const { job, attempt } = claim;
    const abortController = new AbortController();
    if (job.state !== "running" || job.attempt !== attempt.number) abortController.abort();
    if (attempt.endedAt === null) abortControllers.set(attempt.id, abortController);
    const execution = (async () => {
      // An adopted attempt still names its previous owner.
      if (attempt.owner && attempt.owner !== owner) await terminateOrphanedGit(attempt.owner).catch(logWarning);
      // One commit ends this attempt and starts the next.
      const runAndClaimNext = (): Promise<Claim[]> =>
        runAttempt(ctx, claim, abortController.signal, () => claimForFreeWorkers(1));
      const nextClaims = attempt.endedAt === null ? await retryWithBackoff(claim, runAndClaimNext) : [];
      abortControllers.delete(attempt.id);
      // Started first, so that the next job waits for this worktree instead of checking out a new one.
      const released = retryWithBackoff(claim, () => releaseAttempt(ctx, claim));
      nextClaims?.forEach(startAttempt);
      await released;
    })().finally(() => pendingExecutions.delete(execution));
    pendingExecutions.add(execution);
  }

  function scheduleJobs(): void {
    if (stopped) return;
    try {
      if (abortControllers.size > 0)
        for (const { id } of supersededAttemptsQuery(ctx).all({ owner })) abortControllers.get(id)?.abort();
      const dueAt = processDueJobs(ctx);
      clearTimeout(dueTimer);
      if (dueAt && dueAt - Date.now() < SWEEP_INTERVAL_MS) dueTimer = setTimeout(scheduleJobs, dueAt - Date.now());
      claimForFreeWorkers().forEach(startAttempt);
    } catch (error) {
      logWarning(error);
    }
  }

  function runSweep(): void {
    try {
      if (host.kind === "daemon") disownJobsOfDeadOwners(ctx);
      clampDueTimes(ctx);
      adoptAttempts(ctx, (other) => !isProcessAlive(other), shouldAdopt).forEach(startAttempt);
    } catch (error) {
      logWarning(error);
    }
    scheduleJobs();
  }

  // Changes that arrive together share one scheduling pass, and one transaction.
  const unsubscribe = ctx.onChange(coalesceCalls(scheduleJobs));
  const sweepTimer = setInterval(runSweep, SWEEP_INTERVAL_MS);
  runSweep();
  services.push(startSender(ctx, host));
  for (const service of await Promise.all(ctx.features.map((feature) => feature.startService?.(ctx, host)))) {
    if (service) services.push(service);
  }

  return {
    getRunningCount: () => abortControllers.size,
    async waitUntilIdle() {
      while (pendingExecutions.size > 0) await Promise.all(pendingExecutions);
    },
    async drain() {
      // Repeat until all are done: a sent row may give a service more work, which may queue more rows.
      for (let shouldRepeat = true; shouldRepeat;) {
        shouldRepeat = false;
        for (const service of services) shouldRepeat = (await service.drain?.()) === true || shouldRepeat;
      }
    },
    stop() {
      stopped = true;
      unsubscribe();
      clearInterval(sweepTimer);
      clearTimeout(dueTimer);
      for (const service of services) service.stop();
    },
  };
}
