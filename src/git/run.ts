import { existsSync, statfsSync } from "node:fs";
import { resolve } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { type Env, type ExecResult, execProcess } from "../platform/exec.ts";
import { getProcessScope, runOutsideProcessScope } from "../platform/process-scope.ts";
import { isSecretName, redactSecrets } from "../platform/redact.ts";
import { runWithTokenFallback } from "./credentials.ts";
import { omitTokenVariables } from "./hosts.ts";
import { GIT_OWNER_VARIABLE, getGitOwnerTag } from "./orphans.ts";

/** A work tree and its git directory. */
export interface GitRepository {
  path: string;
  gitDir: string;
}

/** A directory from which git discovers the repository, or an explicit git directory and work tree. */
export type GitTarget = string | { gitDir: string; path?: string };

export interface GitOptions {
  /** Config for this call. It is passed in the environment, which other users cannot read. */
  config?: readonly (readonly [string, string])[];
  /** Replaces the environment. */
  env?: Env;
  input?: string;
  /** Run the repo's hooks. Only for the commit of trusted code, and never with the token in `env`. */
  hooks?: boolean;
  /** Run the filters of the global config in a worktree. `config` must confine them if its files are not trusted. */
  filters?: boolean;
  /** The argv to put before git, such as a sandbox's. */
  prefix?: string[];
  timeoutMs?: number;
}

/** Set when gitmoot itself is started from a git hook; they would point git at the wrong repository. */
const REPOSITORY_VARIABLE_PATTERN = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|NAMESPACE)$/;
/** They wait for a remote, and leave no partial change when they are terminated. */
const DOWNLOAD_COMMANDS = ["fetch", "ls-remote"];
let cachedInheritedEnv: Env | undefined;

export function getInheritedEnv(): Env {
  cachedInheritedEnv ??= Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !REPOSITORY_VARIABLE_PATTERN.test(name)),
  );
  return cachedInheritedEnv;
}

let cachedEnvWithoutSecrets: Env | undefined;

/** For inspecting an agent's changes: git runs commands from a submodule's config, which the agent may have written. */
export function getOptionsWithoutSecrets(): GitOptions {
  cachedEnvWithoutSecrets ??= Object.fromEntries(
    Object.entries(getInheritedEnv()).filter(([name]) => !isSecretName(name) || name.startsWith("GIT_CONFIG")),
  );
  return { env: cachedEnvWithoutSecrets };
}

function buildGitEnv({ env = getInheritedEnv(), config = [] }: GitOptions): Env {
  const result: Env = { ...env, GIT_TERMINAL_PROMPT: "0", LANGUAGE: "C", [GIT_OWNER_VARIABLE]: getGitOwnerTag() };
  let count = Number(env.GIT_CONFIG_COUNT ?? 0);
  for (const [key, value] of config) {
    result[`GIT_CONFIG_KEY_${count}`] = key;
    result[`GIT_CONFIG_VALUE_${count}`] = value;
    result.GIT_CONFIG_COUNT = String(++count);
  }
  return result;
}

function execGit(target: GitTarget, args: readonly string[], options: GitOptions): Promise<ExecResult> {
  const configOverrides = ["core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"];
  if (!options.hooks) configOverrides.push("core.hooksPath=/dev/null");
  // Gitmoot's worktrees pass `--git-dir`: without their .git file, discovery could find a repository in $HOME.
  const targetArgs =
    typeof target === "string"
      ? ["-C", resolve(target)]
      : [`--git-dir=${target.gitDir}`, ...(target.path ? [`--work-tree=${target.path}`, "-C", target.path] : [])];
  const { input, timeoutMs = 30 * 60_000 } = options;
  const argv = [
    ...(options.prefix ?? []),
    "git",
    ...configOverrides.flatMap((setting) => ["-c", setting]),
    ...targetArgs,
    ...args,
  ];
  const scope = getProcessScope();
  const isInterruptible = options.hooks || scope?.isDisposable || DOWNLOAD_COMMANDS.includes(args[0] ?? "");
  return execProcess(argv, {
    cwd: "/",
    env: buildGitEnv(options),
    input,
    timeoutMs,
    signal: isInterruptible ? scope?.signal : undefined,
    ownsDescendants: options.hooks,
    recordPath: scope?.recordPath,
  });
}

const FILTER_CACHE_AGE_MS = 60_000;
let cachedFilterNames: { names: Promise<string[]>; readAt: number } | undefined;

/** Omits Git LFS, which runs no code from the worktree. */
async function listGlobalFilterNames(): Promise<string[]> {
  const { stdout } = await execGit("/", ["config", "--name-only", "--get-regexp", String.raw`^filter\.`], {});
  return [...new Set(stdout.match(/(?<=^filter\.).+(?=\.\w+$)/gm))].filter((name) => name !== "lfs");
}

/** A worktree's `.gitattributes` selects the filters, and one such as `python -m NAME` loads code from that worktree. */
async function disableGlobalFilters(options: GitOptions): Promise<GitOptions> {
  if (!cachedFilterNames || performance.now() - cachedFilterNames.readAt > FILTER_CACHE_AGE_MS) {
    const names = runOutsideProcessScope(listGlobalFilterNames);
    cachedFilterNames = { names, readAt: performance.now() };
    names.catch(() => (cachedFilterNames = undefined));
  }
  const overrides = (await cachedFilterNames.names).flatMap((name) =>
    ["clean", "smudge", "process", "required"].map((key) => [`filter.${name}.${key}`, ""] as const),
  );
  return { ...options, config: [...(options.config ?? []), ...overrides] };
}

/**
 * Runs git with hooks, fsmonitor and background maintenance disabled. Does not throw on a non-zero exit code. Git may
 * use the GitHub token only if `options` has no `env`, `hooks` or `prefix`: those mark a call that runs others' code.
 */
export async function tryGit(
  target: GitTarget,
  args: readonly string[],
  requestedOptions: GitOptions = {},
): Promise<ExecResult> {
  const isWorktree = typeof target !== "string" && target.path !== undefined;
  const runsFilters = !isWorktree || requestedOptions.filters || requestedOptions.hooks;
  const options = runsFilters ? requestedOptions : await disableGlobalFilters(requestedOptions);
  if (options.env || options.hooks || options.prefix) return execGit(target, args, options);
  // A filter in a worktree's own config inherits the environment. A partial clone gets the token from the fallback.
  const baseEnv = isWorktree ? omitTokenVariables(getInheritedEnv()) : getInheritedEnv();
  const repositoryPath = typeof target === "string" ? resolve(target) : target.gitDir;
  return runWithTokenFallback(repositoryPath, args[0] ?? "", ({ config, env }) =>
    execGit(target, args, {
      ...options,
      config: [...(options.config ?? []), ...config],
      env: { ...baseEnv, ...env },
    }),
  );
}

/** Git reports a full disk with several messages, or with none, so this also checks the free space. */
export function isDiskFull(target: GitTarget, stderr: string): boolean {
  if (/^(fatal|error): .*(No space left|Out of diskspace|quota exceeded)/m.test(stderr)) return true;
  if (typeof target === "string" || !existsSync(target.gitDir)) return false;
  const { blocks, bavail, bsize } = statfsSync(target.gitDir);
  // Some file systems report no size at all.
  return blocks > 0 && bavail * bsize < 1 << 20;
}

/** The engine defers and retries a job whose error has the code ENOSPC. */
export function createDiskFullError(message: string): GitmootError {
  return Object.assign(new GitmootError(message, "free some disk space"), { code: "ENOSPC" });
}

/** Returns git's stdout without the trailing newline. On a non-zero exit code, throws with git's error output. */
export async function runGit(target: GitTarget, args: readonly string[], options?: GitOptions): Promise<string> {
  const { code, stdout, stderr } = await tryGit(target, args, options);
  if (code === 0) return stdout.replace(/\n$/, "");
  const message = `git ${args[0]} failed: ${redactSecrets((stderr || stdout).trim().slice(-2000)) || `exit code ${code}, no output`}`;
  // A hook's output is arbitrary, so it is not checked for disk-full messages.
  throw !options?.hooks && isDiskFull(target, stderr) ? createDiskFullError(message) : new GitmootError(message);
}
