import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { isAbsolute, relative } from "node:path";

/** Sockets of services that would run commands for the agent outside the sandbox. */
const SERVICE_SOCKETS = ["/run/docker.sock", "/run/containerd", "/run/podman", "/run/dbus", "/run/systemd/private"];

export function isWithinDirectory(path: string, directory: string): boolean {
  const rest = relative(directory, path);
  return rest !== ".." && !rest.startsWith("../");
}

export function resolveRealPaths(paths: (string | undefined)[]): string[] {
  const existingPaths = paths.filter((path): path is string => !!path && isAbsolute(path) && existsSync(path));
  return [...new Set(existingPaths.map((path) => realpathSync(path)))];
}

export function ensureRealDirectory(directory: string): string {
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  return realpathSync(directory);
}

export function listServiceSockets(): string[] {
  return resolveRealPaths([...SERVICE_SOCKETS, `/run/user/${process.getuid?.()}`]);
}
