// Polls a repo's two comment feeds, and stores the comments that hold commands.
import { and, eq } from "drizzle-orm";
import { LRUCache } from "lru-cache";
import { isKnownAgent } from "../agents/route.ts";
import type { Repo } from "../db/schema/agents.ts";
import { type Feed, feeds } from "../db/schema/forge.ts";
import type { FeatureContext } from "../features/context.ts";
import type { Comment } from "../forge/forge.ts";
import { findLocation } from "../forge/locations.ts";
import { computeShortHash } from "../platform/ids.ts";
import { sleepMs } from "../platform/wait.ts";
import { createCommentEvent } from "./comments/event.ts";
import type { CommentEvent } from "./events.ts";
import type { PollTarget } from "./poller.ts";

/** A repo is active for this long after its newest comment. */
const ACTIVE_PERIOD_MS = 10 * 60_000;
const WEIGHTS = { issues: { active: 100, idle: 3 }, pulls: { active: 20, idle: 1 } };
const LONG_COMMENT_LENGTH = 2000;

/** A feed returns a comment until its cursor has passed it. The hash of its text avoids parsing it each time. */
const revisionsByKey = new LRUCache<string, string>({ max: 5000 });

function loadFeed(ctx: FeatureContext, { name, registeredAt }: Repo, source: Feed["source"]): Feed {
  const stored = ctx.db
    .select()
    .from(feeds)
    .where(and(eq(feeds.repo, name), eq(feeds.source, source)))
    .get();
  if (stored?.registeredAt === registeredAt) return stored;
  const since = Math.floor(registeredAt / 1000) * 1000;
  return { repo: name, source, registeredAt, baseline: null, since, etag: null, activeAt: 0 };
}

function saveFeed(ctx: FeatureContext, feed: Feed): void {
  const target = [feeds.repo, feeds.source];
  ctx.write(() => ctx.db.insert(feeds).values(feed).onConflictDoUpdate({ target, set: feed }).run());
}

/** Returns the targets for comments and for inline review comments. `storeEvents` runs before the cursor moves. */
export function createCommentTargets(
  ctx: FeatureContext,
  repo: Repo,
  storeEvents: (events: CommentEvent[]) => void,
): PollTarget[] {
  const cursors = { issues: loadFeed(ctx, repo, "issues"), pulls: loadFeed(ctx, repo, "pulls") };
  const isActive = (): boolean =>
    Object.values(cursors).some(({ activeAt }) => Date.now() - activeAt < ACTIVE_PERIOD_MS);

  async function storeCommands(feed: Feed, comments: Comment[]): Promise<void> {
    const keyPrefix = findLocation(ctx, repo.name)?.keyPrefix ?? "";
    const getKey = ({ id }: Comment): string => `${keyPrefix}${feed.source}/${id}`;
    const newComments = comments.filter(
      (comment) => revisionsByKey.get(getKey(comment)) !== computeShortHash(comment.body),
    );
    const events: CommentEvent[] = [];
    for (const comment of newComments) {
      // Yields, so that parsing a page of long comments does not block the scheduler.
      if (comment.body.length > LONG_COMMENT_LENGTH) await sleepMs(0);
      // The timestamps do not show an edit in the second in which the comment was written.
      const isEdited = comment.isEdited || revisionsByKey.has(getKey(comment));
      const isAgent = (name: string): boolean => isKnownAgent(ctx, ctx.config(), name);
      const event = await createCommentEvent(feed, { ...comment, isEdited }, isAgent);
      if (event) events.push({ ...event, key: getKey(comment) });
    }
    if (events.length > 0) storeEvents(events);
    for (const comment of newComments) revisionsByKey.set(getKey(comment), computeShortHash(comment.body));
  }

  return (["issues", "pulls"] as const).map((source) => ({
    repo: repo.name,
    description: `the ${source === "pulls" ? "review comments" : "comments"} of ${repo.name}`,
    getWeight: () => WEIGHTS[source][isActive() ? "active" : "idle"],
    async poll() {
      const cursor = cursors[source];
      const { feed, minIntervalMs } = await ctx.forge.pollComments(cursor, (comments) =>
        storeCommands(cursor, comments),
      );
      if (feed !== cursor) saveFeed(ctx, feed);
      cursors[source] = feed;
      return minIntervalMs;
    },
  }));
}
