// Reads one of a repo's two comment lists incrementally. No comment is missed, and idle polls use no rate limit.

import type { Feed } from "../../db/schema/forge.ts";
import type { FeedPoll } from "../forge.ts";
import { type GitHubResponse, getNextPageUrl, PAGE_SIZE, sendGitHubRequest } from "./client.ts";
import type { GitHubContext } from "./context.ts";
import type { GitHubComment } from "./convert.ts";
import { waitForPollSlot } from "./poll-budget.ts";

/** A comment can become visible after its timestamp, so the cursor stays this far behind GitHub's clock. */
const CURSOR_OVERLAP_MS = 15_000;
/** Advancing the cursor invalidates the ETag, which costs a request, so it waits until a page has this many rows. */
const MIN_ROWS_TO_ADVANCE_CURSOR = 25;

const floorToSecond = (time: number): number => Math.floor(time / 1000) * 1000;

function readPage(
  ctx: GitHubContext,
  feed: Feed,
  since: number,
  etag?: string | null,
): Promise<GitHubResponse<GitHubComment[]>> {
  // GitHub documents `since` as exclusive, with a resolution of one second.
  const after = new Date(since - 1000).toISOString().replace(".000", "");
  const query = { since: after, sort: "updated", direction: "asc", per_page: PAGE_SIZE };
  return sendGitHubRequest(ctx, `/repos/${feed.repo}/${feed.source}/comments`, { query, etag });
}

const getResponseTime = ({ headers }: GitHubResponse<unknown>): number => Date.parse(headers.date ?? "") || Date.now();

/**
 * Passes `onComments` every comment updated since the cursor and not created before the baseline, possibly more than
 * once. The caller stores the new cursor afterwards. Each request but the first waits for the poll budget.
 */
export async function readFeed(
  ctx: GitHubContext,
  feed: Feed,
  onComments: (comments: GitHubComment[]) => Promise<void>,
): Promise<FeedPoll> {
  const sentAt = Date.now();
  let page = await readPage(ctx, feed, feed.since, feed.etag);
  const minIntervalMs = Number(page.headers["x-poll-interval"]) * 1000 || 0;
  if (page.status === 304) return { feed, minIntervalMs };
  const serverTime = getResponseTime(page);
  if (feed.baseline === null && (serverTime > Date.now() || serverTime + 1000 <= sentAt)) {
    // The local clock differs from GitHub's, and comment timestamps use GitHub's.
    const baseline = floorToSecond(feed.registeredAt + serverTime - Date.now());
    await waitForPollSlot(ctx);
    return readFeed(ctx, { ...feed, baseline, since: baseline }, onComments);
  }

  const baseline = feed.baseline ?? feed.since;
  const retainedEtag = page.data.length < MIN_ROWS_TO_ADVANCE_CURSOR ? (page.headers.etag ?? null) : undefined;
  let latestUpdatedAt = 0;
  for (let since = feed.since; ;) {
    await onComments(page.data.filter((comment) => Date.parse(comment.created_at) >= baseline));
    latestUpdatedAt = Math.max(latestUpdatedAt, ...page.data.map((comment) => Date.parse(comment.updated_at)));
    const next = getNextPageUrl(page);
    if (!next) break;
    await waitForPollSlot(ctx);
    // Paging by number skips a row when an earlier row is edited or deleted, so page by timestamp instead.
    // The `next` link is needed only when a whole page has the same timestamp.
    page = await (latestUpdatedAt > since
      ? readPage(ctx, feed, latestUpdatedAt)
      : sendGitHubRequest<GitHubComment[]>(ctx, next));
    since = Math.max(since, latestUpdatedAt);
  }
  const since =
    retainedEtag === undefined
      ? Math.max(feed.since, Math.min(latestUpdatedAt + 2000, serverTime - CURSOR_OVERLAP_MS))
      : feed.since;
  return {
    feed: { ...feed, baseline, since, etag: retainedEtag ?? null, activeAt: Math.max(feed.activeAt, latestUpdatedAt) },
    minIntervalMs,
  };
}
