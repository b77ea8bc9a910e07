import { join } from "node:path";
import type { Home } from "../../platform/home.ts";
import type { Attempt } from "../context.ts";

/** Attempt directories are grouped by id, so that no directory grows without bound. */
const ATTEMPTS_PER_DIRECTORY = 1000;

export function getAttemptsRootDirectory(home: Home): string {
  return join(home.dir, "attempts");
}

export function getAttemptDirectory(home: Home, { id }: Pick<Attempt, "id">): string {
  return join(getAttemptsRootDirectory(home), String(Math.floor(id / ATTEMPTS_PER_DIRECTORY)), String(id));
}

export interface ProcessFiles {
  stdin: string;
  stdout: string;
  stderr: string;
  /** The wrapper's identity on the first line, and the exit status, once there is one, on the second. */
  pid: string;
}

/** One of an attempt's processes: the repo's `setup`, or a turn number. */
export type ProcessName = "setup" | number;

export function getProcessFiles(dir: string, name: ProcessName): ProcessFiles {
  const base = join(dir, name === "setup" ? name : `turn-${name}`);
  const stdin = name === "setup" ? "/dev/null" : `${base}.prompt`;
  return { stdin, stdout: `${base}.out`, stderr: `${base}.err`, pid: `${base}.pid` };
}
