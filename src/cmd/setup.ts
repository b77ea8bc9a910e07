import { findAgent, saveAgent } from "../agents/registry.ts";
import { buildAgentDraft } from "../agents/subscribe.ts";
import { notifyDaemon } from "../app/daemon-client.ts";
import { openForgeContext } from "../app/forge-context.ts";
import { loadConfig } from "../config/load.ts";
import { runChecks } from "../daemon/checks.ts";
import { registerRepo } from "../repos/registration.ts";
import { serializeAgent } from "./agent/show.ts";
import { ensureDaemon } from "./daemon.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printChecks } from "./doctor.ts";
import { pathFlag, profileFlags, repoFlag, startDaemonFlag } from "./flags.ts";
import { initHome } from "./init.ts";
import { printJson, printLines } from "./output.ts";

export default defineCommand({
  description: "Register this checkout and give it an agent",
  examples: [
    "gitmoot setup --agent helper --runtime claude --start-daemon",
    "gitmoot setup --repo acme/app --path ~/src/app --agent lint --runtime shell --session './lint-agent.sh'",
  ],
  args: {
    agent: { type: "string", required: true, valueHint: "name", description: "The name that comments will use" },
    repo: repoFlag,
    path: pathFlag,
    session: { type: "string", description: "A shell agent's command, a conversation id, or last" },
    ...profileFlags,
    "start-daemon": startDaemonFlag,
    json: jsonFlag,
  },
  async run(args, home) {
    initHome(home);
    const ctx = openForgeContext(home);
    const { repo: _, ...profile } = args;
    const updated = findAgent(ctx, args.agent) !== undefined;
    const draft = await buildAgentDraft(ctx, loadConfig(home).config, args.agent, profile, args.path ?? process.cwd());
    const repo = await registerRepo(ctx, args.repo, args.path);
    const agent = saveAgent(ctx, { ...draft, repos: [...draft.repos, repo.name] });
    if (!args.json) printLines(`configured ${repo.name} with agent ${agent.name}`);
    if (updated && !args.json)
      printLines(`updated the existing agent ${agent.name}; its repos are ${agent.repos.join(",")}`);
    if (args["start-daemon"]) await ensureDaemon(home, {}, args.json);
    await notifyDaemon(home);

    // Local jobs work without GitHub, so every failed check is downgraded to a warning.
    const checkResults = await runChecks(home, repo.path, agent.runtime === "shell" ? [] : [agent.runtime]);
    const checks = checkResults.map((check) => (check.ok ? check : { ...check, status: "warn" as const }));
    if (args.json) return printJson({ repo: repo.name, agent: serializeAgent(agent), updated, checks });
    printChecks(checks);
    printLines(`next: comment "/gitmoot ${agent.name} ask what does this change?" on a pull request of ${repo.name}`);
  },
});
