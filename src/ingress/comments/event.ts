import type { Feed } from "../../db/schema/forge.ts";
import type { Comment } from "../../forge/forge.ts";
import { computeShortHash } from "../../platform/ids.ts";
import type { CommentEvent } from "../events.ts";
import { parseCommands } from "./grammar.ts";

/** Returns undefined unless `comment` holds a command. */
export async function createCommentEvent(
  { repo, source }: Pick<Feed, "repo" | "source">,
  { id, thread, author, isBot, body, updatedAt, location, isEdited, nodeId }: Comment,
  isAgent: (name: string) => boolean,
): Promise<CommentEvent | undefined> {
  if (!author || !thread) return undefined;
  const commands = await parseCommands(body, isAgent);
  if (commands.length === 0) return undefined;
  const { number: pr, isIssue: onIssue } = thread;
  return {
    type: "comment",
    key: `${source}/${id}`,
    repo,
    pr,
    onIssue,
    author,
    isBot,
    writtenAt: updatedAt,
    location,
    commands,
    revision: computeShortHash(body),
    edit: isEdited ? { nodeId } : undefined,
  };
}
