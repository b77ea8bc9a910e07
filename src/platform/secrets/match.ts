/** The location of a secret in a text. It never holds the value, so it is safe to log. */
export interface SecretMatch {
  start: number;
  /** Exclusive. */
  end: number;
  /** What identified it: `known-value`, `assignment`, or the name of a format, such as `github`. */
  rule: string;
}

/** Returns `matches` in text order, with overlapping ones merged. */
export function mergeMatches(matches: readonly SecretMatch[]): SecretMatch[] {
  const merged: SecretMatch[] = [];
  for (const match of matches.toSorted((a, b) => a.start - b.start)) {
    const previous = merged.at(-1);
    if (previous && match.start < previous.end) previous.end = Math.max(previous.end, match.end);
    else merged.push({ ...match });
  }
  return merged;
}
