import { computeTurnUsage } from "../../agents/conversations.ts";
import { findAgent, getAgent, saveAgent } from "../../agents/registry.ts";
import { buildAgentDraft, resolveRuntimeByName } from "../../agents/subscribe.ts";
import { getTemplate } from "../../agents/templates.ts";
import { notifyDaemon } from "../../app/daemon-client.ts";
import { openForgeContext } from "../../app/forge-context.ts";
import { findConfigEntry, loadConfig } from "../../config/load.ts";
import type { Agent } from "../../db/schema/agents.ts";
import type { Store } from "../../db/store.ts";
import { requireEnforceablePolicy, requireInstalled, runProbeTurn } from "../../engine/index.ts";
import { readCheckoutHead } from "../../git/checkout.ts";
import { GitmootError } from "../../platform/errors.ts";
import { registerRepo, requireRepoCheckout } from "../../repos/registration.ts";
import { getRepo } from "../../repos/registry.ts";
import type { TurnReport } from "../../runtimes/runtime.ts";
import { ensureDaemon } from "../daemon.ts";
import { defineCommand, jsonFlag } from "../define.ts";
import { agentNameArg, pathFlag, profileFlags, repoFlag, startDaemonFlag } from "../flags.ts";
import { printJson, printLines, runWithSpinner } from "../output.ts";
import { serializeAgent } from "./show.ts";

/** Sends `prompt` in a new conversation or, for a shell agent, runs its command once. */
function probeAgent(
  store: Store,
  agent: Omit<Agent, "sessionRepo">,
  cwd: string,
  prompt: string,
): Promise<Omit<TurnReport, "message">> {
  const { config } = loadConfig(store.home);
  const abortController = new AbortController();
  process.once("SIGINT", () => abortController.abort()).once("SIGTERM", () => abortController.abort());
  const turn = runProbeTurn(store.home, resolveRuntimeByName(agent.runtime, config), {
    prompt,
    cwd,
    signal: abortController.signal,
    passEnv: agent.passEnv,
    effort: agent.effort ?? undefined,
    session: (agent.runtime === "shell" && agent.session) || undefined,
    model: agent.model ?? findConfigEntry(config.runtimes, agent.runtime)?.[1].default_model,
  });
  return runWithSpinner(() => `waiting for ${agent.runtime}`, turn);
}

export const startAgentCommand = defineCommand({
  description: "Open a conversation, and register it as an agent that remembers from job to job",
  examples: ["gitmoot agent start planner --runtime claude --template planner --start-daemon"],
  args: {
    agent: agentNameArg,
    repo: repoFlag,
    path: pathFlag,
    ...profileFlags,
    "start-daemon": startDaemonFlag,
    json: jsonFlag,
  },
  async run(args, home) {
    const store = openForgeContext(home);
    const { config } = loadConfig(home);
    const runtime = resolveRuntimeByName(args.runtime, config);
    if (!runtime.canResume)
      throw new GitmootError(
        `runtime ${runtime.name} does not support resumable conversations`,
        "use gitmoot agent subscribe",
      );
    if (findAgent(store, args.agent))
      throw new GitmootError(`agent ${args.agent} already exists`, "choose another name, or remove it first");
    const draft = await buildAgentDraft(store, config, args.agent, args, process.cwd());
    requireInstalled(runtime);
    const repo = await registerRepo(store, args.repo, args.path);
    const templateSection = draft.template
      ? `Your brief for those jobs:\n\n${getTemplate(home, draft.template).content}\n\n`
      : "";
    const prompt = `You are ${draft.name}, a gitmoot agent (role: ${draft.role}) for ${repo.name}. Jobs will arrive in this conversation, each in its own working folder.\n\n${templateSection}There is no job yet. Use no tools, and reply with one word: ready.`;
    const report = await probeAgent(store, draft, repo.path, prompt);
    if (!report.conversation)
      throw new GitmootError(`runtime ${runtime.name} returned no conversation id`, "run gitmoot doctor");
    store.write(() => computeTurnUsage(store, runtime.name, report));
    const agent = saveAgent(store, { ...draft, session: report.conversation, repos: [repo.name] });
    const invoke = `/gitmoot ${agent.name} ${agent.capabilities.includes("review") ? "review" : agent.capabilities[0]}`;
    if (args.json) printJson({ ...serializeAgent(agent), invoke });
    else
      printLines(
        `started ${agent.name} (${agent.runtime}) for ${repo.name}`,
        `session: ${agent.session}`,
        `invoke: ${invoke}`,
      );
    if (args["start-daemon"]) await ensureDaemon(home, {}, args.json);
    await notifyDaemon(home);
  },
});

export const agentDoctorCommand = defineCommand({
  description: "Check that an agent can take a job",
  examples: ["gitmoot agent doctor helper", "gitmoot agent doctor helper --live"],
  args: {
    agent: agentNameArg,
    live: { type: "boolean", description: "Also take one turn, which spends tokens" },
    json: jsonFlag,
  },
  async run(args, home) {
    const store = openForgeContext(home);
    const agent = getAgent(store, args.agent);
    const runtime = resolveRuntimeByName(agent.runtime, loadConfig(home).config);
    requireInstalled(runtime);
    await requireEnforceablePolicy(runtime, agent.policy === "auto" ? "read-only" : agent.policy, process.env);
    if (agent.template) getTemplate(home, agent.template);
    const repos = agent.repos.map((name) => getRepo(store, name));
    if (!repos[0])
      throw new GitmootError(`agent ${agent.name} serves no repo`, `run gitmoot agent allow ${agent.name}`);
    await Promise.all(repos.flatMap((repo) => [readCheckoutHead(repo.path), requireRepoCheckout(store, repo.name)]));
    if (args.live)
      await probeAgent(
        store,
        agent,
        repos[0].path,
        "This is a health check. Use no tools, and reply with one word: ready.",
      );
    if (args.json) printJson({ agent: agent.name, ok: true, live: args.live });
    else printLines(`agent ${agent.name} ok`);
  },
});
