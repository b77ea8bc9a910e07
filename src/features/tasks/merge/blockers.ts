// What the pure functions of the merge gate return.
import type { PullHold } from "../../../db/schema/tasks.ts";

export interface MergeBlocker {
  reason: string;
  /** What resolves it: a short delay, a running job or check, or a person's action. */
  kind: "transient" | "in_progress" | "needs_person";
  /** The state that it gives the pull request's task. */
  taskState?: PullHold["state"];
  /** Set if the blocker changes after this time without any event. */
  expiresInMs?: number;
}

const MAX_LISTED_NAMES = 10;

export function formatNameList(names: string[]): string {
  const omittedCount = names.length - MAX_LISTED_NAMES;
  return `${names.slice(0, MAX_LISTED_NAMES).join(", ")}${omittedCount > 0 ? ` and ${omittedCount} more` : ""}`;
}
