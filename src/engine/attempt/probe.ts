// Runs one read-only turn outside any job, to start a conversation or to check that an agent responds.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ResolvedAgent } from "../../db/shapes.ts";
import { GitmootError } from "../../platform/errors.ts";
import { findExecutable } from "../../platform/exec.ts";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";
import type { Runtime, TurnReport } from "../../runtimes/runtime.ts";
import { buildAgentEnv, listControlPaths } from "../../sandbox/environment.ts";
import { buildTurnProcess, runProcess } from "./confinement.ts";
import { getProcessFiles } from "./paths.ts";
import type { ProcessSpec, SupervisionOptions } from "./supervisor.ts";

const PROBE_TIMEOUT_MS = 300_000;

export function requireInstalled({ program, installHint }: Runtime): void {
  if (!findExecutable(program)) throw new GitmootError(`${program} is not on PATH`, installHint);
}

export interface ProbeTurnOptions extends Pick<ResolvedAgent, "session" | "model" | "effort" | "passEnv"> {
  prompt: string;
  cwd: string;
  signal: AbortSignal;
}

export async function runProbeTurn(
  home: Home,
  runtime: Runtime,
  options: ProbeTurnOptions,
): Promise<Omit<TurnReport, "message">> {
  requireInstalled(runtime);
  const { prompt, cwd, session: conversation, model, effort, signal } = options;
  const dir = mkdtempSync(join(ensureStateDirectory(home, "probes"), "probe-"));
  try {
    const files = getProcessFiles(dir, 0);
    writeFileSync(files.stdin, prompt);
    const env = { ...buildAgentEnv(options.passEnv), PWD: cwd, GITMOOT_PROMPT_FILE: files.stdin };
    const buildProcessSpec = (): Promise<ProcessSpec> =>
      buildTurnProcess(runtime, {
        prompt,
        promptFile: files.stdin,
        cwd,
        dir,
        conversation,
        model,
        effort,
        env,
        readable: [],
        writable: [],
        policy: "read-only",
        hidden: listControlPaths(home),
      });
    const supervision: SupervisionOptions = {
      signal,
      timeoutMs: PROBE_TIMEOUT_MS,
      deadline: performance.now() + PROBE_TIMEOUT_MS,
      detectFatalError: runtime.createFailureDetector?.(),
    };
    const exit = await runProcess(dir, 0, buildProcessSpec, supervision);
    if (signal.aborted) throw new GitmootError("interrupted");
    const report =
      "code" in exit
        ? await runtime.buildReport({ ...files, dir, conversation, exitCode: exit.code, env: process.env })
        : exit;
    if (report.failure) throw new GitmootError(report.failure.message);
    return report as TurnReport;
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
