import { createUsageError } from "./errors.ts";
import { collapseWhitespace } from "./text.ts";

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const DURATION_PART_PATTERN = /(\d{1,9}(?:\.\d{1,9})?) ?(ms|[dhms]) ?/g;

/** A timer's delay is a 32-bit integer, and a longer one fires immediately. */
const MAX_DURATION_MS = 24 * UNIT_MS.d;
export const DURATION_HINT = "a duration like 30s, 20m or 1h30m (24d at most)";

/** Returns the duration in milliseconds, or undefined if `text` is not a valid duration. */
export function parseDuration(text: string): number | undefined {
  const compact = collapseWhitespace(text).toLowerCase();
  if (compact === "0") return 0;
  let total = 0;
  const rest = compact.replace(DURATION_PART_PATTERN, (_, amount: string, unit: keyof typeof UNIT_MS) => {
    total += Number(amount) * UNIT_MS[unit];
    return "";
  });
  return compact && !rest && total <= MAX_DURATION_MS ? Math.round(total) : undefined;
}

export function parseDurationFlag(flag: string, text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw createUsageError(`--${flag} "${text}" is not a duration`, `use ${DURATION_HINT}`);
  return ms;
}

/** Formats `ms` with its two largest units: `1h30m`, `45s`, `250ms`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  let rest = ms;
  const parts = (["d", "h", "m", "s"] as const).map((unit) => {
    const amount = Math.floor(rest / UNIT_MS[unit]);
    rest -= amount * UNIT_MS[unit];
    return amount ? `${amount}${unit}` : "";
  });
  const first = parts.findIndex(Boolean);
  return parts.slice(first, first + 2).join("");
}

export function formatIsoTime(epochMs: number | null): string | null {
  return epochMs === null ? null : new Date(epochMs).toISOString();
}
