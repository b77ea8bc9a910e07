// Read-only queries of the user's checkout.

import { GitmootError } from "../platform/errors.ts";
import { isSameName } from "../platform/text.ts";
import { isUnregisteredRepo } from "../platform/vocabulary.ts";
import { getDefaultHost, isSameForge } from "./hosts.ts";
import { parseRepoUrl, parseUrlHost, resolveUrlHost } from "./remote-url.ts";
import { tryGit } from "./run.ts";

export interface CheckoutHead {
  sha: string;
  /** Null when detached. */
  branch: string | null;
}

/** Returns the top-level directory, with symlinks resolved, of the checkout that contains `dir`. */
export async function findCheckout(dir: string): Promise<string | undefined> {
  const { code, stdout } = await tryGit(dir, ["rev-parse", "--show-toplevel"]);
  return code === 0 ? stdout.replace(/\n$/, "") : undefined;
}

/** Returns the directories of `checkout` and of every worktree that is linked to it. */
export async function listLinkedWorktrees(checkout: string): Promise<string[]> {
  const { stdout } = await tryGit(checkout, ["worktree", "list", "--porcelain"]);
  return [checkout, ...(stdout.match(/(?<=^worktree ).+$/gm) ?? [])];
}

export async function readCheckoutHead(checkout: string): Promise<CheckoutHead> {
  const { code, stdout, stderr } = await tryGit(checkout, ["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]);
  if (code !== 0 && /bad revision|unknown revision/.test(stderr)) {
    throw new GitmootError(`${checkout} has no commit yet`, "commit something first");
  }
  if (code !== 0) {
    const next = "if it has moved, run gitmoot repo add in its new directory";
    throw new GitmootError(`cannot read the checkout ${checkout}: ${stderr.trim()}`, next);
  }
  const [sha = "", ref = ""] = stdout.split("\n");
  return { sha, branch: ref.startsWith("refs/heads/") ? ref.slice("refs/heads/".length) : null };
}

export type ConfigEntry = readonly [key: string, value: string];

export function parseConfigList(output: string): ConfigEntry[] {
  return output
    .split("\0")
    .filter(Boolean)
    .map((entry) => {
      const separatorIndex = entry.indexOf("\n");
      return separatorIndex < 0 ? [entry, "true"] : [entry.slice(0, separatorIndex), entry.slice(separatorIndex + 1)];
    });
}

/** Remote URLs by name, as written in the config: before any `insteadOf`. */
export async function readRemoteUrls(dir: string): Promise<Map<string, string>> {
  const { stdout } = await tryGit(dir, ["config", "-z", "--get-regexp", String.raw`^remote\..*\.url$`]);
  // Of several URLs for one remote, git fetches from the first.
  const entries = parseConfigList(stdout).toReversed();
  return new Map(entries.map(([key, url]) => [key.slice("remote.".length, -".url".length), url]));
}

/** A repo's name (or an unregistered one's path), and the user's checkout of it. */
export interface RepoCheckout {
  name: string;
  path: string;
  /**
   * Where it is hosted; by default at `name`. An undefined `host` matches any, and null is the default host. `slug` is
   * null for a repo that is on no forge.
   */
  location?: { host?: string | null; slug: string | null; formerSlugs?: string[] };
}

export interface RepoRemote {
  remote: string;
  /** Undefined if the checkout has no remote for the repo. */
  url?: string;
  /** Set if the checkout now contains a different repo. */
  problem?: string;
}

/** Whether `url`, a remote of the repository at `path`, names the repo. */
export async function isRepoUrl(
  { name, path, location = { slug: name } }: RepoCheckout,
  url: string,
): Promise<boolean> {
  const urlSlug = parseRepoUrl(url);
  if (!urlSlug || ![location.slug, ...(location.formerSlugs ?? [])].some((slug) => isSameName(slug, urlSlug)))
    return false;
  if (location.host === undefined) return true;
  const host = location.host ?? getDefaultHost();
  return isSameForge(host, parseUrlHost(url) ?? "") || isSameForge(host, (await resolveUrlHost(path, url)) ?? "");
}

/** Names the hosts only if they are what differs. */
export function formatRemoteMismatch(remotes: Map<string, string>, { name, path, location }: RepoCheckout): string {
  const expectedSlug = location?.slug ?? name;
  const urls = [...remotes.values()].filter((url) => parseRepoUrl(url));
  const isHostMismatch = urls.some((url) => isSameName(parseRepoUrl(url), expectedSlug));
  const formatAddress = (host?: string, slug?: string): string => (isHostMismatch ? `${host}/${slug}` : `${slug}`);
  const found = urls.map((url) => formatAddress(parseUrlHost(url), parseRepoUrl(url))).join(", ");
  const expected = formatAddress(location?.host ?? getDefaultHost(), expectedSlug);
  return `no remote of ${path} names ${expected}${found && ` (found ${found})`}`;
}

/**
 * Returns the checkout's remote for the repo, preferring origin. An origin whose URL names no repo, such as a local
 * path, matches any repo. A registered repo that never had a remote uses the checkout itself.
 */
export async function findRepoRemote(checkout: RepoCheckout): Promise<RepoRemote> {
  const remotes = await readRemoteUrls(checkout.path);
  const origin = remotes.get("origin");
  if (isUnregisteredRepo(checkout.name)) return { remote: "origin", url: origin };
  if (checkout.location?.slug === null) return { remote: "origin", url: origin ?? checkout.path };
  for (const remote of new Set(["origin", ...remotes.keys()])) {
    const url = remotes.get(remote);
    if (url && (await isRepoUrl(checkout, url))) return { remote, url };
  }
  if (!parseRepoUrl(origin ?? "")) return { remote: "origin", url: origin };
  return { remote: "origin", problem: formatRemoteMismatch(remotes, checkout) };
}
