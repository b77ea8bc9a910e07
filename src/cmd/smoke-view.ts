import { createInterface } from "node:readline";
import { formatDuration } from "../platform/duration.ts";
import { collapseWhitespace, formatCountWithNoun, stripControlCharacters, truncateText } from "../platform/text.ts";
import { sleepMs } from "../platform/wait.ts";
import { getProbeId, type Probe, type ProbeResult } from "../smoke/probe.ts";
import { formatStatusCounts, getResultHeadline, type SmokeReport } from "../smoke/report.ts";
import {
  applyColor,
  getSpinnerFrame,
  getStateColor,
  isColorEnabled,
  isStdoutTerminal,
  printLines,
  printStyled,
  printTable,
  printWarning,
} from "./output.ts";

/** Piped input is available immediately, so this only prevents an open pipe with no data from blocking the run. */
const PIPED_CONFIRMATION_TIMEOUT_MS = 2000;

export async function confirmPaidProbes(probes: Probe[], skipPrompt: boolean): Promise<boolean> {
  const paidProbes = probes.filter(({ calls }) => calls);
  if (paidProbes.length === 0) return true;
  const calls = paidProbes.reduce((sum, probe) => sum + (probe.calls ?? 0), 0);
  const runtimes = [...new Set(paidProbes.map(({ runtime }) => runtime))].join(", ");
  printWarning(
    `This makes ${formatCountWithNoun(calls, "live call")} (${runtimes}) on your accounts, and more if a result needs repair.`,
  );
  if (skipPrompt) return true;
  process.stderr.write("Continue? [y/N] ");
  const lines = createInterface({ input: process.stdin, terminal: false });
  const firstLine = lines[Symbol.asyncIterator]().next();
  const answer = await (process.stdin.isTTY
    ? firstLine
    : Promise.race([firstLine, sleepMs(PIPED_CONFIRMATION_TIMEOUT_MS)]));
  lines.close();
  if (!process.stdin.isTTY) printWarning("");
  return /^y(es)?$/i.test(String(answer?.value).trim());
}

/** On a terminal, displays each running probe's activity. `update` without `activity` marks `probe` finished. */
export function createProgressDisplay(
  probeCount: number,
  isEnabled: boolean,
): { update(probe: Probe, activity?: string): void; end(): void } {
  const activityByProbe = new Map<Probe, string>();
  let [finishedCount, drawnLineCount] = [0, 0];
  const redrawLines = (lines: string[]): void => {
    process.stdout.write(
      `${drawnLineCount > 0 ? `\x1b[${drawnLineCount}F` : "\r"}\x1b[J${lines.map((line) => `${line}\n`).join("")}`,
    );
    drawnLineCount = lines.length;
  };
  const renderFrame = (): void => {
    const [columns, rows] = [process.stdout.columns || 80, process.stdout.rows || 24];
    const lines = [...activityByProbe].map(
      ([probe, activity]) =>
        `  ${getProbeId(probe).padEnd(26)} ${stripControlCharacters(collapseWhitespace(activity))}`,
    );
    const visibleLines = lines
      .slice(0, Math.max(0, rows - 3))
      .map((line) => applyColor("dim", truncateText(line, columns - 1)));
    redrawLines([
      `${applyColor("magenta", getSpinnerFrame())} ${finishedCount} of ${probeCount} done`,
      ...visibleLines,
    ]);
  };
  const timer = isEnabled && isColorEnabled ? setInterval(renderFrame, 100) : undefined;
  return {
    update(probe, activity) {
      if (activity !== undefined) activityByProbe.set(probe, activity);
      else if (activityByProbe.delete(probe)) finishedCount++;
    },
    end() {
      clearInterval(timer);
      if (timer) redrawLines([]);
    },
  };
}

export function printSmokeReport(report: SmokeReport, formatRerunCommand: (result: ProbeResult) => string): void {
  const width = Math.max(30, (process.stdout.columns || 120) - 50);
  printTable(report.results, [
    { header: "VERDICT", getCell: ({ verdict }) => verdict },
    { header: "TIER", getCell: ({ tier }) => tier },
    { header: "NAME", getCell: ({ name }) => name },
    { header: "RUNTIME", getCell: ({ runtime, profile }) => [runtime, profile].filter(Boolean).join("@") || "-" },
    { header: "TIME", getCell: ({ duration_ms }) => formatDuration(duration_ms), terminalOnly: true },
    {
      header: "DETAIL",
      getCell: (result) =>
        isStdoutTerminal ? truncateText(getResultHeadline(result), width) : getResultHeadline(result),
    },
  ]);
  for (const result of report.results.filter(({ verdict }) => verdict === "FAIL")) {
    printStyled(`\n${applyColor("red", "FAIL")} ${stripControlCharacters(result.probe_id)}`);
    printLines(`${truncateText(result.detail, 4000)}\nrerun: ${formatRerunCommand(result)}`.replace(/^/gm, "  "));
  }
  printStyled(`\n${applyColor(getStateColor(report.overall), formatStatusCounts(report))}`);
}
