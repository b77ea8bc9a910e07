import { fstatSync } from "node:fs";
import { formatDuration } from "../platform/duration.ts";
import { getLogger } from "../platform/logger.ts";
import { writeOutput } from "../platform/stdout.ts";
import { collapseWhitespace, stripControlCharacters } from "../platform/text.ts";

// node:tty is slow to load, so it is loaded only if stdout is a character device.
export const isStdoutTerminal: boolean =
  fstatSync(1).isCharacterDevice() && process.getBuiltinModule("node:tty").isatty(1);
export const isColorEnabled: boolean = isStdoutTerminal && !process.env.NO_COLOR && process.env.TERM !== "dumb";

const SGR_CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, magenta: 35, cyan: 36 } as const;
export type TerminalColor = keyof typeof SGR_CODES;

export function applyColor(color: TerminalColor | undefined, text: string): string {
  return isColorEnabled && color ? `\x1b[${SGR_CODES[color]}m${text}\x1b[0m` : text;
}

const STATE_COLORS: [TerminalColor, RegExp][] = [
  ["green", /^(succeeded|completed|merged|ready_to_merge|ok|enabled|idle|PASS)$/],
  ["red", /^(failed|checks_failed|fail|FAIL)$/],
  ["magenta", /^(running|implementing|reviewing|working)$/],
  ["yellow", /^(blocked|warn|WARN|changes_requested|conflicting|needs_input|awaiting_\w+)$/],
  ["dim", /^(cancelled|skipped|dismissed|disabled|exited|SKIP)$/],
];

export function getStateColor(state: string): TerminalColor | undefined {
  return STATE_COLORS.find(([, states]) => states.test(state))?.[0];
}

/** Prints `text` and a newline. It may contain colours, so its untrusted parts must already be stripped. */
export function printStyled(text: string): void {
  writeOutput(`${text}\n`);
}

/** Prints results to stdout. `lines` may be untrusted, so control characters are stripped. */
export function printLines(...lines: string[]): void {
  if (lines.length > 0) printStyled(stripControlCharacters(lines.join("\n")));
}

/** Prints a warning or a progress message to stderr. */
export function printWarning(text: string): void {
  getLogger().warn(stripControlCharacters(text));
}

export function warnDaemonNotRunning(subject: "job" | "run"): void {
  printWarning(`the daemon is not running, so the ${subject} will wait: gitmoot daemon start`);
}

export function printJson(value: unknown): void {
  printStyled(JSON.stringify(value, null, 2));
}

/** Prints the items of `pages` as `printJson` prints an array, holding one page at a time. */
export function printJsonPages(pages: Iterable<readonly unknown[]>): void {
  let separator = "[";
  for (const page of pages) {
    if (page.length === 0) continue;
    writeOutput(separator + JSON.stringify(page, null, 2).slice("[".length, -"\n]".length));
    separator = ",";
  }
  printStyled(separator === "[" ? "[]" : "\n]");
}

/** Indents every line but the first, so that none can be parsed as a separate field or list item. */
export function indentContinuationLines(text: string): string {
  return text.replace(/\n(?=.)/g, "\n  ");
}

/** Prints a `name: value` line for each of `fields` whose value is not undefined. */
export function printFields(fields: Record<string, string | number | boolean | null | undefined>): void {
  const lines = Object.entries(fields).flatMap(([name, value]) => {
    if (value === undefined) return [];
    const text = indentContinuationLines(stripControlCharacters(String(value ?? "")));
    return `${applyColor("dim", `${name}:`)} ${applyColor(getStateColor(text), text)}`;
  });
  printStyled(lines.join("\n"));
}

export function formatTimeAgo(timestampMs: number | null): string {
  return timestampMs === null ? "" : `${formatDuration(Math.max(1000, Date.now() - timestampMs))} ago`;
}

export interface TableColumn<Row> {
  header: string;
  /** Returning undefined omits the cell and its tab separator from piped output. */
  getCell(row: Row): string | undefined;
  /** Omits the column from piped output, whose format is stable. Used for additions such as times. */
  terminalOnly?: boolean;
}

/** Prints `rows` as tab-separated lines when piped, or as an aligned, colored table with a header on a terminal. */
export function printTable<Row>(rows: readonly Row[], columns: TableColumn<NoInfer<Row>>[], emptyMessage = ""): void {
  const visibleColumns = columns.filter((column) => isStdoutTerminal || !column.terminalOnly);
  const cells = rows.map((row) => visibleColumns.map((column) => column.getCell(row)?.replace(/\s*[\t\n]\s*/g, " ")));
  if (!isStdoutTerminal) {
    if (rows.length > 0)
      printLines(cells.map((line) => line.filter((cell) => cell !== undefined).join("\t")).join("\n"));
    return;
  }
  if (rows.length === 0) {
    if (emptyMessage) printStyled(applyColor("dim", emptyMessage));
    return;
  }
  const grid = [visibleColumns.map(({ header }) => header), ...cells].map((line) =>
    line.map((cell) => stripControlCharacters(collapseWhitespace(cell ?? ""))),
  );
  const widths = visibleColumns.map((_, i) => grid.reduce((width, line) => Math.max(width, line[i]?.length ?? 0), 0));
  const lines = grid.map((line, row) =>
    line
      .map(
        (cell, i) =>
          applyColor(row === 0 ? "bold" : getStateColor(cell), cell) + " ".repeat((widths[i] ?? 0) - cell.length),
      )
      .join("  ")
      .trimEnd(),
  );
  printStyled(lines.join("\n"));
}

/** Formats `timestampMs` as HH:MM:SS in the local time zone. */
export function formatTimeOfDay(timestampMs: number): string {
  return new Date(timestampMs).toTimeString().slice(0, 8);
}

/** A fixed width, because streamed rows cannot be measured in advance. All but the longest event kinds fit. */
const EVENT_KIND_WIDTH = 21;

/** Prints an event to the terminal, overwriting the spinner's line if there is one. */
export function printEvent(timestampMs: number, kind: string, message: string, subject = ""): void {
  const cells = [
    applyColor("dim", formatTimeOfDay(timestampMs)),
    applyColor(getStateColor(kind), kind.padEnd(EVENT_KIND_WIDTH)),
  ];
  if (subject) cells.push(applyColor("cyan", stripControlCharacters(subject)));
  printStyled(`\r\x1b[K${[...cells, stripControlCharacters(collapseWhitespace(message))].join("  ")}`);
}

export function getSpinnerFrame(): string {
  return "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".charAt(Math.floor(performance.now() / 100) % 10);
}

/** Shows a spinner and the elapsed time on stderr, if that is a terminal, until `operation` settles. */
export async function runWithSpinner<T>(getLabel: () => string, operation: Promise<T>): Promise<T> {
  if (!fstatSync(2).isCharacterDevice() || !process.stderr.isTTY) return operation;
  const startedAtMs = Date.now();
  const timer = setInterval(() => {
    const line = `${getSpinnerFrame()} ${formatDuration(Math.max(1000, Date.now() - startedAtMs))} ${stripControlCharacters(collapseWhitespace(getLabel()))}`;
    process.stderr.write(`\r\x1b[K${line.slice(0, (process.stderr.columns || 80) - 1)}`);
  }, 100);
  return operation.finally(() => {
    clearInterval(timer);
    process.stderr.write("\r\x1b[K");
  });
}
