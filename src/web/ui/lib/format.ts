import { isUnregisteredRepo } from "../../../platform/vocabulary.ts";

/** Constructs an Intl format once, on first use: the first one takes about a frame, and each later one about 1 ms. */
function createLazyFormatter<T>(createFormat: () => { format(value: T): string }): (value: T) => string {
  let cachedFormat: ReturnType<typeof createFormat> | undefined;
  return (value) => {
    cachedFormat ??= createFormat();
    return cachedFormat.format(value);
  };
}

type Formatter<T> = (value: T) => string;
const createNumberFormatter = (options?: Intl.NumberFormatOptions): Formatter<number> =>
  createLazyFormatter<number>(() => new Intl.NumberFormat("en-US", options));

export const formatCompactNumber: Formatter<number> = createNumberFormatter({
  notation: "compact",
  maximumFractionDigits: 1,
});
export const formatInteger: Formatter<number> = createNumberFormatter();
export const formatList: Formatter<string[]> = createLazyFormatter<string[]>(() => new Intl.ListFormat("en"));
export const formatMonthAndDay: Formatter<Date> = createLazyFormatter<Date>(
  () => new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }),
);

const formatCurrency = createNumberFormatter({ style: "currency", currency: "USD" });
export const formatDollars = (amount: number): string =>
  amount > 0 && amount < 0.005 ? "<$0.01" : formatCurrency(amount);

export function formatByteSize(size: number): string {
  if (size < 1024) return `${size} B`;
  return size < 1 << 20 ? `${(size / 1024).toFixed(1)} KB` : `${(size / (1 << 20)).toFixed(1)} MB`;
}

/** Returns `owner/repo`, or the basename of an unregistered repo's path. */
export function formatRepoName(repo: string): string {
  return isUnregisteredRepo(repo) ? repo.slice(repo.lastIndexOf("/") + 1) || repo : repo;
}

export const capitalizeText = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** Capitalizes `message`, unless it may begin with a case-sensitive name, such as a branch name. */
export function formatSentence(message: string): string {
  return /^(an?|the|there|this|its?|no|cannot|waiting|killed|cancelled|timed|uncommitted) /.test(message)
    ? capitalizeText(message)
    : message;
}

export const stringifyValue = (value: unknown): string =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);
