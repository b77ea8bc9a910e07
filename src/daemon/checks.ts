// The environment checks that `doctor` and `setup` report.

import { sendDaemonRequest } from "../app/daemon-client.ts";
import { checkForgeLogin, checkRemoteAccess, type RemoteCheckResult } from "../app/remote-checks.ts";
import { loadConfig } from "../config/load.ts";
import { configSchema } from "../config/schema.ts";
import { runGit, tryGit } from "../git/run.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { findExecutable } from "../platform/exec.ts";
import type { Home } from "../platform/home.ts";
import { version } from "../platform/self.ts";
import { AGENT_CLIS, getRuntime, listRuntimeNames } from "../runtimes/registry.ts";
import { findSandboxProblem } from "../sandbox/confine.ts";

export interface DoctorCheck {
  name: string;
  status: "ok" | "warn" | "fail";
  ok: boolean;
  required: boolean;
  detail: string;
}

/** The first version that supports `GIT_CONFIG_COUNT`, through which credentials are passed. */
const MIN_GIT_VERSION = "2.31";

/** `probe` returns the `detail` of a passing check, or throws to fail the check. */
export async function runCheck(
  name: string,
  required: boolean,
  probe: () => string | Promise<string>,
): Promise<DoctorCheck> {
  try {
    return { name, status: "ok", ok: true, required, detail: await probe() };
  } catch (error) {
    return { name, status: required ? "fail" : "warn", ok: false, required, detail: describeError(error) };
  }
}

async function checkGitVersion(): Promise<string> {
  const text = await runGit("/", ["version"]);
  const installedVersion = /\d+\.\d+/.exec(text)?.[0] ?? "";
  if (installedVersion.localeCompare(MIN_GIT_VERSION, "en", { numeric: true }) < 0)
    throw new GitmootError(`${text} is too old`, `install git ${MIN_GIT_VERSION} or later`);
  return text;
}

/** A failure is an error, but a limitation of the repo is only a warning. */
async function runRemoteCheck(name: string, probe: () => Promise<RemoteCheckResult>): Promise<DoctorCheck> {
  let required = true;
  const check = await runCheck(name, required, async () => {
    const result = await probe();
    if ("detail" in result) return result.detail;
    required = false;
    throw result.limitation;
  });
  return required ? check : { ...check, required, status: "warn" };
}

async function checkBaseBranch(dir: string): Promise<string> {
  const refs = ["refs/remotes/origin/HEAD", "HEAD"];
  for (const ref of refs) {
    const { code, stdout } = await tryGit(dir, ["rev-parse", "--verify", "--quiet", "--abbrev-ref", ref]);
    if (code === 0 && stdout.trim() !== "HEAD") return stdout.trim().replace(/^origin\//, "");
  }
  throw new GitmootError("no base branch was found", "commit, push, and run git remote set-head origin --auto");
}

function checkConfig(home: Home): string {
  const { config } = loadConfig(home);
  const runtimeNames = listRuntimeNames(config);
  for (const [name, { runtime }] of Object.entries(config.agents)) {
    if (runtimeNames.includes(runtime)) continue;
    const cause = `${home.config}: agents.${name}.runtime "${runtime}" is unknown`;
    throw new GitmootError(cause, `use one of ${runtimeNames.join(", ")}`);
  }
  return home.config;
}

function checkConfigKeys(home: Home): string {
  const { unknownKeys } = loadConfig(home);
  if (unknownKeys.length > 0)
    throw new GitmootError(`unknown in ${home.config}: ${unknownKeys.join(", ")}`, "correct or remove them");
  return "all known";
}

async function checkDaemon(home: Home): Promise<string> {
  const status = await sendDaemonRequest(home, { op: "status" });
  if (!status) throw new GitmootError("not running", "gitmoot daemon start");
  if (status.version !== version)
    throw new GitmootError(
      `the daemon is version ${status.version}, but this command is ${version}`,
      "gitmoot daemon restart",
    );
  return `running, pid ${status.pid}`;
}

async function checkSandbox(): Promise<string> {
  const sandboxProblem = await findSandboxProblem(process.env);
  if (!sandboxProblem) return "works";
  throw new GitmootError(
    `${sandboxProblem.problem}, so claude cannot run tests, codex may not start, and kimi, pi and opencode are refused`,
    sandboxProblem.fix,
  );
}

function checkRuntime(home: Home, name: string): Promise<DoctorCheck> {
  return runCheck(name, false, () => {
    const builtIn = (AGENT_CLIS as readonly string[]).includes(name);
    const { program, installHint } = getRuntime(name, builtIn ? configSchema.parse({}) : loadConfig(home).config);
    const path = findExecutable(program);
    if (!path) throw new GitmootError(`${program} is not on PATH`, installHint);
    return path;
  });
}

export async function runChecks(
  home: Home,
  dir: string,
  runtimes: readonly string[] = AGENT_CLIS,
): Promise<DoctorCheck[]> {
  const config = await runCheck("config", true, () => checkConfig(home));
  return Promise.all([
    runCheck("git", true, checkGitVersion),
    runRemoteCheck("github auth", () => checkForgeLogin(home, dir)),
    runRemoteCheck("repo remote", () => checkRemoteAccess(home, dir)),
    runCheck("base branch", true, () => checkBaseBranch(dir)),
    config,
    ...(config.ok ? [runCheck("config keys", false, () => checkConfigKeys(home))] : []),
    ...runtimes.map((name) => checkRuntime(home, name)),
    runCheck("sandbox", false, checkSandbox),
    runCheck("daemon", false, () => checkDaemon(home)),
  ]);
}
