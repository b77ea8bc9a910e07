import { openContext } from "../app/context.ts";
import { notifyDaemon, watchStoreUntil } from "../app/daemon-client.ts";
import { runForeground } from "../app/foreground.ts";
import { startWork } from "../app/start-work.ts";
import { getRunView } from "../app/views/runs.ts";
import { type Context, listTreeJobs } from "../engine/index.ts";
import type { FeatureContext } from "../features/context.ts";
import { adoptRunJobs, canRunProgress } from "../features/workflows/lifecycle.ts";
import { getRun } from "../features/workflows/lookup.ts";
import { restartRun, type StartedRun } from "../features/workflows/start.ts";
import { createUsageError } from "../platform/errors.ts";
import { isProcessAlive } from "../platform/identity.ts";
import { monitorDaemon } from "./daemon-monitor.ts";
import { defineCommand, jsonFlag, type ParsedArgs } from "./define.ts";
import { pathFlag } from "./flags.ts";
import { getCliOrigin } from "./origin.ts";
import { printJson, warnDaemonNotRunning } from "./output.ts";
import { printRun, runWithStepDisplay } from "./run-display.ts";

const runArgs = {
  name: { type: "positional", required: false, description: "The same as --def" },
  def: { type: "string", valueHint: "name", description: "The definition; gitmoot workflow list shows them" },
  param: {
    type: "string",
    valueHint: "NAME=VALUE",
    multiple: true,
    description: "A param (repeatable); by default the variable of that name, else the definition's default",
  },
  resume: { type: "string", valueHint: "id", description: "Go on with a run, reusing its finished steps" },
  path: pathFlag,
  agent: { type: "string", valueHint: "name", description: "Put every agent step on this agent" },
  runtime: { type: "string", valueHint: "name", description: "Put every agent step on this runtime" },
  background: { type: "boolean", description: "Queue it for the daemon and return" },
  json: jsonFlag,
} as const;

function parseParamFlag(text: string): [string, string] {
  const separatorIndex = text.indexOf("=");
  if (separatorIndex < 1) throw createUsageError(`--param "${text}" is not NAME=VALUE`);
  return [text.slice(0, separatorIndex).trim(), text.slice(separatorIndex + 1)];
}

/** Returns undefined if `--resume` names a run whose state is still `running`. */
async function startOrResumeRun(
  ctx: FeatureContext,
  args: ParsedArgs<typeof runArgs>,
): Promise<StartedRun | undefined> {
  const { def = args.name, resume, agent, runtime } = args;
  if (args.def && args.name)
    throw createUsageError(`unexpected argument "${args.name}"`, "give params as --param NAME=VALUE");
  const startOptions = { worker: { agent, runtime }, origin: getCliOrigin(args) };
  if (resume) {
    if (def || args.path || args.param.length > 0)
      throw createUsageError("--resume cannot be combined with --def, --path or --param");
    // --agent or --runtime requires a restart, which is rejected while the run is still running.
    const shouldJoinRun = getRun(ctx, resume).state === "running" && !agent && !runtime;
    return shouldJoinRun ? undefined : restartRun(ctx, resume, "resume", startOptions);
  }
  if (!def) throw createUsageError("--def is missing", "gitmoot workflow list shows the definitions");
  const params = Object.fromEntries(args.param.map(parseParamFlag));
  const getParamFromEnv = (name: string): string | undefined =>
    (Object.hasOwn(process.env, name) && process.env[name]) || undefined;
  return startWork(ctx, {
    kind: "workflow",
    ...startOptions,
    subject: { kind: "checkout", dir: args.path ?? "." },
    definition: def,
    params,
    getFallbackParam: getParamFromEnv,
  });
}

function hasLiveOwner(ctx: Context, runId: string): boolean {
  const owners = new Set(listTreeJobs(ctx, runId).map(({ owner }) => owner));
  return owners.values().some((owner) => owner && isProcessAlive(owner));
}

/** Waits for a run that another process started. Takes it over if that process has exited and no daemon runs. */
async function joinRunInProgress(ctx: Context, id: string): Promise<void> {
  if (!(await notifyDaemon(ctx.home))) {
    adoptRunJobs(ctx, id);
    await runForeground(ctx);
  }
  await monitorDaemon(ctx.home, "run", () =>
    canRunProgress(ctx, id) && !hasLiveOwner(ctx, id) ? getRun(ctx, id).repo : undefined,
  );
  await watchStoreUntil(ctx, () => !canRunProgress(ctx, id));
}

export default defineCommand({
  description: "Run a workflow definition in a git repository",
  examples: [
    "gitmoot run --def code-review",
    "gitmoot run --def arith --param A=20 --param B=22 --runtime claude",
    "gitmoot run --resume run-greet-3f9a1c07be",
  ],
  args: runArgs,
  async run(args, home) {
    const ctx = openContext(home);
    const started = await startOrResumeRun(ctx, args);
    const id = started?.id ?? args.resume ?? "";
    if (args.background) {
      if (!(await notifyDaemon(home))) warnDaemonNotRunning("run");
    } else {
      const runPromise = started ? runForeground(ctx) : joinRunInProgress(ctx, id);
      await (args.json ? runPromise : runWithStepDisplay(() => getRunView(ctx, id), runPromise));
    }
    const run = getRunView(ctx, id);
    if (args.json) printJson(run);
    else printRun(ctx, run);
    return args.background || run.state === "completed" ? 0 : 1;
  },
});
