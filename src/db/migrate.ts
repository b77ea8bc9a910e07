import type { DatabaseSync } from "node:sqlite";
import { GitmootError } from "../platform/errors.ts";
import { tryAcquireFileLock } from "../platform/file-lock.ts";
import { getDaemonLockPath, type Home } from "../platform/home.ts";
import { getPid, isProcessAlive } from "../platform/identity.ts";
import init from "./migrations/20270102000000_init/migration.sql" with { type: "text" };
import jobsByRepo from "./migrations/20270102154428_jobs_by_repo/migration.sql" with { type: "text" };
import typedEvents from "./migrations/20270106202104_typed_events/migration.sql" with { type: "text" };
import hostsHoldsAndOutcomes from "./migrations/20270109184126_hosts_holds_and_outcomes/migration.sql" with {
  type: "text",
};

/** Append only: a store's `user_version` is the number of these that have been applied to it. */
export const MIGRATIONS: readonly string[] = [init, jobsByRepo, typedEvents, hostsHoldsAndOutcomes];

function getSchemaVersion(client: DatabaseSync, home: Home): number {
  const version = Number(client.prepare("pragma user_version").get()?.user_version);
  if (version > MIGRATIONS.length) {
    throw new GitmootError(`the store in ${home.dir} was written by a newer gitmoot`, "upgrade this gitmoot");
  }
  return version;
}

/** Drizzle's own runner races when several processes open a new store at once. */
export function applyMigrations(client: DatabaseSync, home: Home, migrations: readonly string[] = MIGRATIONS): void {
  if (getSchemaVersion(client, home) === migrations.length) return;
  client.exec("begin immediate");
  try {
    const version = getSchemaVersion(client, home);
    if (version > 0 && version < migrations.length) {
      assertNoDaemonRunning(home);
      assertNoCommandRunning(client);
    }
    for (const migration of migrations.slice(version)) client.exec(migration);
    client.exec(`pragma user_version = ${migrations.length}; commit`);
  } catch (error) {
    client.close();
    throw error;
  }
}

function assertNoDaemonRunning(home: Home): void {
  const release = tryAcquireFileLock(getDaemonLockPath(home));
  if (!release) throw new GitmootError("an older daemon is using the store", "run gitmoot daemon restart");
  release();
}

/** A foreground command of the older version could not write the result of its job to the migrated store. */
function assertNoCommandRunning(client: DatabaseSync): void {
  const query = `select owner from attempts where owner is not null
    union select owner from jobs where state in ('queued', 'running') and owner is not null
    union select owner from outbox where state = 'pending' and owner is not null`;
  const owners = client
    .prepare(query)
    .all()
    .map(({ owner }) => String(owner));
  const liveOwner = owners.find(isProcessAlive);
  if (!liveOwner) return;
  const cause = `a command of an older gitmoot, pid ${getPid(liveOwner)}, is using the store`;
  throw new GitmootError(cause, "wait for it to finish, or interrupt it");
}
