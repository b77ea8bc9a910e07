// Reads and writes the rows of pending merges. `gate.ts` lists their blockers, and `evaluate.ts` acts on those.

import { and, eq, gt, type SQL, sql } from "drizzle-orm";
import { type MergeRequest, merges, tasks } from "../../../db/schema/tasks.ts";
import { cachePreparedQuery, type Store } from "../../../db/store.ts";
import { type EffectKind, queueEffect } from "../../../engine/index.ts";
import type { AsyncMergeStatus } from "../../../forge/merge-types.ts";
import { generateRandomHex } from "../../../platform/ids.ts";
import { getBackoffMs } from "../../../platform/retry-queue.ts";
import { getThreadOrderingKey } from "../../context.ts";
import { COMMENT_EFFECT, queueReply } from "../../replies.ts";
import type { PullKey } from "../effect-kinds.ts";
import { getLiveOwner, isTaskOpen } from "../records.ts";

export interface MergedHead {
  sha: string;
  /** Set if it differs from the pull request's base, as in a stack. */
  base?: string;
  method?: string;
  ownBranch?: string;
}

/** Null if the merge gate blocked the merge when it was about to be sent. */
export type MergeResult = MergedHead | AsyncMergeStatus | null;

/** The maximum delay between two evaluations of the merge gate. */
export const MAX_MERGE_POLL_DELAY_MS = 60_000;

/** Returns the delay after poll number `pollCount`, which starts at 0. */
export function getMergeBackoffMs(pollCount: number, isTransient: boolean, maxMs = MAX_MERGE_POLL_DELAY_MS): number {
  return getBackoffMs(pollCount + 1, isTransient ? 1000 : 5000, maxMs);
}

/** Returns the delay until `dueAt`, or 0 if it exceeds the maximum, which means that the clock was set back. */
export function getMergePollDelayMs({ dueAt }: MergeRequest): number {
  const remainingMs = dueAt - Date.now();
  return remainingMs > MAX_MERGE_POLL_DELAY_MS ? 0 : remainingMs;
}

function matchMerge({ repo, pr }: PullKey): SQL | undefined {
  return and(eq(merges.repo, repo), eq(merges.pr, pr));
}

export function findMerge(store: Store, key: PullKey): MergeRequest | undefined {
  return store.db.select().from(merges).where(matchMerge(key)).get();
}

const watchedPullsQuery = cachePreparedQuery((db) =>
  db
    .select({ repo: tasks.repo, pr: tasks.pr })
    .from(tasks)
    .where(and(isTaskOpen, gt(tasks.pr, 0)))
    .union(db.select({ repo: merges.repo, pr: merges.pr }).from(merges))
    .prepare(),
);

/** The PRs of open tasks and of pending merges. */
export function listWatchedPulls(store: Store): PullKey[] {
  return watchedPullsQuery(store).all();
}

export function updateMerge(store: Store, key: PullKey, changes: Partial<MergeRequest>): void {
  const set = { ...changes, version: sql`${merges.version} + 1` };
  store.write(() => store.db.update(merges).set(set).where(matchMerge(key)).run());
}

/** Replaces the PR's previous merge request. An effect that is already in the outbox re-reads the row. */
export function saveMerge(
  store: Store,
  request: Pick<MergeRequest, "repo" | "pr" | "sha" | "base" | "requestedBy" | "owner" | "since">,
): void {
  const existingMerge = findMerge(store, request);
  const isInProgress =
    existingMerge?.state === "sending" || (existingMerge?.state === "enqueued" && existingMerge.sha === request.sha);
  const state = isInProgress ? existingMerge.state : "waiting";
  const initialFields = {
    ...request,
    state,
    dueAt: 0,
    pollCount: 0,
    refusalCount: 0,
    why: null,
    needsPerson: false,
    lastPostedReason: null,
  } as const;
  if (existingMerge) updateMerge(store, request, initialFields);
  else
    store.db
      .insert(merges)
      .values({ ...initialFields, version: 0 })
      .run();
}

/** Makes the PR's merge, or else its task's hold, due now. Call it when an input of the merge gate has changed. */
export function scheduleMergeEvaluation(store: Store, key: PullKey): void {
  const matchesTask = and(isTaskOpen, eq(tasks.repo, key.repo), eq(tasks.pr, key.pr));
  store.write(() => {
    updateMerge(store, key, { dueAt: 0, pollCount: 0 });
    store.db
      .update(tasks)
      .set({ pullVersion: sql`${tasks.pullVersion} + 1` })
      .where(matchesTask)
      .run();
  });
}

export function deleteMerge(store: Store, key: PullKey): void {
  store.db.delete(merges).where(matchMerge(key)).run();
}

/** Queues a PR comment. Call it in the transaction of the change that it reports, so that it is queued exactly once. */
export function queuePullComment(
  store: Store,
  target: PullKey & { owner: string | null },
  body: string,
  kind = COMMENT_EFFECT,
): void {
  const { repo, pr } = target;
  if (pr) queueReply(store, `task:${generateRandomHex(16)}`, { repo, pr, body }, getLiveOwner(target), kind);
}

export function queuePullEffect(
  store: Store,
  kind: EffectKind<PullKey>,
  { repo, pr }: PullKey,
  owner: string | null,
): void {
  queueEffect(store, kind, {
    key: `${kind.name}:${generateRandomHex(16)}`,
    orderingKey: getThreadOrderingKey(repo, pr),
    payload: { repo, pr },
    owner,
  });
}
