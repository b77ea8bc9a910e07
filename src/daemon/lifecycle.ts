// Starting and stopping the daemon from another process.
import { appendFileSync, closeSync, openSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { type DaemonFlags, type DaemonStatus, sendDaemonRequest } from "../app/daemon-client.ts";
import { GitmootError } from "../platform/errors.ts";
import { spawnDetached } from "../platform/exec.ts";
import { tryAcquireFileLock, withFileLock } from "../platform/file-lock.ts";
import { readRange, readText, writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory, getDaemonLockPath, type Home } from "../platform/home.ts";
import { getOwnProcessId, getPid, getProcessId, isProcessAlive, type ProcessId } from "../platform/identity.ts";
import { buildSelfCommand } from "../platform/self.ts";
import { pollUntil } from "../platform/wait.ts";
import { omitSessionVariables } from "../runtimes/tui/variables.ts";
import { getDaemonLogPath } from "./paths.ts";
import { findInstalledService, runManagerCommand, startService } from "./service.ts";

const START_TIMEOUT_MS = 60_000;
const KILL_TIMEOUT_MS = 60_000;
const MAX_POLL_INTERVAL_MS = 4;
const STOP_TIMEOUT_MS = 10_000;

function buildDaemonArgs({ repo, poll, workers, port, watchIssues }: DaemonFlags): string[] {
  const flags = { repo: repo ?? undefined, poll: poll && `${poll}ms`, workers, port, "watch-issues": watchIssues };
  return Object.entries(flags).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
}

function isDaemonLockHeld(home: Home): boolean {
  const release = tryAcquireFileLock(getDaemonLockPath(home));
  release?.();
  return !release;
}

export interface StartedDaemon extends DaemonStatus {
  /** False if it was already running. */
  started: boolean;
  /** Why the installed service could not be started, if the daemon was therefore started directly. */
  serviceError?: string | undefined;
}

function sendFlags(home: Home, flags: DaemonFlags): Promise<DaemonStatus | undefined> {
  return sendDaemonRequest(home, { op: "configure", flags });
}

/** Applies `flags` as soon as a daemon responds. Throws, with the log from `logStart` on, once `hasFailed`. */
async function waitForDaemon(
  home: Home,
  flags: DaemonFlags,
  logStart: number,
  hasFailed: (output: string) => boolean,
): Promise<DaemonStatus> {
  const log = getDaemonLogPath(home);
  const readOutput = (): string => readRange(log, logStart, 4000).toString().trim();
  const status = await pollUntil(
    async () => (await sendFlags(home, flags)) ?? (hasFailed(readOutput()) && !isDaemonLockHeld(home)),
    { timeoutMs: START_TIMEOUT_MS, maxIntervalMs: MAX_POLL_INTERVAL_MS },
  );
  if (typeof status === "object") return status;
  const startupOutput = readOutput();
  throw new GitmootError(`the daemon did not start${startupOutput && `:\n${startupOutput}`}`, `see ${log}`);
}

async function spawnDaemon(home: Home, flags: DaemonFlags, logStart: number): Promise<StartedDaemon> {
  const output = openSync(getDaemonLogPath(home), "a", 0o600);
  // When started from a session or a job, the daemon must not pass that session's or job's id to its child processes.
  const env = Object.fromEntries(
    Object.entries(omitSessionVariables(process.env)).filter(([name]) => name !== "GITMOOT_JOB_ID"),
  );
  const argv = buildSelfCommand("--home", home.base, "daemon", "run", ...buildDaemonArgs(flags));
  const child = spawnDetached(argv, { cwd: home.dir, env, output });
  closeSync(output);
  let hasExited = false;
  void child.exited.then(() => {
    hasExited = true;
  });
  const status = await waitForDaemon(home, flags, logStart, () => hasExited);
  const started = status.pid === child.pid;
  // `child` has lost to a `daemon run`. If it were still starting, it would take over after a `daemon stop`.
  if (!started && !hasExited) process.kill(child.pid, "SIGKILL");
  return { ...status, started };
}

const getServiceFlagsPath = (home: Home): string => join(ensureStateDirectory(home, "run"), "service-flags.json");

/** Returns, once, the flags of the command that started the service. A service file has no flags of its own. */
export function takeServiceFlags(home: Home): DaemonFlags {
  const flags = JSON.parse(readText(getServiceFlagsPath(home)) || "{}");
  rmSync(getServiceFlagsPath(home), { force: true });
  return flags;
}

async function launchDaemon(home: Home, flags: DaemonFlags): Promise<StartedDaemon> {
  // Creates the log too, which a service manager would make readable by everyone.
  appendFileSync(getDaemonLogPath(home), "", { mode: 0o600 });
  const logStart = statSync(getDaemonLogPath(home)).size;
  const service = findInstalledService(home);
  if (!service) return spawnDaemon(home, flags, logStart);
  // Not only sent afterwards: `repo` must apply before the first job is claimed, and `port` before the bind.
  writeAtomically(getServiceFlagsPath(home), JSON.stringify(flags));
  try {
    const serviceError = await startService(service);
    // A shell without a login session, as under cron, cannot reach the service manager.
    if (serviceError) return { ...(await spawnDaemon(home, flags, logStart)), serviceError };
    return { ...(await waitForDaemon(home, flags, logStart, (output) => /^error: /m.test(output))), started: true };
  } finally {
    rmSync(getServiceFlagsPath(home), { force: true });
  }
}

/** Runs starts and stops one at a time, so that no daemon is still starting when a stop reports success. */
function withLifecycleLock<T>(home: Home, callback: () => Promise<T>): Promise<T> {
  return withFileLock(join(ensureStateDirectory(home, "run"), "lifecycle.lock"), callback);
}

/**
 * Resolves once a daemon responds, starting it through the service manager if a service is installed. If one is already
 * running, `flags` are applied to it.
 */
export async function startDaemon(home: Home, flags: DaemonFlags = {}): Promise<StartedDaemon> {
  const configureRunningDaemon = async (): Promise<StartedDaemon | undefined> => {
    const status = await sendFlags(home, flags);
    return status && { ...status, started: false };
  };
  return (
    (await configureRunningDaemon()) ??
    withLifecycleLock(home, async () => (await configureRunningDaemon()) ?? launchDaemon(home, flags))
  );
}

const getRecordPath = (home: Home): string => join(ensureStateDirectory(home, "run"), "server.json");

/**
 * Saves the process id and `flags`, for `stopDaemon` to use if the daemon does not respond. Requires the daemon lock.
 */
export function recordDaemon(home: Home, flags: DaemonFlags): void {
  writeAtomically(getRecordPath(home), JSON.stringify({ id: getOwnProcessId(), flags }));
}

function readDaemonRecord(home: Home): { id: ProcessId; flags: DaemonFlags } | undefined {
  // A power failure can leave the file empty.
  const record = JSON.parse(readText(getRecordPath(home)) || "null");
  return record && isProcessAlive(record.id) ? record : undefined;
}

export interface StoppedDaemon extends Pick<DaemonStatus, "pid" | "flags"> {
  /** How many agents it left running. Undefined if it had to be killed. */
  running?: number;
}

async function terminateDaemon(home: Home): Promise<StoppedDaemon | undefined> {
  const recorded = readDaemonRecord(home);
  const requestStatus = (op: "status" | "stop"): Promise<DaemonStatus | undefined> =>
    sendDaemonRequest(home, { op }, STOP_TIMEOUT_MS).catch(() => undefined);
  const service = findInstalledService(home);
  const status = await requestStatus(service ? "status" : "stop");
  const id = status ? getProcessId(status.pid) : recorded?.id;
  if (service) {
    // Even if no daemon is running, because the manager may be about to restart one.
    await runManagerCommand(service.stop);
    // The daemon may have been started outside the service.
    if (status) await requestStatus("stop");
  }
  if (!id) return status;
  const waitForExit = (timeoutMs: number): Promise<unknown> =>
    pollUntil(() => !isProcessAlive(id), { timeoutMs, maxIntervalMs: MAX_POLL_INTERVAL_MS });
  if (!(await waitForExit(status ? STOP_TIMEOUT_MS : 0))) process.kill(getPid(id), "SIGKILL");
  if (!(await waitForExit(KILL_TIMEOUT_MS))) {
    throw new GitmootError(`the daemon, pid ${getPid(id)}, did not stop`, "check the disk that holds the home");
  }
  return status ?? { pid: getPid(id), flags: recorded?.flags ?? {} };
}

/**
 * Resolves once the daemon has exited, with undefined if none was running. An installed service is stopped through its
 * manager. An unresponsive daemon gets SIGKILL, which loses no state.
 */
export function stopDaemon(home: Home): Promise<StoppedDaemon | undefined> {
  return withLifecycleLock(home, () => terminateDaemon(home));
}
