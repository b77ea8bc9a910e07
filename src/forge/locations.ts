// Where each repo is hosted. A repo's name is its key in the store and never changes; its location may.
import { eq, sql } from "drizzle-orm";
import { repos } from "../db/schema/agents.ts";
import { type RepoLocation, repoLocations } from "../db/schema/locations.ts";
import { cachePreparedQuery, type Store } from "../db/store.ts";
import { findRepoRemote, readRemoteUrls } from "../git/checkout.ts";
import { getDefaultHost, isDefaultHost, isSameForge, stripPort } from "../git/hosts.ts";
import { type RepoAddress, resolveUrlHost } from "../git/remote-url.ts";
import { isSameName } from "../platform/text.ts";

type NewLocation = Pick<RepoLocation, "name" | "host" | "slug"> & { keyPrefix?: string };

const locationQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(repoLocations)
    .where(eq(repoLocations.name, sql.placeholder("name")))
    .prepare(),
);

export function findLocation(store: Store, name: string): RepoLocation | undefined {
  return locationQuery(store).get({ name });
}

/** Includes the locations of removed repos. */
export function listLocations(store: Store): RepoLocation[] {
  return store.db.select().from(repoLocations).all();
}

/** Without a `location`, the host is the one in `name` if that is `host/owner/repo`. */
export function getLocationHost(location: Pick<RepoLocation, "host"> | undefined, name = ""): string {
  return (location ? location.host : name.split("/").at(-3)) ?? getDefaultHost();
}

/** Whether `location` is on `host`. Any host matches if that is undefined. */
export function isOnHost(location: RepoLocation, host: string | undefined): boolean {
  return host === undefined || isSameForge(getLocationHost(location), host);
}

/** Whether `address` is the current address of the repo at `location`. */
export function isAtAddress(location: RepoLocation, { host, slug }: RepoAddress): boolean {
  return isSameName(location.slug ?? undefined, slug) && isOnHost(location, host);
}

/** Returns `host/owner/repo`, or null if the repo is on no forge. */
export function formatLocation(location: NewLocation): string | null {
  return location.slug && `${stripPort(getLocationHost(location))}/${location.slug}`;
}

/** The first host of a home needs no prefix, so its keys equal those that `gitmoot ci` computes in a new home. */
function chooseKeyPrefix(store: Store, host: string): string {
  const locations = listLocations(store).filter(({ slug }) => slug);
  const sibling = locations.find((location) => isOnHost(location, host));
  return sibling?.keyPrefix ?? (locations.some(({ keyPrefix }) => keyPrefix === "") ? `${host}/` : "");
}

/** Stores a location for `name`, replacing any earlier one. */
export function saveLocation(store: Store, fields: NewLocation): RepoLocation {
  return store.write(() => {
    const keyPrefix = fields.keyPrefix ?? chooseKeyPrefix(store, getLocationHost(fields));
    const row = { ...fields, keyPrefix, forgeId: null, formerSlugs: [] };
    store.db.insert(repoLocations).values(row).onConflictDoUpdate({ target: repoLocations.name, set: row }).run();
    return row;
  });
}

export function updateLocation(store: Store, name: string, changes: Partial<RepoLocation>): void {
  store.write(() => store.db.update(repoLocations).set(changes).where(eq(repoLocations.name, name)).run());
}

/** Returns the remote's URL for a repo that has no location: from its checkout, or else from its private clone. */
async function findRegisteredUrl(store: Store, source: { name: string; path: string }): Promise<string | undefined> {
  const { url } = await findRepoRemote(source);
  if (url) return url;
  const { locateClone } = await import("../git/clone.ts");
  const cloneUrl = (await readRemoteUrls(locateClone(store.home, source).gitDir)).get("origin");
  // A transfer changes the owner in origin's URL, but never the host.
  return cloneUrl ?? (await readRemoteUrls(source.path)).get("origin");
}

/** Derives the location of a repo that an earlier release registered without one. It stores nothing. */
export async function deriveLocation(store: Store, name: string): Promise<NewLocation | undefined> {
  const repo = store.db.select().from(repos).where(eq(repos.name, name)).get();
  const url = repo && (await findRegisteredUrl(store, repo));
  if (!repo || !url) return undefined;
  const host = (await resolveUrlHost(repo.path, url)) ?? null;
  // The comments that an earlier release handled came from the default host, and their keys have no prefix.
  const keyPrefix = host === null || isDefaultHost(host) ? "" : `${host}/`;
  return { name: repo.name, host, slug: repo.name, keyPrefix };
}

/** Stores the location of `name` on first use. Undefined if `name` was never registered, or its remote is unreadable. */
export async function ensureLocation(store: Store, name: string): Promise<RepoLocation | undefined> {
  const location = findLocation(store, name);
  if (location) return location;
  const fields = await deriveLocation(store, name);
  return fields && store.write(() => findLocation(store, name) ?? saveLocation(store, fields));
}
