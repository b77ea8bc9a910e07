// Starts a runner for a new or an exited session.
import { closeSync, openSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import { type Env, findExecutable, spawnDetached } from "../../platform/exec.ts";
import { readTail } from "../../platform/files.ts";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";
import { getProcessId, isProcessAlive, type ProcessId, terminateProcessGroup } from "../../platform/identity.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import { buildSelfCommand } from "../../platform/self.ts";
import { pollUntil } from "../../platform/wait.ts";
import { omitSessionVariables, RUNNER_VARIABLES, SESSION_VARIABLE } from "../../runtimes/tui/variables.ts";
import { detectAdapterName } from "../command.ts";
import {
  getSessionDirectory,
  ID_LENGTH,
  readSessionRecord,
  type SessionRecord,
  type TerminalSize,
  writeSessionRecord,
} from "../storage/record.ts";
import { getScrollbackEnd } from "../storage/scrollback.ts";
import { claimSlug } from "../storage/title.ts";
import { isSessionLive, killSession, removeSession, withSessionLock } from "./sessions.ts";

export interface SessionStartOptions {
  /** Defaults to `process.env`. It is never stored, because it contains secrets. */
  env?: Env;
  /** Whether the runner may accept the trust dialog. A resumed session stays trusted if it was before. */
  trust?: boolean;
  size?: TerminalSize;
  /**
   * Called before the program starts, to acquire locks that `runner` owns until it exits. Throwing cancels the start.
   */
  acquireLocks?(runner: ProcessId): unknown;
}

export interface NewSessionOptions extends SessionStartOptions {
  command: string[];
  cwd: string;
  size: TerminalSize;
  agent?: SessionRecord["agent"];
}

function checkDirectory(cwd: string, next: string): void {
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
    throw new GitmootError(`${cwd} is not a directory`, next);
}

function findProgram(
  { command: [name = ""], cwd, path }: Pick<SessionRecord, "command" | "cwd" | "path">,
  env: Env,
): string {
  const found = findExecutable(name.includes("/") ? resolve(cwd, name) : name, env) ?? (path && findExecutable(path));
  if (found) return found;
  const hint = /\s/.test(name)
    ? "give the program and each argument as separate words"
    : "install it, or give its path";
  throw new GitmootError(`"${name}" was not found, or is not executable`, hint);
}

/** The caller must hold the session's lock. Resolves once the program has started. */
async function launchRunner(home: Home, previous: SessionRecord, options: SessionStartOptions): Promise<SessionRecord> {
  const { id } = previous;
  const dir = getSessionDirectory(home, id);
  const env = { ...omitSessionVariables(options.env ?? process.env), ...RUNNER_VARIABLES };
  const path = findProgram(previous, env);
  const logPath = join(dir, "runner.log");
  const output = openSync(logPath, "w", 0o600);
  // The working directory is `/`, so that the runner keeps no directory in use.
  const child = spawnDetached(buildSelfCommand("--home", home.base, "session", "run", id), { cwd: "/", env, output });
  closeSync(output);
  const createStartError = (reason = readTail(logPath, 2000).trim()): GitmootError =>
    new GitmootError(
      `the session's runner could not start: ${reason || "it exited without an error message"}`,
      "gitmoot smoke --tiers 0",
    );
  const runner = getProcessId(child.pid);
  if (!runner) throw createStartError();

  try {
    await options.acquireLocks?.(runner);
    const { exitCode, exitedAt, failure, pid, program, responseStart, ...retainedFields } = previous;
    const trust = previous.trust || (options.trust ?? false);
    const startFields = { runner, path, trust, startedAt: Date.now(), textStart: getScrollbackEnd(dir) };
    writeSessionRecord(home, { ...retainedFields, ...options.size, ...startFields, status: "starting" });
  } catch (error) {
    await terminateProcessGroup(runner, "SIGKILL");
    throw error;
  }
  await pollUntil(() => readSessionRecord(home, id)?.pid || !isProcessAlive(runner), { maxIntervalMs: 4 });
  const record = readSessionRecord(home, id);
  if (!record?.pid) throw createStartError(record?.failure);
  return record;
}

export async function startSession(home: Home, options: NewSessionOptions): Promise<SessionRecord> {
  const { command, size, agent } = options;
  checkDirectory(options.cwd, "pass --cwd with an existing directory");
  const cwd = realpathSync(options.cwd);
  findProgram({ command, cwd }, options.env ?? process.env);
  const id = generateRandomHex(ID_LENGTH);
  const now = Date.now();
  const record: SessionRecord = {
    id,
    command,
    cwd,
    adapter: detectAdapterName(command),
    ...size,
    slug: "",
    trust: false,
    status: "exited",
    createdAt: now,
    startedAt: now,
    textStart: 0,
    ...(agent && { agent, name: agent.name, conversation: agent.conversation }),
    resume: agent && { conversation: agent.conversation, command },
  };
  ensureStateDirectory(home, "sessions", id);
  try {
    record.slug = claimSlug(home, record);
    writeSessionRecord(home, record);
    return await withSessionLock(home, id, (created) => launchRunner(home, created, options));
  } catch (error) {
    removeSession(home, record);
    throw error;
  }
}

/** Starts an exited session again, with the same id, title and scrollback. */
export function resumeSession(home: Home, id: string, options: SessionStartOptions = {}): Promise<SessionRecord> {
  return withSessionLock(home, id, async (record) => {
    if (isSessionLive(record)) {
      throw new GitmootError(`session ${id} is still running`, `gitmoot session attach ${id}, or restart it`);
    }
    checkResumable(record, options.env);
    const { runner } = record;
    // The previous runner may still be closing its connections, and holding locks that the new runner needs.
    if (runner) await terminateProcessGroup(runner, "SIGKILL");
    return launchRunner(home, record, options);
  });
}

function checkResumable(record: SessionRecord, env: Env = process.env): void {
  checkDirectory(record.cwd, `create it again, or gitmoot session dismiss ${record.id}`);
  findProgram(record, env);
}

export async function restartSession(
  home: Home,
  id: string,
  options: SessionStartOptions = {},
): Promise<SessionRecord> {
  // Check first, so that a session that cannot be resumed is not killed.
  await withSessionLock(home, id, async (record) => checkResumable(record, options.env));
  if (process.env[SESSION_VARIABLE] === id) {
    throw new GitmootError(`session ${id} cannot restart itself`, "restart it from another terminal");
  }
  await killSession(home, id);
  return resumeSession(home, id, options);
}
