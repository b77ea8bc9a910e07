// The private bare clone of a repo, which stores the objects of all of gitmoot's worktrees, and every fetched commit.

import { existsSync, renameSync, rmSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import type { Env, ExecResult } from "../platform/exec.ts";
import { withFileLock } from "../platform/file-lock.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";
import { computeShortHash } from "../platform/ids.ts";
import { redactSecrets } from "../platform/redact.ts";
import { isUnregisteredRepo } from "../platform/vocabulary.ts";
import {
  type ConfigEntry,
  findRepoRemote,
  isRepoUrl,
  parseConfigList,
  type RepoCheckout,
  type RepoRemote,
  readRemoteUrls,
} from "./checkout.ts";
import { isLocalUrl, parseRepoUrl } from "./remote-url.ts";
import { getInheritedEnv, runGit, tryGit } from "./run.ts";

export type CloneSource = RepoCheckout;

export interface Clone {
  source: CloneSource;
  /** Contains `git/`, and the worktrees under `trees/`. */
  dir: string;
  gitDir: string;
}

export function getClonesDirectory(home: Home): string {
  return join(home.dir, "clones");
}

/** Returns the clone's paths, whether or not it exists yet. */
export function locateClone(home: Home, source: CloneSource): Clone {
  const key = isUnregisteredRepo(source.name) ? source.name : source.name.toLowerCase();
  const dir = join(
    getClonesDirectory(home),
    `${basename(key)
      .replace(/[^\w-]/g, "_")
      .slice(0, 30)}-${computeShortHash(key, 8)}`,
  );
  return { source, dir, gitDir: join(dir, "git") };
}

/** Serializes fetches, because git's own locks fail instead of waiting. Not re-entrant. */
export function withCloneLock<T>(clone: Clone, operation: () => Promise<T>): Promise<T> {
  return withFileLock(join(clone.dir, "lock"), operation);
}

/**
 * Checkout and identity settings. They are copied into the clone's config, since agents' git commands need them
 * too.
 */
const SHARED_CONFIG_PATTERN = /^(user\.(name|email)|core\.(autocrlf|eol)|filter\.lfs\.\w+)$/;
const COMMIT_CONFIG_PATTERN = /^(user\.|author\.|committer\.|gpg\.|commit\.gpgsign$|core\.hookspath$|filter\.)/;
const TRANSPORT_CONFIG_PATTERN =
  /^(url\.|credential\.|http\.|ssh\.|lfs\.|protocol\.|core\.(sshcommand|askpass|gitproxy)$)/;

/** Returns the config entries that apply only inside `checkout`: its local config, and conditional includes. */
async function readCheckoutConfig(checkout: string): Promise<ConfigEntry[]> {
  const listConfig = async (dir: string): Promise<ConfigEntry[]> =>
    parseConfigList((await tryGit(dir, ["config", "-z", "--list"])).stdout);
  const [checkoutEntries, globalEntries] = await Promise.all([listConfig(checkout), listConfig("/")]);
  return checkoutEntries.filter(([key, value]) => {
    const duplicateIndex = globalEntries.findIndex((other) => other[0] === key && other[1] === value);
    return duplicateIndex < 0 || globalEntries.splice(duplicateIndex, 1).length === 0;
  });
}

/**
 * Returns the checkout's identity, signing and hook settings, as `config` for a commit. They contain no
 * credentials.
 */
export async function readCommitConfig({ source }: Clone): Promise<ConfigEntry[]> {
  return (await readCheckoutConfig(source.path)).filter(([key]) => COMMIT_CONFIG_PATTERN.test(key));
}

async function resolveOrigin({ source }: Clone): Promise<RepoRemote> {
  const origin = await findRepoRemote(source);
  const { url } = origin;
  return url && isLocalUrl(url) && !url.startsWith("file://") ? { ...origin, url: resolve(source.path, url) } : origin;
}

/** After a transfer, the URL that was stored at clone time may belong to another repo that has taken the name. */
async function requireCurrentCloneUrl({ source, gitDir }: Clone): Promise<void> {
  const slug = source.location?.slug;
  const url = slug && (await readRemoteUrls(gitDir)).get("origin");
  if (!url || !parseRepoUrl(url) || (await isRepoUrl({ ...source, path: gitDir }, url))) return;
  throw new GitmootError(`${source.name} has moved to ${slug}`, `run git remote set-url origin URL in ${source.path}`);
}

async function createClone(clone: Clone): Promise<void> {
  const temporaryClone = { gitDir: `${clone.gitDir}.new` };
  rmSync(temporaryClone.gitDir, { recursive: true, force: true });
  const [settings, { url, problem }] = await Promise.all([readCheckoutConfig(clone.source.path), resolveOrigin(clone)]);
  if (problem) throw new GitmootError(problem, `run gitmoot repo add in a checkout of ${clone.source.name}`);
  const configFlags = settings
    .filter(([key]) => SHARED_CONFIG_PATTERN.test(key))
    .map(([key, value]) => `--config=${key}=${value}`);
  const cloneArgs = [
    "clone",
    "--quiet",
    "--bare",
    "--template=",
    ...configFlags,
    "--",
    clone.source.path,
    temporaryClone.gitDir,
  ];
  // Worktrees take their tags from the clone's `packed-refs`, which the reftable format does not have.
  await runGit("/", cloneArgs, { env: { ...getInheritedEnv(), GIT_DEFAULT_REF_FORMAT: "files" } });
  // Agents can read the clone's config, so the URL is stored without credentials.
  if (url) await runGit(temporaryClone, ["config", "remote.origin.url", url.replace(/^(https?:\/\/)[^/]*@/, "$1")]);
  else await runGit(temporaryClone, ["config", "--remove-section", "remote.origin"]);
  // If the checkout is a partial clone, this clone must be able to fetch the missing objects from origin.
  const filter = settings.find(([key]) => /^remote\..+\.partialclonefilter$/.test(key))?.[1];
  if (url && filter) {
    await runGit(temporaryClone, ["config", "remote.origin.promisor", "true"]);
    await runGit(temporaryClone, ["config", "remote.origin.partialclonefilter", filter]);
  }
  renameSync(temporaryClone.gitDir, clone.gitDir);
}

export async function openClone(home: Home, source: CloneSource): Promise<Clone> {
  const clone = locateClone(home, source);
  if (existsSync(clone.gitDir)) return clone;
  if (!existsSync(source.path)) {
    throw new GitmootError(
      `checkout directory ${source.path} of ${source.name} does not exist`,
      "run gitmoot repo add from a checkout of the repo",
    );
  }
  ensureStateDirectory(home, "clones", basename(clone.dir), "trees");
  await withCloneLock(clone, async () => existsSync(clone.gitDir) || createClone(clone));
  return clone;
}

/**
 * Runs a git command against the repo's remote, with the checkout's current URL and credentials, which are never
 * written to disk. `buildArgs` receives the remote's name. If the checkout is missing or contains a different repo,
 * the URL stored at clone time is used.
 */
export async function runGitWithOrigin(
  clone: Clone,
  buildArgs: (remote: string) => string[],
  input?: string,
): Promise<ExecResult> {
  const [settings, { remote, url }] = await Promise.all([readCheckoutConfig(clone.source.path), resolveOrigin(clone)]);
  const config = settings.filter(([key]) => TRANSPORT_CONFIG_PATTERN.test(key));
  // Use a separate remote name: with a second URL on origin, git would push to both.
  if (url) config.push(["remote.checkout.url", url]);
  else await requireCurrentCloneUrl(clone);
  // Git passes no config to a local receiver, so the checkout's hooks would run with gitmoot's token.
  if (url === clone.source.path)
    config.push(["remote.checkout.receivepack", "git -c core.hooksPath=/dev/null receive-pack"]);
  for (const [key, value] of settings)
    if (key === `remote.${remote}.pushurl`) config.push(["remote.checkout.pushurl", value]);
  const result = await tryGit(clone, buildArgs(url ? "checkout" : "origin"), { config, input, timeoutMs: 10 * 60_000 });
  return { ...result, stderr: redactSecrets(result.stderr) };
}

/** Whether the repo has no remote, so that branches are pushed to the checkout itself. */
export async function isCheckoutOrigin(clone: Clone): Promise<boolean> {
  return (await resolveOrigin(clone)).url === clone.source.path;
}

const FETCH_ARGS = [
  "fetch",
  "--quiet",
  "--no-tags",
  "--no-write-fetch-head",
  "--no-recurse-submodules",
  "--update-shallow",
];

export function fetchFromOrigin(clone: Clone, refspecs: string[], flags: string[] = []): Promise<ExecResult> {
  return runGitWithOrigin(clone, (remote) => [...FETCH_ARGS, ...flags, "--", remote, ...refspecs]);
}

export function fetchFromCheckout(clone: Clone, refspecs: string[], env?: Env): Promise<ExecResult> {
  return tryGit(clone, [...FETCH_ARGS, "--stdin", "--", clone.source.path], { env, input: `${refspecs.join("\n")}\n` });
}

/** Whether the clone has `sha` and its history. A shallow fetch in a worktree stores commits without their parents. */
export async function hasCommit(clone: Clone, sha: string): Promise<boolean> {
  const env = { ...getInheritedEnv(), GIT_NO_LAZY_FETCH: "1" };
  const knownHistory = ["--single-worktree", "--not", "--all", "--not"];
  const args = ["rev-list", "--quiet", ...knownHistory, "--end-of-options", `${sha}^{commit}`, "--"];
  return (await tryGit(clone, args, { env })).code === 0;
}

/** Fetches `sha` into the clone if it is missing: from the checkout, else from the PR's ref, else from origin. */
export async function ensureCommit(clone: Clone, sha: string, pr = 0): Promise<void> {
  if (await hasCommit(clone, sha)) return;
  await withCloneLock(clone, async () => {
    // A checkout that is a partial clone must lazily fetch some of the requested objects.
    const env = { ...getInheritedEnv(), GIT_NO_LAZY_FETCH: "0" };
    // Each fetch updates a ref. Otherwise the next fetch would not advertise these objects, and would transfer them
    // again.
    const fetches = [
      () => fetchFromCheckout(clone, [`+${sha}:refs/fetched/checkout`], env),
      ...(pr ? [() => fetchFromOrigin(clone, [`+refs/pull/${pr}/head:refs/pull/${pr}/head`])] : []),
      () => fetchFromOrigin(clone, [`+${sha}:refs/fetched/origin`]),
    ];
    let lastStderr = "";
    for (const runFetch of fetches) {
      if (await hasCommit(clone, sha)) return;
      lastStderr = (await runFetch()).stderr.trim();
    }
    if (await hasCommit(clone, sha)) return;
    const next = `check that git fetch works in ${clone.source.path}`;
    throw new GitmootError(`cannot fetch commit ${sha.slice(0, 12)} of ${clone.source.name}: ${lastStderr}`, next);
  });
}
