// Runs one suite alternately on dist/gitmoot and on a baseline binary, each run in a process of its own.
import { cpSync, mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { binary } from "../test/support/binary.ts";
import { type Figure, getMedian, type Suite } from "./harness.ts";
import { formatAmount, formatRow } from "./table.ts";

const MAX_REGRESSION_PERCENT = 5;

async function runSuite(name: string, binaryPath: string): Promise<Figure[]> {
  const figures: Figure[] = [];
  const child = Bun.spawn([process.execPath, import.meta.filename, name], {
    env: { ...process.env, GITMOOT_TEST_BINARY: binaryPath },
    stdout: "inherit",
    ipc: (figure) => figures.push(figure),
  });
  if ((await child.exited) !== 0) throw new Error(`suite ${name} failed on ${binaryPath}`);
  return figures;
}

function formatRange(values: number[], unit: string): string {
  const range = `${formatAmount(Math.min(...values), "")} to ${formatAmount(Math.max(...values), "")}`;
  return `${formatAmount(getMedian(values), unit)}${values.length > 1 ? ` (${range})` : ""}`;
}

/** Prints each figure's median and range over `roundCount` runs on each binary. */
export async function compareSuite(name: string, baseline: string, roundCount: number): Promise<void> {
  using directory = mkdtempDisposableSync(join(tmpdir(), "gm-bench-"));
  // How a file entered the page cache changes a process's resident size by up to 5 MiB, so both run from fresh copies.
  const sides = Object.entries({ current: binary, baseline }).map(([label, source]) => {
    const path = join(directory.path, label, "gitmoot");
    cpSync(source, path);
    return { path, figures: [] as Figure[] };
  });
  for (let round = 0; round < roundCount; round++) {
    // The order alternates, so that a drift in the machine's speed favours neither binary.
    for (const side of round % 2 ? sides.toReversed() : sides) side.figures.push(...(await runSuite(name, side.path)));
  }
  const [current, previous] = sides.map(({ figures }) => Map.groupBy(figures, (figure) => figure.name));
  console.log("| Work | This build | Baseline | Change |\n|---|---|---|---|");
  for (const [figureName, figures] of current) {
    const [{ unit, goal }] = figures;
    const [values, baselineValues] = [figures, previous.get(figureName) ?? []].map((list) =>
      list.map(({ value }) => value),
    );
    const changePercent = 100 * (getMedian(values) / getMedian(baselineValues) - 1) || 0;
    const regressionPercent = goal && "min" in goal ? -changePercent : changePercent;
    const change = `${changePercent > 0 ? "+" : ""}${changePercent.toFixed(1)}%`;
    const flag = regressionPercent > MAX_REGRESSION_PERCENT ? ", **worse**" : "";
    console.log(formatRow([figureName, formatRange(values, unit), formatRange(baselineValues, unit), change + flag]));
  }
}

if (import.meta.main) {
  const suite: Suite = (await import(`./suites/${process.argv[2]}.ts`)).default;
  await suite.run((figure) => process.send(figure));
  process.disconnect();
  process.exit(0);
}
