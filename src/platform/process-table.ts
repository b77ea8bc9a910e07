// Lists the processes that may descend from a given process.
import { existsSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";
import { formatProcessId, getPid, type ProcessId, readProcessStatus } from "./identity.ts";

export interface ProcessEntry {
  id: ProcessId;
  pid: number;
  parentPid: number;
  groupId: number;
  /** The POSIX session id. macOS does not report it, so there it is the group id. */
  sessionId: number;
  /** Returns the entries of the process's initial environment, or none if they are not readable. */
  readEnvironment(): string[];
}

/** The largest pid range that is probed pid by pid. Beyond it, listing `/proc` is faster. */
const MAX_PROBED_PIDS = 64;
/** Too few forks for the kernel to cycle through all pids, of which there are at least 32,768. */
const MAX_RECENT_FORK_COUNT = 8192;
/** Bounds the scan on a machine that starts processes faster than they can be read. */
const MAX_RESCAN_COUNT = 8;

/** Returns the content of `/proc/${path}`, or "" if the process has exited or belongs to another user. */
export function readProcFile(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return "";
  }
}

/** Stays open, because every job reads it several times. */
let lastPidFd: number | undefined;
const lastPidBuffer = Buffer.alloc(16);

/** Returns the pid that the kernel allocated last, or 0 if it does not report it. */
function readLastPid(): number {
  try {
    lastPidFd ??= openSync("/proc/sys/kernel/ns_last_pid", "r");
    return Number(lastPidBuffer.toString("latin1", 0, readSync(lastPidFd, lastPidBuffer, 0, lastPidBuffer.length, 0)));
  } catch {
    return 0;
  }
}

let lastForkCount: number | undefined;

/** Returns the number of processes and threads created since boot, or NaN if the kernel does not report it. */
function readForkCount(): number {
  lastForkCount = Number(/^processes ([1-9]\d*)/m.exec(readProcFile("stat"))?.[1]);
  return lastForkCount;
}

/** Returns a lower bound of the number of forks since boot, for `listProcessesSince`. */
export function estimateForkCount(): number {
  return lastForkCount ?? readForkCount();
}

/** Returns the live pids from `firstPid` to `lastPid`, or all live pids if that range is empty. */
function listPids(firstPid: number, lastPid: number): number[] {
  const length = lastPid - firstPid + 1;
  if (length > 0 && length <= MAX_PROBED_PIDS)
    return Array.from({ length }, (_, index) => firstPid + index).filter((pid) => existsSync(`/proc/${pid}`));
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  return length > 0 ? pids.filter((pid) => pid >= firstPid && pid <= lastPid) : pids;
}

function listLinuxProcesses(root: ProcessId, forkCountAtStart: number): ProcessEntry[] {
  const rootStartTime = Number(root.split("/")[1]);
  const entries = new Map<number, ProcessEntry>();
  const isRootRecent = readForkCount() - forkCountAtStart < MAX_RECENT_FORK_COUNT;
  let firstPid = isRootRecent ? getPid(root) : Number.POSITIVE_INFINITY;
  let lastPid = readLastPid();
  // A process can fork and exit between the listing and the read of its status, as a daemon does. Its child is then
  // among the pids that were allocated during the scan.
  for (let scanCount = 0; scanCount <= MAX_RESCAN_COUNT && firstPid !== lastPid + 1; scanCount++) {
    for (const pid of listPids(firstPid, lastPid)) {
      const status = readProcessStatus(pid);
      if (!status || status.isZombie || status.isThread || Number(status.startTime) < rootStartTime) continue;
      const { parentPid = 0, groupId, sessionId = groupId } = status;
      const readEnvironment = (): string[] => readProcFile(`${pid}/environ`).split("\0");
      entries.set(pid, { id: formatProcessId(pid, status), pid, parentPid, groupId, sessionId, readEnvironment });
    }
    [firstPid, lastPid] = [lastPid + 1, readLastPid()];
  }
  return [...entries.values()];
}

async function listMacProcesses(): Promise<ProcessEntry[]> {
  const { execFile } = process.getBuiltinModule("node:child_process");
  const { promisify } = process.getBuiltinModule("node:util");
  const { stdout } = await promisify(execFile)("/bin/ps", ["-xwwE", "-o", "pid=,ppid=,pgid=,stat=,lstart=,command="], {
    env: { TZ: "UTC", LC_ALL: "C" },
    maxBuffer: 1 << 28,
  });
  return stdout.split("\n").flatMap((line) => {
    const words = line.trim().split(/\s+/);
    const [pid = 0, parentPid = 0, groupId = 0] = words.slice(0, 3).map(Number);
    if (!pid || words[3]?.startsWith("Z")) return [];
    const id = formatProcessId(pid, { startTime: words.slice(4, 9).join("-") });
    return { id, pid, parentPid, groupId, sessionId: groupId, readEnvironment: () => words.slice(9) };
  });
}

/**
 * Returns live processes, among them `root` and all that started after it. `forkCountAtStart` is the result of
 * `estimateForkCount` when `root` started. If there were few forks since, only the pids after its own are read.
 */
export async function listProcessesSince(root: ProcessId, forkCountAtStart = Number.NaN): Promise<ProcessEntry[]> {
  return process.platform === "linux" ? listLinuxProcesses(root, forkCountAtStart) : listMacProcesses();
}
