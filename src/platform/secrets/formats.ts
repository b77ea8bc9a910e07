// Finds secrets by their format. secretlint's rules know the vendors' tokens, and `EXTRA_FORMATS` adds the rest.
import loadSecretlint from "./lazy-secretlint.cts";
import { isLowercaseKey, isNameOfSecret, isRandomLooking, isReferenceOrPlaceholder } from "./literals.ts";
import type { SecretMatch } from "./match.ts";

/**
 * `filter-comments` would let the text switch the scan off. The other rules report a whole file, URL or assignment,
 * where `EXTRA_FORMATS` and `findAssignedSecrets` report only the secret.
 */
const EXCLUDED_RULES = ["filter-comments", "gcp", "aws", "privatekey", "basicauth", "database-connection-string"];
/** The rules read only runs of token characters that have a generated part, and are loaded for the first such run. */
const CANDIDATE_PATTERN = /(?<![\w+/=.:-])[\w+/=.:-]{24,}/g;
/** Mixed case, or hexadecimal digits after a vendor's prefix. Job ids, commit ids and most paths have neither. */
const GENERATED_PART_PATTERN =
  /(?=[a-z\d]{0,15}[A-Z])[A-Za-z\d]{16}|[a-z][_.-](?=[\w-]{0,26}[A-Z])[\w-]{20}|[g-z]_?[\da-f]{32}/;

interface SecretFormat {
  rule: string;
  /** The secret is the first group if there is one, and else the whole match. It ends where the match ends. */
  pattern: RegExp;
  isSecret?(value: string): boolean;
}

/** Documentation writes a password as `password` or as a variable's name. */
const isLiteral = (value: string): boolean =>
  !isReferenceOrPlaceholder(value) && !(/^(?:pass(?:word)?|token|[A-Z_]+)$/.test(value) && isNameOfSecret(value));

/**
 * Each pattern starts with a literal and consumes a run at most once, so that matching takes linear time. A token's
 * prefix starts a word, or follows an escape sequence such as `\n`.
 */
const EXTRA_FORMATS: readonly SecretFormat[] = [
  // secretlint requires a token's exact length, which a truncated token or a new variant does not have.
  {
    rule: "token-prefix",
    pattern:
      /(?<!(?<!\\)[A-Za-z\d])(?:gh[pousr]_|github_pat_|npm_|[sr]k_(?:live|test)_|(?:sk|glpat|xai|xox[abprs])-)[\w-]{4,}…?/g,
    isSecret: (value) =>
      /[A-Za-z\d]{16}|…/.test(value) || (value.length >= 24 && isRandomLooking(value.replace(/[_-]/g, ""))),
  },
  {
    rule: "aws",
    pattern: /(?<!(?<!\\)[A-Za-z\d])(?:AKIA|ASIA)[A-Z\d]{16}\b/g,
    isSecret: (value) => !value.endsWith("EXAMPLE"),
  },
  { rule: "google", pattern: /(?<!(?<!\\)[A-Za-z\d])AIza[\w-]{35}/g },
  {
    rule: "jwt",
    pattern: /eyJ[\w-]{8,}(?:\.[\w-]{8,}){0,2}/g,
    isSecret: (value) => value.includes(".eyJ") || value.split(".").length === 3,
  },
  // The header alone is a constant in code that parses keys. The footer is missing from a truncated key.
  {
    rule: "private-key",
    pattern:
      /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[\s>+-]|\\{1,2}[rn]|["',]|[A-Z][A-Za-z-]{2,20}: [^\n\\]{1,80}[\n\\]n?){0,60}[A-Za-z\d+/]{16}(?:[A-Za-z\d+/=\s\\>"',-]{0,16000}?-----END [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----|[A-Za-z\d+/=\s\\>-]*)/g,
  },
  {
    rule: "authorization",
    pattern: /\b(?:Bearer|[Aa]uthorization["']?: ?["']?(?:[Bb]asic|[Tt]oken|bearer)) ([\w.~+/=-]{12,})/g,
    isSecret: (value) =>
      isLiteral(value) && (/\d|=$/.test(value) || isRandomLooking(value) || isLowercaseKey(value.replace(/\.$/, ""))),
  },
  // Other programs take `-u user:group`, so the option counts only in a curl command.
  {
    rule: "curl-credentials",
    pattern:
      /\bcurl(?:\\\r?\n|(?!curl)[^\n|]){0,1000}?\s(?:-[A-Za-z]{0,5}[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:"']{0,200}:((?<="[^\s:"]{0,200}:)[^"\n]{1,500}|(?<='[^\s:']{0,200}:)[^'\n]{1,500}|[^\s"'`]{1,2000})/g,
    isSecret: isLiteral,
  },
  {
    rule: "url-credentials",
    pattern: /:\/\/([^\s/@:"'`]{0,200}:[^\s/@"`]{1,2000})(?=@)/g,
    isSecret: (value) =>
      value.endsWith(":x-oauth-basic") ? !/[${<]/.test(value) : isLiteral(value.slice(value.indexOf(":") + 1)),
  },
  {
    rule: "netrc",
    pattern:
      /\b(?:(?:machine\s{1,40}\S{1,255}|default)\s{1,40}login\s{1,40}\S{1,255}|machine\s{1,40}[\w-]{1,63}\.\S{1,255}|(?<=^[ \t+-]{0,16})login[ \t]\S{1,255})\s{1,40}(?:[+-]\s{0,40})?password[ \t]{1,40}("[^"\n]{1,500}"|[^\s`"]+)/gm,
    isSecret: isLiteral,
  },
];

/** The parts of secretlint's rule interface that its scanners use. Its own runner is asynchronous. */
interface RuleContext {
  createTranslator(): () => undefined;
  report(descriptor: { range: readonly [start: number, end: number] }): void;
}
type CreateScanner = (context: RuleContext, options: object) => { file(source: object): void };

function runSecretlintRules(content: string): SecretMatch[] {
  const matches: SecretMatch[] = [];
  for (const { meta, create } of loadSecretlint().rules) {
    const rule = meta.id.replace("@secretlint/secretlint-rule-", "");
    if (EXCLUDED_RULES.includes(rule)) continue;
    const context: RuleContext = {
      createTranslator: () => () => undefined,
      report: ({ range: [start, end] }) => matches.push({ start, end, rule }),
    };
    // Without a `filePath`, the npm rule would also apply the patterns for particular files.
    (create as unknown as CreateScanner)(context, {}).file({ content, filePath: "text" });
  }
  return matches;
}

function findVendorTokens(text: string): SecretMatch[] {
  const runs = [...text.matchAll(CANDIDATE_PATTERN)].filter(([run]) => GENERATED_PART_PATTERN.test(run));
  if (runs.length === 0) return [];
  // In JSON, the `n` of a `\n` before a token would hide the token's start from the rules.
  const content = runs.map(({ 0: run, index }) => (text[index - 1] === "\\" ? run.replace(/^[nrt]/, " ") : run));
  const matches = runSecretlintRules(content.join("\n")).sort((a, b) => a.start - b.start);
  let runIndex = 0;
  let runStart = 0;
  return matches.map(({ start, end, rule }) => {
    for (let run = runs[runIndex]; run && start > runStart + run[0].length; run = runs[++runIndex])
      runStart += run[0].length + 1;
    const offset = (runs[runIndex]?.index ?? 0) - runStart;
    return { start: start + offset, end: end + offset, rule };
  });
}

export function findFormattedSecrets(text: string): SecretMatch[] {
  const matches = findVendorTokens(text);
  for (const { rule, pattern, isSecret } of EXTRA_FORMATS) {
    for (const { 0: match, 1: value = match, index } of text.matchAll(pattern)) {
      const end = index + match.length;
      if (isSecret?.(value.slice(0, 2000)) ?? true) matches.push({ start: end - value.length, end, rule });
    }
  }
  return matches;
}
