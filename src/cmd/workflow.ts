import { openContext } from "../app/context.ts";
import { notifyDaemon } from "../app/daemon-client.ts";
import { summarizeDefinition } from "../app/views/checkouts.ts";
import { getRunView, listRuns } from "../app/views/runs.ts";
import { loadConfig } from "../config/load.ts";
import { openStore } from "../db/store.ts";
import { killTree, terminateOrphanedProcesses } from "../engine/index.ts";
import { listAgentRuntimes, listUnknownRuntimeErrors } from "../features/workflows/assign.ts";
import { formatProblems, getDefinition, loadCatalog, readDefinition } from "../features/workflows/catalog.ts";
import { requireCheckout } from "../features/workflows/checkout.ts";
import { findRun, getRun } from "../features/workflows/lookup.ts";
import { findCheckout } from "../git/checkout.ts";
import { GitmootError } from "../platform/errors.ts";
import { formatCountWithNoun } from "../platform/text.ts";
import { parseIntegerFlag } from "./args.ts";
import { defineCommand, defineCommandGroup, jsonFlag } from "./define.ts";
import { pathFlag } from "./flags.ts";
import { formatTimeAgo, printFields, printJson, printLines, printTable, printWarning } from "./output.ts";
import { formatElapsedTime, printRun } from "./run-display.ts";

/** Without `path`, returns undefined outside a repository: the home's and the built-in definitions still load. */
function resolveCheckout(path: string | undefined): Promise<string | undefined> {
  return path ? requireCheckout(path) : findCheckout(".");
}

const listDefinitionsCommand = defineCommand({
  description: "List the definitions of this repo and your home, and the built-in ones",
  examples: ["gitmoot workflow list"],
  args: { path: pathFlag, json: jsonFlag },
  async run(args, home) {
    const ctx = openContext(home);
    const { definitions, warnings } = await loadCatalog(home, await resolveCheckout(args.path));
    for (const warning of warnings) printWarning(warning);
    const runtimes = listAgentRuntimes(ctx.config());
    const rows = definitions.map((entry) => summarizeDefinition(ctx, entry, runtimes));
    if (args.json) return printJson(rows);
    printTable(rows, [
      { header: "NAME", getCell: (row) => row.name },
      { header: "KIND", getCell: (row) => (row.workflow ? "workflow" : "flat") },
      { header: "FROM", getCell: (row) => row.source },
      { header: "PARAMS", getCell: (row) => row.params.map(({ name }) => name).join(","), terminalOnly: true },
      { header: "DESCRIPTION", getCell: (row) => row.description },
    ]);
  },
});

const showCommand = defineCommand({
  description: "Print a definition's YAML, or the report of a run",
  examples: [
    "gitmoot workflow show arith",
    "gitmoot workflow show code-review > .gitmoot/workflows/my-review.yaml",
    "gitmoot workflow show run-greet-3f9a1c07be",
  ],
  args: {
    name: { type: "positional", description: "A definition's name, or a run's id" },
    path: pathFlag,
    json: jsonFlag,
  },
  async run({ name, path, json }, home) {
    const ctx = openContext(home);
    if (findRun(ctx, name)) return json ? printJson(getRunView(ctx, name)) : printRun(ctx, getRunView(ctx, name));
    const definition = await getDefinition(home, await resolveCheckout(path), name);
    if (!json) return printLines(definition.text.trimEnd());
    printJson({ ...summarizeDefinition(ctx, definition, listAgentRuntimes(ctx.config())), text: definition.text });
  },
});

const validateCommand = defineCommand({
  description: "Check a definition, and list every error with its key path",
  examples: ["gitmoot workflow validate .gitmoot/workflows/release.yaml"],
  args: { file: { type: "positional", description: "The YAML file" }, json: jsonFlag },
  async run({ file, json }, home) {
    const parsed = await readDefinition(file);
    const errors =
      "problems" in parsed ? parsed.problems : listUnknownRuntimeErrors(loadConfig(home).config, parsed.definition);
    const ok = errors.length === 0;
    if (json) printJson({ ok, file, errors });
    else if (ok) printLines(`${file} is valid`);
    else throw new GitmootError(`${file} has ${formatCountWithNoun(errors.length, "error")}:${formatProblems(errors)}`);
    return ok ? 0 : 1;
  },
});

const listRunsCommand = defineCommand({
  description: "List runs, newest first",
  examples: ["gitmoot workflow runs", "gitmoot workflow runs --path . --limit 5"],
  args: {
    path: { type: "string", valueHint: "dir", description: "Only this checkout's" },
    limit: { type: "string", default: "50", description: "How many" },
    json: jsonFlag,
  },
  async run(args, home) {
    const checkout = args.path && (await requireCheckout(args.path));
    const rows = listRuns(openStore(home), { checkout, limit: parseIntegerFlag("limit", args.limit, 1) });
    if (args.json) return printJson(rows);
    printTable(
      rows,
      [
        { header: "RUN", getCell: (row) => row.id },
        { header: "STATE", getCell: (row) => row.state },
        { header: "DEFINITION", getCell: (row) => row.def },
        { header: "REPO", getCell: (row) => row.repo },
        { header: "STARTED", getCell: (row) => formatTimeAgo(Date.parse(row.started_at ?? "")), terminalOnly: true },
        { header: "TOOK", getCell: (row) => formatElapsedTime(row), terminalOnly: true },
      ],
      "No runs yet. Start one with gitmoot run --def NAME.",
    );
  },
});

const stopRunCommand = defineCommand({
  description: "Stop a run, and end its steps' processes",
  examples: ["gitmoot workflow stop run-greet-3f9a1c07be"],
  args: { id: { type: "positional", description: "The run's id" }, json: jsonFlag },
  async run({ id, json }, home) {
    const ctx = openContext(home);
    killTree(ctx, getRun(ctx, id).id, "local");
    if (!(await notifyDaemon(home))) await terminateOrphanedProcesses(ctx);
    if (json) printJson(getRunView(ctx, id));
    else printFields({ run: id, state: getRun(ctx, id).state });
  },
});

const schemaCommand = defineCommand({
  description: "Print the JSON Schema of definitions, for editors",
  examples: ["gitmoot workflow schema > .gitmoot/workflow.schema.json"],
  args: {},
  async run() {
    const { generateJsonSchema } = await import("../features/workflows/json-schema.ts");
    printJson(generateJsonSchema());
  },
});

export default defineCommandGroup("List, check and inspect workflow definitions and their runs", {
  list: listDefinitionsCommand,
  show: showCommand,
  validate: validateCommand,
  runs: listRunsCommand,
  stop: stopRunCommand,
  schema: schemaCommand,
});
