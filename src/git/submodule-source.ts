// Finds and fetches the commit of a submodule. The fetch uses the user's credentials, so its URL never comes from a
// `.gitmodules` that an agent or a pull request could have changed.
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { withFileLock } from "../platform/file-lock.ts";
import { computeShortHash } from "../platform/ids.ts";
import { parseConfigList } from "./checkout.ts";
import { type Clone, fetchFromCheckout, hasCommit, runGitWithOrigin } from "./clone.ts";
import { type ContentSource, summarizeGitError } from "./content-source.ts";
import { isLocalUrl } from "./remote-url.ts";
import { type GitTarget, runGit, tryGit } from "./run.ts";

export interface Submodule {
  name: string;
  path: string;
  /** The commit that the index records. */
  sha: string;
}

export interface SubmoduleSource extends ContentSource {
  url: string;
  /** `gitDir` as a clone. Its `source` is the superproject's checkout, whose credentials apply. */
  store: Clone;
}

const FETCH_ARGS = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];

const REMOTE_HEAD_REF = "refs/remotes/origin/HEAD";

export const UNTRUSTED_URL_REASON = "neither the checkout's config nor the default branch has a remote URL for it";

const isSafeRelativePath = (path: string): boolean => !isAbsolute(path) && !path.split(/[/\\]/).includes("..");

/** Returns the submodules in the index of `target`, except those that `.gitmodules` marks with `update = none`. */
export async function listSubmodules(target: GitTarget): Promise<Submodule[]> {
  const config = new Map(parseConfigList((await tryGit(target, ["config", "-z", "--blob=:.gitmodules", "-l"])).stdout));
  const namesByPath = new Map<string, string>();
  for (const [key, path] of config) {
    const name = /^submodule\.(.+)\.path$/.exec(key)?.[1];
    if (name && [name, path].every(isSafeRelativePath) && config.get(`submodule.${name}.update`) !== "none")
      namesByPath.set(path, name);
  }
  if (namesByPath.size === 0) return [];
  const pathspecs = [...namesByPath.keys()].map((path) => `:(literal)${path}`);
  const { stdout } = await tryGit(target, ["ls-files", "-z", "--stage", "--", ...pathspecs]);
  return [...`\0${stdout}`.matchAll(/\0(?:160000) (\w+) 0\t([^\0]+)/g)].flatMap(([, sha = "", path = ""]) => {
    const name = namesByPath.get(path);
    return name ? { name, path, sha } : [];
  });
}

/** Resolves `./` and `../` against the URL of the parent repo, as git does. */
export function resolveSubmoduleUrl(url: string, parentUrl: string): string {
  let [base, rest] = [parentUrl.replace(/\/+$/, ""), url];
  if (!/^\.\.?\//.test(rest)) return url;
  for (; /^\.\.?\//.test(rest); rest = rest.slice(rest.indexOf("/") + 1))
    if (rest.startsWith("../")) base = base.replace(/\/?[^/:]+$/, "");
  return `${base}${base.endsWith(":") ? "" : "/"}${rest}`;
}

async function readConfigValue(target: GitTarget | undefined, ...args: string[]): Promise<string> {
  return target ? (await tryGit(target, ["config", ...args])).stdout.trim() : "";
}

/** Returns the URL that the user's checkout has for the submodule `name`, or else the remote's default branch. */
async function findTrustedUrl(parent: ContentSource, name: string): Promise<string | undefined> {
  const key = `submodule.${name}.url`;
  const configuredUrl = await readConfigValue(parent.checkout, key);
  if (configuredUrl) return configuredUrl;
  const fetchArgs = (remote: string): string[] => [...FETCH_ARGS, "--", remote, `+HEAD:${REMOTE_HEAD_REF}`];
  const readUrl = (target?: GitTarget): Promise<string> =>
    readConfigValue(target, `--blob=${REMOTE_HEAD_REF}:.gitmodules`, key);
  let url = (await readUrl(parent.checkout)) || (await readUrl(parent));
  if (!url) {
    await withFileLock(`${parent.gitDir}.lock`, () => parent.runWithRemote(fetchArgs));
    url = await readUrl(parent);
  }
  const isRelative = /^\.\.?\//.test(url);
  // Like git, this refuses a `.gitmodules` that names a repository on this machine.
  if (!url || (isLocalUrl(url) && !isRelative)) return undefined;
  return resolveSubmoduleUrl(url, await readConfigValue(parent, "remote.origin.url"));
}

async function createStore(gitDir: string, url: string, sha: string): Promise<void> {
  const temporaryGitDir = `${gitDir}.new`;
  rmSync(temporaryGitDir, { recursive: true, force: true });
  const formatFlag = `--object-format=${sha.length === 64 ? "sha256" : "sha1"}`;
  await runGit("/", ["init", "--quiet", "--bare", "--template=", formatFlag, temporaryGitDir]);
  // Agents can read this config, so the URL is stored without credentials.
  await runGit({ gitDir: temporaryGitDir }, ["config", "remote.origin.url", url.replace(/^(https?:\/\/)[^/]*@/, "$1")]);
  renameSync(temporaryGitDir, gitDir);
}

/** Returns the source of `submodule` of `parent`, or undefined if it has no trusted URL. */
export async function openSubmoduleSource(
  clone: Clone,
  parent: ContentSource,
  { name, path, sha }: Submodule,
): Promise<SubmoduleSource | undefined> {
  const url = await findTrustedUrl(parent, name);
  if (!url) return undefined;
  const directory = join(clone.gitDir, "submodules");
  const gitDir = join(directory, computeShortHash(url, 12));
  mkdirSync(directory, { recursive: true });
  if (!existsSync(gitDir))
    await withFileLock(`${gitDir}.lock`, async () => existsSync(gitDir) || createStore(gitDir, url, sha));
  const checkout = parent.checkout && join(parent.checkout, path);
  const store = { ...clone, gitDir };
  return {
    gitDir,
    store,
    url: await readConfigValue({ gitDir }, "remote.origin.url"),
    checkout: checkout && existsSync(join(checkout, ".git")) ? checkout : undefined,
    runWithRemote: (buildArgs) => runGitWithOrigin(store, () => buildArgs("origin")),
  };
}

/** Fetches `sha` into `source`. Returns the reason if that fails. */
export function fetchSubmoduleCommit(source: SubmoduleSource, sha: string): Promise<string | undefined> {
  const { checkout, store } = source;
  // The ref keeps the commit for good: worktrees borrow these objects.
  const refspec = `+${sha}:refs/fetched/${sha}`;
  const fetches = [
    ...(checkout ? [() => fetchFromCheckout({ ...store, source: { name: checkout, path: checkout } }, [refspec])] : []),
    () => source.runWithRemote((remote) => [...FETCH_ARGS, "--", remote, refspec]),
    // Some servers refuse a request for a commit id.
    () => source.runWithRemote((remote) => [...FETCH_ARGS, "--", remote, "+refs/heads/*:refs/remotes/origin/*"]),
  ];
  return withFileLock(`${source.gitDir}.lock`, async () => {
    let errorText = "";
    for (const runFetch of fetches) {
      if (await hasCommit(store, sha)) return undefined;
      errorText = (await runFetch()).stderr || errorText;
    }
    if (await hasCommit(store, sha)) return undefined;
    return `cannot fetch commit ${sha.slice(0, 12)} from ${source.url}: ${summarizeGitError(errorText)}`;
  });
}
