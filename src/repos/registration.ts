// Decides which repo a checkout contains, and registers it.
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { eq } from "drizzle-orm";
import { type Repo, repos } from "../db/schema/agents.ts";
import type { RepoLocation } from "../db/schema/locations.ts";
import type { Store } from "../db/store.ts";
import { ForgeError } from "../forge/errors.ts";
import type { ForgeContext } from "../forge/forge.ts";
import {
  ensureLocation,
  findLocation,
  getLocationHost,
  isAtAddress,
  isOnHost,
  listLocations,
  saveLocation,
  updateLocation,
} from "../forge/locations.ts";
import {
  findCheckout,
  findRepoRemote,
  formatRemoteMismatch,
  listLinkedWorktrees,
  readRemoteUrls,
} from "../git/checkout.ts";
import { stripPort } from "../git/hosts.ts";
import { isLocalUrl, parseRepoAddress, parseRepoUrl, type RepoAddress, resolveUrlHost } from "../git/remote-url.ts";
import { GitmootError } from "../platform/errors.ts";
import { computeShortHash } from "../platform/ids.ts";
import { isSameName } from "../platform/text.ts";
import {
  findRepo,
  getRepo,
  getRepoSource,
  listRepoLocations,
  listRepos,
  resolveRepoName,
  setRepoEnabled,
} from "./registry.ts";

/** The repo that a checkout contains. `address` is undefined if the checkout's remote names no repo. */
interface Identity {
  name: string;
  address: RepoAddress | undefined;
}

async function resolveUrlAddress(dir: string, url = ""): Promise<RepoAddress | undefined> {
  const slug = parseRepoUrl(url);
  return slug ? { host: await resolveUrlHost(dir, url), slug } : undefined;
}

/** Registering and local jobs work without the forge, so a failed request only leaves the location as it is. */
async function tryRefreshLocation(ctx: ForgeContext, name: string): Promise<void> {
  await ctx.forge.refreshLocation(name).catch((error) => {
    if (!(error instanceof ForgeError)) throw error;
  });
}

/** Like `findRepoRemote`, but asks the forge whether the repo has moved before it reports a different repo. */
export async function followRepoRemote(
  ctx: ForgeContext,
  name: string,
  path = getRepo(ctx, name).path,
): ReturnType<typeof findRepoRemote> {
  await ensureLocation(ctx, name);
  const remote = await findRepoRemote({ ...getRepoSource(ctx, name), path });
  if (!remote.problem) return remote;
  await tryRefreshLocation(ctx, name);
  return findRepoRemote({ ...getRepoSource(ctx, name), path });
}

/** Throws if the checkout of the repo `name` now contains a different repo. */
export async function requireRepoCheckout(ctx: ForgeContext, name: string): Promise<void> {
  const { problem } = await followRepoRemote(ctx, name);
  if (problem) throw new GitmootError(problem, `run gitmoot repo add in a checkout of ${name}`);
}

function hadAddress(location: RepoLocation, { host, slug }: RepoAddress): boolean {
  return isOnHost(location, host) && location.formerSlugs.some((formerSlug) => isSameName(formerSlug, slug));
}

function findRegisteredName(store: Store, address: RepoAddress): string | undefined {
  const matches = listRepoLocations(store).filter((location) => isAtAddress(location, address));
  return (matches.find(({ name }) => isSameName(name, address.slug)) ?? matches[0])?.name;
}

/** Returns the registered repo that has moved to or from `address`. A transfer keeps the last part of a slug. */
async function findMovedRepo(ctx: ForgeContext, address: RepoAddress): Promise<string | undefined> {
  for (const { name } of listRepos(ctx)) await ensureLocation(ctx, name);
  const mayHaveMoved = (location: RepoLocation): boolean =>
    isOnHost(location, address.host) && isSameName(basename(location.slug ?? ""), basename(address.slug));
  const candidates = listRepoLocations(ctx).filter((other) => mayHaveMoved(other) || hadAddress(other, address));
  await Promise.all(candidates.map(({ name }) => tryRefreshLocation(ctx, name)));
  return findRegisteredName(ctx, address) ?? listRepoLocations(ctx).find((other) => hadAddress(other, address))?.name;
}

/** A new repo is `owner/repo` unless another repo has that name. A removed repo keeps its name, for its jobs. */
function chooseHostedName(store: Store, address: RepoAddress): string {
  const removed = listLocations(store).find((location) => isAtAddress(location, address));
  if (removed) return removed.name;
  const qualifiedName = `${stripPort(getLocationHost({ host: address.host ?? null }))}/${address.slug}`;
  const freeName = [address.slug, qualifiedName].find((name) => !findLocation(store, name));
  return freeName ?? `${qualifiedName}-${computeShortHash(String(listLocations(store).length), 6)}`;
}

/** A repo on no forge is `local/DIRECTORY`. It takes over that name from a checkout that no longer exists. */
function chooseLocalName(store: Store, path: string): string {
  const name = `local/${basename(path)
    .replace(/[^\w-]/g, "-")
    .slice(0, 80)}`;
  const isTaken = findLocation(store, name)?.slug || existsSync(findRepo(store, name)?.path ?? "");
  return isTaken ? `${name}-${computeShortHash(path, 6)}` : name;
}

async function resolveAddressName(ctx: ForgeContext, address: RepoAddress): Promise<string> {
  await ensureLocation(ctx, address.slug);
  return findRegisteredName(ctx, address) ?? (await findMovedRepo(ctx, address)) ?? chooseHostedName(ctx, address);
}

async function requireCheckout(dir: string, next: string): Promise<string> {
  const path = await findCheckout(dir);
  if (!path) throw new GitmootError(`${resolve(dir)} is not in a git checkout`, next);
  return path;
}

/** Identifies the checkout at `dir` by its origin, or else as the repo that is registered at it or at a linked worktree. */
async function identifyCheckout(ctx: ForgeContext, dir: string): Promise<Identity> {
  const address = await resolveUrlAddress(dir, (await readRemoteUrls(dir)).get("origin"));
  if (address) await ensureLocation(ctx, address.slug);
  const registeredName = address && findRegisteredName(ctx, address);
  if (registeredName) return { name: registeredName, address };
  const path = await requireCheckout(dir, "pass --repo owner/repo");
  const reposAtPath = listRepos(ctx).filter((repo) => repo.path === path);
  const linkedPaths = reposAtPath.length > 0 ? [path] : await listLinkedWorktrees(path);
  for (const { name } of listRepos(ctx).filter((repo) => linkedPaths.includes(repo.path))) {
    if (!(await followRepoRemote(ctx, name)).problem) return { name, address };
  }
  return { name: address ? await resolveAddressName(ctx, address) : chooseLocalName(ctx, path), address };
}

/** Identifies the checkout at `path` as the repo that `text` names. Throws if no remote of the checkout does. */
async function identifyNamedCheckout(ctx: ForgeContext, path: string, text: string): Promise<Identity> {
  const name = resolveRepoName(ctx, text);
  const { url: registeredUrl } = findRepo(ctx, name) ? await followRepoRemote(ctx, name, path) : { url: undefined };
  if (registeredUrl) return { name, address: await resolveUrlAddress(path, registeredUrl) };
  const requested = parseRepoAddress(text);
  // A URL that was passed may have an SSH alias for its host.
  const host = (await resolveUrlAddress(path, text))?.host ?? requested.host;
  const checkout = { name, path, location: { host, slug: requested.slug } };
  const { url } = await findRepoRemote(checkout);
  const address = url && isLocalUrl(url) ? requested : await resolveUrlAddress(path, url);
  if (address) return { name: await resolveAddressName(ctx, address), address };
  const identity = await identifyCheckout(ctx, path);
  if (isSameName(identity.name, name) && !identity.address && !findLocation(ctx, name)?.slug) return identity;
  const problem = formatRemoteMismatch(await readRemoteUrls(path), checkout);
  throw new GitmootError(problem, `pass --path with a checkout of ${name}`);
}

/** Returns the name that the repo in `dir` has, or would get if it were registered. */
export async function resolveRepoAtDirectory(ctx: ForgeContext, dir: string): Promise<string> {
  return (await identifyCheckout(ctx, dir)).name;
}

/** Returns the name of the repo that a command's argument means. Without one, it is that of the working directory. */
export async function resolveRepoArgument(ctx: ForgeContext, text: string | undefined): Promise<string> {
  return text ? resolveRepoName(ctx, text) : resolveRepoAtDirectory(ctx, ".");
}

/** Returns the checkout that contains `dir`, if it is a second worktree or clone of `repo`. */
export async function findOtherCheckout(ctx: ForgeContext, repo: Repo, dir: string): Promise<string | undefined> {
  const path = resolve(dir) === repo.path ? undefined : await findCheckout(dir);
  if (!path || path === repo.path) return undefined;
  return isSameName(await resolveRepoAtDirectory(ctx, path), repo.name) ? path : undefined;
}

/** Whether `dir` is in a checkout of the repo that `text` names. */
export async function isCheckoutOfRepo(ctx: ForgeContext, text: string, dir: string): Promise<boolean> {
  const path = await findCheckout(dir);
  if (!path) return false;
  return identifyNamedCheckout(ctx, path, text).then(
    () => true,
    (error) => (error instanceof GitmootError ? false : Promise.reject(error)),
  );
}

function storeRegistration(store: Store, { name, address }: Identity, path: string): Repo {
  store.write(() => {
    const location = findLocation(store, name);
    if (!location || (address && !location.slug)) {
      saveLocation(store, { name, host: address?.host ?? null, slug: address?.slug ?? null });
    } else if (address && isAtAddress(location, address)) {
      // The user confirms that the repo at this address is the one to serve, so its id is read again.
      updateLocation(store, name, { forgeId: null });
    }
    store.db.insert(repos).values({ name, path, registeredAt: Date.now() }).onConflictDoNothing().run();
    store.db.update(repos).set({ path, enabled: true }).where(eq(repos.name, name)).run();
  });
  return getRepo(store, name);
}

/**
 * Registers the checkout at `dir`, by default the working directory, and enables the repo. A repo that is already
 * registered keeps its checkout, unless `dir` is set or that checkout no longer exists or contains another repo.
 */
export async function registerRepo(ctx: ForgeContext, repoArgument: string | undefined, dir?: string): Promise<Repo> {
  const identity = repoArgument ? undefined : await identifyCheckout(ctx, dir ?? ".");
  const name = identity?.name ?? resolveRepoName(ctx, repoArgument ?? "");
  const existing = dir === undefined ? findRepo(ctx, name) : undefined;
  if (existing && (await findCheckout(existing.path)) && !(await followRepoRemote(ctx, name)).problem)
    return setRepoEnabled(ctx, name, true);
  const path = await requireCheckout(dir ?? ".", `pass --path with a checkout of ${name}`);
  return storeRegistration(ctx, identity ?? (await identifyNamedCheckout(ctx, path, repoArgument ?? "")), path);
}
