import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { runSampleStep } from "../../lab/playground/agents.ts";
import { serveFakes } from "../../lab/playground/fakes.ts";
import * as phases from "../../lab/playground/phases.ts";
import { LAB_TYPES, Playground, type PlaygroundSettings } from "../../lab/playground/playground.ts";
import { getLabHome } from "../../lab/processes.ts";
import { createUsageError } from "../../platform/errors.ts";
import { quoteShellWord } from "../../platform/exec.ts";
import { ensureStateDirectory } from "../../platform/home.ts";
import { type ArgSpecs, type Command, defineCommand, jsonFlag, type ParsedArgs } from "../define.ts";
import { printJson, printLines } from "../output.ts";

export const labNameArg = { type: "positional", description: "The lab's name" } as const;

const phaseArgs = {
  name: labNameArg,
  type: { type: "enum", options: [...LAB_TYPES], description: "What its agent runs on (shell)" },
  repo: { type: "string", valueHint: "path|url", description: "Work on a copy of this repo, not the sample project" },
  model: { type: "string", description: "The model that the agent CLI asks the gateway for" },
  from: { type: "enum", options: [...phases.PHASE_NAMES], description: "Run this phase and the later ones again" },
  "dry-run": { type: "boolean", description: "Say which phases would run" },
  json: jsonFlag,
} as const satisfies ArgSpecs;

function parseSettingChanges({ type, model, repo }: ParsedArgs<typeof phaseArgs>): Partial<PlaygroundSettings> {
  const isUrl = repo?.includes(":") && !existsSync(repo);
  if (repo !== undefined && !isUrl && !existsSync(repo))
    throw createUsageError(`--repo "${repo}" is neither a directory nor a URL`);
  return { ...(type && { type }), ...(model && { model }), ...(repo && { source: isUrl ? repo : resolve(repo) }) };
}

function formatUsageHints({ name, dir }: Playground): string[] {
  return [
    `lab ${name} is up. Try:`,
    `  gitmoot lab comment ${name} 1 "/gitmoot helper ask what does this change?"`,
    `  gitmoot lab comment ${name} 1 "/gitmoot lead ask split up a review"`,
    `  gitmoot lab pr ${name} 1`,
    `  gitmoot lab exec ${name} -- gitmoot run --def arith --agent helper`,
    // Run outside the lab's environment, so that it opens the user's browser.
    `  gitmoot dashboard --home ${quoteShellWord(getLabHome(dir).base)}`,
    `  gitmoot lab rm ${name}`,
  ];
}

function createPhaseCommand(verb: string, description: string, phaseNames: readonly phases.PhaseName[]): Command {
  const extraExamples = verb === "up" ? ["gitmoot lab up mine --type claude-code --repo ."] : [];
  return defineCommand({
    description,
    examples: [`gitmoot lab ${verb} demo`, ...extraExamples],
    args: phaseArgs,
    async run(args, home) {
      const request = {
        phases: phaseNames,
        changes: parseSettingChanges(args),
        from: args.from,
        dryRun: args["dry-run"],
      };
      if (!request.dryRun) ensureStateDirectory(home);
      const playground = new Playground(home, args.name);
      const phaseResults: phases.PhaseResult[] = [];
      const runRequestedPhases = (): Promise<void> =>
        phases.runPhases(playground, request, (phaseResult) => {
          phaseResults.push(phaseResult);
          if (!args.json) printLines(`${phaseResult.phase}: ${phaseResult.status}`);
        });
      await (request.dryRun ? runRequestedPhases() : playground.withLock(runRequestedPhases));
      if (args.json) printJson({ name: args.name, dir: playground.dir, phases: phaseResults });
      else if (phaseNames.includes("start") && !request.dryRun) printLines(...formatUsageHints(playground));
    },
  });
}

function createTeardownCommand(
  verb: string,
  description: string,
  pastTenseVerb: string,
  tearDown: (lab: Playground) => Promise<void>,
): Command {
  return defineCommand({
    description,
    examples: [`gitmoot lab ${verb} demo`],
    args: { name: labNameArg, json: jsonFlag },
    async run({ name, json }, home) {
      const playground = Playground.getExisting(home, name);
      await playground.withLock(() => tearDown(playground));
      if (json) printJson({ name, [pastTenseVerb]: true });
      else printLines(`${pastTenseVerb} lab ${name}`);
    },
  });
}

export const labLifecycleCommands: Record<string, Command> = {
  up: createPhaseCommand("up", "Make a lab and start it: prepare, then run", phases.PHASE_NAMES),
  down: createTeardownCommand(
    "down",
    "End everything that runs in a lab, and keep its files",
    "stopped",
    phases.stopPlayground,
  ),
  reset: createTeardownCommand(
    "reset",
    "Stop a lab and empty it, keeping its settings",
    "reset",
    phases.resetPlayground,
  ),
  rm: createTeardownCommand("rm", "Stop a lab and remove its directory", "removed", phases.removePlayground),
  prepare: createPhaseCommand("prepare", `Run the phases ${phases.PREPARE_PHASES.join(", ")}`, phases.PREPARE_PHASES),
  run: createPhaseCommand("run", `Run the phases ${phases.RUN_PHASES.join(", ")}`, phases.RUN_PHASES),
  ...Object.fromEntries(
    phases.PHASE_NAMES.map((phase) => [
      phase,
      createPhaseCommand(phase, `Phase: ${phases.PHASES[phase].description}`, [phase]),
    ]),
  ),
  serve: defineCommand({
    description: "Serve a lab's fakes",
    hidden: true,
    examples: [],
    args: { name: labNameArg },
    run: ({ name }, home) => serveFakes(Playground.getExisting(home, name)),
  }),
  improvise: defineCommand({
    description: "Answer a workflow's step with samples",
    hidden: true,
    examples: [],
    args: {},
    run: () => printLines(runSampleStep()),
  }),
  sweep: defineCommand({
    description: "Clean up after a smoke run that was killed",
    hidden: true,
    examples: [],
    args: { dir: { type: "positional", description: "The run's directory" } },
    run: async ({ dir }) => (await import("../../smoke/run.ts")).cleanUpSmokeRun(dir),
  }),
};
