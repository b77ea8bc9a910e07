/** Truncates `text` to `maxLength` characters, of which the last is an ellipsis if any were removed. */
export function truncateText(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).toWellFormed()}…`;
}

/** Like `truncateText`, but removes the middle. A failure reason starts with its cause and ends with the last output. */
export function truncateMiddle(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const headLength = maxLength >> 1;
  return `${text.slice(0, headLength)}…${text.slice(text.length - (maxLength - headLength - 1))}`.toWellFormed();
}

export function collapseWhitespace(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

export function formatCountWithNoun(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Removes escape sequences and control characters, so that untrusted text cannot control a terminal. */
export function stripControlCharacters(text: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
  return text.replace(/\x1b\[[0-?]{0,64}[ -/]?[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g, "");
}

/** Formats `path` as `a.b[2].c`, to locate a validation error in a document. */
export function formatKeyPath(path: readonly PropertyKey[]): string {
  return path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`))
    .join("")
    .replace(/^\./, "");
}

/** Compares names of repos, agents and the like, which are case-insensitive. */
export function isSameName(a: string | null | undefined, b: string): boolean {
  return a?.toLowerCase() === b.toLowerCase();
}

/** Formats `text` as a Markdown block quote. */
export function formatBlockQuote(text: string): string {
  return text.replace(/^/gm, "> ");
}
