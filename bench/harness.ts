export interface Figure {
  name: string;
  value: number;
  unit: string;
  /** `{ max }` for a cost, `{ min }` for a rate. */
  goal?: { max: number } | { min: number };
  /** The lower bound, or a peer's figure, measured in the same run and unit. */
  baseline?: { label: string; value: number };
}

/** The default export of each file in `suites/`. It drives dist/gitmoot, and reports as it goes. */
export interface Suite {
  description: string;
  /** Runs only when it is named. */
  isLongRunning?: boolean;
  run(report: (figure: Figure) => void): Promise<void>;
}

export function getMedian(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

/** Returns the duration of `operation` in ms. */
export async function measureDurationMs(operation: () => unknown): Promise<number> {
  const startedAtMs = performance.now();
  await operation();
  return performance.now() - startedAtMs;
}

/** Returns the median of the measurements, after one warm-up run that is discarded. */
export async function sampleMedian(
  runCount: number,
  measure: (runIndex: number) => number | Promise<number>,
): Promise<number> {
  const values: number[] = [];
  for (let runIndex = 0; runIndex <= runCount; runIndex++) values.push(await measure(runIndex));
  return getMedian(values.slice(1));
}

/** Resident memory in MiB. */
export async function getResidentMiB(pid: number): Promise<number> {
  return Number(await new Response(Bun.spawn(["ps", "-o", "rss=", "-p", String(pid)]).stdout).text()) / 1024;
}
