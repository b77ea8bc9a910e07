// Decides which pull request the daemon evaluates next. A new merge request is evaluated at once. Every other
// evaluation is a low-priority poll, one at a time for each repo, so that waiting pull requests delay no comment.

import { and, gt, inArray } from "drizzle-orm";
import { type MergeRequest, merges, type Task, tasks } from "../../../db/schema/tasks.ts";
import { cachePreparedQuery } from "../../../db/store.ts";
import type { EngineHost } from "../../../engine/index.ts";
import { describeError } from "../../../platform/errors.ts";
import { getOwnProcessId } from "../../../platform/identity.ts";
import { findRepo, isRepoServed } from "../../../repos/registry.ts";
import type { FeatureContext } from "../../context.ts";
import type { PullKey } from "../effect-kinds.ts";
import { getLiveOwner, isTaskOpen } from "../records.ts";
import { findMerge, getMergeBackoffMs, getMergePollDelayMs, MAX_MERGE_POLL_DELAY_MS } from "./records.ts";

/** Each sends up to five requests at once, and GitHub allows 100. */
const MAX_CONCURRENT_FIRST_EVALUATIONS = 4;
/** The longest delay for a task that has no pending merge and no running check. */
const MAX_IDLE_POLL_DELAY_MS = 300_000;
/** How many times sooner a pull request that is known to have changed gets its turn. */
const CHANGED_PULL_WEIGHT = 10;
/** The usual number of requests for each kind of poll. */
const REQUEST_COUNTS = { checks: 4, hold: 5, gate: 9 };

const activeMergesQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(merges)
    .where(inArray(merges.state, ["waiting", "enqueued"]))
    .prepare(),
);

/** The tasks whose state can depend on their `pullHold`. */
const watchedTasksQuery = cachePreparedQuery((db) => {
  const { repo, pr, pullHeadSha, pullVersion, state } = tasks;
  const hasWatchedState = inArray(state, [
    "pr_open",
    "ready_to_merge",
    "awaiting_human_merge",
    "checks_failed",
    "changes_requested",
    "conflicting",
  ]);
  const isWatched = and(isTaskOpen, gt(pr, 0), hasWatchedState);
  return db.select({ repo, pr, pullHeadSha, pullVersion }).from(tasks).where(isWatched).prepare();
});

type WatchedTask = Pick<Task, "repo" | "pr" | "pullHeadSha" | "pullVersion">;

export interface Operation {
  /** Unique, and shown in the log. */
  name: string;
  delayMs: number;
  /** Resolves to the delay in ms before it may run again, or to undefined to wait for a change or the next sweep. */
  run(): Promise<number | undefined>;
}

/** This process's memory of one pull request. Times are on the `performance.now()` clock. */
interface PollHistory {
  startedAtMs: number;
  /** The result of the last `evaluateMerge`. */
  gateFingerprint?: string;
  hold?: { revision: string; fingerprint: string; pollCount: number; dueAtMs: number };
}

interface Poll {
  key: PullKey;
  delayMs: number;
  hasChanged: boolean;
  requestCount: number;
  run(): Promise<void>;
}

export interface GatePoller {
  listOwnedMerges(): MergeRequest[];
  listOperations(): Operation[];
}

const formatPullKey = ({ repo, pr }: PullKey): string => `${repo.toLowerCase()}#${pr}`;

export function createGatePoller(ctx: FeatureContext, host: EngineHost): GatePoller {
  const histories = new Map<string, PollHistory>();
  const getHistory = (key: PullKey): PollHistory =>
    histories.getOrInsertComputed(formatPullKey(key), () => ({ startedAtMs: performance.now() }));

  function filterServedRows<Row extends PullKey>(rows: Row[]): Row[] {
    const repoFilter = host.kind === "daemon" ? host.getSettings().repo : undefined;
    const isServedByRepo = new Map<string, boolean>();
    return rows.filter(({ repo }) =>
      isServedByRepo.getOrInsertComputed(repo, () => isRepoServed(findRepo(ctx, repo), repoFilter)),
    );
  }

  function filterOwnedMerges(activeMerges: MergeRequest[]): MergeRequest[] {
    const owner = host.kind === "daemon" ? null : getOwnProcessId();
    return filterServedRows(activeMerges.filter((merge) => getLiveOwner(merge) === owner));
  }

  async function pollMerge(key: PullKey): Promise<void> {
    const { evaluateMerge } = await import("./evaluate.ts");
    // The row may have changed during the wait for the poll budget.
    const merge = findMerge(ctx, key);
    if (merge?.state !== "waiting" && merge?.state !== "enqueued") return;
    const history = getHistory(key);
    history.gateFingerprint = await evaluateMerge(ctx, merge, host, history.gateFingerprint);
  }

  async function pollHold(task: WatchedTask, revision: string): Promise<void> {
    const history = getHistory(task);
    const previous = history.hold;
    const { refreshPullHold } = await import("./hold.ts");
    const { fingerprint, isInProgress } = await refreshPullHold(ctx, task).catch((error) => {
      const message = `cannot read the checks of ${task.repo}#${task.pr}: ${describeError(error)}`;
      if (previous?.fingerprint !== "error") ctx.log("warn", message);
      return { fingerprint: "error", isInProgress: false };
    });
    const isUnchanged = previous?.revision === revision && previous.fingerprint === fingerprint;
    const pollCount = isUnchanged ? previous.pollCount + 1 : 0;
    const maxDelayMs = isInProgress ? MAX_MERGE_POLL_DELAY_MS : MAX_IDLE_POLL_DELAY_MS;
    const dueAtMs = performance.now() + getMergeBackoffMs(pollCount, false, maxDelayMs);
    history.hold = { revision, fingerprint, pollCount, dueAtMs };
  }

  function createMergePoll(merge: MergeRequest): Poll {
    const hasChanged = merge.dueAt === 0;
    const readsOnlyChecks = !hasChanged && getHistory(merge).gateFingerprint !== undefined;
    return {
      key: merge,
      delayMs: getMergePollDelayMs(merge),
      hasChanged,
      requestCount: readsOnlyChecks ? REQUEST_COUNTS.checks : REQUEST_COUNTS.gate,
      run: () => pollMerge(merge),
    };
  }

  function createHoldPoll(task: WatchedTask): Poll {
    const revision = `${task.pullHeadSha} ${task.pullVersion}`;
    const { hold } = getHistory(task);
    const hasChanged = hold?.revision !== revision;
    return {
      key: task,
      delayMs: hasChanged ? 0 : hold.dueAtMs - performance.now(),
      hasChanged,
      requestCount: REQUEST_COUNTS.hold,
      run: () => pollHold(task, revision),
    };
  }

  const createImmediateOperation = (merge: MergeRequest): Operation => ({
    name: `evaluating the merge of ${merge.repo}#${merge.pr}`,
    delayMs: getMergePollDelayMs(merge),
    run: () => pollMerge(merge).then(() => 0),
  });

  /** Selects the due poll with the longest weighted wait, or else the poll that is due next. */
  function createRepoOperation(repo: string, polls: Poll[]): Operation {
    const nowMs = performance.now();
    const getPriority = ({ key, delayMs, hasChanged }: Poll): number =>
      delayMs > 0
        ? -delayMs
        : Math.max(0, nowMs - getHistory(key).startedAtMs) * (hasChanged ? CHANGED_PULL_WEIGHT : 1);
    const poll = polls.reduce((best, other) => (getPriority(other) > getPriority(best) ? other : best));
    return {
      name: `polling the pull requests of ${repo}`,
      delayMs: poll.delayMs,
      async run() {
        await ctx.forge.getLimits(poll.key.repo).waitForSparePollSlots(poll.requestCount);
        getHistory(poll.key).startedAtMs = performance.now();
        await poll.run();
        return 0;
      },
    };
  }

  function listOperations(): Operation[] {
    const activeMerges = activeMergesQuery(ctx).all();
    const ownedMerges = filterOwnedMerges(activeMerges);
    if (host.kind === "foreground") return ownedMerges.map(createImmediateOperation);
    const mergeKeys = new Set(activeMerges.map(formatPullKey));
    const watchedTasks = filterServedRows(watchedTasksQuery(ctx).all());
    const activeKeys = mergeKeys.union(new Set(watchedTasks.map(formatPullKey)));
    for (const key of histories.keys()) if (!activeKeys.has(key)) histories.delete(key);

    const newMerges = ownedMerges.filter(({ why }) => why === null);
    const polls = [
      ...ownedMerges.filter(({ why }) => why !== null).map(createMergePoll),
      ...watchedTasks.filter((task) => !mergeKeys.has(formatPullKey(task))).map(createHoldPoll),
    ];
    const pollsByRepo = Map.groupBy(polls, ({ key }) => key.repo.toLowerCase());
    return [
      ...newMerges.slice(0, MAX_CONCURRENT_FIRST_EVALUATIONS).map(createImmediateOperation),
      ...[...pollsByRepo].map(([repo, repoPolls]) => createRepoOperation(repo, repoPolls)),
    ];
  }

  return { listOperations, listOwnedMerges: () => filterOwnedMerges(activeMergesQuery(ctx).all()) };
}
