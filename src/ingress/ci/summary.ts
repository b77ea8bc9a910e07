import { appendFileSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { hasEnded, type Job } from "../../engine/index.ts";
import type { FeatureContext } from "../../features/context.ts";
import { renderReply } from "../../features/threads/render.ts";
import { buildResultReply } from "../../features/threads/results.ts";
import { sanitizeMarkdown } from "../../forge/sanitize.ts";
import type { SavedPatch } from "./patches.ts";

/** GitHub discards a step summary that is larger than 1 MiB. */
const MAX_SUMMARY_BYTES = 900_000;

function formatPatch({ path }: SavedPatch): string {
  const patch = readFileSync(path, "utf8");
  const longestRunLength = patch.matchAll(/`+/g).reduce((length, [run]) => Math.max(length, run.length), 2);
  const fence = "`".repeat(longestRunLength + 1);
  return `### ${basename(path)}\n\n${fence}diff\n${patch}${fence}`;
}

/**
 * Appends `notes`, a table of `jobs`, and the patches and job results that fit in `MAX_SUMMARY_BYTES` to `file`.
 */
export async function writeStepSummary(
  ctx: FeatureContext,
  file: string,
  notes: string[],
  jobs: Job[],
  patches: SavedPatch[],
): Promise<void> {
  const rows = jobs.map(
    ({ id, agent, type, state, outcome }) => `| \`${id}\` | \`${agent}\` | ${type} | ${outcome ?? state} |`,
  );
  const table = rows.length > 0 ? ["| Job | Agent | Action | State |", "|---|---|---|---|", ...rows].join("\n") : "";
  let text = ["## gitmoot", await sanitizeMarkdown(ctx, notes.join("\n\n")), table].filter(Boolean).join("\n\n");
  const sections = patches.map(formatPatch);
  for (const job of jobs.filter((job) => hasEnded(job) && job.attempt > 0))
    sections.push(await renderReply(ctx, buildResultReply(ctx, job)));
  for (const section of sections) {
    const extendedText = `${text}\n\n---\n\n${section}`;
    if (Buffer.byteLength(extendedText) <= MAX_SUMMARY_BYTES) text = extendedText;
  }
  appendFileSync(file, `${text}\n`);
}
