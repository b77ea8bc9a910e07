// Converts GitHub's JSON to the types of `Forge`.
import type { components } from "@octokit/openapi-types";
import { collapseWhitespace } from "../../platform/text.ts";
import type { Comment, Issue, Pull, Review } from "../forge.ts";

export type Schemas = components["schemas"];

/** A pull request in a list lacks the fields that GitHub computes on request. */
export type GitHubPull = Schemas["pull-request-simple"] &
  Partial<Pick<Schemas["pull-request"], "mergeable" | "mergeable_state" | "review_comments">>;

/** The fields that comments in the REST API and in webhook payloads share. `line` is null once that line has changed. */
export interface GitHubComment
  extends Pick<Schemas["issue-comment"], "id" | "html_url" | "created_at" | "updated_at">,
    Partial<Pick<Schemas["pull-request-review-comment"], "path" | "node_id">> {
  body?: string | null;
  user: { login: string; type?: string } | null;
  line?: number | null;
  original_line?: number | null;
}

export function convertIssue({ title, body, user }: Pick<Schemas["issue"], "title" | "body" | "user">): Issue {
  return { title, body: body ?? "", author: user?.login };
}

export function convertPull(pull: GitHubPull): Pull {
  const { head, base } = pull;
  return {
    ...convertIssue(pull),
    number: pull.number,
    id: pull.node_id,
    url: pull.html_url,
    state: pull.merged_at ? "merged" : pull.state === "open" ? "open" : "closed",
    isDraft: pull.draft ?? false,
    // Despite GitHub's schema, `head.repo` is null once a fork has been deleted.
    isFork: head.repo?.id !== base.repo.id,
    updatedAt: pull.updated_at,
    head: { ref: head.ref, sha: head.sha, repoPushedAt: head.repo?.pushed_at ?? undefined },
    base: { ref: base.ref, sha: base.sha },
    stack: pull.stack ? { number: pull.stack.number, base: pull.stack.base.ref } : undefined,
    mergeable: pull.mergeable,
    mergeState: pull.mergeable_state,
    reviewCommentCount: pull.review_comments,
  };
}

export function convertComment(comment: GitHubComment): Comment {
  const { path, user } = comment;
  const line = comment.line ?? comment.original_line;
  const [, threadKind, threadNumber] = /\/(pull|issues)\/(\d+)#[^/]*$/.exec(comment.html_url) ?? [];
  return {
    id: String(comment.id),
    url: comment.html_url,
    body: comment.body ?? "",
    author: user?.login,
    isBot: user?.type === "Bot",
    thread: threadNumber ? { number: Number(threadNumber), isIssue: threadKind === "issues" } : undefined,
    updatedAt: comment.updated_at,
    isEdited: comment.updated_at !== comment.created_at,
    nodeId: comment.node_id,
    // The pull request's author chose `path`, and it is copied into an agent's instructions.
    location: path && collapseWhitespace(line ? `${path}:${line}` : path),
  };
}

export function convertReview({ user, body, state }: Schemas["pull-request-review"]): Review {
  return { author: user?.login, body: body ?? "", state: state.toLowerCase() as Review["state"] };
}
