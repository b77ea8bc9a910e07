// Routes a request for a repo to its host's API, under the repo's current slug. A repo is followed by its id.
import { isDeepStrictEqual } from "node:util";
import { eq } from "drizzle-orm";
import { repos } from "../../db/schema/agents.ts";
import type { Feed } from "../../db/schema/forge.ts";
import type { RepoLocation } from "../../db/schema/locations.ts";
import { findToken, isKnownGitHubHost } from "../../git/hosts.ts";
import { isSameName } from "../../platform/text.ts";
import { ForgeError, isRefusal } from "../errors.ts";
import type { Comment, FeedPoll } from "../forge.ts";
import { ensureLocation, findLocation, getLocationHost, isAtAddress, updateLocation } from "../locations.ts";
import { createGitHubApi, type GitHubApi } from "./api.ts";
import { fetchResource, takeRepoRedirect } from "./client.ts";
import { type BaseContext, type GitHubContext, getHostContext } from "./context.ts";
import type { Schemas } from "./convert.ts";
import { waitForPollSlot } from "./poll-budget.ts";

interface Route {
  ctx: GitHubContext;
  api: GitHubApi;
  slug: string;
  /** Undefined for a repo that is not registered, such as that of a CI event before its setup. */
  location: RepoLocation | undefined;
}

type Repository = Schemas["full-repository"];

const apisByContext = new WeakMap<GitHubContext, GitHubApi>();
/** The identity check of each repo, by name. It runs once in a process, and again after a redirect. */
const identityChecks = new Map<string, Promise<void>>();

function isRegistered(base: BaseContext, name: string): boolean {
  return base.db.select().from(repos).where(eq(repos.name, name)).get() !== undefined;
}

/** Returns the reason why `name` has no pull requests that gitmoot can reach, if there is one. */
export async function findSupportError(base: BaseContext, name: string): Promise<ForgeError | undefined> {
  const location = await ensureLocation(base, name);
  const createError = (cause: string, next: string): ForgeError => new ForgeError("refused", 0, cause, next);
  if (!location && isRegistered(base, name)) {
    const cause = `the host of ${name} is unknown, because its checkout is missing or has no remote`;
    return createError(cause, `run gitmoot repo add ${name} in its checkout`);
  }
  if (location?.slug === null) {
    const next = "add one with git remote add origin URL, then run gitmoot repo add";
    return createError(`${name} has no remote on GitHub, so it has no pull requests`, next);
  }
  const host = getLocationHost(location, name);
  if (location?.forgeId || isKnownGitHubHost(host) || (await findToken(host))) return undefined;
  const cause = `${name} is on ${host}, and gitmoot works with pull requests only on GitHub`;
  return createError(cause, `if that host runs GitHub Enterprise, run gh auth login --hostname ${host}`);
}

function getHostApi(ctx: GitHubContext): GitHubApi {
  return apisByContext.getOrInsertComputed(ctx, createGitHubApi);
}

async function resolveRoute(base: BaseContext, name: string): Promise<Route> {
  const error = await findSupportError(base, name);
  if (error) throw error;
  const location = findLocation(base, name);
  const ctx = getHostContext(base, getLocationHost(location, name));
  return { ctx, api: getHostApi(ctx), slug: location?.slug ?? name, location };
}

/** Returns the repo that has the stored id. GitHub stops redirecting a former slug once another repo takes it. */
async function fetchRepository({ ctx, slug }: Route, { name, forgeId }: RepoLocation): Promise<Repository> {
  const repository = await fetchResource<Repository>(ctx, `/repos/${slug}`);
  if (!forgeId || String(repository.id) === forgeId) return repository;
  try {
    return await fetchResource<Repository>(ctx, `/repositories/${forgeId}`);
  } catch (error) {
    if (!isRefusal(error, 404)) throw error;
    const cause = `${slug} is no longer the repo that was registered as ${name}, which is deleted or inaccessible`;
    throw new ForgeError("refused", 0, cause, "to use the new repo, run gitmoot repo add in its checkout");
  }
}

async function isSlugOfRepo(ctx: GitHubContext, slug: string, id: Repository["id"]): Promise<boolean> {
  try {
    return (await fetchResource<Repository>(ctx, `/repos/${slug}`)).id === id;
  } catch (error) {
    if (isRefusal(error, 404)) return false;
    throw error;
  } finally {
    takeRepoRedirect(ctx, slug);
  }
}

async function storeIdentity(route: Route, location: RepoLocation): Promise<void> {
  // A daemon checks every repo at its first poll, so the check counts as a poll.
  await waitForPollSlot(route.ctx);
  const { id, full_name: slug } = await fetchRepository(route, location);
  const formerSlugs: string[] = [];
  for (const candidate of [...location.formerSlugs, route.slug]) {
    if (!isSameName(candidate, slug) && (await isSlugOfRepo(route.ctx, candidate, id))) formerSlugs.push(candidate);
  }
  // GitHub ignores case, so the spelling that the user registered is kept.
  const changes = { forgeId: String(id), slug: isSameName(slug, route.slug) ? route.slug : slug, formerSlugs };
  if (!isDeepStrictEqual({ ...location, ...changes }, location)) updateLocation(route.ctx, location.name, changes);
}

/** Stores the repo's id and current slug, and returns the route to that slug. `force` repeats an earlier check. */
async function checkIdentity(base: BaseContext, route: Route, force: boolean): Promise<Route> {
  const { location } = route;
  if (!location) return route;
  const key = `${base.home.dir} ${location.name} ${location.forgeId}`;
  if (force) identityChecks.delete(key);
  try {
    await identityChecks.getOrInsertComputed(key, () => storeIdentity(route, location));
  } catch (error) {
    identityChecks.delete(key);
    throw error;
  }
  const checkedRoute = await resolveRoute(base, location.name);
  if (!location.forgeId) {
    identityChecks.delete(key);
    identityChecks.set(`${base.home.dir} ${location.name} ${checkedRoute.location?.forgeId}`, Promise.resolve());
  }
  return checkedRoute;
}

export async function refreshLocation(base: BaseContext, name: string): Promise<void> {
  await checkIdentity(base, await resolveRoute(base, name), true);
}

/** Without `shouldCheckIdentity`, the identity is checked only after a redirect. */
export async function routeRequest(base: BaseContext, name: string, shouldCheckIdentity: boolean): Promise<Route> {
  const route = await resolveRoute(base, name);
  const wasRedirected = takeRepoRedirect(route.ctx, route.slug);
  return wasRedirected || (route.location?.forgeId && shouldCheckIdentity)
    ? checkIdentity(base, route, wasRedirected)
    : route;
}

/** A repo that was registered again under its new slug must not have its comments handled under both names. */
function requireSingleName(base: BaseContext, { location, slug }: Route): void {
  if (!location || isSameName(location.name, slug) || location.formerSlugs.length === 0) return;
  const duplicate = findLocation(base, slug);
  if (!duplicate || !isAtAddress(duplicate, { host: getLocationHost(location), slug })) return;
  if (!isRegistered(base, slug)) return;
  const cause = `${location.name} has moved to ${slug}, which is registered too`;
  throw new ForgeError("refused", 0, cause, `run gitmoot repo remove ${location.name}`);
}

export async function pollRepoComments(
  base: BaseContext,
  feed: Feed,
  onComments: (comments: Comment[]) => Promise<void>,
): Promise<FeedPoll> {
  const route = await routeRequest(base, feed.repo, false);
  requireSingleName(base, route);
  const routedFeed = { ...feed, repo: route.slug };
  let hasMoved = false;
  const poll = await route.api.pollComments(routedFeed, async (comments) => {
    // If the slug is outdated, these may be the comments of another repo that has taken it.
    hasMoved ||= !isSameName((await checkIdentity(base, route, false)).slug, route.slug);
    if (!hasMoved) await onComments(comments);
  });
  if (hasMoved) return pollRepoComments(base, feed, onComments);
  return { ...poll, feed: poll.feed === routedFeed ? feed : { ...poll.feed, repo: feed.repo } };
}
