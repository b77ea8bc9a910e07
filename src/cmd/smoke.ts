import { constants } from "node:os";
import { loadConfig, parseConfig } from "../config/load.ts";
import { parseDurationFlag } from "../platform/duration.ts";
import { createUsageError, GitmootError } from "../platform/errors.ts";
import { MISSING_HOME } from "../platform/home.ts";
import { AGENT_CLIS } from "../runtimes/registry.ts";
import { LIVE_SCENARIOS } from "../smoke/live.ts";
import { createSmokePlan, loadScenarios } from "../smoke/plan.ts";
import { type ProbeResult, TIERS } from "../smoke/probe.ts";
import { buildReport, formatRerunCommand, prepareReportDir, writeReport } from "../smoke/report.ts";
import { ROUTES } from "../smoke/routes.ts";
import { runSmokePlan } from "../smoke/run.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printJson, printLines, printTable, printWarning } from "./output.ts";
import { confirmPaidProbes, createProgressDisplay, printSmokeReport } from "./smoke-view.ts";

/** Splits the `values` of a repeatable flag on commas and whitespace, and removes duplicates. */
function splitFlagValues(values: string[]): string[] {
  return [...new Set(values.flatMap((value) => value.split(/[\s,]+/)).filter(Boolean))];
}

function parseEnumListFlag<T extends string>(
  flag: string,
  values: string[],
  options: readonly T[],
  defaults: readonly T[],
): readonly T[] {
  const requestedValues = splitFlagValues(values).map((word) => word.toLowerCase());
  const invalidValue = requestedValues.find((word) => !options.some((option) => option.toLowerCase() === word));
  if (invalidValue || (values.length > 0 && requestedValues.length === 0)) {
    throw createUsageError(`--${flag} "${invalidValue ?? ""}" is not one of ${options.join(", ")}`);
  }
  return requestedValues.length > 0
    ? options.filter((option) => requestedValues.includes(option.toLowerCase()))
    : defaults;
}

async function printScenarioList(json: boolean): Promise<void> {
  const rows = [
    ...(await loadScenarios()).map(([name, { usesAgentCli, proves }]) => ({
      name,
      tiers: usesAgentCli ? ["D", "R"] : ["D"],
      proves,
    })),
    ...Object.entries(LIVE_SCENARIOS).map(([name, { tier, proves }]) => ({ name, tiers: [tier], proves })),
  ];
  if (json) return printJson(rows);
  printTable(rows, [
    { header: "NAME", getCell: ({ name }) => name },
    { header: "TIERS", getCell: ({ tiers }) => tiers.join(",") },
    { header: "PROVES", getCell: ({ proves }) => proves },
  ]);
}

function defineListFlag(description: string): { type: "string"; multiple: true; description: string } {
  return { type: "string", multiple: true, description };
}

export default defineCommand({
  description: "Check that this gitmoot works on this machine, offline and in throwaway labs",
  examples: [
    "gitmoot smoke all",
    "gitmoot smoke list",
    "gitmoot smoke one-repo delegation",
    "gitmoot smoke all --require claude,codex --report-dir reports",
    "gitmoot smoke --tiers 1 --runtime claude --route anthropic-subscription",
  ],
  args: {
    names: { type: "positional", multiple: true, required: false, description: "Scenarios, all (the default) or list" },
    tiers: defineListFlag("0 preflight, D stub, R real CLIs (free, and the default); 1, 2 live (paid)"),
    runtime: defineListFlag(`Agent CLIs to try: ${AGENT_CLIS.join(",")}`),
    require: defineListFlag("Agent CLIs whose SKIPs become FAILs"),
    route: defineListFlag(`Fail unless each CLI's route is one of these: ${ROUTES.join(", ")}`),
    profiles: defineListFlag("Run tiers 1 and 2 once with each of these [profiles] of config.toml"),
    timeout: { type: "string", description: "Time for each probe, like 90 or 5m (default 2m; 10m when paid)" },
    "report-dir": { type: "string", description: "Where to write the report (default: a new temporary directory)" },
    keep: { type: "boolean", description: "Keep the labs' directories" },
    yes: { type: "boolean", description: "Run paid tiers without asking" },
    json: jsonFlag,
  },
  async run(args, home) {
    const names = splitFlagValues(args.names).map((name) => name.toLowerCase());
    if (names.join() === "list") return printScenarioList(args.json);
    const timeoutMs =
      args.timeout === undefined ? undefined : parseDurationFlag("timeout", args.timeout.replace(/^[\d.]+$/, "$&s"));
    if (timeoutMs === 0) throw createUsageError("--timeout must be longer than 0");
    const env = { ...process.env };
    const required = parseEnumListFlag("require", args.require, AGENT_CLIS, []);
    const routes = parseEnumListFlag("route", args.route, ROUTES, []);
    const plan = await createSmokePlan({
      names: names.includes("all") ? [] : names,
      tiers: parseEnumListFlag("tiers", args.tiers, TIERS, ["0", "D", "R"]),
      runtimes: parseEnumListFlag("runtime", args.runtime, AGENT_CLIS, AGENT_CLIS),
      required,
      routes,
      env,
      profiles: splitFlagValues(args.profiles),
      config: () => (home === MISSING_HOME ? parseConfig("", "config.toml") : loadConfig(home)).config,
    });
    if (!(await confirmPaidProbes(plan.probes, args.yes))) {
      throw new GitmootError("the paid tiers were not confirmed, so nothing ran", "answer y, or pass --yes");
    }
    const reportDir = prepareReportDir(args["report-dir"]);

    const abortController = new AbortController();
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(name, () => abortController.abort(name));
    const display = createProgressDisplay(plan.probes.length, !args.json);
    const options = {
      timeoutMs,
      required,
      keep: args.keep,
      signal: abortController.signal,
      reportProgress: display.update,
    };
    const { results, dir } = await runSmokePlan(plan, options).finally(display.end);

    const report = buildReport(plan, results, env, abortController.signal.aborted);
    const getRerunCommand = (result: ProbeResult): string =>
      formatRerunCommand(result, [
        ...(required.some((cli) => cli === result.runtime) ? ["--require", result.runtime ?? ""] : []),
        ...(routes.length > 0 && result.name === "route" ? ["--route", routes.join()] : []),
      ]);
    if (args.json) printJson(report);
    else printSmokeReport(report, getRerunCommand);
    writeReport(reportDir, report, getRerunCommand, env);
    (args.json ? printWarning : printLines)(`report: ${reportDir}${args.keep ? `\nlabs: ${dir}` : ""}`);
    if (abortController.signal.aborted) return 128 + constants.signals[abortController.signal.reason as NodeJS.Signals];
    return report.overall === "FAIL" ? 1 : 0;
  },
});
