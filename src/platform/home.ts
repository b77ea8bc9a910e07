import { existsSync, lstatSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { describeError, GitmootError } from "./errors.ts";
import { computeShortHash } from "./ids.ts";
import { findUserHome } from "./user-home.ts";

/**
 * The state directory's paths. The Go gitmoot also uses `dir`, so never use `gitmoot.db`, `daemon.*` or `worktrees`.
 */
export interface Home {
  /** The value of `--home`, to pass to another gitmoot process. */
  readonly base: string;
  /** `<base>/.gitmoot` */
  readonly dir: string;
  readonly config: string;
}

/** Throws when a path is read, so that a command that reads none, such as `version`, still runs. */
export const MISSING_HOME: Home = new Proxy({} as Home, {
  get() {
    throw new GitmootError("this user has no home directory", "set HOME or GITMOOT_HOME, or pass --home DIR");
  },
});

export function resolveHome(flag?: string): Home {
  const directory = flag || process.env.GITMOOT_HOME || findUserHome();
  if (!directory) return MISSING_HOME;
  const base = resolve(directory);
  const dir = join(base, ".gitmoot");
  return { base, dir, config: join(dir, "config.toml") };
}

/** Creates the directory `parts` under `home.dir` with mode 0700 if it is missing, and returns its path. */
export function ensureStateDirectory(home: Home, ...parts: string[]): string {
  const dir = join(home.dir, ...parts);
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new GitmootError(`cannot create ${dir}: ${describeError(error)}`, "pass --home with a writable directory");
  }
  return dir;
}

const MAX_SOCKET_PATH_BYTES = 100;

// Ignores TMPDIR, because every process of a home must compute the same path.
export const getFallbackSocketDirectory = (): string => `/tmp/gitmoot-${process.getuid?.()}`;
const getFallbackSocketPrefix = (home: Home): string => `${computeShortHash(home.dir)}-`;

/**
 * Returns a Unix socket's path in a private directory: under `home`, or under /tmp if that exceeds the length limit.
 */
export function getSocketPath(home: Home, name: string): string {
  const path = join(ensureStateDirectory(home, "run"), `${name}.sock`);
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return path;
  const dir = getFallbackSocketDirectory();
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const stat = lstatSync(dir);
  if (!stat.isDirectory() || stat.uid !== process.getuid?.() || stat.mode & 0o077) {
    throw new GitmootError(
      `socket directory ${dir} must have owner ${process.getuid?.()} and mode 0700`,
      "remove it, or use a shorter --home",
    );
  }
  return join(dir, `${getFallbackSocketPrefix(home)}${computeShortHash(name)}.sock`);
}

/** Removes the sockets of `home` from the fallback directory. All of its processes must have exited. */
export function removeFallbackSockets(home: Home): void {
  const names = existsSync(getFallbackSocketDirectory()) ? readdirSync(getFallbackSocketDirectory()) : [];
  const prefix = getFallbackSocketPrefix(home);
  for (const name of names)
    if (name.startsWith(prefix)) rmSync(join(getFallbackSocketDirectory(), name), { force: true });
}

/** Returns the path of the file lock that limits `home` to one daemon. */
export function getDaemonLockPath(home: Home): string {
  return join(ensureStateDirectory(home, "run"), "server.lock");
}
