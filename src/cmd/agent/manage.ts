import { removeAgent, saveAgent, setAgentAllowed } from "../../agents/registry.ts";
import { buildAgentDraft } from "../../agents/subscribe.ts";
import { notifyDaemon } from "../../app/daemon-client.ts";
import { openForgeContext } from "../../app/forge-context.ts";
import { loadConfig } from "../../config/load.ts";
import { openStore } from "../../db/store.ts";
import type { ForgeContext } from "../../forge/forge.ts";
import { isSameName } from "../../platform/text.ts";
import {
  isCheckoutOfRepo,
  registerRepo,
  resolveRepoArgument,
  resolveRepoAtDirectory,
} from "../../repos/registration.ts";
import { findRepo, getRepo, resolveRepoName } from "../../repos/registry.ts";
import { type Command, defineCommand, jsonFlag } from "../define.ts";
import { agentNameArg, profileFlags, repoFlag } from "../flags.ts";
import { printJson, printLines, printWarning } from "../output.ts";
import { serializeAgent } from "./show.ts";

/** Returns the registered name of repo `name`, registering it first if the current directory is its checkout. */
async function resolveOrRegisterRepo(ctx: ForgeContext, name: string, isOnlyRepo: boolean): Promise<string> {
  const registeredRepo = findRepo(ctx, name);
  if (registeredRepo) return registeredRepo.name;
  // A local-path origin matches any name, so it identifies the repo only if `isOnlyRepo`.
  const isCurrentCheckout =
    (await isCheckoutOfRepo(ctx, name, ".")) &&
    (isOnlyRepo || isSameName(await resolveRepoAtDirectory(ctx, ".").catch(() => ""), name));
  if (isCurrentCheckout) return (await registerRepo(ctx, name)).name;
  printWarning(`${name} is not registered yet: run gitmoot repo add ${name} in its checkout`);
  return name;
}

export const subscribeAgentCommand = defineCommand({
  description: "Add an agent, or change one; what is not given is kept",
  examples: [
    "gitmoot agent subscribe reviewer --runtime codex --template thermo-nuclear-code-quality-review",
    "gitmoot agent subscribe lint --runtime shell --session './lint-agent.sh' --repo acme/app --capability review",
  ],
  args: {
    agent: agentNameArg,
    session: { type: "string", description: "A shell agent's command, a conversation id, or last" },
    repo: {
      ...repoFlag,
      multiple: true,
      description: "A repo that it serves (repeatable); by default the current directory's",
    },
    ...profileFlags,
    "pass-env": {
      type: "string",
      multiple: true,
      valueHint: "name",
      description: "Let it have this GitHub token variable (repeatable)",
    },
    unset: {
      type: "enum",
      options: ["template", "model", "effort", "session"],
      multiple: true,
      description: "Remove this setting from the agent (repeatable)",
    },
    json: jsonFlag,
  },
  async run(args, home) {
    const ctx = openForgeContext(home);
    const repoNames = args.repo.map((repo) => resolveRepoName(ctx, repo));
    const unsetFields = Object.fromEntries(args.unset.map((field) => [field, ""]));
    const profile = { ...args, ...unsetFields, repos: repoNames, passEnv: args["pass-env"] };
    const draft = await buildAgentDraft(ctx, loadConfig(home).config, args.agent, profile, process.cwd());
    const names =
      draft.repos.length > 0
        ? draft.repos
        : await resolveRepoAtDirectory(ctx, ".").then(
            (name) => [name],
            () => [],
          );
    const repos = await Promise.all(names.map((name) => resolveOrRegisterRepo(ctx, name, names.length === 1)));
    const agent = saveAgent(ctx, { ...draft, repos });
    if (args.json) printJson(serializeAgent(agent));
    else printLines(`subscribed ${agent.name} (${agent.runtime}) for ${agent.repos.join(",") || "no repo"}`);
    if (repos.length === 0) printWarning(`give it a repo with gitmoot agent allow ${agent.name} --repo owner/repo`);
    await notifyDaemon(home);
  },
});

function createAccessCommand(allowed: boolean): Command {
  return defineCommand({
    description: allowed ? "Let an agent serve a repo" : "Stop an agent from serving a repo",
    examples: [`gitmoot agent ${allowed ? "allow" : "deny"} helper --repo acme/app`],
    args: { agent: agentNameArg, repo: repoFlag },
    async run(args, home) {
      const ctx = openForgeContext(home);
      const requestedRepo = await resolveRepoArgument(ctx, args.repo);
      // A repo that has been removed can still be denied.
      const repo = (allowed ? getRepo : findRepo)(ctx, requestedRepo)?.name ?? requestedRepo;
      printLines(
        `${allowed ? "allowed" : "denied"} ${setAgentAllowed(ctx, args.agent, repo, allowed).name} on ${repo}`,
      );
    },
  });
}

export const allowAgentCommand = createAccessCommand(true);
export const denyAgentCommand = createAccessCommand(false);

export const removeAgentCommand = defineCommand({
  description: "Remove an agent; its jobs stay",
  examples: ["gitmoot agent remove helper"],
  args: { agent: agentNameArg },
  run: ({ agent }, home) => printLines(`removed ${removeAgent(openStore(home), agent).name}`),
});
