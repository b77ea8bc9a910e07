export function formatAmount(value: number, unit: string): string {
  const precision = value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: value >= 10 ? 3 : 2 };
  return `${value.toLocaleString("en-US", precision)} ${unit}`.trim();
}

/** Returns one row of a Markdown table. */
export function formatRow(cells: (string | undefined)[]): string {
  return `| ${cells.map((cell) => cell ?? "").join(" | ")} |`;
}
