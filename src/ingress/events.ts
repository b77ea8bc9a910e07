// What happens on the forge. The poller produces these events, and the inbox stores them as JSON.
import type { Check, Pull, Review } from "../forge/forge.ts";
import type { CommentCommand } from "./comments/command.ts";

interface ThreadEvent {
  /** Identifies the subject in the inbox. For a comment it is `issues/ID` or `pulls/ID`. */
  key: string;
  repo: string;
  /** The number of the pull request or issue. */
  pr: number;
}

/** One revision of a comment that holds commands. */
export interface CommentEvent extends ThreadEvent {
  type: "comment";
  onIssue: boolean;
  author: string;
  isBot: boolean;
  /** ISO 8601, by the forge's clock. */
  writtenAt: string;
  /** An inline comment's `path:line`. */
  location?: string;
  commands: CommentCommand[];
  /** A hash of the text. An event that an earlier release stored has none. */
  revision?: string;
  /** Present if the comment has been edited, so that someone other than `author` may have written the commands. */
  edit?: { nodeId: string | undefined };
}

/** `pull_updated` is any change but a push: closing, merging, a new base, a comment. */
export interface PullEvent extends ThreadEvent {
  type: "pull_opened" | "pull_pushed" | "pull_updated";
  pull: Pull;
}

/** The poller requests only what has a consumer: comments, and changes to the pull requests of tasks and merges. */
export type ForgeEvent =
  | CommentEvent
  | PullEvent
  | (ThreadEvent & { type: "label"; label: string; actor: string })
  | (ThreadEvent & { type: "review"; review: Review })
  | (ThreadEvent & { type: "checks"; sha: string; checks: Check[] });
