// Finds values that are known to be secrets, also where they are escaped, split into lines or truncated.
import { collapseWhitespace } from "../text.ts";
import type { SecretMatch } from "./match.ts";
import { isSecretField } from "./names.ts";

/** A shorter value, such as `1` or `main`, would match ordinary text. */
const MIN_INFERRED_LENGTH = 8;
/** No shorter text is matched, even of a value that is declared secret. */
const MIN_MATCH_LENGTH = 4;
/** A prefix of this length counts anywhere. It is longer than the public prefixes of tokens, such as `sk-ant-api03-`. */
const MIN_UNMARKED_PREFIX_LENGTH = 20;
const ELLIPSIS = "…";

/** Default passwords of development databases, which are also words in code. */
const COMMON_WORD_PATTERN = /^(?:password|postgres|undefined|disabled)$/i;

function isDistinctive(value: string): boolean {
  if (value.length >= MIN_INFERRED_LENGTH) return !COMMON_WORD_PATTERN.test(value);
  return value.length >= 6 && /\d/.test(value) && /[a-z]/i.test(value);
}

/** Returns every scalar in `fields` that is nested, at any depth, under a secret's name. */
export function collectSecretValues(fields: unknown, isInSecret = false): string[] {
  if (typeof fields !== "object" || fields === null) return [];
  return Object.entries(fields).flatMap(([name, value]) => {
    const isSecret = isInSecret || isSecretField(name, value);
    if (typeof value === "object") return collectSecretValues(value, isSecret);
    return isSecret && value !== undefined && isDistinctive(String(value).trim()) ? String(value) : [];
  });
}

const escapeJson = (text: string): string => JSON.stringify(text).slice(1, -1);

/** Returns the forms in which programs print `value`. A diff prefixes each line, so each line is a form too. */
export function listEncodings(value: string): string[] {
  const json = escapeJson(value);
  // Python escapes every non-ASCII character, Go escapes `<`, `>` and `&`, and PHP also escapes `/`.
  const escapeUnicode = (pattern: RegExp): string =>
    json.replace(pattern, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const asciiJson = escapeUnicode(/[^ -~]/g);
  const jsonForms = [json, escapeJson(json), asciiJson, asciiJson.replaceAll("/", "\\/"), escapeUnicode(/[<>&]/g)];
  const lines = value.split("\n").map((line) => line.trim());
  const forms = [value.trim(), collapseWhitespace(value), encodeURIComponent(value.toWellFormed()), ...jsonForms];
  return [...new Set([...forms, ...lines.filter(isDistinctive)])].filter(({ length }) => length >= MIN_MATCH_LENGTH);
}

/** A short or numeric value inside a longer word or number, such as an id, is a coincidence. */
function isCoincidence(text: string, value: string, start: number): boolean {
  if (value.length >= MIN_INFERRED_LENGTH && !/^\d{1,15}$/.test(value)) return false;
  const isAfterEscape = text[start - 2] === "\\";
  return /[a-z\d]/i.test(`${isAfterEscape ? "" : (text[start - 1] ?? "")}${text[start + value.length] ?? ""}`);
}

/** Finds `value`, and those prefixes of it that a truncation has left. */
function* findPrefixes(text: string, value: string): Generator<[start: number, end: number]> {
  for (let start = text.indexOf(value); start >= 0; start = text.indexOf(value, start + value.length))
    if (!isCoincidence(text, value, start)) yield [start, start + value.length];
  const anchor = value.slice(0, MIN_MATCH_LENGTH);
  for (let start = text.indexOf(anchor); start >= 0;) {
    let length = anchor.length;
    while (length < value.length && text[start + length] === value[length]) length++;
    const end = start + length;
    const isTruncated = text[end] === ELLIPSIS || (end === text.length && length >= MIN_INFERRED_LENGTH);
    if (length < value.length && (isTruncated || length >= MIN_UNMARKED_PREFIX_LENGTH)) yield [start, end];
    start = text.indexOf(anchor, end);
  }
}

/** Returns the length of the suffix of `value` with which `text` starts, as the tail of a log may. */
function measureLeadingSuffix(text: string, value: string): number {
  const anchor = text.slice(0, MIN_INFERRED_LENGTH);
  if (anchor.length < MIN_INFERRED_LENGTH) return 0;
  for (let offset = value.indexOf(anchor, 1); offset >= 0; offset = value.indexOf(anchor, offset + 1))
    if (text.startsWith(value.slice(offset))) return value.length - offset;
  return 0;
}

/** `encodings` are from `listEncodings`. */
export function findKnownValues(text: string, encodings: readonly string[]): SecretMatch[] {
  return encodings.flatMap((value) => {
    const suffixLength = measureLeadingSuffix(text, value);
    const ranges = [...findPrefixes(text, value), ...(suffixLength > 0 ? [[0, suffixLength] as const] : [])];
    return ranges.map(([start, end]) => ({ start, end, rule: "known-value" }));
  });
}
