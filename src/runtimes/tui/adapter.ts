import type { Env } from "../../platform/exec.ts";
import { readTail } from "../../platform/files.ts";
import { parseObject } from "../state.ts";
import type { Dialog } from "./dialogs.ts";
import { listUsedRows, type ScreenView } from "./view.ts";

const RECORDS_TAIL_BYTES = 1 << 16;

export interface TuiLaunchOptions {
  args: string[];
  /** The argv that takes a hook event on stdin. */
  hookCommand: string[];
  /** The session's directory, for files that the launch needs. */
  dir: string;
}

export interface InputBox {
  /** Its first row. */
  top: number;
  /** What is typed in it, or its placeholder. */
  text: string;
}

export interface ConversationInfo {
  conversation?: string;
  /** A message from the user. */
  prompt?: string;
  /** A name that the user gave the conversation. */
  name?: string;
}

export interface TurnEnd {
  /** When the turn ended, by the agent's clock. It distinguishes one turn's end from another's. */
  timestampMs: number;
  /** The last text that the turn displays: its answer or its error message. */
  text: string;
}

export interface InspectionContext {
  view: ScreenView;
  pid?: number;
  transcript?: string;
}

/** The interface to one agent CLI's TUI. */
export interface TuiAdapter {
  /** Subcommands and flags with which the program opens no TUI. */
  headlessArguments: string[];
  dialogs: Dialog[];
  /** Adds hooks and settings for this launch only. */
  prepareLaunch(options: TuiLaunchOptions): { args: string[]; env?: Env };
  /** The arguments that reopen a conversation, keeping the user's other options. */
  buildResumeArguments(args: string[], conversation: string): string[];
  /** Returns the prompt input box, if it is visible. */
  findInputBox(view: ScreenView): InputBox | undefined;
  /** Whether start-up has finished. Called only while the input box is visible. */
  isReady(view: ScreenView, hasHookFired: boolean): boolean;
  isBusy(view: ScreenView): boolean;
  /** Reads, from the agent's own files, what no hook reports. */
  readConversationInfo?(context: InspectionContext): ConversationInfo;
  /** Reads the latest turn's end, if it has ended, from the agent's own files, for an agent without a stop hook. */
  readTurnEnd?(context: InspectionContext): TurnEnd | undefined;
  /** Reads the latest turn's error from the agent's own files, for an agent whose hooks do not report it. */
  readTurnError?(context: InspectionContext): string | undefined;
}

/** Returns the last record that matches `pattern` within the last `RECORDS_TAIL_BYTES` of a JSON Lines file. */
export function findLastRecord<T>(path: string | undefined, pattern: RegExp): T | undefined {
  const lines = path ? readTail(path, RECORDS_TAIL_BYTES).split("\n") : [];
  return parseObject(lines.findLast((line) => pattern.test(line)));
}

/** Returns `args` without `booleanFlags`, and without `valueFlags` and their values. */
export function removeArguments(args: string[], booleanFlags: string[], valueFlags: string[]): string[] {
  return args.filter((word, index) => {
    if (booleanFlags.includes(word) || valueFlags.includes(word.split("=")[0] ?? "")) return false;
    return word.startsWith("-") || !valueFlags.includes(args[index - 1] ?? "");
  });
}

/**
 * Returns the last box whose top and bottom rows match `border`, if it contains the cursor. Strips `margin` from its
 * text.
 */
export function findBoxAroundCursor(view: ScreenView, border: RegExp, margin: RegExp): InputBox | undefined {
  const rows = listUsedRows(view);
  const bottom = rows.findLastIndex((row) => border.test(row));
  const top = rows.slice(0, Math.max(0, bottom)).findLastIndex((row) => border.test(row));
  const innerRows = rows.slice(top + 1, bottom);
  if (top < 0 || view.cursorRow <= top || view.cursorRow >= bottom || !margin.test(innerRows[0] ?? ""))
    return undefined;
  return { top, text: innerRows.join("\n").replace(margin, "") };
}
