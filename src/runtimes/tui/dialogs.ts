// Recognises menus on the rendered screen, and picks an option by its label.
import { listUsedRows, type ScreenView } from "./view.ts";

export interface Dialog {
  /** Completes "it is asking ...". */
  description: string;
  /** Matches the screen's text. */
  pattern: RegExp;
  /** Matches the option to select when the session is trusted. Without it, the user must answer. */
  acceptOption?: RegExp;
}

type MenuKey = "up" | "down" | "enter";

/** An option with the selection mark before it. */
const SELECTED_OPTION = /^[\s│]*[❯›→▶>]\s+\S/;
/** Matches the key hints in a menu's last rows. */
const KEY_HINT =
  /\benter\b.{0,12}\b(?:confirm|select|continue|submit)|\besc\b.{0,6}\b(?:cancel|skip|exit|quit|back)|[[(]y\/n[\])]/i;
const HINT_ROW_COUNT = 4;

const UNKNOWN_DIALOG: Dialog = { description: "a question that gitmoot does not know", pattern: KEY_HINT };

/** Call only when the input box is not visible: while it is, matching text is part of the conversation. */
export function findDialog(view: ScreenView, dialogs: readonly Dialog[]): Dialog | undefined {
  const rows = listUsedRows(view).filter(Boolean);
  const text = rows.join("\n");
  const recognized = dialogs.find(({ pattern }) => pattern.test(text));
  return recognized ?? (rows.slice(-HINT_ROW_COUNT).some((row) => KEY_HINT.test(row)) ? UNKNOWN_DIALOG : undefined);
}

/** A menu without a selection marks each option with its arrow key. A notice only says to press Enter. */
function findLabelledKey(row: string): MenuKey | undefined {
  if (/^[\s│]*↑/.test(row)) return "up";
  if (/^[\s│]*↓/.test(row)) return "down";
  return /press enter/i.test(row) ? "enter" : undefined;
}

/** Returns the next key to press to select `acceptOption`, or undefined if the screen shows no way to select it. */
export function chooseNextKey({ rows }: ScreenView, acceptOption: RegExp): MenuKey | undefined {
  const targetIndex = rows.findLastIndex((row) => acceptOption.test(row.replace(/^[\s│❯›→▶>✔↑↓]*(?:\d+\.\s+)?/, "")));
  const selectedIndex = rows.findLastIndex((row) => SELECTED_OPTION.test(row));
  if (targetIndex < 0) return undefined;
  if (selectedIndex < 0) return findLabelledKey(rows[targetIndex] ?? "");
  if (selectedIndex === targetIndex) return "enter";
  return selectedIndex < targetIndex ? "down" : "up";
}
