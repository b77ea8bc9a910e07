// Finds, lists and kills sessions. Works without a daemon, and with an unresponsive runner.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { hangUpSession, isProcessAlive, terminateProcessGroup } from "../../platform/identity.ts";
import { pollUntil } from "../../platform/wait.ts";
import { buildResumeCommand, KILL_GRACE_MS } from "../command.ts";
import {
  type AdapterName,
  getRecordPath,
  getSessionDirectory,
  getSessionSocketPath,
  listSessionIds,
  readSessionRecord,
  type SessionRecord,
  type SessionStatus,
  type TerminalSize,
  writeSessionRecord,
} from "../storage/record.ts";
import { findSlugOwner, getSessionTitle, releaseSlug } from "../storage/title.ts";

/** A session as the CLI and the API show it. Times are ISO 8601. */
export interface Session extends TerminalSize {
  id: string;
  command: string[];
  cwd: string;
  adapter: AdapterName;
  agent: string | null;
  alive: boolean;
  pid: number | null;
  exit_code: number | null;
  title: string;
  slug: string;
  status: SessionStatus;
  conversation: string | null;
  resumable: boolean;
  resume_command: string[];
  created_at: string;
  started_at: string;
  exited_at: string | null;
}

export class SessionNotFoundError extends GitmootError {}

export function isSessionLive(record: SessionRecord): boolean {
  return record.status !== "exited";
}

export function describeSession(record: SessionRecord): Session {
  const { id, command, cwd, adapter, slug, status, cols, rows, exitedAt } = record;
  const alive = isSessionLive(record);
  return {
    id,
    command,
    cwd,
    adapter,
    agent: record.agent?.name ?? null,
    alive,
    pid: alive ? (record.pid ?? null) : null,
    exit_code: record.exitCode ?? null,
    title: getSessionTitle(record),
    slug,
    status,
    conversation: record.conversation ?? null,
    resumable: !alive && existsSync(cwd),
    resume_command: buildResumeCommand(record),
    created_at: new Date(record.createdAt).toISOString(),
    started_at: new Date(record.startedAt).toISOString(),
    exited_at: exitedAt ? new Date(exitedAt).toISOString() : null,
    cols,
    rows,
  };
}

function hasDeadRunner(record: SessionRecord): boolean {
  return isSessionLive(record) && !(record.runner && isProcessAlive(record.runner));
}

/**
 * Runs `work` on the current record under the session's lock. If the runner died, first stops its program, removes its
 * socket and marks the record as exited.
 */
export async function withSessionLock<T>(
  home: Home,
  id: string,
  work: (record: SessionRecord) => Promise<T>,
): Promise<T> {
  const { withFileLock } = await import("../../platform/file-lock.ts");
  const notFoundError = new SessionNotFoundError(`session ${id} has been dismissed`, "gitmoot session list");
  if (!existsSync(getSessionDirectory(home, id))) throw notFoundError;
  return withFileLock(join(getSessionDirectory(home, id), "lock"), async () => {
    const firstRead = readSessionRecord(home, id);
    // Read again: the runner may have exited normally between the first read and the process check.
    const record = firstRead && hasDeadRunner(firstRead) ? readSessionRecord(home, id) : firstRead;
    if (!record) throw notFoundError;
    if (record === firstRead || !isSessionLive(record)) return work(record);
    if (record.program) await hangUpSession(record.program, KILL_GRACE_MS);
    rmSync(getSessionSocketPath(home, id), { force: true });
    const ended: SessionRecord = { ...record, status: "exited", exitedAt: Date.now() };
    writeSessionRecord(home, ended);
    return work(ended);
  });
}

export async function loadSession(home: Home, id: string): Promise<SessionRecord | undefined> {
  const record = readSessionRecord(home, id);
  return record && hasDeadRunner(record) ? withSessionLock(home, id, async (ended) => ended) : record;
}

/** Returns live sessions first, each group ordered by most recent start. */
export async function listSessions(home: Home): Promise<SessionRecord[]> {
  const records = await Promise.all(listSessionIds(home).map((id) => loadSession(home, id)));
  return records
    .filter((record) => record !== undefined)
    .sort((a, b) => Number(isSessionLive(b)) - Number(isSessionLive(a)) || b.startedAt - a.startedAt);
}

/** `target` is an id, a slug or a unique prefix of an id. */
export async function findSession(home: Home, target: string): Promise<SessionRecord> {
  const normalizedTarget = target.trim().toLowerCase();
  const exact =
    (await loadSession(home, normalizedTarget)) ??
    (await loadSession(home, findSlugOwner(home, normalizedTarget) ?? ""));
  if (exact) return exact;
  const ids = listSessionIds(home).filter((id) => normalizedTarget && id.startsWith(normalizedTarget));
  if (ids.length > 1)
    throw new SessionNotFoundError(
      `session id prefix "${target}" is ambiguous: it matches ${ids.join(", ")}`,
      "use a longer prefix",
    );
  const record = await loadSession(home, ids[0] ?? "");
  if (!record) throw new SessionNotFoundError(`no session matches "${target}"`, "gitmoot session list");
  return record;
}

/** Time allowed for a runner to save its last output after the program exits. */
const RUNNER_EXIT_TIMEOUT_MS = 10_000;

/** Resolves when the program and its runner have exited. */
export async function killSession(home: Home, id: string): Promise<SessionRecord> {
  // Acquiring the lock waits for any start that is in progress.
  const record = await withSessionLock(home, id, async (current) => current);
  const { program, runner } = record;
  if (program && isSessionLive(record)) await hangUpSession(program, KILL_GRACE_MS);
  if (runner && !(await pollUntil(() => !isProcessAlive(runner), { timeoutMs: RUNNER_EXIT_TIMEOUT_MS }))) {
    await terminateProcessGroup(runner, "SIGKILL");
  }
  return withSessionLock(home, id, async (ended) => ended);
}

export function removeSession(home: Home, record: SessionRecord): void {
  rmSync(getRecordPath(home, record.id), { force: true });
  releaseSlug(home, record);
  rmSync(getSessionDirectory(home, record.id), { recursive: true, force: true });
}

/** Deletes an exited session with its scrollback and recording. */
export function dismissSession(home: Home, id: string): Promise<void> {
  return withSessionLock(home, id, async (record) => {
    if (isSessionLive(record)) throw new GitmootError(`session ${id} is still running`, `gitmoot session kill ${id}`);
    removeSession(home, record);
  });
}
