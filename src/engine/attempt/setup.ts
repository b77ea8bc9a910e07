// Runs a repo's `setup` command, which prepares a worktree.
import { appendFileSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { findConfigEntry } from "../../config/load.ts";
import { saveConfig } from "../../git/repository.ts";
import { runGit } from "../../git/run.ts";
import { getSetupMarkerPath, trackSetupChanges } from "../../git/setup-files.ts";
import { removeIgnoredFiles, type Worktree } from "../../git/worktree.ts";
import { GitmootError } from "../../platform/errors.ts";
import { readText } from "../../platform/files.ts";
import { readOutputTail } from "../../platform/recording/output-order.ts";
import { getRepoSource } from "../../repos/registry.ts";
import { buildAgentEnv } from "../../sandbox/environment.ts";
import type { Context } from "../context.ts";
import { recordEvent } from "../event-log.ts";
import { confineToWorktree, runProcess } from "./confinement.ts";
import { getProcessFiles } from "./paths.ts";
import { renderPromptSections } from "./prompt.ts";
import { createSupervisor, type ProcessSpec, type SupervisionOptions } from "./supervisor.ts";
import { hasConfinedCommits, isConfined } from "./trust.ts";
import type { AttemptExecution } from "./turns.ts";
import { isPooledWorktree } from "./worktree-pool.ts";

/**
 * This file exists once a confined process could write the worktree. A reset does not remove the ignored files it
 * wrote.
 */
function getTaintMarkerPath({ gitDir }: Worktree): string {
  return join(gitDir, "gitmoot-tainted");
}

/**
 * Whether `worktree` contains a confined agent's changes. A pooled worktree with only leftover files is cleaned
 * instead.
 */
async function needsSandbox(ctx: Context, { job }: AttemptExecution, worktree: Worktree): Promise<boolean> {
  if (await hasConfinedCommits(ctx, job, worktree)) return true;
  if (!existsSync(getTaintMarkerPath(worktree))) return false;
  if (!isPooledWorktree(basename(worktree.path))) return true;
  await removeIgnoredFiles(worktree);
  rmSync(getTaintMarkerPath(worktree));
  return false;
}

/**
 * Records the failure but lets the agent start: an earlier agent's commit may be the cause, and this job may be the
 * fix.
 */
function reportFailure(ctx: Context, { job, environment }: AttemptExecution, cause: string): void {
  const summary = "the repo's setup command needs the sandbox on an agent's code, and failed";
  recordEvent(ctx, job, "setup_failed", `${summary}: ${cause}`);
  const body = `Dependencies may be missing, because ${summary}: ${cause}`;
  appendFileSync(
    getProcessFiles(environment.dir, 0).stdin,
    `\n${renderPromptSections([{ title: "The working folder", body }])}`,
  );
}

const MAX_CONFINED_SETUP_MS = 20 * 60_000;

/** Limits a confined `setup` to half of the timeout, so that a script that hangs leaves the agent time to fix it. */
function shortenTimeout({
  deadline,
  timeoutMs: attemptTimeoutMs,
}: SupervisionOptions): Pick<SupervisionOptions, "deadline" | "timeoutMs"> {
  const timeoutMs = Math.min(MAX_CONFINED_SETUP_MS, Math.ceil(attemptTimeoutMs / 2));
  return { timeoutMs, deadline: Math.min(deadline, performance.now() + timeoutMs) };
}

async function runSetupIfStale(ctx: Context, execution: AttemptExecution, worktree: Worktree): Promise<void> {
  const { job, resolvedAgent, environment, supervision } = execution;
  const settings = findConfigEntry(ctx.config().repos, job.repo)?.[1];
  const command = settings?.setup?.trim() ?? "";
  if (!command && !createSupervisor(environment.dir, "setup").hasStarted()) return;
  // The path is included because installed tools, such as a Python virtual environment, break when the home is moved.
  const setupFingerprint = `${await runGit(worktree, ["rev-parse", "HEAD"])} ${worktree.path} ${command}`;
  if (readText(getSetupMarkerPath(worktree)) === setupFingerprint) return;
  rmSync(getSetupMarkerPath(worktree), { force: true });

  const confined =
    isConfined(resolvedAgent) && settings?.confine_setup !== false && (await needsSandbox(ctx, execution, worktree));
  if (confined) writeFileSync(getTaintMarkerPath(worktree), "");
  const checkout = getRepoSource(ctx, job.repo).path;
  const paths = { dir: environment.dir, readable: [...environment.readable, checkout], writable: [] };
  const buildProcessSpec = async (): Promise<ProcessSpec> => {
    const argv = ["sh", "-c", command];
    const env = { PWD: worktree.path, GITMOOT_REPO: job.repo, GITMOOT_CHECKOUT: checkout };
    return confined
      ? { ...(await confineToWorktree(ctx, worktree, paths, { argv, env })), cwd: worktree.path }
      : { argv, env: { ...buildAgentEnv(), ...env }, cwd: worktree.path };
  };
  const setupSupervision: SupervisionOptions = {
    ...supervision,
    silenceTimeoutMs: undefined,
    ...(confined && shortenTimeout(supervision)),
  };
  const exit = await trackSetupChanges(worktree, () =>
    runProcess(environment.dir, "setup", buildProcessSpec, setupSupervision),
  );
  if ("code" in exit && exit.code === 0) {
    saveConfig(worktree);
    return writeFileSync(getSetupMarkerPath(worktree), setupFingerprint);
  }

  const files = getProcessFiles(environment.dir, "setup");
  const output = readOutputTail(files, 2000);
  const cause = "failure" in exit ? exit.failure.message : `exit status ${exit.code}${output && `: ${output}`}`;
  if (confined && !supervision.signal.aborted) return reportFailure(ctx, execution, cause);
  throw new GitmootError(
    `the repo's setup command failed: ${cause}`,
    `correct repos."${job.repo}".setup in config.toml`,
  );
}

/** Runs `setup` unless it has already run at this commit. It never runs in the user's checkout, or on a fork's code. */
export async function runSetup(ctx: Context, execution: AttemptExecution): Promise<void> {
  const { job, resolvedAgent, environment } = execution;
  // In an adopted attempt the agent may already be running, and may have moved HEAD.
  if (!environment.worktree || job.forkBase || createSupervisor(environment.dir, 0).hasStarted()) return;
  await runSetupIfStale(ctx, execution, environment.worktree);
  if (isConfined(resolvedAgent) && resolvedAgent.policy !== "read-only")
    writeFileSync(getTaintMarkerPath(environment.worktree), "");
}
