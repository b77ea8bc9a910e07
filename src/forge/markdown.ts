// Finds the code, quotes and hidden text in Markdown. Parsing time is bounded, because comments are untrusted input.
import type { Nodes } from "mdast";

/** The parser takes quadratic time on some inputs, so parsing is abandoned when any of these limits is exceeded. */
export const MAX_LINES = 3000;
const MAX_NESTING_COLUMNS = 100;
const MAX_CPU_MS = 750;

/** These constructs do not affect where code or a block ends, and some are slow to parse. */
const DISABLED_CONSTRUCTS = [
  "attention",
  "labelStartLink",
  "labelStartImage",
  "labelEnd",
  "autolink",
  "definition",
  "htmlText",
];

const CONTAINER_MARKER_CODES = [..."*+->0123456789"].map((mark) => mark.charCodeAt(0));

export interface Span {
  type: Nodes["type"];
  start: number;
  end: number;
}

class ParserLimitError extends Error {}

function getCpuTimeMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/**
 * Returns a function that lists the spans of the given types in document order, or undefined if `text` exceeds a
 * parser limit. With `html: false`, HTML tags are parsed as text.
 */
export async function parseMarkdownSpans(
  text: string,
  { html = true } = {},
): Promise<((...types: Span["type"][]) => Span[]) | undefined> {
  if (text.split("\n", MAX_LINES + 1).length > MAX_LINES) return undefined;
  const { fromMarkdown } = await import("mdast-util-from-markdown");
  const deadline = getCpuTimeMs() + MAX_CPU_MS;
  // A construct that enforces the limits. The parser tries it at the start of every line and container; it never
  // matches.
  const watchdog = {
    tokenize<State>(this: { now(): { column: number } }, _effects: unknown, _ok: State, nok: State): State {
      if (this.now().column > MAX_NESTING_COLUMNS || getCpuTimeMs() > deadline) throw new ParserLimitError();
      return nok;
    },
  };
  const document = Object.fromEntries([...CONTAINER_MARKER_CODES, "null"].map((code) => [code, [watchdog]]));
  const extension = { document, disable: { null: html ? DISABLED_CONSTRUCTS : [...DISABLED_CONSTRUCTS, "htmlFlow"] } };
  const spans: Span[] = [];
  try {
    const stack: Nodes[] = [fromMarkdown(text, { extensions: [extension] })];
    for (let node = stack.pop(); node; node = stack.pop()) {
      spans.push({ type: node.type, start: node.position?.start.offset ?? 0, end: node.position?.end.offset ?? 0 });
      if ("children" in node) stack.push(...node.children.toReversed());
    }
  } catch (error) {
    if (error instanceof ParserLimitError || error instanceof RangeError) return undefined;
    throw error;
  }
  return (...types) => spans.filter(({ type }) => types.includes(type));
}

/** Returns a constant-time predicate for whether an offset is inside any of `spans`. */
export function createSpanPredicate(spans: readonly Span[]): (offset: number) => boolean {
  const mask = new Uint8Array(spans.reduce((size, { end }) => Math.max(size, end), 0));
  let covered = 0;
  for (const { start, end } of spans.toSorted((a, b) => a.start - b.start)) {
    mask.fill(1, Math.max(start, covered), end);
    covered = Math.max(covered, end);
  }
  return (offset) => mask[offset] === 1;
}

/**
 * Finds HTML comments outside code. An unclosed one extends to the end of `text`, but only if it opens in an HTML
 * block.
 */
export function findHtmlComments(
  text: string,
  isInCode: (offset: number) => boolean,
  isInHtml = (_: number) => true,
): Span[] {
  const spans: Span[] = [];
  const lastClose = text.lastIndexOf("-->");
  for (let start = text.indexOf("<!--"); start >= 0;) {
    let end = start + 4;
    if (!isInCode(start) && (start + 2 <= lastClose || isInHtml(start))) {
      end = start + 2 <= lastClose ? text.indexOf("-->", start + 2) + 3 : text.length;
      spans.push({ type: "html", start, end });
    }
    start = text.indexOf("<!--", end);
  }
  return spans;
}

/** Converts line endings to LF and removes the byte order mark, which the parser would exclude from its offsets. */
export function normalizeMarkdown(text: string): string {
  return text.replace(/\r\n?/g, "\n").replace(/^\uFEFF+/, "");
}

export function stripInvisibleCharacters(text: string): string {
  return text.replace(/\p{Default_Ignorable_Code_Point}/gu, "");
}

/**
 * Removes text that the rendered page does not show, so that a comment cannot carry hidden instructions for an agent.
 */
export async function extractVisibleText(markdown: string): Promise<string> {
  const text = normalizeMarkdown(markdown);
  if (!/[<[]/.test(text)) return stripInvisibleCharacters(text);
  const listSpans = await parseMarkdownSpans(text);
  const isInCode = createSpanPredicate(listSpans?.("code", "inlineCode") ?? []);
  const isHidden = createSpanPredicate(
    findHtmlComments(text, isInCode, listSpans && createSpanPredicate(listSpans("html"))),
  );
  // Hidden text is overwritten with `BLANK` instead of removed, so that the offsets of code spans stay valid.
  const BLANK = "\u200B";
  let maskedText = text.replace(/[\s\S]/g, (character, offset) => (isHidden(offset) ? BLANK : character));
  // A lookahead before a long lookbehind keeps it from running at every offset.
  const hiddenTextPatterns = [
    /(?<=!\[)[^[\]]+(?=\]\()/g, // an image's alternative text
    /(?=\s)(?<=\]\([^\s()]{1,2000})\s+(?:"[^"]*"|'[^']*')(?=\))/g, // a link's title
    /^[ \t>]{0,12}\[(?!\^)[^[\]]+\]:\s{0,8}\S+(?:\s+(?:"[^"]*"|'[^']*'|\([^()]*\)))?[ \t]*$/gm, // a link definition
    /(?=\s)(?<=<[a-z][\w-]{0,30})(?:\s+[\w:-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?)+\s*(?=\/?>)/gi, // a tag's attributes
    /<[?!][^<>]*>/g, // markup that a browser parses as a comment
  ];
  for (const pattern of hiddenTextPatterns) {
    maskedText = maskedText.replace(pattern, (match, offset) =>
      isInCode(offset) ? match : BLANK.repeat(match.length),
    );
  }
  return stripInvisibleCharacters(maskedText);
}
