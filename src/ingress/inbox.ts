// Stores forge events, then handles them in order for each pull request, retrying each until it succeeds.
import { and, eq, isNotNull, sql } from "drizzle-orm";
import { inbox } from "../db/schema/forge.ts";
import { pullLists } from "../db/schema/tasks.ts";
import { cachePreparedQuery, type Store } from "../db/store.ts";
import type { FeatureContext } from "../features/context.ts";
import { describeError } from "../platform/errors.ts";
import { getBackoffMs, type RetryQueue, startRetryQueue } from "../platform/retry-queue.ts";
import type { CommentEvent, ForgeEvent } from "./events.ts";

const MAX_CONCURRENT_EVENTS = 8;
/** Covers a repo that is enabled again while its events are pending. */
const SWEEP_INTERVAL_MS = 5000;
const BUSY_TASK_DELAY_MS = 250;

const pendingEventsQuery = cachePreparedQuery((db) => {
  const { seq, repo, pr } = inbox;
  const isComment = sql`${inbox.event} ->> 'type' = 'comment'`.mapWith(Boolean);
  return db.select({ seq, repo, pr, isComment }).from(inbox).where(isNotNull(inbox.event)).orderBy(seq).prepare();
});

/**
 * A key is stored once, so an event that is polled twice is handled once. Each revision of a comment has its own key.
 * `isIgnored` stores the comment's own key as handled, which makes it final: no later revision counts.
 */
export function storeEvent(store: Store, event: ForgeEvent, isIgnored = false): void {
  const { repo, pr } = event;
  const key = event.type === "comment" && event.revision && !isIgnored ? `${event.key} ${event.revision}` : event.key;
  const insert = store.db.insert(inbox).values({ key, repo, pr, event: isIgnored ? null : event });
  // A pull request has one row, whose newer state replaces the older.
  const upsert =
    "pull" in event ? insert.onConflictDoUpdate({ target: inbox.key, set: { event } }) : insert.onConflictDoNothing();
  store.write(() => upsert.run());
}

/** A comment may be corrected until one of its revisions has started something. */
async function handleCommentRevision(ctx: FeatureContext, comment: CommentEvent): Promise<void> {
  const isFinal = ctx.db.select({ seq: inbox.seq }).from(inbox).where(eq(inbox.key, comment.key)).get() !== undefined;
  if (isFinal && comment.revision) return;
  const { handleInboxComment, hasStartedWork } = await import("./comments/execute.ts");
  await handleInboxComment(ctx, comment);
  if (hasStartedWork(ctx, comment)) storeEvent(ctx, comment, true);
}

/** Returns false if `event` must be handled again later. */
async function handleEvent(ctx: FeatureContext, event: ForgeEvent): Promise<boolean> {
  if (event.type === "comment") await handleCommentRevision(ctx, event);
  if (!("pull" in event)) return true;
  return (await import("../features/tasks/pull-sync.ts")).handlePullChange(ctx, event.repo, event.pull);
}

/** Handles either the comments or the other events. Each kind has its own queue, so a slow git remote delays no command. */
function startEventQueue(ctx: FeatureContext, servesRepo: (repo: string) => boolean, isComment: boolean): RetryQueue {
  return startRetryQueue({
    listItems: () =>
      pendingEventsQuery(ctx)
        .all()
        .filter((row) => row.isComment === isComment && servesRepo(row.repo)),
    getKey: ({ repo, pr }) => `${repo}#${pr}`,
    async runItem({ seq }) {
      const event = ctx.db.select().from(inbox).where(eq(inbox.seq, seq)).get()?.event as ForgeEvent;
      if (!(await handleEvent(ctx, event))) return BUSY_TASK_DELAY_MS;
      // The poller may have replaced a pull request's event meanwhile.
      const isUnchanged = "pull" in event ? eq(inbox.event, event) : undefined;
      const row = and(eq(inbox.seq, seq), isUnchanged);
      ctx.write(() => ctx.db.update(inbox).set({ event: null }).where(row).run());
      return 0;
    },
    handleFailure({ repo, pr }, error, failureCount) {
      const subject = isComment ? "a command on" : "a change to";
      if (isComment || failureCount === 1)
        ctx.log("warn", `${subject} ${repo}#${pr} will be tried again: ${describeError(error)}`);
      return Math.max(ctx.forge.getLimits(repo).getPauseMs(), getBackoffMs(failureCount, 250));
    },
    handleListError: (error) => ctx.log("warn", `cannot read the inbox: ${describeError(error)}`),
    maxConcurrency: MAX_CONCURRENT_EVENTS,
    sweepIntervalMs: SWEEP_INTERVAL_MS,
  });
}

/** A pull request's state from before this start may be outdated, so it is discarded, and the next poll reads it again. */
function discardPullStates(store: Store): void {
  store.write(() => {
    const rows = store.db
      .update(inbox)
      .set({ event: null })
      .where(and(isNotNull(inbox.event), sql`${inbox.event} -> 'pull' is not null`))
      .returning({ repo: inbox.repo })
      .all();
    for (const { repo } of rows) store.db.delete(pullLists).where(eq(pullLists.repo, repo)).run();
  });
}

export function startInbox(
  ctx: FeatureContext,
  servesRepo: (repo: string) => boolean,
): Pick<RetryQueue, "wake" | "stop"> {
  discardPullStates(ctx);
  const queues = [true, false].map((isComment) => startEventQueue(ctx, servesRepo, isComment));
  return {
    wake() {
      for (const queue of queues) queue.wake();
    },
    stop() {
      for (const queue of queues) queue.stop();
    },
  };
}
