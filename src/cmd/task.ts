import { getTaskView, listTaskEvents, listTasks } from "../app/views/tasks.ts";
import { openStore } from "../db/store.ts";
import { terminateOrphanedProcesses } from "../engine/index.ts";
import { getTask } from "../features/tasks/records.ts";
import { TASK_STATES } from "../platform/vocabulary.ts";
import { resolveRepoName } from "../repos/registry.ts";
import { defineCommand, defineCommandGroup, jsonFlag } from "./define.ts";
import { repoFilterFlag } from "./flags.ts";
import { getCliOrigin } from "./origin.ts";
import {
  formatTimeAgo,
  isStdoutTerminal,
  printFields,
  printJson,
  printLines,
  printTable,
  printWarning,
} from "./output.ts";

const taskIdArg = { type: "positional", description: "The task's id" } as const;

const listTasksCommand = defineCommand({
  description: "List tasks, oldest first, with what holds them",
  examples: ["gitmoot task list", "gitmoot task list --repo acme/app --state blocked --json"],
  args: {
    repo: repoFilterFlag,
    state: { type: "enum", options: [...TASK_STATES], multiple: true, description: "Only this state (repeatable)" },
    json: jsonFlag,
  },
  run(args, home) {
    const store = openStore(home);
    const tasks = listTasks(store, { repo: args.repo && resolveRepoName(store, args.repo), states: args.state });
    if (args.json) return printJson(tasks);
    printTable(
      tasks,
      [
        { header: "TASK", getCell: ({ id }) => id },
        { header: "STATE", getCell: ({ state }) => state },
        { header: "REPO", getCell: ({ repo }) => repo },
        { header: "PR", getCell: ({ pull_request }) => (pull_request ? `#${pull_request}` : ""), terminalOnly: true },
        { header: "BRANCH", getCell: ({ branch }) => branch },
        // The worktree path is too wide for a terminal table; `task show` prints it.
        isStdoutTerminal
          ? { header: "CHANGED", getCell: ({ updated_at }) => formatTimeAgo(Date.parse(updated_at ?? "")) }
          : { header: "WORKTREE", getCell: ({ worktree_path }) => worktree_path },
        { header: "TITLE", getCell: ({ title }) => title },
        { header: "", getCell: ({ why }) => (why ? `WHY: ${why}` : undefined), terminalOnly: true },
      ],
      "No tasks.",
    );
    // A piped line has exactly six fields.
    if (!isStdoutTerminal) for (const { id, why } of tasks) if (why) printWarning(`task ${id}: ${why}`);
  },
});

const showTaskCommand = defineCommand({
  description: "Show a task, its worktree and what holds it",
  examples: ["gitmoot task show adhoc-3f9a1c07"],
  args: { id: taskIdArg, json: jsonFlag },
  run(args, home) {
    const task = getTaskView(openStore(home), args.id);
    if (args.json) printJson(task);
    else
      printFields({ ...task, failed_job_ids: task.failed_job_ids.join(", ") || undefined, why: task.why ?? undefined });
  },
});

const listTaskEventsCommand = defineCommand({
  description: "List every change of a task's state, oldest first",
  examples: ["gitmoot task events adhoc-3f9a1c07"],
  args: { id: taskIdArg, json: jsonFlag },
  run(args, home) {
    const store = openStore(home);
    const rows = listTaskEvents(store, getTask(store, args.id).id);
    if (args.json) return printJson(rows);
    printTable(rows, [
      { header: "ID", getCell: ({ id }) => String(id) },
      { header: "TIME", getCell: ({ created_at }) => created_at ?? "" },
      { header: "EVENT", getCell: ({ kind }) => kind },
      { header: "FROM", getCell: ({ from_state }) => from_state ?? "" },
      { header: "TO", getCell: ({ to_state }) => to_state },
      { header: "REASON", getCell: ({ reason }) => reason },
    ]);
  },
});

function defineResumeCommand(name: "retry" | "push", description: string): ReturnType<typeof defineCommand> {
  return defineCommand({
    description,
    examples: [`gitmoot task ${name} adhoc-3f9a1c07`],
    args: {
      id: taskIdArg,
      background: { type: "boolean", description: "Queue it for the daemon and return" },
      json: jsonFlag,
    },
    async run(args, home) {
      const ctx = (await import("../app/context.ts")).openContext(home);
      const { pushTask, retryTask } = await import("../features/tasks/retry.ts");
      const job = await (name === "push" ? pushTask : retryTask)(ctx, args.id, getCliOrigin(args));
      return (await import("./agent/task-request.ts")).runAndReportTaskJob(ctx, job, args);
    },
  });
}

const dismissTaskCommand = defineCommand({
  description: "End a task, freeing its lock and worktree; its pull request stays",
  examples: ["gitmoot task dismiss adhoc-3f9a1c07", "gitmoot task dismiss adhoc-3f9a1c07 --discard"],
  args: {
    id: taskIdArg,
    discard: { type: "boolean", description: "Also remove work that was never pushed" },
    json: jsonFlag,
  },
  async run(args, home) {
    const ctx = (await import("../app/context.ts")).openContext(home);
    (await import("../features/tasks/requests.ts")).dismissTask(ctx, args.id, "local", args.discard);
    await terminateOrphanedProcesses(ctx);
    await (await import("../features/tasks/cleanup.ts")).cleanUpTask(ctx, args.id);
    await (await import("../app/daemon-client.ts")).notifyDaemon(home);
    const task = getTaskView(ctx, args.id);
    if (args.json) return printJson(task);
    printLines(`task ${task.id} is ${task.state}`);
    if (task.why) printWarning(task.why);
  },
});

export default defineCommandGroup("Branches on their way to merge", {
  list: listTasksCommand,
  show: showTaskCommand,
  events: listTaskEventsCommand,
  retry: defineResumeCommand(
    "retry",
    "Push what a blocked task holds or, with nothing to push, repeat the job that failed",
  ),
  push: defineResumeCommand("push", "Commit, merge and push a task's work as it stands, even if its push is held"),
  dismiss: dismissTaskCommand,
});
