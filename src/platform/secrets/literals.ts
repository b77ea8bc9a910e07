// Tells a literal secret from the code, references and placeholders that appear in the same positions.
import { normalizeName } from "./names.ts";

/** `$NAME`, `${name}`, `$(command)`, `{{ name }}`, `{name}`, `#{name}`, `%NAME%`, `%s`, `<name>` and `[name]`. */
const REFERENCE_PATTERN =
  /^\\?\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d)(?![A-Za-z\d])|[$#]\{|\$\(|\{\{|\{[\w.]*\}|^%(?:\w+%|\(|[sdv]$)|^<.*>$|^[<[{(`]|^\$$/;
const PLACEHOLDER_PATTERN =
  /^[x*.•_-]+$|\.\.\.|…|\*\*\*|x{5}$|(?:^|[^a-z])(?:your|example|placeholder|redacted|changeme|dummy|fake)(?![a-z\d])|^(?:true|false|null|nil|none|undefined|string\??|required|optional)$/i;
const SECRET_WORD_PATTERN = /\b(?:token|secret|pass(?:w(?:or)?d|phrase)?|pwd|(?:api)?key|credential)s?\d?\b/;

/** Counts the runs of digits, the words and the runs of capitals in `text`. */
function countSegments(text: string): number {
  return text.match(/\d+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g)?.length ?? 0;
}

/**
 * Whether `value` looks like the output of a password generator, whose symbols can form `$(` or `f(x)` by chance.
 * Between the symbols, character classes alternate more often than in code.
 */
export function isGeneratedPassword(value: string): boolean {
  // A variable's name can alternate as often, as in `${K8S_V1_TOKEN}`.
  if (value.length < 12 || /\s|\$\{\w+[}:]|^\$\w+$/.test(value)) return false;
  const runs = value.match(/[A-Za-z\d]+/g) ?? [];
  const segmentCount = countSegments(value);
  return segmentCount >= Math.max(6, runs.length + 3) && runs.join("").length / segmentCount < 2.2;
}

export function isReferenceOrPlaceholder(value: string): boolean {
  return (REFERENCE_PATTERN.test(value) && !isGeneratedPassword(value)) || PLACEHOLDER_PATTERN.test(value);
}

/** Whether `value` is the name of a secret, such as `apiKey` or `DB_PASSWORD`, and not a secret. */
export function isNameOfSecret(value: string): boolean {
  return (
    /^[A-Za-z_.:?@$-]+(?:\d{1,3}[A-Z_.-][A-Za-z_.-]+|\d)?$/.test(value) &&
    SECRET_WORD_PATTERN.test(normalizeName(value))
  );
}

/**
 * Whether `value` has a run that looks generated. In such a run, digits and letters or lower and upper case alternate
 * more often than in an identifier such as `sha256Digest` or `X509Certificate2`.
 */
export function isRandomLooking(value: string): boolean {
  if (/^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value)) return true;
  return (value.match(/[A-Za-z\d+/]{12,}/g) ?? []).some((run) => {
    const segmentCount = countSegments(run);
    if (/^[\da-f]{20,}$/i.test(run)) return true;
    return /\d/.test(run) ? segmentCount >= 5 && run.length / segmentCount < 3.6 : run.length / segmentCount < 2.6;
  });
}

/** Whether `value` is too long for a word, and is not a name such as `authentication_header`. */
export function isLowercaseKey(value: string): boolean {
  if (/^[a-z]{16,}$/.test(value)) return true;
  return /^[a-z][a-z_-]{15,}$/.test(value) && !isNameOfSecret(value) && !/auth|header/.test(value);
}
