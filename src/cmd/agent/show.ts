import { getAgentOrInstance, listAgentsAndInstances } from "../../agents/listing.ts";
import type { Agent } from "../../db/schema/agents.ts";
import { openStore } from "../../db/store.ts";
import { defineCommand, jsonFlag } from "../define.ts";
import { agentNameArg } from "../flags.ts";
import { printFields, printJson, printLines, printTable, type TableColumn } from "../output.ts";

export function serializeAgent({ passEnv, sessionRepo, ...agent }: Agent): object {
  return { ...agent, session_repo: sessionRepo, pass_env: passEnv };
}

export const problemColumn: TableColumn<{ problem?: string }> = {
  header: "",
  getCell: ({ problem }) => problem && `PROBLEM: ${problem}`,
};

export const listAgentsCommand = defineCommand({
  description: "List the agents",
  examples: ["gitmoot agent list"],
  args: { json: jsonFlag },
  run({ json }, home) {
    const agents = listAgentsAndInstances(openStore(home));
    if (json) return printJson(agents.map(serializeAgent));
    printTable(
      agents,
      [
        { header: "AGENT", getCell: ({ name }) => name },
        { header: "RUNTIME", getCell: ({ runtime }) => runtime },
        { header: "ROLE", getCell: ({ role }) => role },
        { header: "REPOS", getCell: ({ repos }) => repos.join(",") },
        { header: "CAPABILITIES", getCell: ({ capabilities }) => capabilities.join(",") },
        { header: "CONVERSATION", getCell: ({ runtime, session }) => (runtime !== "shell" && session) || "" },
        problemColumn,
      ],
      "No agents yet. Run gitmoot setup in a checkout.",
    );
  },
});

export const showAgentCommand = defineCommand({
  description: "Show an agent",
  examples: ["gitmoot agent show helper"],
  args: { agent: agentNameArg, json: jsonFlag },
  run(args, home) {
    const agent = getAgentOrInstance(openStore(home), args.agent);
    if (args.json) return printJson(serializeAgent(agent));
    const { name, runtime, role, session, template, model, effort, policy } = agent;
    const [repos, capabilities, pass_env] = [agent.repos, agent.capabilities, agent.passEnv].map((list) =>
      list.join(","),
    );
    printFields({
      name,
      runtime,
      role,
      repos,
      capabilities,
      session,
      template,
      model,
      effort,
      policy,
      pass_env,
      problem: agent.problem,
    });
  },
});

export const listAgentReposCommand = defineCommand({
  description: "List the repos that an agent serves",
  examples: ["gitmoot agent repos helper"],
  args: { agent: agentNameArg, json: jsonFlag },
  run(args, home) {
    const agent = getAgentOrInstance(openStore(home), args.agent);
    if (args.json) printJson(agent.repos);
    else printLines(...agent.repos);
  },
});
