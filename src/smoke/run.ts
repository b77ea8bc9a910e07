import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { killLabProcesses } from "../lab/processes.ts";
import { formatDuration } from "../platform/duration.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { readText } from "../platform/files.ts";
import { redactSecrets } from "../platform/redact.ts";
import { buildSelfCommand } from "../platform/self.ts";
import { sleepMs } from "../platform/wait.ts";
import type { SmokePlan } from "./plan.ts";
import { getProbeId, isPaidTier, type Probe, type ProbeOutcome, type ProbeResult } from "./probe.ts";

export interface SmokeRunOptions {
  /** The timeout for each probe. Overrides the probe's and the tier's defaults. */
  timeoutMs: number | undefined;
  keep: boolean;
  required: readonly string[];
  signal: AbortSignal;
  /** Called with the probe's current `activity`, and with undefined when the probe finishes. */
  reportProgress(probe: Probe, activity: string | undefined): void;
}

const FREE_TIMEOUT_MS = 120_000;
const PAID_TIMEOUT_MS = 600_000;
/** The time that an aborted probe has to return its own failure detail. */
const ABORT_GRACE_MS = 5000;
/** Identifies a smoke run's directory. Its content is "keep" if the directory must not be removed. */
const MARKER_FILE = "smoke-run";

/** Terminates the processes of the labs in `dir`, and removes `dir` unless the run used --keep. */
export async function cleanUpSmokeRun(dir: string): Promise<void> {
  const marker = readText(join(dir, MARKER_FILE));
  if (marker === undefined) throw new GitmootError(`${dir} is not the directory of a smoke run`);
  await killLabProcesses(dir);
  if (marker !== "keep") rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
}

/**
 * Starts a process that cleans up `dir` on EOF of its stdin, which happens if this process gets SIGKILL. Returns a
 * function that stops it without cleaning up.
 */
function startCleanupProcess(dir: string): () => Promise<unknown> {
  const cleanupProcess = spawn(
    "/bin/sh",
    ["-c", 'read -r _ || exec "$@"', "sh", ...buildSelfCommand("lab", "sweep", dir)],
    {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    },
  );
  const exited = once(cleanupProcess, "exit").catch(() => {});
  cleanupProcess.stdin.on("error", () => {});
  return () => {
    cleanupProcess.stdin.end("\n");
    return exited;
  };
}

async function runWithTimeout(probe: Probe, dir: string, options: SmokeRunOptions): Promise<ProbeOutcome> {
  const timeoutMs =
    options.timeoutMs ?? probe.timeoutMs ?? (isPaidTier(probe.tier) ? PAID_TIMEOUT_MS : FREE_TIMEOUT_MS);
  const [timeoutController, completionController] = [new AbortController(), new AbortController()];
  const signal = AbortSignal.any([options.signal, timeoutController.signal]);
  const enforceTimeout = async (): Promise<never> => {
    await sleepMs(timeoutMs, AbortSignal.any([options.signal, completionController.signal]));
    timeoutController.abort(new Error(`no result within ${formatDuration(timeoutMs)} (--timeout allows more)`));
    await sleepMs(ABORT_GRACE_MS, completionController.signal);
    throw timeoutController.signal.reason;
  };
  const reportProgress = (activity: string): void => options.reportProgress(probe, activity);
  try {
    return await Promise.race([
      probe.run({ dir, timeoutMs, signal, keep: options.keep, reportProgress }),
      enforceTimeout(),
    ]);
  } catch (error) {
    return { verdict: "FAIL", detail: describeError(error) };
  } finally {
    completionController.abort();
  }
}

async function runProbe(probe: Probe, plan: SmokePlan, dir: string, options: SmokeRunOptions): Promise<ProbeResult> {
  const startTimeMs = performance.now();
  options.reportProgress(probe, "");
  let outcome = options.signal.aborted ? undefined : await runWithTimeout(probe, dir, options);
  options.reportProgress(probe, undefined);
  // Ctrl-C also signals a probe's subprocesses, so a FAIL after it does not indicate a fault in gitmoot.
  if (!outcome || (options.signal.aborted && outcome.verdict === "FAIL")) {
    outcome = { verdict: "SKIP", detail: "the run was interrupted" };
  } else if (outcome.verdict === "SKIP" && options.required.includes(probe.runtime ?? "")) {
    outcome = { verdict: "FAIL", detail: `${outcome.detail}, and --require names it` };
  }
  const redactText = (text: string): string => plan.secretEnvs.reduce((rest, env) => redactSecrets(rest, env), text);
  return {
    probe_id: getProbeId(probe),
    name: probe.name,
    tier: probe.tier,
    runtime: probe.runtime ?? null,
    profile: probe.profile,
    verdict: outcome.verdict,
    detail: redactText(outcome.detail),
    duration_ms: Math.round(performance.now() - startTimeMs),
    evidence: (outcome.evidence ?? []).map(({ command, output }) => ({
      command: redactText(command),
      output: redactText(output),
    })),
  };
}

/** Stub scenarios are mostly idle, so all run concurrently. Real CLIs use much CPU, so their concurrency is limited. */
function getConcurrencyGroup({ tier, runtime }: Probe): "light" | "real" | "paid" {
  return isPaidTier(tier) ? "paid" : runtime ? "real" : "light";
}

/** Runs every probe, even after a failure. The results are in the order of `plan.probes`, with secrets redacted. */
export async function runSmokePlan(
  plan: SmokePlan,
  options: SmokeRunOptions,
): Promise<{ results: ProbeResult[]; dir: string }> {
  let dir: string;
  try {
    dir = realpathSync(mkdtempSync(join(tmpdir(), "gm-smoke-")));
  } catch (error) {
    throw new GitmootError(
      `cannot create a temporary directory: ${describeError(error)}`,
      "set TMPDIR to a writable directory",
    );
  }
  writeFileSync(join(dir, MARKER_FILE), options.keep ? "keep" : "");
  const stopCleanupProcess = startCleanupProcess(dir);
  // From source on Deno, each lab would otherwise compile gitmoot into its own HOME.
  process.env.DENO_DIR ??= join(dir, "deno");
  const results: ProbeResult[] = [];
  try {
    const concurrencyLimits = { light: plan.probes.length, real: Math.min(8, availableParallelism() + 1), paid: 2 };
    for (const [name, concurrency] of Object.entries(concurrencyLimits)) {
      const queue = [...plan.probes.entries()].filter(([, probe]) => getConcurrencyGroup(probe) === name).values();
      const drainQueue = async (): Promise<void> => {
        for (const [index, probe] of queue) results[index] = await runProbe(probe, plan, dir, options);
      };
      await Promise.all(Array.from({ length: concurrency }, drainQueue));
    }
  } finally {
    await cleanUpSmokeRun(dir);
    await stopCleanupProcess();
  }
  return { results, dir };
}
