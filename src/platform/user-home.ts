import { homedir } from "node:os";
import type { Env } from "./exec.ts";

/** Undefined for a uid with no passwd entry and no `HOME`, as in many containers. */
export function findUserHome(env: Env = process.env): string | undefined {
  try {
    return env.HOME || homedir() || undefined;
  } catch {
    return undefined;
  }
}

/** For reading settings and hiding credentials: a user without a home has none. */
export function getUserHome(env: Env = process.env): string {
  return findUserHome(env) ?? "/nonexistent";
}

export function expandHome(path: string, env: Env): string {
  return path.replace(/^~(?=\/|$)/, () => getUserHome(env));
}
