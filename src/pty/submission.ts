// Separates a program's response to a submitted line from the older text on its screen and from the line's echo.

/** The session's text when a line was submitted. It is never stored, because `input` may be a password. */
export interface Submission {
  /** The scrollback offset at which the screen started. */
  offset: number;
  /** The screen's text before the cursor. Its last line is the prompt. */
  beforeCursor: string;
  /** The screen's text below the cursor's row. */
  belowCursor: string;
  /** What was typed since the previous submission. */
  input: string;
}

/** Only this many lines can be old text or an echo, so that bulk output is not examined line by line. */
const MAX_FILTERED_LINES = 5000;
/** The end of a prompt, after which a line editor repeats a line that was typed before that prompt appeared. */
const PROMPT_END = /[$#%>❯›»]\s/g;
const MAX_PROMPT_LENGTH = 300;

/** Markdown rendering and wrapping change punctuation and whitespace, but not its letters and digits. */
export function keepAlphanumerics(text: string): string {
  return text.replace(/[^\p{L}\p{N}]+/gu, "");
}

export interface ResponseFilter {
  /** The old lines above the cursor and below it that have not been seen again. */
  linesAbove: string[];
  linesBelow: string[];
  /** The text before the cursor on its line, until that line has been seen. */
  prompt: string | undefined;
  /** The alphanumerics of the input, and the number of them whose echo has been seen. */
  inputKey: string;
  echoedLength: number;
  lineCount: number;
}

/** The filter is plain data, so that `structuredClone` gives a copy for screen lines, which may still change. */
export function createResponseFilter({ beforeCursor, belowCursor, input }: Submission): ResponseFilter {
  const linesAbove = beforeCursor.split("\n");
  const prompt = linesAbove.pop()?.trimEnd();
  const linesBelow = belowCursor.split("\n").filter(Boolean);
  return { linesAbove, linesBelow, prompt, inputKey: keepAlphanumerics(input), echoedLength: 0, lineCount: 0 };
}

function removeFirst(lines: string[], line: string): boolean {
  const index = lines.indexOf(line);
  return index >= 0 && lines.splice(index, 1).length > 0;
}

/** Returns whether `text` continues the echo at `start`, an index into `inputKey`, and if so advances the filter. */
function consumeEcho(filter: ResponseFilter, text: string, start: number): boolean {
  // A shell may draw a second prompt at the right margin.
  const key = [text, text.trim().split("   ")[0] ?? ""]
    .map(keepAlphanumerics)
    .find((candidate) => candidate && filter.inputKey.startsWith(candidate, start));
  if (!key) return false;
  filter.echoedLength = start + key.length;
  filter.linesAbove = [];
  return true;
}

/** Returns the part of `line` that is new output, or undefined if there is none. */
function filterLine(filter: ResponseFilter, line: string): string | undefined {
  if (removeFirst(filter.linesAbove, line) || removeFirst(filter.linesBelow, line)) return undefined;
  let text = line;
  if (filter.prompt !== undefined && line.startsWith(filter.prompt)) {
    text = line.slice(filter.prompt.length).trimStart();
    // Input that was typed key by key is already part of the prompt, except possibly for its last keys.
    const isEchoComplete =
      keepAlphanumerics(line).endsWith(filter.inputKey) && filter.inputKey.endsWith(keepAlphanumerics(text));
    filter.prompt = undefined;
    if (isEchoComplete) filter.echoedLength = filter.inputKey.length;
    if (isEchoComplete || !text) return undefined;
  }
  if (consumeEcho(filter, text, filter.echoedLength)) return undefined;
  for (const { index } of line.slice(0, MAX_PROMPT_LENGTH).matchAll(PROMPT_END)) {
    const afterPrompt = line.slice(index + 1);
    if (consumeEcho(filter, afterPrompt, filter.echoedLength) || consumeEcho(filter, afterPrompt, 0)) return undefined;
  }
  return text;
}

/** Returns the new output in `text`, which must be the next complete lines after `Submission.offset`. */
export function filterResponse(filter: ResponseFilter, text: string): string {
  if (filter.lineCount >= MAX_FILTERED_LINES) return text;
  return text.replace(/([^\n]*)\n/gy, (original, line: string) => {
    if (filter.lineCount++ >= MAX_FILTERED_LINES) return original;
    const newText = filterLine(filter, line);
    return newText === undefined ? "" : `${newText}\n`;
  });
}

/** Returns the scrollback offset of the first line of the response, given the `text` from `submission.offset` on. */
export function findResponseOffset(submission: Submission, text: string): number {
  const filter = createResponseFilter(submission);
  const lines = text.split(/(?<=\n)/);
  const firstIndex = lines.findIndex((line) => filterResponse(filter, line).trim() !== "");
  return submission.offset + Buffer.byteLength(lines.slice(0, firstIndex < 0 ? undefined : firstIndex).join(""));
}
