// Finds literal values that are assigned to a secret's name, as in `SMTP_PASS=…` or `"api_key": "…"`.
import { isPasswordLabel } from "./labels.ts";
import {
  isGeneratedPassword,
  isLowercaseKey,
  isNameOfSecret,
  isRandomLooking,
  isReferenceOrPlaceholder,
} from "./literals.ts";
import type { SecretMatch } from "./match.ts";
import { isSecretField, normalizeName } from "./names.ts";

/** Matches from the last word of the name to the value. A quote may be escaped, as in JSON inside a string. */
const ASSIGNMENT_PATTERN =
  /((?:token|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|key(?:_base)?)(?:_?\d)?)(\\?["']?\]?[ \t]{0,20}(?::=|=>|=(?![=~])|:(?!:))[ \t]{0,20}|(?<=--[a-z-]{3,30}) )(\\?["'])?/gi;
/** An XML element that holds only text. */
const ELEMENT_PATTERN = /<([\w:.-]{3,60})(?: [^<>\n]{0,200})?>(?:<!\[CDATA\[)?([^<\n]{4,4000}?)(?:\]\]>)?<\/\1>/dg;
const MAX_CONTEXT_LENGTH = 120;
/** A value is classified by this many characters, which keeps the scan linear. A secret is then matched in full. */
const MAX_SAMPLE_LENGTH = 200;

/** A diff may put a `-` before it. */
const VARIABLE_NAME_PATTERN = /^-?[A-Z][A-Z\d_]*$/;
const PASSWORD_NAME_PATTERN = /(?:passw(?:or)?d|passphrase|\w (?:pass|pwd))(?: ?\d)?$/;
const KEY_NAME_PATTERN = /(?:api|access|private|secret|signing|encryption|master|license|auth) ?key/;

const CALL_OR_INDEX_PATTERN = /^[!&*@$]{0,2}[A-Za-z_][\w$.:?>-]*[([](?:$|["'$]|.*[)\]])/;
const MEMBER_ACCESS_PATTERN = /^[!&*@$]{0,2}[A-Za-z_][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)+!?$/;
/** A path, a URL, a file name or a colour. */
const NON_SECRET_PATTERN =
  /^(?:~|\.{1,2})?\/[\w.-]+(?:\/|$)|^[a-z]+:\/\/|^[\w./-]+\.(?:pem|key|json|txt|[cm]?[jt]s)$|^#[\dA-Fa-f]{6}$/;
/** Without quotes, `password: bytes32` and `token: Option<U256>` declare types. */
const TYPE_PATTERN = /^(?:u?int|bytes|base|utf|sha|float|vec)\d|[<>()[\]|*]|^[A-Z]\w*[a-z]$/;
const TYPE_NAME_PATTERN = /^(?:String|Secret|Buffer|Object|Boolean|Number|Unknown|Varchar|Binary|Sensitive)$/;

/**
 * - `variable`: `NAME=value`, `--name=value` or `?name=value`, where a bare word is a literal.
 * - `property`: a line that is only `name=value`, or a later pair of a connection string.
 * - `expression`: an argument or a member, as in `Client(token=value)`, where a bare word is an identifier.
 */
type Syntax = "variable" | "property" | "expression" | "other";

interface Assignment {
  name: string;
  value: string;
  isQuoted: boolean;
  /** Whether nothing but indentation surrounds the name and the value, as in YAML. */
  isWholeLine: boolean;
  syntax: Syntax;
}

function isCode({ value, isQuoted, syntax }: Assignment): boolean {
  if (isQuoted) return false;
  if (CALL_OR_INDEX_PATTERN.test(value)) return !isGeneratedPassword(value);
  // A password may have dots too, so a variable's value must also name a secret.
  if (!MEMBER_ACCESS_PATTERN.test(value)) return false;
  return syntax === "variable" ? isNameOfSecret(value) : !isRandomLooking(value);
}

/** Whether the value of a password name is a quoted phrase or one capitalized word, and not a label or a type. */
function isPassphrase({ name, value, isQuoted, isWholeLine, syntax }: Assignment): boolean {
  if (value.length < 6 || isPasswordLabel(name, value)) return false;
  if (!/^[A-Z][a-z]+$/.test(value)) return isQuoted && /^[A-Za-z\d][!-~]*(?: [!-~]+)+$/.test(value);
  return isQuoted || ((isWholeLine || syntax === "property") && !TYPE_NAME_PATTERN.test(value));
}

/** Judges a value that is not random, and so may be a word, an identifier or a number. */
function isChosenSecret(assignment: Assignment, isPassword: boolean): boolean {
  const { name, value, isQuoted, syntax } = assignment;
  if (syntax === "expression" && !isQuoted) return false;
  if (/^(?:-?[\d._]+|0x[\da-f]+)$/i.test(value)) return isPassword && (isQuoted || syntax !== "other");
  if (syntax === "variable")
    return !(/^[A-Z_]+$/.test(value) && isNameOfSecret(value)) && (isPassword || !/\s/.test(value));
  if (isPassword && isPassphrase(assignment)) return true;
  // With separators, the value of a `token` or a `secret` is more often the name of something.
  if (
    isLowercaseKey(value) &&
    (!/[_-]/.test(value) || (KEY_NAME_PATTERN.test(normalizeName(name)) && (isQuoted || !value.includes("_"))))
  )
    return true;
  if (isNameOfSecret(value) || /[^!-~]/.test(value) || (!isQuoted && TYPE_PATTERN.test(value))) return false;
  if (/\d/.test(value) && /[a-z]/i.test(value)) return value.length >= 6;
  // `isPassphrase` has classified a capitalized word.
  return isPassword && (isQuoted || syntax === "property") && value.length >= 7 && !/^[A-Z][a-z]+:?$/.test(value);
}

function isSecretAssignment(assignment: Assignment): boolean {
  const { name, value, syntax } = assignment;
  const words = normalizeName(name);
  if (value.length < 4 || !isSecretField(words.replaceAll(" ", "_"), value)) return false;
  if (isReferenceOrPlaceholder(value) || isCode(assignment)) return false;
  const isRandom = isRandomLooking(value) && !/\s/.test(value);
  // Base64 can start with a slash.
  if (NON_SECRET_PATTERN.test(value)) return isRandom && !/[._-]/.test(value);
  if (/key\d?$/.test(words) && !KEY_NAME_PATTERN.test(words))
    return isRandom && (syntax === "variable" || syntax === "property");
  return isRandom || isChosenSecret(assignment, PASSWORD_NAME_PATTERN.test(words));
}

/** `before` is the line up to `name`, and `next` is the character after the value. */
function detectSyntax(before: string, name: string, operator: string, next: string): Syntax {
  if (operator === "=" && (name.startsWith("--") || /[?&]$/.test(before))) return "variable";
  const isArgument = /[\w\]>]\([^()]*$/.test(before.replace(/\([^()]*\)/g, "")) || (!before.trim() && next === ",");
  if (operator !== "=") return isArgument || /[,;)}]/.test(next) ? "expression" : "other";
  if (isArgument && /[(,] *$|^\s*$/.test(before)) return "expression";
  if (/^[\w.]*$/.test(before) && !/^(?:self|this)\./.test(before) && /[a-z]/.test(name) && /^\s?$/.test(next))
    return "property";
  if (/\w=[^\s=]+[ ;]$/.test(before) && /[a-z]/.test(name)) return "property";
  if (/[.{]$/.test(before)) return "expression";
  return VARIABLE_NAME_PATTERN.test(name) ? "variable" : "other";
}

/** Returns the value that starts at `start`, of at most `maxLength` characters. */
function readValue(text: string, start: number, maxLength: number, terminator: RegExp): string {
  const sample = text.slice(start, start + maxLength);
  const length = sample.search(terminator);
  return length < 0 ? sample : sample.slice(0, length);
}

function getTerminator(quote: string, isVariable: boolean): RegExp {
  if (quote) return quote.length > 1 ? /\\["']|\n/ : quote === '"' ? /(?<!\\)"|\n/ : /'|\n/;
  // A variable's value may hold punctuation, but does not end with the punctuation of the sentence or code around it.
  return isVariable ? /[\s"'`]|\\[nr"]|[,;.)}]+(?:[\s"'`]|$)|[,;&]\w+=/ : /[\s"'`&,;\\)}]|\.(?:\s|$)/;
}

/** Splits the line before `index` into the start of the name and the text before that. */
function splitPrecedingText(text: string, index: number): [before: string, namePrefix: string] {
  // In JSON, a line break is `\n`.
  const line =
    text
      .slice(Math.max(0, index - MAX_CONTEXT_LENGTH), index)
      .split(/\n|\\n/)
      .at(-1) ?? "";
  let nameStart = line.length;
  while (/[\w-]/.test(line[nameStart - 1] ?? "")) nameStart--;
  return [line.slice(0, nameStart), line.slice(nameStart)];
}

export function findAssignedSecrets(text: string): SecretMatch[] {
  const matches: SecretMatch[] = [];
  for (const match of text.matchAll(ASSIGNMENT_PATTERN)) {
    if (match.index < (matches.at(-1)?.end ?? 0)) continue;
    const [{ length: matchLength }, lastWord, operator = "", quote = ""] = match;
    const [before, namePrefix] = splitPrecedingText(text, match.index);
    const name = namePrefix + lastWord;
    const start = match.index + matchLength;
    const terminator = getTerminator(quote, operator === "=" && VARIABLE_NAME_PATTERN.test(name));
    const sample = readValue(text, start, MAX_SAMPLE_LENGTH, terminator);
    const next = text[start + sample.length] ?? "";
    const syntax = detectSyntax(before, name, operator, quote ? "" : next);
    // The terminator ends `f(x)` before the `)` that identifies it as a call.
    const value = !quote && /[([]./.test(sample) && /[)"',]/.test(next) ? `${sample})` : sample;
    const isWholeLine = /^[\s+-]*$/.test(before) && /^[\r\n]?$/.test(next);
    if (!isSecretAssignment({ name, value, isQuoted: quote !== "", isWholeLine, syntax })) continue;
    const { length } = sample.length < MAX_SAMPLE_LENGTH ? sample : readValue(text, start, text.length, terminator);
    matches.push({ start, end: start + length, rule: "assignment" });
  }
  return matches;
}

/** Finds the text of XML elements that have a secret's name, as in `<password>…</password>`. */
export function findElementSecrets(text: string): SecretMatch[] {
  return [...text.matchAll(ELEMENT_PATTERN)].flatMap(({ 1: name = "", 2: content = "", indices }) => {
    const value = content.trim().slice(0, MAX_SAMPLE_LENGTH);
    const isPassword = PASSWORD_NAME_PATTERN.test(normalizeName(name));
    if (isPassword && !/\d/.test(value) && isPasswordLabel(name, value)) return [];
    // An element holds no code, so any word is a password, as in a variable.
    const syntax = isPassword ? "variable" : "property";
    if (!isSecretAssignment({ name, value, isQuoted: true, isWholeLine: false, syntax })) return [];
    const [start, end] = indices?.[2] ?? [0, 0];
    return { start, end, rule: "assignment" };
  });
}
