import { readdirSync, statSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { type CliDirectory, type Grants, SHARED_LOCK_DIRECTORY } from "./grants.ts";
import { isWithinDirectory, listServiceSockets } from "./paths.ts";
import { buildScratchEnv } from "./scratch.ts";

/** A bwrap option and its arguments, the last of which is the mount point. */
type Mount = [string, ...string[]];

const bindReadOnly = (path: string): Mount => ["--ro-bind-try", path, path];
const bindWritable = (path: string): Mount => ["--bind-try", path, path];
const getMountDepth = (mount: Mount): number => mount.at(-1)?.split("/").length ?? 0;

/** Returns read-only mounts for the entries of the hidden `directory` that contain one of `requiredPaths`. */
function exposeRequiredEntries(directory: string, requiredPaths: string[]): Mount[] {
  const entries = requiredPaths
    .filter((path) => isWithinDirectory(path, directory))
    .map((path) => relative(directory, path).split("/")[0]);
  return [...new Set(entries)].map((entry = "") => bindReadOnly(join(directory, entry)));
}

function hidePath(path: string, requiredPaths: string[]): Mount[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [["--ro-bind", "/dev/null", path]];
  return [["--tmpfs", path], ...exposeRequiredEntries(path, requiredPaths)];
}

/**
 * A lock beside the file `name` would be in the private tmpfs on `dir`, and a writable `dir` would let an agent add
 * plugins. So the file is mounted in a shared directory, and `name` is a symlink to it.
 */
function mountLockedFile(dir: string, name: string): Mount[] {
  const sharedPath = join(dir, SHARED_LOCK_DIRECTORY, name);
  return [
    bindWritable(dirname(sharedPath)),
    ["--bind", join(dir, name), sharedPath],
    ["--symlink", sharedPath, join(dir, name)],
  ];
}

/** Mounts a tmpfs on `dir` and binds its entries into it, so that new entries are discarded after the turn. */
function mountCliDirectory({ dir, persistent = [], transient = [], lockedFiles = [] }: CliDirectory): Mount[] {
  const omittedNames = [...transient, ...lockedFiles, SHARED_LOCK_DIRECTORY];
  const entries = readdirSync(dir).filter((name) => !omittedNames.includes(name));
  return [
    ["--tmpfs", dir],
    ...entries.map((name) => (persistent.includes(name) ? bindWritable : bindReadOnly)(join(dir, name))),
    ...lockedFiles.flatMap((name) => mountLockedFile(dir, name)),
  ];
}

/**
 * Without --cap-drop, root keeps its capabilities. Without a new /proc, another process's entry is a sandbox escape.
 */
export const ISOLATION_ARGUMENTS =
  "--ro-bind / / --dev /dev --unshare-pid --unshare-ipc --proc /proc --cap-drop ALL".split(" ");

export function buildBubblewrapArguments({ read, write, environment, network }: Grants): string[] {
  const mounts: Mount[] = [
    ["--bind", write.scratch, "/tmp"],
    // Node's compiled code from runs outside the sandbox. It may be read, never written: a later run executes it.
    ["--ro-bind-try", resolve(environment.TMPDIR || "/tmp", "node-compile-cache"), "/tmp/node-compile-cache"],
    ...exposeRequiredEntries("/tmp", read.required),
    ...[...listServiceSockets(), ...read.hidden].flatMap((path) => hidePath(path, read.required)),
    ...write.cliDirectories.flatMap(mountCliDirectory),
    ...[write.scratch, ...write.directories].map(bindWritable),
    ...write.readOnly.map(bindReadOnly),
  ];
  return [
    ...ISOLATION_ARGUMENTS,
    // A mount hides earlier mounts below it, so deeper mount points go last.
    ...mounts.sort((a, b) => getMountDepth(a) - getMountDepth(b)).flat(),
    ...(network ? [] : ["--unshare-net"]),
    ...Object.entries(buildScratchEnv("/tmp")).flatMap((variable) => ["--setenv", ...variable]),
    "--die-with-parent",
    "--",
  ];
}
