// Saves the work that a run could not push as patches, because its worktrees are lost with the runner.

import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Task, tasks } from "../../db/schema/tasks.ts";
import type { FeatureContext } from "../../features/context.ts";
import { queuePullComment } from "../../features/tasks/merge/records.ts";
import { abbreviateSha } from "../../features/tasks/records.ts";
import { openRepoClone } from "../../features/tasks/work/start.ts";
import { runGit } from "../../git/run.ts";
import { undoSetup } from "../../git/setup-files.ts";
import { isWorktreePopulated } from "../../git/task-worktree.ts";
import { locateWorktree, savePatch } from "../../git/worktree.ts";
import { describeError } from "../../platform/errors.ts";
import { getOwnProcessId } from "../../platform/identity.ts";
import { redactSecrets } from "../../platform/redact.ts";

/** The name of the artifact that `action.yml` uploads, and of its directory in `RUNNER_TEMP`. */
const ARTIFACT_NAME = "gitmoot-patches";

export interface SavedPatch {
  path: string;
  /** Says where the patch is and how to apply it. */
  description: string;
}

/** Redacts only added lines: the others are already in the repo, and must match it for the patch to apply. */
function redactPatch(patch: string): string {
  return patch.replace(/(?:^\+[^\n]*\n)+/gm, (lines) =>
    redactSecrets(lines.replace(/(?<=^|\n)\+/g, "")).replace(/(?<=^|\n)(?=.)/gs, "+"),
  );
}

function describePatch(task: Task, baseSha: string, isRedacted: boolean): string {
  const fileName = `${task.id}.patch`;
  const download = `gh run download ${process.env.GITHUB_RUN_ID ?? "RUN"} --name ${ARTIFACT_NAME}`;
  return [
    `The work that was not pushed is kept as \`${fileName}\` in this run's artifact \`${ARTIFACT_NAME}\`, and in its summary if it fits.`,
    `To apply it to ${abbreviateSha(baseSha)}, run \`${download} && git apply --index${isRedacted ? " --recount" : ""} ${fileName}\`.`,
    ...(isRedacted ? ["Text in it that looks like a secret was redacted."] : []),
  ].join(" ");
}

async function saveTaskPatch(ctx: FeatureContext, task: Task, directory: string): Promise<SavedPatch | undefined> {
  const worktree = locateWorktree(await openRepoClone(ctx, task), task.id);
  if (!task.mergedRemoteSha || !isWorktreePopulated(worktree)) return undefined;
  const baseSha = await runGit(worktree, ["merge-base", "HEAD", task.mergedRemoteSha]);
  const unredactedPath = join(ctx.home.base, `${task.id}.patch`);
  await undoSetup(worktree);
  if (!(await savePatch(worktree, baseSha, unredactedPath))) return undefined;
  // Latin-1 preserves the bytes of files in any encoding.
  const patch = readFileSync(unredactedPath, "latin1");
  const [path, redactedPatch] = [join(directory, `${task.id}.patch`), redactPatch(patch)];
  mkdirSync(directory, { recursive: true });
  writeFileSync(path, redactedPatch, "latin1");
  return { path, description: describePatch(task, baseSha, redactedPatch !== patch) };
}

/** Writes a patch for each task with unpushed work, queues a comment about it, and sets the step's `patches` output. */
export async function saveUnpushedWork(ctx: FeatureContext): Promise<SavedPatch[]> {
  const directory = join(dirname(ctx.home.base), ARTIFACT_NAME);
  const patches: SavedPatch[] = [];
  for (const task of ctx.db.select().from(tasks).all()) {
    const isPublished = task.state !== "awaiting_human" && !task.blocker && task.headSha === task.mergedRemoteSha;
    if (isPublished || !task.worktree) continue;
    const patch = await saveTaskPatch(ctx, task, directory).catch((error) =>
      ctx.log("warn", `cannot save the patch of task ${task.id}: ${describeError(error)}`),
    );
    if (!patch) continue;
    patches.push(patch);
    queuePullComment(ctx, { ...task, owner: getOwnProcessId() }, patch.description);
  }
  const outputFile = process.env.GITHUB_OUTPUT;
  if (outputFile && patches.length > 0) appendFileSync(outputFile, `patches=${directory}\n`);
  return patches;
}
