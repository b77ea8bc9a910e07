import { eq, sql } from "drizzle-orm";
import { type Repo, repos } from "../db/schema/agents.ts";
import type { RepoLocation } from "../db/schema/locations.ts";
import { cachePreparedQuery, type Store } from "../db/store.ts";
import { findLocation, isAtAddress, isOnHost, listLocations } from "../forge/locations.ts";
import type { RepoCheckout } from "../git/checkout.ts";
import { isDefaultHost, stripPort } from "../git/hosts.ts";
import { parseRepoAddress } from "../git/remote-url.ts";
import { createUsageError, GitmootError } from "../platform/errors.ts";
import { isSameName } from "../platform/text.ts";
import { isUnregisteredRepo } from "../platform/vocabulary.ts";

const getRepoByNameQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(repos)
    .where(eq(repos.name, sql.placeholder("name")))
    .prepare(),
);

export function findRepo(store: Store, name: string): Repo | undefined {
  return getRepoByNameQuery(store).get({ name });
}

export function getRepo(store: Store, name: string): Repo {
  const repo = findRepo(store, name);
  if (!repo) throw new GitmootError(`repo ${name} is not registered`, `run gitmoot repo add ${name} in its checkout`);
  return repo;
}

export function getEnabledRepo(store: Store, name: string): Repo {
  const repo = getRepo(store, name);
  if (!repo.enabled) throw new GitmootError(`repo ${repo.name} is disabled`, `run gitmoot repo enable ${repo.name}`);
  return repo;
}

const getAllReposQuery = cachePreparedQuery((db) => db.select().from(repos).orderBy(repos.name).prepare());

export function listRepos(store: Store): Repo[] {
  return getAllReposQuery(store).all();
}

/** Whether `repo` is enabled and matches `repoFilter`, the daemon's `--repo` option. */
export function isRepoServed(repo: Repo | undefined, repoFilter: string | undefined): boolean {
  return Boolean(repo?.enabled && (!repoFilter || isSameName(repoFilter, repo.name)));
}

/** Returns the checkout for a job's `repo`, which is a registered name or an absolute path. */
export function getRepoSource(store: Store, repo: string): RepoCheckout {
  if (isUnregisteredRepo(repo)) return { name: repo, path: repo };
  const { name, path } = getRepo(store, repo);
  return { name, path, location: findLocation(store, name) };
}

/** Returns the locations of the registered repos. */
export function listRepoLocations(store: Store): RepoLocation[] {
  return listLocations(store).filter(({ name }) => findRepo(store, name));
}

/**
 * Returns the name of the repo that `text` means: a name, the current `owner/repo` of a transferred repo,
 * `host/owner/repo` or a URL. The repo need not be registered.
 */
export function resolveRepoName(store: Store, text: string): string {
  const address = parseRepoAddress(text);
  const { host, slug } = address;
  const qualifiedName = host ? `${stripPort(host)}/${slug}` : slug;
  const repo = findRepo(store, qualifiedName);
  if (repo) return repo.name;
  const names = listRepoLocations(store).flatMap((location) => (isAtAddress(location, address) ? location.name : []));
  if (names.length > 1 && !host) throw createUsageError(`${slug} is on several hosts`, `write ${names.join(" or ")}`);
  const location = findLocation(store, slug);
  const isSlugItsName = location ? isOnHost(location, host) : findRepo(store, slug) || !host || isDefaultHost(host);
  return names[0] ?? (isSlugItsName ? slug : qualifiedName);
}

export function setRepoEnabled(store: Store, name: string, enabled: boolean): Repo {
  const repo = getRepo(store, name);
  store.write(() => store.db.update(repos).set({ enabled }).where(eq(repos.name, name)).run());
  return repo;
}

/** Keeps the repo's jobs, tasks and private clone, which are reused if the repo is added again. */
export function removeRepo(store: Store, name: string): Repo {
  const repo = getRepo(store, name);
  store.write(() => store.db.delete(repos).where(eq(repos.name, name)).run());
  return repo;
}
