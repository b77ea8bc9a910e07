import { openContext } from "../../app/context.ts";
import { getTask } from "../../features/tasks/records.ts";
import { tryGit } from "../../git/run.ts";
import { createUsageError } from "../../platform/errors.ts";
import { defineCommand } from "../define.ts";
import { jobRequestArgs, startRequestedJob } from "./request.ts";
import { runAndReportTaskJob } from "./task-request.ts";

async function validateBranchName(flag: string, name: string | undefined): Promise<void> {
  if (name === undefined) return;
  const isValid =
    !/^(-|HEAD$|refs\/)/.test(name) && (await tryGit("/", ["check-ref-format", `refs/heads/${name}`])).code === 0;
  if (!isValid)
    throw createUsageError(`--${flag} "${name}" is not a branch name`, "see git help check-ref-format for valid names");
}

export default defineCommand({
  description: "Have an agent make a change on a branch, and open or update its pull request",
  examples: [
    'gitmoot agent implement builder "add CSV export"',
    'gitmoot agent implement builder "handle empty files" --pr 42 --background',
    'gitmoot agent implement builder "backport the fix" --base release-2 --ready',
  ],
  args: {
    ...jobRequestArgs,
    task: { type: "string", valueHint: "id", description: "Go on with this task" },
    pr: { type: "string", valueHint: "n", description: "Push to this pull request's branch" },
    base: {
      type: "string",
      valueHint: "branch",
      description: "Start from, and merge into; by default the remote's default branch",
    },
    branch: { type: "string", valueHint: "name", description: "The branch to push; by default gitmoot/<task>" },
    draft: { type: "boolean", description: "Open the pull request as a draft (the default)" },
    ready: { type: "boolean", description: "Make the pull request ready for review" },
  },
  async run(args, home) {
    const { task, base, branch } = args;
    if (args.draft && args.ready)
      throw createUsageError("--draft and --ready are mutually exclusive", "pass one of them");
    await Promise.all([validateBranchName("base", base), validateBranchName("branch", branch)]);
    const ctx = openContext(home);
    const repo = args.repo ?? (task && getTask(ctx, task).repo);
    const ready = args.ready || args.draft ? args.ready : undefined;
    const job = await startRequestedJob(
      ctx,
      { ...args, repo },
      { action: "implement", target: { task, base, branch, ready } },
    );
    return runAndReportTaskJob(ctx, job, args);
  },
});
