// npm run bench [-- [--baseline BINARY|release [--rounds N]] SUITE…]: prints the figures as rows of a Markdown table.
import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { buildPreviousRelease } from "../test/support/previous-release.ts";
import { compareSuite } from "./compare.ts";
import type { Figure, Suite } from "./harness.ts";
import { formatAmount, formatRow } from "./table.ts";

const { values: flags, positionals: selectedNames } = parseArgs({
  allowPositionals: true,
  options: { baseline: { type: "string" }, rounds: { type: "string", default: "3" } },
});
const allNames = readdirSync(`${import.meta.dirname}/suites`)
  .map((file) => file.replace(/\.ts$/, ""))
  .sort();

function exitWithUsageError(message: string): never {
  console.error(message);
  process.exit(2);
}

const unknownName = selectedNames.find((name) => !allNames.includes(name));
if (unknownName) exitWithUsageError(`no suite is named ${unknownName}; choose from ${allNames.join(", ")}`);
if (!/^[1-9]\d*$/.test(flags.rounds)) exitWithUsageError(`--rounds "${flags.rounds}" is not a positive integer`);
// npm runs a script in the project's root, and records the caller's directory in INIT_CWD.
const baseline =
  flags.baseline === "release"
    ? buildPreviousRelease()
    : flags.baseline && resolve(process.env.INIT_CWD ?? ".", flags.baseline);
if (baseline && !Bun.which(baseline)) exitWithUsageError(`--baseline ${baseline} is not an executable file`);

function formatFigure({ name, value, unit, goal, baseline: reference }: Figure): string {
  const isMet = goal && ("max" in goal ? value <= goal.max : value >= goal.min);
  const limit = goal && ("max" in goal ? `≤ ${formatAmount(goal.max, unit)}` : `≥ ${formatAmount(goal.min, unit)}`);
  return formatRow([
    name,
    formatAmount(value, unit),
    limit && `${limit}, ${isMet ? "met" : "**missed**"}`,
    reference && `${reference.label}: ${formatAmount(reference.value, unit)}`,
  ]);
}

console.log(`${cpus().length} × ${cpus()[0]?.model}, ${process.platform} ${process.arch}`);
for (const name of selectedNames.length > 0 ? selectedNames : allNames) {
  const suite: Suite = (await import(`./suites/${name}.ts`)).default;
  console.log(`\n### ${name}\n\n${suite.description}\n`);
  if (suite.isLongRunning && selectedNames.length === 0) {
    console.log(`Not run: it is long. Run it with \`npm run bench -- ${name}\`.`);
  } else if (baseline) {
    await compareSuite(name, baseline, Number(flags.rounds));
  } else {
    console.log("| Work | Measured | Goal | Beside |\n|---|---|---|---|");
    await suite.run((figure) => console.log(formatFigure(figure)));
  }
}
process.exit(0);
