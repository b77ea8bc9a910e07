// Mutation tests: each scenario must fail on a copy of the source with one injected fault.
import { expect, setDefaultTimeout, test } from "bun:test";
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { SCENARIOS } from "../../src/smoke/scenarios.ts";
import { root } from "../support/binary.ts";
import { createMachineLab, listLeakedResources } from "./support.ts";

setDefaultTimeout(300_000);

/** By scenario name: the file, the original code, its replacement, and the assertion or action that must then fail. */
const MUTATIONS = {
  plugin: ["features/plugin/package.ts", '"SKILL.md": skill,', "", "it has the skill"],
  ephemeral: [
    "features/delegation/dispatch.ts",
    /worker\.autonomy_policy \?\? "read-only"/,
    '"workspace-write"',
    "its worktree stayed clean",
  ],
  template: ["engine/attempt/prompt.ts", 'body: job.templateContent ?? ""', 'body: ""', "the model received all of it"],
  planner: ["engine/attempt/prompt.ts", "...buildRecentResultsSections(ctx, job),", "", "it is given the plan"],
  "agent-start": [
    "runtimes/claude/headless.ts",
    '...formatFlag("resume", turn.conversation),',
    "",
    "the conversation was resumed: its first reply came back",
  ],
  "execution-model": [
    "engine/scheduler/claim.ts",
    "if (lockKey) return",
    "if (false) return",
    "it records that it waits",
  ],
  merge: ["features/tasks/merge/check-gate.ts", "findFailedCheckBlocker(input.checks) ??", "", "nothing is merged"],
  "one-repo": [
    "features/threads/results.ts",
    "Agent: job.agent",
    "Agent: job.sender",
    "the second is the attributed result",
  ],
  "two-repo": ["app/views/jobs.ts", /eq\(jobs\.repo, [\w.]+\)/g, "undefined", "it lists only its own job"],
  delegation: [
    "engine/graph/outcomes.ts",
    "dependencies.some((dependency) => !dependency.outcome)",
    "dependencies.every((dependency) => !dependency.outcome)",
    "the dependent waits",
  ],
  recovery: [
    "engine/attempt/supervisor.ts",
    "record.treeId && record.treeId.root !== spawnedTree?.id.root",
    "false",
    "the running job is adopted",
  ],
  session: [
    "pty/runner/record-updater.ts",
    "record.firstPrompt || formatTitle(prompt)",
    "formatTitle(prompt)",
    "a second question follows",
  ],
  workflow: [
    "engine/graph/outcomes.ts",
    ": findSkipReason(ctx, job)",
    ": undefined",
    "a shut gate skips it, and says why",
  ],
  lab: ["lab/playground/phases.ts", "await killLabProcesses(playground.dir);", "", "none of its processes is left"],
};

test.each(Object.keys(SCENARIOS))("%s fails on its mutation", async (name) => {
  expect(MUTATIONS).toHaveProperty([name]);
  const [file, code, mutant, guarantee] = MUTATIONS[name];
  await using lab = await createMachineLab();
  for (const part of ["src", "package.json"])
    cpSync(join(root, part), lab.resolvePath("copy", part), { recursive: true });
  symlinkSync(join(root, "node_modules"), lab.resolvePath("copy/node_modules"));
  const source = lab.readFile(`copy/src/${file}`);
  const mutated = source.replace(code, mutant);
  if (mutated === source) throw new Error(`src/${file} no longer contains ${code}; choose another mutation`);
  lab.writeFile(`copy/src/${file}`, mutated);

  const run = await lab.runCommand([
    process.execPath,
    lab.resolvePath("copy/src/main.ts"),
    "smoke",
    name,
    "--tiers",
    "D",
  ]);
  expect(run.stdout + run.stderr).toContain(`: ${guarantee}\n`);
  expect([run.code, ...listLeakedResources(lab)]).toEqual([1]);
});
