// Sanitizes untrusted text before it is posted to GitHub under the user's account.

import { realpathSync } from "node:fs";
import { repos } from "../db/schema/agents.ts";
import type { Store } from "../db/store.ts";
import { redactSecrets } from "../platform/redact.ts";
import { stripControlCharacters, truncateText } from "../platform/text.ts";
import { getUserHome } from "../platform/user-home.ts";
import { createSpanPredicate, normalizeMarkdown, parseMarkdownSpans, type Span } from "./markdown.ts";

export const MAX_COMMENT_LENGTH = 60_000;
/** Inserted into a token, it leaves the rendered text unchanged but stops GitHub and gitmoot from recognizing it. */
const ZERO_WIDTH_SPACE = "\u200B";

// Each match ends at the position where `ZERO_WIDTH_SPACE` is inserted.
const UNSAFE_OUTSIDE_CODE_PATTERN = new RegExp(
  [
    /(?<![a-z\d])@(?=\S)(?<!(?:^|[\s(])https?:\/\/[a-z\d.-]{1,100}\.[a-z]{2,20}\/[a-z\d/.-]{0,200}@)/, // a mention
    /&(?=#\w{1,8};|commat;|num;|colon;|gt;[^\n]{0,20}:)/, // an HTML entity that can encode one of these patterns
    /<(?=[a-z/!?])(?!https?:\/\/[^\s<>`]{1,2000}>)/, // HTML, which can hide text or imitate gitmoot's markers
    /(?<![a-z\d/.~`-])\/(?=gitmoot)/, // a command
  ]
    .map(({ source }) => source)
    .join("|"),
  "gim",
);
const ALWAYS_UNSAFE_PATTERN = new RegExp(
  [
    // Closing keywords also work in commit messages, which have no code spans.
    /(?<![a-z])(?:c(?=lose[sd]?\W{1,6}REF)|f(?=ix(?:e[sd])?\W{1,6}REF)|r(?=esolve[sd]?\W{1,6}REF))/,
    /<(?=!-- gitmoot)/,
    /^[ \t]{0,8}>[^\w\n]{0,12}_{0,3}(?:agent|runtime|template|job)(?=[*_ ]{0,4}:)/,
    /^\*\*decision(?=:\*\*)/,
  ]
    .map(({ source }) =>
      source.replaceAll("REF", String.raw`(?:#\d|gh-\d|[\w.-]{1,100}/[\w.-]{1,100}#\d|https?://\S{1,300}/issues/\d)`),
    )
    .join("|"),
  "gim",
);
/** In a table, a link destination or a bare URL, GitHub pairs backticks differently from CommonMark. */
const AMBIGUOUS_CODE_PATTERN = /^[ :-]*\|[ :|-]*$|\]\([^()`]*`|(?:^|[\s(*_~])(?:https?:\/\/|www\.)[^\s`(*_~]*`/m;

function resolveRealPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/**
 * Replaces local absolute paths in `text`. A path inside a worktree or a checkout becomes relative to the repo root.
 */
export function replaceLocalPaths(store: Store, text: string): string {
  const checkouts = store.db.select({ path: repos.path }).from(repos).all();
  const replacements: [path: string, subpathPattern: string, replacement: string][] = [
    [store.home.dir, String.raw`/clones/[\w-]+/trees/[\w.-]+`, "."],
    [store.home.dir, "", "~/.gitmoot"],
    ...checkouts
      .sort((a, b) => b.path.length - a.path.length)
      .map(({ path }): [string, string, string] => [path, "", "."]),
    [store.home.base, "", "~"],
    [getUserHome(), "", "~"],
  ];
  let result = text;
  for (const [directory, subpathPattern, replacement] of replacements) {
    for (const path of new Set([resolveRealPath(directory), directory])) {
      if (path === "/" || !result.includes(path)) continue;
      const literal = path.replace(/[^\w/]/g, "\\$&");
      const pattern = new RegExp(String.raw`(?<![\w.~-])${literal}${subpathPattern}(?![\w-]|\.\w)(/?)`, "g");
      result = result.replace(pattern, (_, slash) => (replacement === "." && slash ? "" : replacement + slash));
    }
  }
  return result;
}

async function escapeUnsafeMarkdown(text: string): Promise<string> {
  const partlyEscaped = text.replace(ALWAYS_UNSAFE_PATTERN, `$&${ZERO_WIDTH_SPACE}`);
  if (partlyEscaped.search(UNSAFE_OUTSIDE_CODE_PATTERN) < 0 && !/```|~~~/.test(partlyEscaped)) return partlyEscaped;
  // The appended paragraph is parsed as code if the text leaves a code fence open.
  const listSpans = await parseMarkdownSpans(`${partlyEscaped}\n\n.`, { html: false });
  const isAmbiguous = ({ start, end }: Span): boolean => AMBIGUOUS_CODE_PATTERN.test(partlyEscaped.slice(start, end));
  const isInAmbiguousBlock = createSpanPredicate(listSpans?.("paragraph", "heading").filter(isAmbiguous) ?? []);
  const code = listSpans?.("code", "inlineCode").filter(({ start }) => !isInAmbiguousBlock(start)) ?? [];
  const isInCode = createSpanPredicate(code);
  const unclosedFence = code.find(({ end }) => end > partlyEscaped.length + 2);
  const closingFence = unclosedFence ? `\n${/`+|~+/.exec(partlyEscaped.slice(unclosedFence.start))?.[0]}` : "";
  return (
    partlyEscaped.replace(UNSAFE_OUTSIDE_CODE_PATTERN, (match, offset) =>
      isInCode(offset + match.length - 1) ? match : match + ZERO_WIDTH_SPACE,
    ) + closingFence
  );
}

/**
 * Returns `markdown` without secrets, local paths, mentions, issue-closing keywords, HTML, or lines that imitate
 * gitmoot's own. Text longer than `maxLength` is truncated and ends with `truncationNote`.
 */
export async function sanitizeMarkdown(
  store: Store,
  markdown: string,
  maxLength = MAX_COMMENT_LENGTH,
  truncationNote = "",
): Promise<string> {
  const text = replaceLocalPaths(
    store,
    redactSecrets(stripControlCharacters(normalizeMarkdown(markdown))),
  ).toWellFormed();
  for (let inputLimit = maxLength; ;) {
    const sanitized =
      (await escapeUnsafeMarkdown(truncateText(text, inputLimit))) + (text.length > inputLimit ? truncationNote : "");
    if (sanitized.length <= maxLength || inputLimit <= 1) return sanitized;
    inputLimit = Math.max(
      1,
      Math.floor((Math.min(inputLimit, text.length) * maxLength) / sanitized.length) - truncationNote.length - 1,
    );
  }
}
