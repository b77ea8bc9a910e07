/** The visible state of the terminal. It is the only screen data that adapters and dialog detection read. */
export interface ScreenView {
  /** One string for each row, without trailing spaces. */
  rows: string[];
  /** The cursor's row. */
  cursorRow: number;
  title: string;
  /** Whether the program shows a progress indicator (OSC 9;4). */
  hasProgress: boolean;
}

const SPINNER_PATTERN = /^\s*[\u2801-\u28ff✢✳✶✻✽◐◓◑◒]\s/;

export function isSpinner(line: string): boolean {
  return SPINNER_PATTERN.test(line);
}

/** A terminal title without the spinner frame that agents put before it. */
export function stripSpinner(title: string): string {
  return title.replace(SPINNER_PATTERN, "");
}

/** The rows down to the last one with text. */
export function listUsedRows({ rows }: ScreenView): string[] {
  return rows.slice(0, rows.findLastIndex(Boolean) + 1);
}
