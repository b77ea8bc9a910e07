// Terminal output for a workflow run: the live step list and the final report.

import { createRunRedactor, type RunView, type StepView } from "../app/views/runs.ts";
import type { Store } from "../db/store.ts";
import { getJob } from "../engine/index.ts";
import { formatDuration } from "../platform/duration.ts";
import { collapseWhitespace, stripControlCharacters, truncateMiddle, truncateText } from "../platform/text.ts";
import { printJobResult } from "./job/result.ts";
import {
  applyColor,
  getSpinnerFrame,
  getStateColor,
  isStdoutTerminal,
  printFields,
  printLines,
  printStyled,
} from "./output.ts";

const ICONS = { queued: "○", succeeded: "✓", failed: "✗", blocked: "!", cancelled: "■", skipped: "⊘" } as const;
const FRAME_INTERVAL_MS = 100;

export function formatElapsedTime({ started_at, ended_at }: Pick<StepView, "started_at" | "ended_at">): string {
  return started_at ? formatDuration((ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at)) : "";
}

function formatStepDetail({ why, outputs, summary, note }: StepView): string {
  const values = Object.entries(outputs ?? {}).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const text = [why ?? (values.join(" ") || summary), note && `(${note})`].filter(Boolean).join(" ");
  return stripControlCharacters(collapseWhitespace(truncateMiddle(text, 2000)));
}

/** Renders one line per step of `visibleSteps`, truncated to `maxWidth`. `allSteps` sets the column widths. */
function renderStepLines(allSteps: StepView[], visibleSteps: StepView[], maxWidth: number): string[] {
  const getColumnWidth = (key: "id" | "agent"): number => Math.max(...allSteps.map((step) => step[key].length));
  const [idWidth, agentWidth] = [getColumnWidth("id"), getColumnWidth("agent")];
  return visibleSteps.map((step) => {
    const icon = step.state === "running" ? getSpinnerFrame() : ICONS[step.state];
    const time = step.note ? "" : formatElapsedTime(step);
    const columns = `${step.id.padEnd(idWidth)}  ${step.state.padEnd(9)}  ${step.agent.padEnd(agentWidth)}  ${time.padStart(6)}`;
    const line = truncateText(`${columns}  ${formatStepDetail(step)}`.trimEnd(), maxWidth - 2);
    const rest = line.slice(idWidth);
    return `${applyColor(getStateColor(step.state), icon)} ${line.slice(0, idWidth)}${step.state === "failed" ? rest : applyColor("dim", rest)}`;
  });
}

function renderFrame({ id, steps, ...run }: RunView): string[] {
  const { columns = 0, rows = 0 } = process.stdout;
  const finishedCount = steps.filter(({ state }) => state !== "queued" && state !== "running").length;
  // The cursor cannot move above the top row, so only the `height` steps with the highest priority are shown.
  const height = Math.max(1, (rows || 24) - 3);
  const getDisplayPriority = ({ state }: StepView): number => ["queued", "blocked", "failed", "running"].indexOf(state);
  const selectedSteps = new Set(
    steps.toSorted((a, b) => getDisplayPriority(b) - getDisplayPriority(a)).slice(0, height),
  );
  const visibleSteps = steps.filter((step) => selectedSteps.has(step));
  const title = `${applyColor("bold", id)} ${applyColor("dim", `${finishedCount}/${steps.length} steps, ${formatElapsedTime(run)}`)}`;
  return [title, ...renderStepLines(steps, visibleSteps, (columns || 80) - 1)];
}

/** Redraws the steps on a terminal until `operation` settles, then clears them. */
export async function runWithStepDisplay(getRunView: () => RunView, operation: Promise<void>): Promise<void> {
  if (!isStdoutTerminal || process.env.TERM === "dumb") return operation;
  let drawnLineCount = 0;
  const redrawLines = (lines: string[]): void => {
    // Auto-wrap is disabled during the write: wide characters can make a line wider than its `length`.
    const text = lines.map((line) => `\x1b[K${line}\n`).join("");
    process.stdout.write(`\r${drawnLineCount ? `\x1b[${drawnLineCount}A` : ""}\x1b[?7l${text}\x1b[?7h\x1b[J`);
    drawnLineCount = lines.length;
  };
  redrawLines(renderFrame(getRunView()));
  const timer = setInterval(() => redrawLines(renderFrame(getRunView())), FRAME_INTERVAL_MS);
  return operation.finally(() => {
    clearInterval(timer);
    redrawLines([]);
  });
}

export function printRun(store: Store, run: RunView): void {
  const { id, state, dir, steps } = run;
  if (isStdoutTerminal) printStyled(`${renderStepLines(steps, steps, Number.POSITIVE_INFINITY).join("\n")}\n`);
  else printLines(...steps.map((step) => [step.id, step.state, formatStepDetail(step)].join("\t")));
  const redactData = createRunRedactor(store, id);
  // Findings, artifact bodies and questions do not fit on a step's line, and are often the run's main output.
  for (const step of steps) {
    const job = getJob(store, step.job_id);
    const { findings, artifact_body, needs } = job.result ?? {};
    if (!findings?.length && !artifact_body && !needs?.length && !job.pause) continue;
    printFields({ step: step.id });
    printJobResult(store, job, redactData);
    printLines("");
  }
  printFields({ run: id, state, dir });
  for (const { path } of steps.flatMap(({ artifacts }) => artifacts)) printFields({ artifact: path });
  for (const step of steps) if (step.state === "failed") printFields({ log: `gitmoot job logs ${step.job_id}` });
  if (run.note) printFields({ commits: run.note });
  if (state === "running" || (state !== "completed" && !run.flat)) printFields({ next: `gitmoot run --resume ${id}` });
}
