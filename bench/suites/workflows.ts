import { statSync } from "node:fs";
import { createApiClient } from "../../src/lab/api.ts";
import type { Lab } from "../../src/lab/lab.ts";
import { commitAll, createRepoLab, runWorkflow, writeDefinition } from "../../test/workflows/support.ts";
import { getMedian, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";
import { measureCommandMs } from "../jobs.ts";

const createRange = (count: number): number[] => Array.from({ length: count }, (_, i) => i);

/** Builds a workflow of `count` sequential steps, each of which appends a timestamp to the file `stamps`. */
function buildChainDefinition(lab: Lab, count: number, commits = false): object {
  const steps = createRange(count).map((i) => {
    const run = `date +%s%N >>${lab.resolvePath("stamps")}; ${commits ? "echo $$ >>counter; " : ""}echo '{"n": ${i}}'`;
    const dependency = i > 0 && { needs: `s${i - 1}`, inputs: { N: `s${i - 1}.n` } };
    return [`s${i}`, { run, commits, output: { n: "int" }, ...dependency }];
  });
  return { steps: Object.fromEntries(steps) };
}

/** Returns the median ms between consecutive steps' timestamps, which includes each step's own run time. */
async function measureStepLatencyMs(lab: Lab, count: number, commits = false): Promise<number> {
  writeDefinition(lab, "chain", buildChainDefinition(lab, count, commits));
  lab.writeFile("stamps", "");
  await lab.runGitmoot("run", "--def", "chain");
  const timestampsNs = lab.readFile("stamps").trim().split("\n").map(Number);
  return getMedian(timestampsNs.slice(1).map((timestampNs, i) => (timestampNs - (timestampsNs[i] ?? 0)) / 1e6));
}

export default {
  description: "Workflows of shell steps, in the foreground and through the API.",
  async run(reportFigure) {
    await using lab = await createRepoLab();
    const reportDuration = (
      name: string,
      value: number,
      max?: number,
      baseline?: { label: string; value: number },
    ): void => reportFigure({ name, value, unit: "ms", goal: max ? { max } : undefined, baseline });
    const measureSpawnMs = (...argv: string[]): Promise<number> =>
      sampleMedian(20, () => measureDurationMs(() => Bun.spawnSync(argv, { cwd: lab.cwd, env: lab.env })));

    const commandBaseline = {
      label: "the step's command alone",
      value: await measureSpawnMs("sh", "-c", "date +%s%N; echo 1"),
    };
    reportDuration("One step to the next, chain of 40", await measureStepLatencyMs(lab, 40), 15, commandBaseline);
    reportDuration("One step to the next, chain of 500", await measureStepLatencyMs(lab, 500), 15, commandBaseline);
    reportDuration("One committing step to the next", await measureStepLatencyMs(lab, 15, true));

    writeDefinition(lab, "one", { steps: { a: { run: ":" } } });
    const versionBaseline = { label: "`version`", value: await measureCommandMs(lab, ["version"], 15) };
    reportDuration(
      "`run`, one step, start to exit",
      await measureCommandMs(lab, ["run", "--def", "one"], 15),
      undefined,
      versionBaseline,
    );
    reportDuration(
      "`workflow list`",
      await measureCommandMs(lab, ["workflow", "list"], 15),
      undefined,
      versionBaseline,
    );

    const leaves = createRange(199).map((i) => `s${i}`);
    const parallelSteps = Object.fromEntries(leaves.map((id) => [id, { run: ":" }]));
    writeDefinition(lab, "wide", { steps: { ...parallelSteps, join: { needs: leaves, run: ":" } } });
    let id = "";
    reportDuration(
      "`run`, 199 steps and their join, 4 workers",
      await measureDurationMs(async () => ({ id } = await runWorkflow(lab, "--def", "wide"))),
    );
    await lab.startDaemon();
    const api = await createApiClient(lab);
    reportDuration(
      "GET `runs/:id`, 200 steps",
      await sampleMedian(20, () => measureDurationMs(() => api(`runs/${id}`))),
    );
    await lab.runGitmoot("daemon", "stop");

    const nestedYamlPath = writeDefinition(lab, "runaway", `steps: ${"[".repeat(250_000)}`);
    const rejectionMs = await measureDurationMs(() => lab.tryGitmoot("workflow", "validate", nestedYamlPath));
    reportDuration(`Refusing ${Math.round(statSync(nestedYamlPath).size / 1000)} kB of nested YAML`, rejectionMs);

    for (const i of createRange(10_000)) lab.writeFile(`${lab.cwd}/src/d${i % 200}/f${i}.txt`, `${i}\n`);
    await commitAll(lab, "Grow");
    const statusBaseline = { label: "`git status`", value: await measureSpawnMs("git", "status", "--porcelain") };
    reportDuration(
      "One step to the next, repo of 10,000 files",
      await measureStepLatencyMs(lab, 40),
      15,
      statusBaseline,
    );
  },
} satisfies Suite;
