// Builds the list of probes from the command-line options.
import { findConfigEntry } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { createUsageError, describeError } from "../platform/errors.ts";
import { type Env, findExecutable } from "../platform/exec.ts";
import { AGENT_CLIS, type AgentCli } from "../runtimes/registry.ts";
import { runLiveScenario, runScenario } from "./execute.ts";
import { LIVE_SCENARIOS } from "./live.ts";
import { createCliProbes, createMachineProbes, evaluateRoute } from "./preflight.ts";
import { isPaidTier, type Probe, type ProbeOutcome, type Tier } from "./probe.ts";
import { detectRoute, type ProviderRoute, type RouteName } from "./routes.ts";
import type { Scenario } from "./scenario.ts";
import { SCENARIOS } from "./scenarios.ts";

export interface PlanOptions {
  /** The selected probe names. An empty array selects all. */
  names: string[];
  tiers: readonly Tier[];
  runtimes: readonly AgentCli[];
  required: readonly AgentCli[];
  routes: readonly RouteName[];
  profiles: string[];
  env: Env;
  /** Called only for the paid tiers, so that an invalid config does not block the free tiers. */
  config(): Config;
}

export interface SmokePlan {
  probes: Probe[];
  tiers: Tier[];
  /** The routes of the CLIs that were found, for the report. */
  route: string;
  /** The environments whose secret values must be redacted from the report. */
  secretEnvs: Env[];
}

export async function loadScenarios(): Promise<[string, Scenario][]> {
  return Promise.all(Object.entries(SCENARIOS).map(async ([name, load]) => [name, (await load()).default]));
}

function supportsRuntime({ runtimes }: { runtimes?: readonly AgentCli[] }, cli: AgentCli): boolean {
  return runtimes?.includes(cli) ?? true;
}

function createMissingCliProbe(tier: Tier, cli: AgentCli, profile?: string): Probe {
  const skipProbe = (): ProbeOutcome => ({ verdict: "SKIP", detail: `${cli} is not on PATH` });
  return { name: tier === "0" ? "version" : "agent-cli", tier, runtime: cli, profile, run: skipProbe };
}

/** A gateway is healthy if its origin responds with a status below 500: there is no standard health check path. */
async function checkRoute(route: ProviderRoute, allowedRoutes: readonly RouteName[]): Promise<ProbeOutcome> {
  const outcome = evaluateRoute(route, allowedRoutes);
  if (outcome.verdict === "FAIL" || route.name !== "gateway" || !route.origin) return outcome;
  const failure = await fetch(route.origin, { redirect: "manual", signal: AbortSignal.timeout(10_000) }).then(
    ({ status }) => (status < 500 ? undefined : `status ${status}`),
    describeError,
  );
  if (failure) return { verdict: "FAIL", detail: `the gateway at ${route.origin} is not healthy: ${failure}` };
  return { verdict: outcome.verdict === "WARN" ? "WARN" : "PASS", detail: `${outcome.detail}; it answers` };
}

class Planner {
  readonly routes: ProviderRoute[] = [];
  readonly envs: Env[];

  constructor(
    private readonly options: PlanOptions,
    private readonly scenarios: [string, Scenario][],
  ) {
    this.envs = [options.env];
  }

  private isSelected(name: string): boolean {
    return this.options.names.length === 0 || this.options.names.includes(name);
  }

  private recordRoute(cli: AgentCli, env: Env): ProviderRoute {
    const route = detectRoute(cli, env);
    this.routes.push(route);
    return route;
  }

  createPreflightProbes(): Probe[] {
    const { runtimes, env, routes } = this.options;
    const installedClis = runtimes.filter((cli) => findExecutable(cli, env));
    // If no CLI is installed, reports the route that the environment selects for the first of `runtimes`.
    const routeProbes = (installedClis.length > 0 ? installedClis : runtimes.slice(0, 1)).map((cli): Probe => {
      const route = this.recordRoute(cli, env);
      return { name: "route", tier: "0", runtime: cli, run: () => evaluateRoute(route, routes) };
    });
    const clis = runtimes.flatMap((cli) =>
      installedClis.includes(cli) ? createCliProbes(cli) : createMissingCliProbe("0", cli),
    );
    return [...createMachineProbes(env), ...clis, ...routeProbes].filter(({ name }) => this.isSelected(name));
  }

  createStubProbes(): Probe[] {
    const scenarios = this.scenarios.filter(([name]) => this.isSelected(name));
    return scenarios.map(([name, scenario]) => ({ name, tier: "D", run: (context) => runScenario(scenario, context) }));
  }

  createRealCliProbes(cli: AgentCli): Probe[] {
    const scenarios = this.scenarios.filter(
      ([name, scenario]) => this.isSelected(name) && scenario.usesAgentCli && supportsRuntime(scenario, cli),
    );
    if (scenarios.length > 0 && !findExecutable(cli, this.options.env)) return [createMissingCliProbe("R", cli)];
    return scenarios.map(([name, scenario]) => ({
      name,
      tier: "R",
      runtime: cli,
      timeoutMs: scenario.realCliTimeoutMs,
      run: (context) => runScenario(scenario, context, cli),
    }));
  }

  createLiveProbes(cli: AgentCli, profile?: string): Probe[] {
    const { tiers, routes } = this.options;
    const scenarios = Object.entries(LIVE_SCENARIOS).filter(
      ([name, scenario]) => tiers.includes(scenario.tier) && this.isSelected(name) && supportsRuntime(scenario, cli),
    );
    const firstTier = scenarios[0]?.[1].tier;
    if (!firstTier) return [];
    const config = this.options.config();
    const overlay = profile === undefined ? {} : findConfigEntry(config.profiles, profile)?.[1].env;
    if (!overlay) {
      const profileNames = Object.keys(config.profiles).join(", ");
      throw createUsageError(
        `there is no profile "${profile}"`,
        profileNames ? `use ${profileNames}` : "add [profiles.NAME.env] to config.toml",
      );
    }
    const env = { ...this.options.env, ...overlay };
    this.envs.push(env);
    if (!findExecutable(cli, env)) return [createMissingCliProbe(firstTier, cli, profile)];

    const route = this.recordRoute(cli, env);
    let routeOutcome: Promise<ProbeOutcome> | undefined;
    const checkRouteOnce = (): Promise<ProbeOutcome> => (routeOutcome ??= checkRoute(route, routes));
    const skip: ProbeOutcome = { verdict: "SKIP", detail: "its route failed, so nothing was sent" };
    return [
      { name: "route", tier: firstTier, runtime: cli, profile, run: checkRouteOnce },
      ...scenarios.map(
        ([name, scenario]): Probe => ({
          name,
          tier: scenario.tier,
          runtime: cli,
          profile,
          calls: scenario.calls,
          run: async (context) =>
            (await checkRouteOnce()).verdict === "FAIL"
              ? skip
              : runLiveScenario(scenario, context, { cli, env, config }),
        }),
      ),
    ];
  }
}

export async function createSmokePlan(options: PlanOptions): Promise<SmokePlan> {
  const { names, tiers, runtimes, required, profiles, routes } = options;
  const planner = new Planner(options, await loadScenarios());
  const liveProbes = (profiles.length > 0 ? profiles : [undefined]).flatMap((profile) =>
    runtimes.flatMap((cli) => planner.createLiveProbes(cli, profile)),
  );
  const probes = [
    ...(tiers.includes("0") ? planner.createPreflightProbes() : []),
    ...(tiers.includes("D") ? planner.createStubProbes() : []),
    ...(tiers.includes("R") ? runtimes.flatMap((cli) => planner.createRealCliProbes(cli)) : []),
    ...liveProbes.toSorted((a, b) => a.tier.localeCompare(b.tier)),
  ];

  // Rejects a flag that selects no probe, because it would look like a check that passed.
  const hasMissingCliProbe = probes.some(({ name }) => name === "agent-cli");
  const isKnownScenario = (name: string): boolean =>
    Object.hasOwn(SCENARIOS, name) || Object.hasOwn(LIVE_SCENARIOS, name);
  const unmatchedName = names.find(
    (name) => !probes.some((probe) => probe.name === name) && !(hasMissingCliProbe && isKnownScenario(name)),
  );
  if (unmatchedName && isKnownScenario(unmatchedName))
    throw createUsageError(`${unmatchedName} does not run in tier ${tiers.join(", ")}`, "gitmoot smoke list");
  if (unmatchedName) throw createUsageError(`unknown scenario "${unmatchedName}"`, "gitmoot smoke list");
  const unusedCli = required.find((cli) => !probes.some(({ runtime }) => runtime === cli));
  if (unusedCli)
    throw createUsageError(`--require ${unusedCli}, but nothing in this run uses it`, "widen --tiers or --runtime");
  if (profiles.length > 0 && !tiers.some(isPaidTier))
    throw createUsageError("--profiles is for tiers 1 and 2", "add --tiers 1");
  if (routes.length > 0 && !probes.some(({ name }) => name === "route" || name === "agent-cli")) {
    throw createUsageError("--route is checked in tiers 0, 1 and 2", "add one of them to --tiers");
  }
  return {
    probes,
    tiers: [...new Set(probes.map(({ tier }) => tier))],
    route:
      [...new Set(planner.routes.map(({ name }) => name))].join(",") ||
      detectRoute(runtimes[0] ?? AGENT_CLIS[0], options.env).name,
    secretEnvs: [...planner.envs, ...planner.routes.map(({ secrets = {} }) => secrets)],
  };
}
