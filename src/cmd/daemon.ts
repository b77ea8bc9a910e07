import { statSync } from "node:fs";
import { type DaemonFlags, type DaemonStatus, sendDaemonRequest } from "../app/daemon-client.ts";
import { type StoppedDaemon, startDaemon, stopDaemon } from "../daemon/lifecycle.ts";
import { getDaemonLogPath } from "../daemon/paths.ts";
import { formatDuration, parseDurationFlag } from "../platform/duration.ts";
import { createUsageError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { createLineReader } from "../platform/lines.ts";
import { exitWhenOutputCloses } from "../platform/stdout.ts";
import { formatCountWithNoun } from "../platform/text.ts";
import { sleepMs } from "../platform/wait.ts";
import { parseIntegerFlag } from "./args.ts";
import { defineCommand, defineCommandGroup, jsonFlag, type ParsedArgs } from "./define.ts";
import { followFlag } from "./flags.ts";
import { printJson, printLines, printWarning } from "./output.ts";

const daemonArgs = {
  repo: {
    type: "string",
    valueHint: "owner/repo",
    description: "Serve only this repo; by default all that are enabled",
  },
  "all-repos": { type: "boolean", description: "Serve all enabled repos again, after --repo" },
  poll: { type: "string", valueHint: "duration", description: "How often to ask GitHub for comments (2s)" },
  workers: { type: "string", alias: "parallel", valueHint: "n", description: "Jobs that run at once (4)" },
  port: { type: "string", valueHint: "n", description: "The dashboard's port (7391)" },
  "watch-issues": { type: "boolean", description: "Take ask commands on issues too" },
} as const;

async function registerRepoByName(home: Home, repo: string): Promise<string> {
  const [{ registerRepo }, { openForgeContext }] = await Promise.all([
    import("../repos/registration.ts"),
    import("../app/forge-context.ts"),
  ]);
  return (await registerRepo(openForgeContext(home), repo)).name;
}

async function parseDaemonFlags(args: ParsedArgs<typeof daemonArgs>, home: Home): Promise<DaemonFlags> {
  const poll = args.poll === undefined ? undefined : parseDurationFlag("poll", args.poll);
  if (poll === 0) throw createUsageError("--poll must be longer than 0");
  if (args.repo && args["all-repos"]) throw createUsageError("--repo and --all-repos are mutually exclusive");
  const flags = {
    poll,
    workers: args.workers === undefined ? undefined : parseIntegerFlag("workers", args.workers, 1, 256),
    port: args.port === undefined ? undefined : parseIntegerFlag("port", args.port, 0, 65_535),
    watchIssues: args["watch-issues"] || undefined,
    repo: args["all-repos"] ? null : args.repo && (await registerRepoByName(home, args.repo)),
  };
  return Object.fromEntries(Object.entries(flags).filter(([, value]) => value !== undefined));
}

function serializeDaemonStatus(home: Home, status: DaemonStatus | undefined): object {
  const { pid, version, workers, poll, running, url, flags } = status ?? {};
  const details = { pid, version, workers, poll_ms: poll, running_jobs: running, repo: flags?.repo ?? undefined, url };
  return { running: Boolean(status), ...details, log: getDaemonLogPath(home) };
}

/** Starts the daemon unless one is running. Unless `quiet`, prints whether it was started. */
export async function ensureDaemon(home: Home, flags: DaemonFlags = {}, quiet = false): Promise<DaemonStatus> {
  const status = await startDaemon(home, flags);
  if (status.serviceError)
    printWarning(`the service did not start (${status.serviceError}), so the daemon runs outside its service manager`);
  const flagsSuffix = Object.keys(flags).length > 0 ? "; applied the given flags" : "";
  const message = status.started
    ? `daemon started pid ${status.pid}`
    : `daemon already running pid ${status.pid}${flagsSuffix}`;
  if (!quiet) printLines(message, `log: ${getDaemonLogPath(home)}`);
  return status;
}

async function stopDaemonAndReport(home: Home, quiet: boolean, cancelJobs = false): Promise<StoppedDaemon | undefined> {
  const status = await stopDaemon(home);
  if (!quiet) printLines(status ? `daemon stopped pid ${status.pid}` : "daemon not running");
  if (!quiet && status && status.running === undefined)
    printLines("it did not respond, so it was killed; nothing is lost");
  if (cancelJobs) {
    const { cancelRunningJobs } = await import("./job/control.ts");
    const cancelledCount = await cancelRunningJobs(home);
    if (!quiet) printLines(`cancelled ${formatCountWithNoun(cancelledCount, "running job")}`);
  } else if (status?.running && !quiet) {
    printLines(`left ${formatCountWithNoun(status.running, "running job")} for the next daemon to adopt`);
  }
  return status;
}

export default defineCommandGroup("The background process that watches GitHub and runs jobs", {
  start: defineCommand({
    description: "Start the daemon, or give the running one new flags",
    examples: ["gitmoot daemon start", "gitmoot daemon start --workers 8 --poll 5s"],
    args: { ...daemonArgs, json: jsonFlag },
    async run(args, home) {
      const status = await ensureDaemon(home, await parseDaemonFlags(args, home), args.json);
      if (args.json) printJson(serializeDaemonStatus(home, status));
    },
  }),
  run: defineCommand({
    description: "Run the daemon in the foreground",
    examples: ["gitmoot daemon run --workers 2"],
    args: daemonArgs,
    run: async (args, home) => (await import("../daemon/run.ts")).runDaemon(home, await parseDaemonFlags(args, home)),
  }),
  stop: defineCommand({
    description: "Stop the daemon; running agents carry on, and the next daemon adopts them",
    examples: ["gitmoot daemon stop", "gitmoot daemon stop --cancel-jobs"],
    args: { "cancel-jobs": { type: "boolean", description: "End the running agents too" }, json: jsonFlag },
    async run(args, home) {
      const status = await stopDaemonAndReport(home, args.json, args["cancel-jobs"]);
      if (args.json)
        printJson({
          stopped: Boolean(status),
          pid: status?.pid,
          left_running: args["cancel-jobs"] ? 0 : status?.running,
        });
    },
  }),
  restart: defineCommand({
    description: "Stop and start the daemon, keeping its flags and its running agents",
    examples: ["gitmoot daemon restart"],
    args: { ...daemonArgs, json: jsonFlag },
    async run(args, home) {
      const flags = await parseDaemonFlags(args, home);
      // Validate the config before stopping the old daemon: a new one cannot start with an invalid config.
      (await import("../config/load.ts")).loadConfig(home);
      const status = await ensureDaemon(
        home,
        { ...(await stopDaemonAndReport(home, args.json))?.flags, ...flags },
        args.json,
      );
      if (args.json) printJson(serializeDaemonStatus(home, status));
    },
  }),
  status: defineCommand({
    description: "Say whether the daemon is running",
    examples: ["gitmoot daemon status"],
    args: { json: jsonFlag },
    async run({ json }, home) {
      const status = await sendDaemonRequest(home, { op: "status" });
      if (json) return printJson(serializeDaemonStatus(home, status));
      if (!status) return printLines("daemon stopped");
      const { pid, url, running, workers, poll, flags } = status;
      printLines(`daemon running pid ${pid}`, ...(url ? [`listening on ${url}`] : []));
      printLines(
        `workers: ${running} of ${workers} busy`,
        `poll: ${formatDuration(poll)}`,
        `repos: ${flags.repo ?? "all enabled"}`,
      );
    },
  }),
  token: defineCommand({
    description: "Print the token that the HTTP API asks for",
    examples: ["gitmoot daemon token", "gitmoot daemon token --rotate"],
    args: {
      rotate: { type: "boolean", description: "Replace it first, which also signs every browser out" },
      json: jsonFlag,
    },
    async run({ rotate, json }, home) {
      const { getApiToken, rotateToken } = await import("../web/token.ts");
      const token = rotate ? rotateToken(home) : getApiToken(home);
      if (json) printJson({ token });
      else printLines(token);
    },
  }),
  install: async () => (await import("./daemon-service.ts")).installServiceCommand,
  uninstall: async () => (await import("./daemon-service.ts")).uninstallServiceCommand,
  logs: defineCommand({
    description: "Print the daemon's log",
    examples: ["gitmoot daemon logs -f"],
    args: { follow: followFlag },
    async run({ follow }, home) {
      const path = getDaemonLogPath(home);
      exitWhenOutputCloses();
      let readLines = createLineReader(path);
      for (let previousSize = 0; ; await sleepMs(200)) {
        const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
        // A smaller file means that the log was rotated.
        if (size < previousSize) readLines = createLineReader(path);
        previousSize = size;
        for (const line of readLines()) printLines(line);
        if (!follow) return;
      }
    },
  }),
});
