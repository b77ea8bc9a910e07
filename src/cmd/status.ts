import { isAgentAllowed, listAgents } from "../agents/registry.ts";
import { notifyDaemon } from "../app/daemon-client.ts";
import { countJobs } from "../app/views/jobs.ts";
import { countTasks, listLocks } from "../app/views/tasks.ts";
import { openStore } from "../db/store.ts";
import { isSameName } from "../platform/text.ts";
import { listRepos, resolveRepoName } from "../repos/registry.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { repoFilterFlag } from "./flags.ts";
import { applyColor, getStateColor, printFields, printJson, printStyled } from "./output.ts";

type CountsByState = Partial<Record<string, number>>;

function sumCounts(counts: CountsByState): number {
  return Object.values(counts).reduce((sum: number, count = 0) => sum + count, 0);
}

function printCountsByState(name: string, counts: CountsByState): void {
  printFields({ [name]: sumCounts(counts) });
  for (const [state, count] of Object.entries(counts))
    printStyled(`  ${applyColor(getStateColor(state), state)}: ${count}`);
}

export default defineCommand({
  description: "Count repos, agents, tasks, jobs and locks",
  examples: ["gitmoot status", "gitmoot status --repo acme/app --json"],
  args: { repo: repoFilterFlag, json: jsonFlag },
  async run(args, home) {
    const store = openStore(home);
    const repo = args.repo && resolveRepoName(store, args.repo);
    const repos = listRepos(store).filter(({ name }) => !repo || isSameName(name, repo)).length;
    const agents = listAgents(store).filter((agent) => !repo || isAgentAllowed(agent, repo)).length;
    const jobs = countJobs(store, repo);
    const isDaemonRunning = await notifyDaemon(home);
    const tasks = countTasks(store, repo);
    const locks = listLocks(store, repo).length;
    if (args.json) {
      const totals = { repos, agents, tasks: sumCounts(tasks), jobs: sumCounts(jobs), locks };
      return printJson({ ...totals, tasks_by_state: tasks, jobs_by_state: jobs, daemon_running: isDaemonRunning });
    }
    printFields({ repos, agents });
    printCountsByState("tasks", tasks);
    printCountsByState("jobs", jobs);
    printFields({ locks, daemon: isDaemonRunning ? "running" : "stopped" });
  },
});
