import { join } from "node:path";
import { getInheritedEnv } from "../git/run.ts";
import type { Env } from "../platform/exec.ts";
import { getFallbackSocketDirectory, type Home } from "../platform/home.ts";

const GITHUB_CREDENTIALS = /^((GH|GITHUB)_(\w+_)?(TOKEN|PAT)|ACTIONS_\w+_TOKEN)$/;
/**
 * Set when gitmoot is started by an agent or in a session. They describe that parent, so a new job must not inherit
 * them.
 */
const JOB_VARIABLES = /^GITMOOT_(JOB_ID|ACTION|REPO|PR|PROMPT_FILE|ARTIFACTS|RESULTS|ANSWERS?|CHECKOUT|SESSION\w*)$/;

let cachedBaseEnv: Env | undefined;

function omitTokens(env: Env): Env {
  const entries = Object.entries(env);
  const tokens = entries.flatMap(([name, value]) =>
    GITHUB_CREDENTIALS.test(name) && value && value.length >= 8 ? value : [],
  );
  return Object.fromEntries(
    entries.filter(
      ([name, value]) =>
        !GITHUB_CREDENTIALS.test(name) && !JOB_VARIABLES.test(name) && !tokens.some((token) => value?.includes(token)),
    ),
  );
}

/** This process's environment without GitHub's token, under any name, except the variables in `passEnv`. */
export function buildAgentEnv(passEnv: readonly string[] = []): Env {
  cachedBaseEnv ??= omitTokens(getInheritedEnv());
  return {
    ...cachedBaseEnv,
    ...Object.fromEntries(passEnv.flatMap((name) => (name in process.env ? [[name, process.env[name]]] : []))),
  };
}

/** The file in which the user keeps the secrets of the daemon's service. */
export function getServiceEnvPath(home: Home): string {
  return join(home.dir, "service.env");
}

/**
 * Returns the paths that would let a confined agent control gitmoot: its sockets, its sessions, the dashboard's
 * token and the service's secrets.
 */
export function listControlPaths(home: Home): string[] {
  const directories = ["run", "sessions"].map((name) => join(home.dir, name));
  return [...directories, getServiceEnvPath(home), getFallbackSocketDirectory()];
}
