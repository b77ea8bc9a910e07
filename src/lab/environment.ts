// A lab's directories and environment variables.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { type Env, findExecutable, quoteShellWord } from "../platform/exec.ts";
import { getLabHome, LAB_VARIABLE } from "./processes.ts";

/** The only variables that a lab inherits from the host. */
const INHERITED_VARIABLES = ["LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "LD_LIBRARY_PATH", "DEVELOPER_DIR", "DENO_DIR"];

export function buildLabEnv(dir: string, path: readonly string[] = []): Env {
  return {
    ...Object.fromEntries(
      INHERITED_VARIABLES.flatMap((name) => (process.env[name] ? [[name, process.env[name]]] : [])),
    ),
    [LAB_VARIABLE]: dir,
    HOME: join(dir, "home"),
    GITMOOT_HOME: getLabHome(dir).base,
    TMPDIR: join(dir, "tmp"),
    PATH: [join(dir, "bin"), ...path].join(delimiter),
    SHELL: join(dir, "bin/sh"),
    TERM: "xterm-256color",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_TERMINAL_PROMPT: "0",
    // A lab may be inside a repository, such as a home directory that tracks dotfiles.
    GIT_CEILING_DIRECTORIES: dir,
    DENO_NO_UPDATE_CHECK: "1",
  };
}

/** Returns the PATH directories that a real agent CLI needs: the host's, and the system's. */
export function listHostPathDirectories(): string[] {
  return [...new Set([...(process.env.PATH ?? "").split(delimiter), "/usr/bin", "/bin"])].filter(isAbsolute);
}

/** Adds loopback to `no_proxy`: `fetch` would otherwise send requests for the fakes through a configured proxy. */
export function bypassProxy(): void {
  const hosts = process.env.no_proxy ?? process.env.NO_PROXY ?? "";
  if (hosts === "*" || hosts.includes("127.0.0.1")) return;
  process.env.no_proxy = process.env.NO_PROXY = [hosts, "127.0.0.1,localhost"].filter(Boolean).join();
}

export function writeFile(path: string, content: string): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  return path;
}

/** Adds `name` to the lab's PATH: a symlink if `target` is a path, or a wrapper script if it is an argv. */
export function installProgram(dir: string, name: string, target: string | readonly string[]): void {
  const path = join(dir, "bin", name);
  rmSync(path, { force: true });
  if (typeof target === "string") symlinkSync(target, path);
  else writeFile(path, `#!${findHostProgram("sh")}\nexec ${target.map(quoteShellWord).join(" ")} "$@"\n`);
}

export function findHostProgram(name: string): string {
  const path = findExecutable(name);
  if (!path) throw new GitmootError(`${name} was not found`, "install it, or add its directory to PATH");
  return path;
}

function buildGitConfig(dir: string): string {
  const prefixes = ["https://github.com/", "git@github.com:", "ssh://git@github.com/"];
  return `[user]
  name = Lab Owner
  email = owner@lab.invalid
[init]
  defaultBranch = main
[gc]
  auto = 0
[maintenance]
  auto = false
[url ${JSON.stringify(join(dir, "github/"))}]
${prefixes.map((prefix) => `  insteadOf = ${prefix}\n`).join("")}`;
}

/** Idempotent. The git config rewrites every GitHub URL to a bare repo in `dir`, so that pushes stay local. */
export function initLabDirectory(dir: string, command: readonly string[]): void {
  for (const subdirectory of ["home", "state/.gitmoot", "tmp", "bin", "github", "work"]) {
    mkdirSync(join(dir, subdirectory), { recursive: true, mode: 0o700 });
  }
  for (const name of ["sh", "git"]) installProgram(dir, name, findHostProgram(name));
  installProgram(dir, "gitmoot", command);
  writeFile(join(dir, "home/.gitconfig"), buildGitConfig(dir));
}
