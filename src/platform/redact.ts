// Finds and redacts secrets: values that are known, and literals that look like secrets. Code that only names or
// reads a secret is never changed. The time taken is linear in the length of the text.
import type { Env } from "./exec.ts";
import { findAssignedSecrets, findElementSecrets } from "./secrets/assignments.ts";
import { findFormattedSecrets } from "./secrets/formats.ts";
import { collectSecretValues, findKnownValues, listEncodings } from "./secrets/known-values.ts";
import { mergeMatches, type SecretMatch } from "./secrets/match.ts";

export { isSecretField, isSecretName } from "./secrets/names.ts";
export { collectSecretValues };

export const REDACTED = "[REDACTED]";

export interface SecretScanner {
  /** Returns the secrets in `text`, in order and without overlaps. */
  findSecrets(text: string): SecretMatch[];
  redactSecrets(text: string): string;
}

/**
 * Returns a scanner that also finds `knownValues`.
 *
 * @example
 * const scanner = createSecretScanner(collectSecretValues(process.env));
 * for (const { start, rule } of scanner.findSecrets(addedLines)) reportSecret(start, rule);
 */
export function createSecretScanner(knownValues: readonly string[]): SecretScanner {
  const encodings = [...new Set(knownValues.flatMap(listEncodings))];
  const findSecrets = (text: string): SecretMatch[] =>
    mergeMatches([
      ...findKnownValues(text, encodings),
      ...findFormattedSecrets(text),
      ...findAssignedSecrets(text),
      ...findElementSecrets(text),
    ]);
  return { findSecrets, redactSecrets: (text) => redactMatches(text, findSecrets(text)) };
}

/** Returns a function that redacts `knownValues`, and nothing that only looks like a secret. */
export function createKnownValueRedactor(knownValues: readonly string[]): (text: string) => string {
  const encodings = knownValues.flatMap(listEncodings);
  return (text) => redactMatches(text, mergeMatches(findKnownValues(text, encodings)));
}

function redactMatches(text: string, matches: readonly SecretMatch[]): string {
  let redacted = "";
  let offset = 0;
  for (const { start, end } of matches) {
    redacted += text.slice(offset, start) + REDACTED;
    offset = end;
  }
  return redacted + text.slice(offset);
}

/** Redacts what looks like a secret, and the values of the secret variables in `env`. */
export function redactSecrets(text: string, env: Env = process.env): string {
  return text && createSecretScanner(collectSecretValues(env)).redactSecrets(text);
}
