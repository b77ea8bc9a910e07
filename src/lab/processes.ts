import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { type Home, removeFallbackSockets, resolveHome } from "../platform/home.ts";
import { pollUntil } from "../platform/wait.ts";

/** Set to the lab's directory. Every process of the lab inherits it, including detached ones. */
export const LAB_VARIABLE = "GITMOOT_LAB";

/** Returns the gitmoot home of the lab at `dir`. */
export function getLabHome(dir: string): Home {
  return resolveHome(join(dir, "state"));
}

interface Process {
  pid: number;
  parent: number;
  lab: string | undefined;
}

function readProcess(pid: string): Process[] {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const [state, parent] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (state === "Z") return [];
    const variables = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
    const lab = variables.find((entry) => entry.startsWith(`${LAB_VARIABLE}=`))?.slice(LAB_VARIABLE.length + 1);
    return [{ pid: Number(pid), parent: Number(parent), lab }];
  } catch {
    // The process has exited, or belongs to another user.
    return [];
  }
}

function listAllProcesses(): Process[] {
  if (process.platform === "linux")
    return readdirSync("/proc").flatMap((name) => (/^\d/.test(name) ? readProcess(name) : []));
  const table = execFileSync("/bin/ps", ["-xwwE", "-o", "pid=,ppid=,command="], {
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  return table.split("\n").map((line) => {
    const [pid = 0, parent = 0] = line.trim().split(/\s+/, 2).map(Number);
    return { pid, parent, lab: new RegExp(` ${LAB_VARIABLE}=(.*?)(?= \\w+=|$)`).exec(line)?.[1] };
  });
}

/** Returns the processes of labs at or below `dir` and their descendants, except this process and its ancestors. */
function findProcesses(dir: string): Process[] {
  const all = listAllProcesses();
  const parents = new Map(all.map(({ pid, parent }) => [pid, parent]));
  const ancestors = new Set<number>();
  for (let pid: number | undefined = process.pid; pid && !ancestors.has(pid); pid = parents.get(pid))
    ancestors.add(pid);
  const marked = all.filter(({ pid, lab }) => !ancestors.has(pid) && `${lab}/`.startsWith(`${dir}/`));
  const members = new Set(marked);
  // A child may have cleared its environment. The loop also visits the members that it adds.
  for (const { pid } of members) for (const other of all) if (other.parent === pid) members.add(other);
  return [...members];
}

export function listLabPids(dir: string): number[] {
  return findProcesses(dir).map(({ pid }) => pid);
}

export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process has already exited.
  }
}

export async function killLabProcesses(dir: string): Promise<void> {
  const labs = new Set([dir]);
  const killProcesses = (): number => {
    const found = findProcesses(dir);
    for (const { pid, lab = dir } of found) {
      signalProcess(pid, "SIGKILL");
      labs.add(lab);
    }
    return found.length;
  };
  // A process shows no environment during exec, so two consecutive empty scans are required.
  let emptyScanCount = 0;
  const allExited = await pollUntil(
    () => {
      emptyScanCount = killProcesses() === 0 ? emptyScanCount + 1 : 0;
      return emptyScanCount === 2;
    },
    { timeoutMs: 30_000 },
  );
  if (!allExited)
    throw new GitmootError(`processes of the lab ${dir} did not exit after SIGKILL: ${listLabPids(dir).join(", ")}`);
  for (const lab of labs) removeFallbackSockets(getLabHome(lab));
}
