import { join } from "node:path";
import type { Config } from "../config/schema.ts";
import { listHostPathDirectories } from "../lab/environment.ts";
import { Lab, type LabOptions } from "../lab/lab.ts";
import type { Env } from "../platform/exec.ts";
import { formatCountWithNoun } from "../platform/text.ts";
import type { AgentCli } from "../runtimes/registry.ts";
import type { LiveScenario } from "./live.ts";
import type { ProbeContext, ProbeOutcome } from "./probe.ts";
import {
  createScenarioContext,
  formatFailure,
  type Scenario,
  type ScenarioContext,
  type ScenarioTrace,
} from "./scenario.ts";

function rejectOnAbort(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener("abort", () => reject(signal.reason));
  });
}

/** Runs `callback` in a new lab. An outcome other than PASS includes the lab's evidence. */
export async function runInLab(
  { dir, timeoutMs, signal, keep }: ProbeContext,
  options: LabOptions,
  callback: (lab: Lab, trace: ScenarioTrace) => Promise<ProbeOutcome>,
): Promise<ProbeOutcome> {
  // The lab's timeout is longer than the probe's, so that the failure is reported with the probe's `trace`.
  const lab = await Lab.create({ parent: dir, timeoutMs: timeoutMs + 1000, ...options });
  const trace: ScenarioTrace = { action: "the lab is set up", passedCount: 0 };
  try {
    const outcome = await Promise.race([callback(lab, trace), rejectOnAbort(signal)]).catch(
      (error): ProbeOutcome => ({ verdict: "FAIL", detail: formatFailure(trace, error) }),
    );
    if (outcome.verdict === "PASS") return outcome;
    const log = { command: "gitmoot daemon logs", output: lab.readDaemonLog() };
    const evidence = [...structuredClone(lab.commandLog), ...(log.output ? [log] : [])];
    return { ...outcome, evidence, detail: keep ? `${outcome.detail}\nlab: ${lab.dir}` : outcome.detail };
  } finally {
    await (keep ? lab.stop() : lab.destroy());
  }
}

async function executeScenario(
  baseContext: Pick<ScenarioContext, "lab" | "runtime" | "isRealCli">,
  trace: ScenarioTrace,
  context: ProbeContext,
  run: (scenarioContext: ScenarioContext) => Promise<void>,
): Promise<ProbeOutcome> {
  await run(createScenarioContext(baseContext, trace, context));
  if (trace.passedCount === 0) return { verdict: "FAIL", detail: "the scenario checked nothing" };
  return { verdict: "PASS", detail: `${formatCountWithNoun(trace.passedCount, "guarantee")} held` };
}

/** Runs `scenario` on the real `cli`, or on the stub if `cli` is undefined. */
export function runScenario(scenario: Scenario, context: ProbeContext, cli?: AgentCli): Promise<ProbeOutcome> {
  return runInLab(context, { path: cli ? listHostPathDirectories() : [] }, async (lab, trace) => {
    if (scenario.usesAgentCli) await lab.useGateway();
    if (scenario.usesAgentCli && !cli) lab.useStub();
    return executeScenario({ lab, runtime: cli ?? "claude", isRealCli: Boolean(cli) }, trace, context, scenario.run);
  });
}

/** The variables that isolate a live run in the lab's repo, gitmoot home and fake GitHub. All others are the user's. */
const ISOLATION_VARIABLE_PATTERN = /^(GITMOOT_(LAB|HOME)|GITHUB_API_URL|GH_TOKEN|GIT_\w+)$/;

export function runLiveScenario(
  scenario: LiveScenario,
  context: ProbeContext,
  user: { cli: AgentCli; env: Env; config: Config },
): Promise<ProbeOutcome> {
  return runInLab(context, {}, async (lab, trace) => {
    const repo = await lab.createRepo();
    await lab.runGit("remote", "set-url", "origin", repo.bare.dir);
    lab.updateConfig({ runtimes: user.config.runtimes });
    for (const name of Object.keys(lab.env)) if (!ISOLATION_VARIABLE_PATTERN.test(name)) delete lab.env[name];
    for (const [name, value] of Object.entries(user.env)) {
      // An inherited GITMOOT_DAEMON_PORT or GIT_DIR would point to the user's own daemon or repo.
      if (!ISOLATION_VARIABLE_PATTERN.test(name) && name !== "GITMOOT_DAEMON_PORT") lab.env[name] = value;
    }
    lab.env.GIT_CONFIG_GLOBAL = join(lab.userHome, ".gitconfig");
    return executeScenario({ lab, runtime: user.cli, isRealCli: true }, trace, context, (scenarioContext) =>
      scenario.run({ ...scenarioContext, repo }),
    );
  });
}
