import { readdirSync, readFileSync } from "node:fs";
import { getErrorCode } from "./errors.ts";
import { pollUntil } from "./wait.ts";

/** `<pid>/<start time>/<boot id>`: identifies a process uniquely, even if its pid is reused. */
export type ProcessId = string;

const isLinux = process.platform === "linux";
let cachedBootId: string | undefined;
let cachedOwnProcessId: ProcessId | undefined;

function getBootId(): string {
  // On other platforms the start time is an absolute date, which is unique across reboots.
  cachedBootId ??= isLinux ? readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim() : "";
  return cachedBootId;
}

interface ProcessStatus {
  isZombie: boolean;
  /** Whether the pid is that of a secondary thread, which Linux also has in `/proc`. */
  isThread: boolean;
  /** Only set on Linux. */
  parentPid: number | undefined;
  groupId: number;
  /** The POSIX session id. Only set on Linux. */
  sessionId: number | undefined;
  startTime: string;
}

/** Parses a line of `/proc/PID/stat`, or of `ps -o stat=,pgid=,lstart=`. */
function parseStatus(line: string): ProcessStatus {
  const fields = (isLinux ? line.slice(line.lastIndexOf(")") + 1) : line).trim().split(/\s+/);
  return {
    isZombie: fields[0]?.startsWith("Z") ?? false,
    isThread: isLinux && fields[35] === "-1",
    parentPid: isLinux ? Number(fields[1]) : undefined,
    groupId: Number(fields[isLinux ? 2 : 1]),
    sessionId: isLinux ? Number(fields[3]) : undefined,
    startTime: isLinux ? (fields[19] ?? "") : fields.slice(2).join("-"),
  };
}

const PS_COMMAND = "TZ=UTC LC_ALL=C ps -o stat=,pgid=,lstart= -p";

export function readProcessStatus(pid: number): ProcessStatus | undefined {
  try {
    if (isLinux) return parseStatus(readFileSync(`/proc/${pid}/stat`, "utf8"));
    return parseStatus(process.getBuiltinModule("node:child_process").execSync(`${PS_COMMAND} ${pid}`).toString());
  } catch {
    return undefined;
  }
}

export function formatProcessId(pid: number, { startTime }: Pick<ProcessStatus, "startTime">): ProcessId {
  return `${pid}/${startTime}/${getBootId()}`;
}

export function getProcessId(pid: number): ProcessId | undefined {
  const status = readProcessStatus(pid);
  return status && !status.isZombie ? formatProcessId(pid, status) : undefined;
}

export function getOwnProcessId(): ProcessId {
  cachedOwnProcessId ??= getProcessId(process.pid) ?? `${process.pid}//`;
  return cachedOwnProcessId;
}

export function getPid(id: ProcessId): number {
  return Number.parseInt(id, 10);
}

export function isFromThisBoot(id: ProcessId): boolean {
  return id.endsWith(`/${getBootId()}`);
}

export function isProcessAlive(id: ProcessId): boolean {
  return id === cachedOwnProcessId || getProcessId(getPid(id)) === id;
}

/** Returns shell code that prints the shell's process identity, for `parseShellIdentity`, and `suffix` on one line. */
export function buildShellIdentityCommand(suffix: string): string {
  return isLinux
    ? `read -r s </proc/$$/stat; printf '%s\\n' "$$ ${getBootId()} $s${suffix}"`
    : `echo "$$  $(${PS_COMMAND} $$)${suffix}"`;
}

export function parseShellIdentity(line: string): ProcessId | undefined {
  const match = /^(\d+) (\S*) (.+)\n$/.exec(line);
  return match ? `${match[1]}/${parseStatus(match[3] ?? "").startTime}/${match[2]}` : undefined;
}

/** Returns false if the process does not exist, or if this process may not signal it. */
export function signalPid(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (getErrorCode(error) === "ESRCH" || getErrorCode(error) === "EPERM") return false;
    throw error;
  }
}

export function signalGroup(groupId: number, signal: NodeJS.Signals | 0): boolean {
  return groupId > 1 && signalPid(-groupId, signal);
}

/** Whether any process is left in the group that `leader` started. */
function isGroupAlive(leader: ProcessId): boolean {
  const pid = getPid(leader);
  if (!(pid > 1) || !isFromThisBoot(leader) || !signalGroup(pid, 0)) return false;
  const current = getProcessId(pid);
  // A pid is not reused while its process group exists, so a different process with this pid means that the
  // group has exited.
  if (current) return current === leader;
  if (!isLinux) return true;
  // In a container without an init, orphans stay as zombies, which still accept signals.
  return readdirSync("/proc").some((entry) => {
    const status = /^\d/.test(entry) ? readProcessStatus(Number(entry)) : undefined;
    return status?.groupId === pid && !status.isZombie;
  });
}

/** Sends `signal` to the process group, then SIGKILL after `graceMs`. Resolves when the group has exited. */
export async function terminateProcessGroup(
  leader: ProcessId,
  signal: NodeJS.Signals = "SIGTERM",
  graceMs = 5000,
): Promise<void> {
  const hasExited = (): boolean => !isGroupAlive(leader);
  if (hasExited()) return;
  signalGroup(getPid(leader), signal);
  if (await pollUntil(hasExited, { timeoutMs: graceMs })) return;
  await pollUntil(() => hasExited() || !signalGroup(getPid(leader), "SIGKILL"));
}

/** Lists the process groups in the terminal session of `leader`. A shell creates one group for each of its jobs. */
function listSessionGroups(leader: ProcessId): number[] {
  const pid = getPid(leader);
  if (!isLinux) return isGroupAlive(leader) ? [pid] : [];
  if (!(pid > 1) || !leader.endsWith(`/${getBootId()}`) || (getProcessId(pid) ?? leader) !== leader) return [];
  const statuses = readdirSync("/proc").map((entry) =>
    /^\d/.test(entry) ? readProcessStatus(Number(entry)) : undefined,
  );
  return [
    ...new Set(statuses.flatMap((status) => (status?.sessionId === pid && !status.isZombie ? status.groupId : []))),
  ];
}

/**
 * Sends SIGHUP to every process group in the session of `leader`, then SIGKILL after `graceMs`. Resolves when all exit.
 */
export async function hangUpSession(leader: ProcessId, graceMs: number): Promise<void> {
  const signalSessionGroups = (signal: NodeJS.Signals | 0): number =>
    listSessionGroups(leader).filter((group) => signalGroup(group, signal)).length;
  if (
    signalSessionGroups("SIGHUP") === 0 ||
    (await pollUntil(() => signalSessionGroups(0) === 0, { timeoutMs: graceMs }))
  )
    return;
  await pollUntil(() => signalSessionGroups("SIGKILL") === 0);
}
