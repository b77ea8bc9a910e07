// pi runs an API key that starts with "!" as a command. If a confined agent wrote one to auth.json, it would run
// unconfined the next time that the user starts pi.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeAtomically } from "../../platform/files.ts";
import { computeShortHash } from "../../platform/ids.ts";
import { readObject } from "../state.ts";

type Logins = Record<string, { type?: string } | null>;

const getDigestsPath = (dir: string): string => join(dir, "pi-commands.json");

/** Returns a digest of each entry that contains a command, by provider. */
function hashLoginCommands(logins: Logins): Record<string, string> {
  const entries = Object.entries(logins).map(([provider, login]) => [provider, JSON.stringify(login)] as const);
  const commands = entries.filter(([, json]) => json.includes('":"!'));
  return Object.fromEntries(commands.map(([provider, json]) => [provider, computeShortHash(json, 64)]));
}

/**
 * Returns whether the turn needs write access to `file`, which is only to refresh an OAuth login. If so, saves the
 * digests of the user's own commands in `dir`.
 */
export function prepareLoginRefresh(file: string, dir: string): boolean {
  const logins = readObject<Logins>(file) ?? {};
  if (!Object.values(logins).some((login) => login?.type === "oauth")) return false;
  if (!existsSync(getDigestsPath(dir))) writeAtomically(getDigestsPath(dir), JSON.stringify(hashLoginCommands(logins)));
  return true;
}

/** Removes from `file` the entries whose commands were added or changed during the turn. */
export function removeInjectedCommands(file: string, dir: string): void {
  const originalDigests = readObject<Record<string, string>>(getDigestsPath(dir));
  if (!originalDigests) return;
  const logins = readObject<Logins>(file) ?? {};
  const injected = Object.entries(hashLoginCommands(logins)).filter(
    ([provider, digest]) => originalDigests[provider] !== digest,
  );
  for (const [provider] of injected) delete logins[provider];
  // Write in place, not atomically: other turns' sandboxes have this inode bind-mounted.
  if (injected.length > 0) writeFileSync(file, JSON.stringify(logins, null, 2));
  rmSync(getDigestsPath(dir));
}
