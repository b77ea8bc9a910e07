// Queues gitmoot's own comments, and identifies them by a hidden marker.

import type { Store } from "../db/store.ts";
import { type EffectKind, hasEffect, queueEffect, recordSentEffect } from "../engine/index.ts";
import type { Comment, ForgeContext } from "../forge/forge.ts";
import { computeShortHash } from "../platform/ids.ts";
import { getThreadOrderingKey } from "./context.ts";

export interface ReplyContent {
  /** Markdown, which may be untrusted: it is redacted, sanitized and truncated when it is sent. */
  body: string;
  /** Trusted lines above `body`, which are sent without sanitizing. */
  heading?: string;
  /** A trusted hidden line below `body`, also sent without sanitizing. */
  trailer?: string;
  /** The job that gets the `comment_posted` event, and that the truncation note names. */
  jobId?: string;
}

export interface Reply extends ReplyContent {
  repo: string;
  /** A PR's or an issue's number. */
  pr: number;
}

export const COMMENT_EFFECT: EffectKind<Reply> = { name: "comment" };
/** A comment that only reports a wait, and so is sent after the others when write tokens are scarce. */
export const LOW_PRIORITY_COMMENT_EFFECT: EffectKind<Reply> = { name: "low_priority_comment" };

/** The marker is also the reply's outbox key, so the outbox can be rebuilt from a thread's comments. */
function createMarker(key: string): string {
  return `<!-- gitmoot:${computeShortHash(key, 20)} -->`;
}

/** Returns the marker on the last line of `body`. A marker inside a block quote does not match. */
export function parseReplyMarker(body: string | null | undefined): string | undefined {
  return /\n(<!-- gitmoot:\w+ -->)$/.exec(body?.trimEnd().slice(-64) ?? "")?.[1];
}

/** Queues a comment, at most once per `key`. See `Effect` for `owner`. */
export function queueReply(
  store: Store,
  key: string,
  reply: Reply,
  owner?: string | null,
  kind = COMMENT_EFFECT,
): boolean {
  return queueEffect(store, kind, {
    key: createMarker(key),
    orderingKey: getThreadOrderingKey(reply.repo, reply.pr),
    payload: reply,
    owner,
  });
}

export function hasReply(store: Store, key: string): boolean {
  return hasEffect(store, createMarker(key));
}

/** Records `markers` as sent. They were posted from another store, and must not be posted again. */
export function recordSentReplies(store: Store, repo: string, pr: number, markers: Iterable<string>): void {
  store.write(() => {
    for (const marker of markers) recordSentEffect(store, COMMENT_EFFECT, marker, getThreadOrderingKey(repo, pr));
  });
}

/** Returns gitmoot's comments on `pr` by marker. Anyone can copy a marker, so the author must be trusted. */
export async function fetchPostedReplies(ctx: ForgeContext, repo: string, pr: number): Promise<Map<string, Comment>> {
  const [ownLogin, comments] = await Promise.all([ctx.forge.getOwnLogin(repo), ctx.forge.listComments(repo, pr)]);
  const trustedLogins = new Set([ownLogin, ...ctx.config().github.bots].flatMap((login) => login?.toLowerCase() ?? []));
  const commentsByMarker = new Map<string, Comment>();
  for (const comment of comments) {
    const marker = parseReplyMarker(comment.body);
    if (marker && trustedLogins.has(comment.author?.toLowerCase() ?? "")) commentsByMarker.set(marker, comment);
  }
  return commentsByMarker;
}
