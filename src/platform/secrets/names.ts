// Classifies the names of variables, params and fields.

const SECRET_NAME_PATTERN =
  /token|secret|passw(?:or)?d|passphrase|api[_-]?key|access[_-]?key|private[_-]?key|credential|_key$|[_-](?:pass|pwd)$/i;

/** The last word of a name whose value describes a secret, or is a setting: `token_count`, `PASSWORD_FILE`. */
const METADATA_WORD_PATTERN =
  /^(?:count|limit|budget|usage|used|total|length|size|ttl|timeout|expiry|at|ms|seconds|id|ids|names?|type|kind|files?|path|dir|directory|helper|endpoint|env|enabled|required|found|parallelism|tokenizer)$/;
/** The word before `key` in the name of an identifier: `cache_key`, `issueKey`. */
const IDENTIFIER_KEY_PATTERN =
  /(?:^| )(?:cache|sort|primary|foreign|partition|row|object|issue|ticket|project|public|idempotency|ordering|group|lookup|config) keys?$/;

/** Splits `name` at separators and case changes, and returns the words in lower case, joined by spaces. */
export function normalizeName(name: string): string {
  return name
    .replace(/([a-z\d])(?=[A-Z])/g, "$1 ")
    .replace(/[\W_]+/g, " ")
    .trim()
    .toLowerCase();
}

/** Whether `name` refers to a secret in any way, so that its variable must be withheld from untrusted programs. */
export function isSecretName(name: string): boolean {
  return SECRET_NAME_PATTERN.test(name);
}

/** Whether `value`, stored under `name`, is itself a secret, and not an id, a count, a flag or a location. */
export function isSecretField(name: string, value: unknown): boolean {
  if (!isSecretName(name) || value === null || value === undefined) return false;
  const words = normalizeName(name);
  const lastWord = words.slice(words.lastIndexOf(" ") + 1);
  // Vault's `secret_id` is a credential.
  if ((METADATA_WORD_PATTERN.test(lastWord) && !words.endsWith("secret id")) || IDENTIFIER_KEY_PATTERN.test(words))
    return false;
  if (typeof value === "object") return true;
  const text = String(value);
  if (/^(?:true|false)$/i.test(text)) return false;
  if (lastWord === "credentials" && /^\/[\w./-]+\.\w+$/.test(text)) return false;
  // In `MAX_THINKING_TOKENS` or `tokens_per_minute`, a token is a model's unit of text.
  return !(/^-?[\d.]{1,15}$/.test(text) && words.includes("token"));
}
