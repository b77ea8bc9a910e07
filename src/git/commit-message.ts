// Makes an agent's text safe for a commit message. Unlike in a comment, every change is visible.
import { stripControlCharacters } from "../platform/text.ts";

/** Matches invisible characters, except the joiners and selectors that other scripts and emoji need. */
const INVISIBLE_PATTERN =
  /(?!(?<=[^\p{ASCII}\p{DI}]\uFE0F?)(?:\uFE0F|\u200C(?=\P{ASCII})|\u200D(?=\P{ASCII})))\p{DI}/gu;
const ISSUE_REFERENCE = String.raw`(?:#|gh-|[\w.-]{1,100}/[\w.-]{1,100}#|https?://\S{1,300}/(?:issues|pull)/)\d+`;
const CLOSING_KEYWORD_PATTERN = new RegExp(
  String.raw`(?<![a-z])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=\W{1,6}(?:issues? +)?(${ISSUE_REFERENCE}))`,
  "gi",
);
/** Does not match a scoped package such as `@types/node`, or a name in backticks. */
const MENTION_PATTERN = /(?<![\w`/])@(?=[a-z\d][a-z\d-]*(?![\w/-]))/gi;

/** Rewrites "Closes #2" as "Refs #2", unless the user's `request` itself closes that issue. */
export function replaceClosingKeywords(text: string, request = ""): string {
  const requestedReferences = new Set(request.matchAll(CLOSING_KEYWORD_PATTERN).map(([, reference]) => reference));
  return text.replace(CLOSING_KEYWORD_PATTERN, (keyword, reference) => {
    if (requestedReferences.has(reference)) return keyword;
    return /^[A-Z]/.test(keyword) ? "Refs" : "refs";
  });
}

/** Returns `message` without invisible characters, mentions, or closing keywords that `request` does not have. */
export function sanitizeCommitMessage(message: string, request = ""): string {
  const visibleText = stripControlCharacters(message).toWellFormed().replace(INVISIBLE_PATTERN, "");
  return replaceClosingKeywords(visibleText.replace(MENTION_PATTERN, "(at)"), request);
}
