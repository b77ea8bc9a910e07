import type { Store } from "../../db/store.ts";
import { MAX_COMMENT_LENGTH, sanitizeMarkdown } from "../../forge/sanitize.ts";
import type { ReplyContent } from "../replies.ts";

/** Renders the visible text of a reply, short enough that its marker still fits in the comment. */
export async function renderReply(store: Store, { heading, body, trailer, jobId }: ReplyContent): Promise<string> {
  const truncationNote = `\n\n_Cut to fit a comment.${jobId ? ` The whole text: \`gitmoot job show ${jobId}\`` : ""}_`;
  const maxLength = MAX_COMMENT_LENGTH - (heading?.length ?? 0) - (trailer?.length ?? 0) - 50;
  return [heading, await sanitizeMarkdown(store, body, maxLength, truncationNote), trailer]
    .filter(Boolean)
    .join("\n\n");
}
