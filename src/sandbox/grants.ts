// What a confined process may access. The OS sandbox and a CLI's own sandbox settings are both generated from this.
import { appendFileSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Env, findExecutable } from "../platform/exec.ts";
import { getUserHome } from "../platform/user-home.ts";
import type { Policy } from "../platform/vocabulary.ts";
import { ensureRealDirectory, resolveRealPaths } from "./paths.ts";
import { ensureScratchDirectory } from "./scratch.ts";

/**
 * A CLI's own directory. Its settings and programs stay read-only, so that an agent cannot inject a hook for the next
 * run.
 */
export interface CliDirectory {
  dir: string;
  /** Entries whose changes must persist: conversations and refreshed logins. A name without a dot is a directory. */
  persistent?: string[];
  /** Entries that the CLI must be able to replace and that need not persist: locks and caches. */
  transient?: string[];
  /**
   * Persistent files that the CLI locks by creating `NAME.lock` beside the file's real path. Every confined process
   * sees the same lock.
   */
  lockedFiles?: string[];
}

/** Where bubblewrap mounts `lockedFiles`, inside a CLI's directory. On the host it holds only locks and mount points. */
export const SHARED_LOCK_DIRECTORY = "gitmoot-locks";

/** The permissions of a confined process. Paths are real paths. */
export interface Grants {
  /** Everything is readable, except `hidden`. */
  read: {
    /** The working directory and the job's other inputs. */
    directories: string[];
    /** Must stay visible even inside a hidden directory. Includes the symlinks that lead to them. */
    required: string[];
    hidden: string[];
  };
  /** Nothing else is writable. */
  write: {
    /** A private temporary directory. */
    scratch: string;
    directories: string[];
    cliDirectories: CliDirectory[];
    /** Read-only even inside a writable directory. */
    readOnly: string[];
  };
  environment: Env;
  network: boolean;
}

/** What the work needs, whichever program does it. */
export interface GrantRequest {
  policy: Exclude<Policy, "danger-full-access">;
  cwd: string;
  /** A private directory, in which the scratch directory is created. */
  dir: string;
  /** Directories outside `cwd` that must be readable: the diff, the git directory. */
  readable: string[];
  /** Directories outside `cwd` that must be writable under every policy: a step's artifacts. */
  writable: string[];
  /** Paths that would let the process control gitmoot itself. */
  hidden: string[];
  env: Env;
}

/** What a program needs for itself, under every policy, to run inside the sandbox. */
export interface ProgramNeeds {
  /** The executable, which must stay visible wherever it is installed. */
  program?: string;
  cliDirectories?: CliDirectory[];
  /** Writable, except for the `readOnly` directories inside them. */
  stateDirectories?: string[];
  readOnly?: string[];
  network?: boolean;
}

/** Where GitHub's token is stored on disk. */
function listTokenPaths(env: Env): string[] {
  const home = getUserHome(env);
  const gh = env.GH_CONFIG_DIR || join(env.XDG_CONFIG_HOME || join(home, ".config"), "gh");
  return [gh, join(home, ".git-credentials")];
}

function listRequiredPaths({ dir, readable, env }: GrantRequest, cwd: string, program: string | undefined): string[] {
  const programPaths = [...(env.PATH ?? "").split(delimiter), findExecutable("git", env) ?? ""];
  const paths = [cwd, dir, getUserHome(env), ...readable, ...programPaths.filter((path) => path.startsWith("/"))];
  return [...new Set([...paths, ...resolveRealPaths([...paths, program && findExecutable(program, env)])])];
}

function ensureCliDirectory(directory: CliDirectory): CliDirectory {
  const { dir, persistent = [], lockedFiles = [] } = directory;
  for (const name of persistent) if (!name.includes(".")) ensureRealDirectory(join(dir, name));
  // Created here, because two bubblewrap processes that both create a mount point can fail.
  for (const name of process.platform === "linux" ? lockedFiles : [])
    appendFileSync(join(ensureRealDirectory(join(dir, SHARED_LOCK_DIRECTORY)), name), "");
  return { ...directory, dir: ensureRealDirectory(dir) };
}

/** Creates the writable directories that are missing, because a sandbox can only grant a path that exists. */
export function createGrants(request: GrantRequest, needs: ProgramNeeds = {}): Grants {
  const { program, cliDirectories = [], stateDirectories = [], readOnly = [], network = false } = needs;
  const cwd = realpathSync(request.cwd);
  const canEdit = request.policy === "workspace-write";
  const writable = [...(canEdit ? [cwd] : []), ...[...request.writable, ...stateDirectories].map(ensureRealDirectory)];
  // Write access to .git would let the agent run any code in gitmoot's or the user's next git command.
  const gitPaths = canEdit ? resolveRealPaths([join(cwd, ".git")]).filter((path) => !writable.includes(path)) : [];
  return {
    write: {
      scratch: ensureScratchDirectory(request.dir),
      directories: writable,
      cliDirectories: cliDirectories.map(ensureCliDirectory),
      readOnly: [...gitPaths, ...readOnly.map(ensureRealDirectory)],
    },
    read: {
      directories: resolveRealPaths([cwd, ...request.readable]),
      required: listRequiredPaths(request, cwd, program),
      hidden: resolveRealPaths([...request.hidden, ...listTokenPaths(request.env)]),
    },
    environment: request.env,
    network: canEdit || network,
  };
}
