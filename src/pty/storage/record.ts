// A session's state is one JSON file. While the runner is alive it is the only writer; otherwise, the lock holder is.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readText, writeAtomically } from "../../platform/files.ts";
import { getSocketPath, type Home } from "../../platform/home.ts";
import type { ProcessId } from "../../platform/identity.ts";

export type AdapterName = "claude" | "codex" | "kimi" | "pi" | "shell";
export type SessionStatus = "starting" | "idle" | "working" | "needs_input" | "exited";

export interface TerminalSize {
  cols: number;
  rows: number;
}

export const MIN_SIZE = 2;
export const MAX_SIZE = 1000;
export const DEFAULT_SIZE: TerminalSize = { cols: 120, rows: 40 };

export interface SessionRecord extends TerminalSize {
  id: string;
  command: string[];
  cwd: string;
  adapter: AdapterName;
  /** The registered agent whose conversation this is. */
  agent?: { name: string; runtime: string; conversation: string };
  /** Whether the runner may accept the trust dialog. */
  trust: boolean;
  status: SessionStatus;
  createdAt: number;
  startedAt: number;
  exitedAt?: number;
  exitCode?: number;
  /** Why the runner could not start the program. */
  failure?: string;
  runner?: ProcessId;
  /** The program's path when it was last started, for a resume from another PATH. */
  path?: string;
  pid?: number;
  program?: ProcessId;
  /** The scrollback offset at which the program last started. */
  textStart: number;
  /** The scrollback offset of the output after the last submitted line. Set when the program exits. */
  responseStart?: number;
  slug: string;
  name?: string;
  firstPrompt?: string;
  terminalTitle?: string;
  conversation?: string;
  /** The last non-empty conversation (an empty one cannot be resumed), and the command without its prompt. */
  resume?: { conversation: string; command: string[] };
}

export const ID_LENGTH = 8;
const ID_PATTERN = new RegExp(`^[0-9a-f]{${ID_LENGTH}}$`);

function isSessionId(text: string): boolean {
  return ID_PATTERN.test(text);
}

export function getSessionsDirectory(home: Home): string {
  return join(home.dir, "sessions");
}

export function getSessionDirectory(home: Home, id: string): string {
  return join(getSessionsDirectory(home), id);
}

/** The record is next to the session's directory, so that one watcher sees every record and no output files. */
export function getRecordPath(home: Home, id: string): string {
  return `${getSessionDirectory(home, id)}.json`;
}

export function getSessionSocketPath(home: Home, id: string): string {
  return getSocketPath(home, `s-${id}`);
}

export function listSessionIds(home: Home): string[] {
  const names = existsSync(getSessionsDirectory(home)) ? readdirSync(getSessionsDirectory(home)) : [];
  return names.flatMap((name) => (name.endsWith(".json") ? name.slice(0, -".json".length) : [])).filter(isSessionId);
}

export function readSessionRecord(home: Home, id: string): SessionRecord | undefined {
  const text = isSessionId(id) ? readText(getRecordPath(home, id)) : undefined;
  try {
    return text === undefined ? undefined : (JSON.parse(text) as SessionRecord);
  } catch {
    // A power failure can corrupt one record. The other sessions must still be listed.
    return undefined;
  }
}

export function writeSessionRecord(home: Home, record: SessionRecord): void {
  writeAtomically(getRecordPath(home, record.id), JSON.stringify(record));
}

export function clampSize({ cols, rows }: TerminalSize): TerminalSize {
  const clampDimension = (value: number): number => Math.min(MAX_SIZE, Math.max(MIN_SIZE, Math.trunc(value) || 0));
  return { cols: clampDimension(cols), rows: clampDimension(rows) };
}
