// The rollout file, in which Codex stores a thread. A thread keeps the settings of its latest turn, so the user's own
// `codex resume` would run with a job's directory and permissions, or fail because the job's profile is missing.
import { existsSync, rmSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { parse } from "smol-toml";
import type { Env } from "../../platform/exec.ts";
import { readText, writeAtomically } from "../../platform/files.ts";
import { expandHome } from "../../platform/user-home.ts";
import {
  appendRecord,
  globNewestFirst,
  parseObject,
  readFileLines,
  readHeaderRecord,
  readObject,
  withDatabase,
} from "../state.ts";
import { getCodexDirectory, PROFILE_PREFIX } from "./policy.ts";

interface SettingsEvent {
  type: "thread_settings_applied";
  thread_settings: { cwd?: string; approval_policy?: string; active_permission_profile?: { id?: string } };
}

interface ThreadHeader {
  payload?: { cwd?: string; runtime_workspace_roots?: string[] };
}

export const THREAD_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const SETTINGS_EVENT = '"type":"thread_settings_applied"';
/** The fallback for a thread that has no settings from the user to restore. */
const READ_ONLY_SETTINGS = {
  approval_policy: "on-request",
  active_permission_profile: { id: ":read-only" },
  permission_profile: {
    type: "managed",
    file_system: {
      type: "restricted",
      entries: [{ path: { type: "special", value: { kind: "root" } }, access: "read" }],
    },
    network: "restricted",
  },
};

const getSettingsBackupPath = (dir: string): string => join(dir, "thread-settings.json");

/** A thread id starts with its creation time. The file is under that local date, within one day of the UTC date. */
export function findRolloutFile(thread: string | undefined, env: Env): string | undefined {
  if (!thread || !THREAD_ID.test(thread)) return undefined;
  const createdAtMs = Number.parseInt(thread.replace("-", "").slice(0, 12), 16);
  const utcDate = Temporal.Instant.fromEpochMilliseconds(createdAtMs).toZonedDateTimeISO("UTC").toPlainDate();
  const days = [0, -1, 1].map((dayOffset) => utcDate.add({ days: dayOffset }).toString());
  return days.flatMap((day) =>
    globNewestFirst(join(getCodexDirectory(env), "sessions", ...day.split("-")), `*${thread}.jsonl`),
  )[0];
}

/** A thread's writer holds its lock file. Without /proc/locks this returns false, and Codex's error defers the job. */
export function hasWriter(thread: string, env: Env): boolean {
  const lock = statSync(join(getCodexDirectory(env), "thread-writer-locks", `${thread}.lock`), {
    throwIfNoEntry: false,
  });
  return !!lock && (readText("/proc/locks") ?? "").includes(`:${lock.ino} `);
}

function readRollout(rollout: string): { settings: SettingsEvent[]; ordinal: number | undefined } {
  const settings: SettingsEvent[] = [];
  let last: string | undefined;
  for (const line of readFileLines(rollout)) {
    if (line.endsWith("}")) last = line;
    const event = line.includes(SETTINGS_EVENT) ? parseObject<{ payload?: SettingsEvent }>(line)?.payload : undefined;
    if (event?.thread_settings) settings.push(event);
  }
  // Use a regex, not JSON.parse: a kill can truncate a line just after an inner brace.
  const ordinal = /"ordinal":(\d+)/.exec(last?.slice(0, 200) ?? "")?.[1];
  return { settings, ordinal: ordinal === undefined ? undefined : Number(ordinal) };
}

/** Call before a turn. The backup is never overwritten, so that crash recovery finds the user's settings. */
export function backUpSettings(rollout: string, dir: string): void {
  if (existsSync(getSettingsBackupPath(dir))) return;
  const userSettings = readRollout(rollout).settings.findLast(
    ({ thread_settings }) => !thread_settings.active_permission_profile?.id?.startsWith(PROFILE_PREFIX),
  );
  if (userSettings) writeAtomically(getSettingsBackupPath(dir), JSON.stringify(userSettings));
}

/**
 * Call after a turn, and only if the thread has no writer. Appends the event that Codex writes when settings change.
 * Returns the thread's directory.
 */
export function restoreSettings(rollout: string, dir: string): string | undefined {
  const { settings, ordinal } = readRollout(rollout);
  let latest = settings.at(-1);
  // Every job runs with the approval policy "never". Any other value means that the settings are already the user's.
  if (latest?.thread_settings.approval_policy === "never") {
    const { cwd, runtime_workspace_roots } = readHeaderRecord<ThreadHeader>(rollout)?.payload ?? {};
    const initialDirectories = cwd ? { cwd, runtime_workspace_roots } : {};
    latest = readObject<SettingsEvent>(getSettingsBackupPath(dir)) ?? {
      ...latest,
      thread_settings: { ...latest.thread_settings, ...initialDirectories, ...READ_ONLY_SETTINGS },
    };
    appendRecord(rollout, {
      timestamp: new Date().toISOString(),
      ordinal: ordinal === undefined ? undefined : ordinal + 1,
      type: "event_msg",
      payload: latest,
    });
  }
  rmSync(getSettingsBackupPath(dir), { force: true });
  return latest?.thread_settings.cwd;
}

function findIndexDatabase(env: Env): string | undefined {
  const { sqlite_home: configured } = parse(readText(join(getCodexDirectory(env), "config.toml")) ?? "");
  const directory = typeof configured === "string" ? expandHome(configured, env) : env.CODEX_SQLITE_HOME;
  return globNewestFirst(resolve(getCodexDirectory(env), directory ?? ""), "state_*.sqlite")[0];
}

/** Codex's index of threads has its own copy of the directory, which `codex resume` offers as the default. */
export async function updateIndexedDirectory(thread: string, cwd: string, env: Env): Promise<void> {
  try {
    await withDatabase(findIndexDatabase(env), (db) =>
      db.prepare("update threads set cwd = ?1 where id = ?2 and cwd != ?1").run(cwd, thread),
    );
  } catch {
    // The index is private to Codex. If its schema changes, the turn must still keep its result.
  }
}
