// The text of commits and pull requests.

import type { Task } from "../../../db/schema/tasks.ts";
import type { Result } from "../../../db/shapes.ts";
import type { Store } from "../../../db/store.ts";
import type { Pull } from "../../../forge/forge.ts";
import { replaceLocalPaths, sanitizeMarkdown } from "../../../forge/sanitize.ts";
import { replaceClosingKeywords } from "../../../git/commit-message.ts";
import { redactSecrets } from "../../../platform/redact.ts";
import { collapseWhitespace, truncateText } from "../../../platform/text.ts";

const MAX_SUBJECT_LENGTH = 72;
const MAX_BODY_LENGTH = 20_000;

/** `commitWorktree` applies `sanitizeCommitMessage` to the result. */
export function buildCommitMessage(store: Store, task: Task, result: Result | null): string {
  const redactText = (text: string): string => replaceLocalPaths(store, redactSecrets(text));
  // Redact before truncating: a truncated secret may no longer match any pattern.
  const summary = redactText(result?.summary.trim() ?? task.title);
  const subject = truncateText(collapseWhitespace(summary), MAX_SUBJECT_LENGTH);
  const changes = result?.changes_made?.map((change) => `- ${change}`).join("\n");
  const body = [subject === summary ? "" : summary, changes].filter(Boolean).join("\n\n");
  return `${subject}\n\n${truncateText(redactText(body), MAX_BODY_LENGTH)}`;
}

export function formatTaskMarker(task: Pick<Task, "id">): string {
  return `<!-- gitmoot-task ${task.id} -->`;
}

/** Tests for the marker in the PR body, which also works on a machine that has no record of the task. */
export function isOwnPull(pull: Pull): boolean {
  return !pull.isFork && /<!-- gitmoot-task [\w-]+ -->/.test(pull.body);
}

export async function buildPullText(
  store: Store,
  task: Task,
  result: Result | null,
): Promise<{ title: string; body: string }> {
  const formatSection = (title: string, items: string[] = []): string =>
    items.length > 0 ? [`**${title}**`, ...items].join("\n- ") : "";
  const report = [
    result?.summary,
    formatSection("Changes Made", result?.changes_made),
    formatSection("Tests Run", result?.tests_run),
  ];
  const authors = task.authors.map((name) => `\`${name}\``).join(", ");
  const heading = `${formatTaskMarker(task)}\n> Gitmoot task \`${task.id}\`${authors && `, implemented by ${authors}`}`;
  // A squash merge may use the body as its commit message, so closing keywords are not split by invisible characters.
  const reportText = replaceClosingKeywords(report.filter(Boolean).join("\n\n"));
  const body = `${heading}\n\n${await sanitizeMarkdown(store, reportText, MAX_BODY_LENGTH)}`;
  // The user wrote the title, so keywords in it that close an issue are kept.
  return { title: replaceLocalPaths(store, task.title), body };
}

/** Returns the PR's branch if gitmoot both created and named it. */
export function getOwnBranch(pull: Pull): string | undefined {
  const id = /^gitmoot[/-](.+)/.exec(pull.head.ref)?.[1];
  return id && isOwnPull(pull) && pull.body.includes(formatTaskMarker({ id })) ? pull.head.ref : undefined;
}
