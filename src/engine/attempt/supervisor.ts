// Supervises one process of an attempt.
import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import { formatDuration } from "../../platform/duration.ts";
import { type Env, spawnDetached } from "../../platform/exec.ts";
import { readText } from "../../platform/files.ts";
import { buildShellIdentityCommand, isProcessAlive, parseShellIdentity } from "../../platform/identity.ts";
import { createLineReader } from "../../platform/lines.ts";
import { buildTagScript, generateTreeTag, ProcessTree, type ProcessTreeId } from "../../platform/process-tree.ts";
import { createOrderRecorder } from "../../platform/recording/output-order.ts";
import { pollUntil, sleepMs } from "../../platform/wait.ts";
import type { RuntimeFailure } from "../../runtimes/runtime.ts";
import { getProcessFiles, type ProcessFiles, type ProcessName } from "./paths.ts";

/** The interval is a tenth of the time since the last output, within these bounds. It limits the order's precision. */
const WATCH_INTERVAL_MS = { min: 20, max: 100 };
const MAX_OUTPUT_MIB = 512;

export interface ProcessSpec {
  argv: string[];
  cwd: string;
  env: Env;
}

export interface SupervisionOptions {
  /** Aborted when the job no longer runs this attempt. The process is then terminated. */
  signal: AbortSignal;
  /** In milliseconds on the monotonic `performance.now()` clock. */
  deadline: number;
  timeoutMs: number;
  silenceTimeoutMs?: number;
  detectFatalError?(line: string): RuntimeFailure | undefined;
}

export type ProcessExit = { code: number } | { failure: RuntimeFailure };

/**
 * Controls one process of an attempt. The process starts at most once, writes its output to files and outlives the
 * daemon. All state is on disk, so any gitmoot process can create a supervisor for it.
 *
 * @example
 * const exit = await createSupervisor(dir, "setup").run(async () => ({ argv: ["make"], cwd, env }), options);
 */
export interface Supervisor {
  /**
   * Starts the process, or adopts it if it was already started, and enforces the limits in `options`. Resolves once its
   * whole process tree has exited. `buildProcessSpec` is called only to start it.
   */
  run(buildProcessSpec: () => Promise<ProcessSpec>, options: SupervisionOptions): Promise<ProcessExit>;
  /** Terminates the process and all its descendants, if it was started. */
  terminate(): Promise<void>;
  /** Makes it impossible to start the process. Has no effect on one that was already started. */
  preventStart(): void;
  /** Also true after the process has exited, and after `preventStart`. */
  hasStarted(): boolean;
  /** Whether the process was started, and has died without recording an exit status. */
  hasDiedWithoutStatus(): boolean;
}

/**
 * Only the wrapper that creates the pid file runs the command, so starting a second wrapper after a crash is harmless.
 * It traps TERM so that it survives to record the exit status. Ignoring TERM instead would be inherited by the command.
 */
function buildWrapperScript(tag: string): string {
  return `set -C; { ${buildShellIdentityCommand(` tag=${tag}`)}; } >"$1" || exit 0; set +C; trap : TERM
${buildTagScript(tag)}
pid=$1 in=$2 out=$3 err=$4; shift 4; "$@" <"$in" >"$out" 2>"$err"; echo $? >>"$pid"`;
}

const createFailureExit = (message: string): ProcessExit => ({ failure: { kind: "other", message } });

/** A pid file of release 0.1.0 has no tag. */
function readPidFile(files: ProcessFiles): { treeId: ProcessTreeId | undefined; code: number | undefined } {
  const [identity = "", status = ""] = readText(files.pid)?.split(/(?<=\n)/) ?? [];
  const [tagField = "", tag] = / tag=(\d+)/.exec(identity) ?? [];
  const root = parseShellIdentity(identity.replace(tagField, ""));
  return { treeId: root ? { root, tag } : undefined, code: status.endsWith("\n") ? Number(status) : undefined };
}

/** Returns a function that checks the process's limits and output, and returns a failure if it must be terminated. */
function createWatchdog(
  files: ProcessFiles,
  { deadline, timeoutMs, silenceTimeoutMs, detectFatalError }: SupervisionOptions,
): (outputBytes: number, silenceMs: number) => ProcessExit | undefined {
  const readers = detectFatalError ? [files.stdout, files.stderr].map((path) => createLineReader(path)) : [];
  return (outputBytes, silenceMs) => {
    if (outputBytes > MAX_OUTPUT_MIB << 20)
      return createFailureExit(`the process printed more than ${MAX_OUTPUT_MIB} MiB`);
    for (const read of readers) {
      for (const line of read()) {
        const fatalFailure = detectFatalError?.(line);
        if (fatalFailure) return { failure: fatalFailure };
      }
    }
    if (performance.now() >= deadline) return createFailureExit(`timed out after ${formatDuration(timeoutMs)}`);
    return silenceTimeoutMs && silenceMs >= silenceTimeoutMs
      ? createFailureExit(`no output for ${formatDuration(silenceTimeoutMs)}`)
      : undefined;
  };
}

/** Records the order of the output until the root of `tree` exits or must be terminated, then terminates `tree`. */
async function superviseProcess(
  tree: ProcessTree,
  files: ProcessFiles,
  supervision: SupervisionOptions,
  exited?: Promise<void>,
): Promise<ProcessExit | undefined> {
  const exitController = new AbortController();
  void exited?.then(() => exitController.abort());
  const wakeSignal = AbortSignal.any([exitController.signal, supervision.signal]);
  const checkLimits = createWatchdog(files, supervision);
  const recordOrder = createOrderRecorder(files);
  let [outputBytes, lastOutputAtMs] = [0, performance.now()];
  let forcedExit: ProcessExit | undefined;
  // An adopted process is not a child of this one, so it has no `exited` promise and must be polled.
  const isRunning = (): boolean => !wakeSignal.aborted && (exited !== undefined || isProcessAlive(tree.id.root));
  while (!forcedExit && isRunning()) {
    const { min, max } = WATCH_INTERVAL_MS;
    await sleepMs(Math.min(max, Math.max(min, (performance.now() - lastOutputAtMs) / 10)), wakeSignal);
    const currentBytes = recordOrder();
    if (wakeSignal.aborted) break;
    if (currentBytes !== outputBytes) [outputBytes, lastOutputAtMs] = [currentBytes, performance.now()];
    forcedExit = checkLimits(outputBytes, performance.now() - lastOutputAtMs);
    // A process that has already exited keeps its own status.
    if (forcedExit && !isProcessAlive(tree.id.root)) forcedExit = undefined;
  }
  await tree.terminate();
  return forcedExit;
}

async function startOrAdoptProcess(
  files: ProcessFiles,
  buildProcessSpec: () => Promise<ProcessSpec>,
  supervision: SupervisionOptions,
): Promise<ProcessExit> {
  let forcedExit: ProcessExit | undefined;
  let spawnedTree: ProcessTree | undefined;
  if (!existsSync(files.pid)) {
    const { argv, cwd, env } = await buildProcessSpec();
    if (supervision.signal.aborted) return createFailureExit("cancelled");
    const paths = [files.pid, files.stdin, files.stdout, files.stderr];
    const tag = generateTreeTag();
    const { pid, exited } = spawnDetached(["sh", "-c", buildWrapperScript(tag), "gitmoot-job", ...paths, ...argv], {
      cwd,
      env,
    });
    spawnedTree = ProcessTree.fromChild(pid, tag);
    if (spawnedTree) forcedExit = await superviseProcess(spawnedTree, files, supervision, exited);
  }
  let record = readPidFile(files);
  // A wrapper that a previous owner started may have created the pid file without having written to it yet.
  if (!record.treeId && !forcedExit && existsSync(files.pid)) {
    await pollUntil(() => readPidFile(files).treeId, { timeoutMs: 2000 });
    record = readPidFile(files);
  }
  if (record.treeId && record.treeId.root !== spawnedTree?.id.root) {
    forcedExit = (await superviseProcess(new ProcessTree(record.treeId), files, supervision)) ?? forcedExit;
    record = readPidFile(files);
  }
  if (forcedExit) return forcedExit;
  if (record.code !== undefined) return { code: record.code };
  return createFailureExit(
    "the process died and left no exit status: it was killed, the disk was full or the machine restarted",
  );
}

/**
 * Returns the supervisor of the process `name` in the attempt directory `dir`. It uses a `sh` wrapper and its pid file,
 * whose older formats must stay readable: a new release adopts the processes that the previous one started.
 */
export function createSupervisor(dir: string, name: ProcessName): Supervisor {
  const files = getProcessFiles(dir, name);
  return {
    run: (buildProcessSpec, options) => startOrAdoptProcess(files, buildProcessSpec, options),

    async terminate() {
      const { treeId } = readPidFile(files);
      if (treeId) await new ProcessTree(treeId).terminate();
    },

    preventStart() {
      mkdirSync(dir, { recursive: true, mode: 0o700 });
      appendFileSync(files.pid, "");
    },

    hasStarted: () => existsSync(files.pid),

    hasDiedWithoutStatus() {
      const { treeId } = readPidFile(files);
      // Read the file again after the liveness check: the process may have exited normally in between.
      return treeId !== undefined && !isProcessAlive(treeId.root) && readPidFile(files).code === undefined;
    },
  };
}
