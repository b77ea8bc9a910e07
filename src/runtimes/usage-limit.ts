// Reads when a subscription's usage limit resets, for a CLI that says so only in its error message.
import type { UsageLimit } from "./runtime.ts";

const MINUTE_MS = 60_000;
const MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/** Codex: `try again at 8:35 PM`, or `Try again at Jan 13th, 2027 5:35 AM`, in the local time zone. */
const RESET_TIME_PATTERN = /try again at (?:([a-z]{3}) (\d+)(?:st|nd|rd|th), (\d{4}) )?(\d+):(\d\d) ([ap])m/i;
/** pi, with a ChatGPT login: `Try again in ~95 min`. */
const RESET_DELAY_PATTERN = /try again in ~?(\d+) min/i;

/** The messages omit the seconds, so this returns the end of the minute that they name. */
function parseResetTime(message: string, reportedAt: number): number | undefined {
  const delay = RESET_DELAY_PATTERN.exec(message);
  if (delay) return reportedAt + (Number(delay[1]) + 1) * MINUTE_MS;
  const match = RESET_TIME_PATTERN.exec(message);
  if (!match) return undefined;
  const [, month, day, year, hour, minute, meridiem] = match;
  const date = new Date(reportedAt);
  if (month) date.setFullYear(Number(year), MONTH_NAMES.indexOf(month.toLowerCase()), Number(day));
  return date.setHours((Number(hour) % 12) + (meridiem?.toLowerCase() === "p" ? 12 : 0), Number(minute) + 1, 0, 0);
}

/** `reportedAt` is when the CLI printed `message`, in epoch milliseconds. */
export function parseUsageLimit(message: string, reportedAt: number): UsageLimit | undefined {
  const resetsAt = /usage limit/i.test(message) ? parseResetTime(message, reportedAt) : undefined;
  return resetsAt ? { resetsAt, scope: /usage limit for /i.test(message) ? "model" : "login" } : undefined;
}
