// Maps each state of a job, run, task or session to a tone (its colour and icon) and a label.
import type { VNode } from "preact";
import { capitalizeText } from "../lib/format.ts";
import { Icon, type IconName } from "./icon.tsx";

const STATE_TONES: Record<string, IconName> = {
  running: "running",
  working: "running",
  implementing: "running",
  reviewing: "running",
  succeeded: "done",
  completed: "done",
  merged: "done",
  ready_to_merge: "done",
  failed: "failed",
  checks_failed: "failed",
  stalled: "stalled",
  blocked: "attention",
  needs_input: "attention",
  changes_requested: "attention",
  conflicting: "attention",
  awaiting_human: "attention",
  awaiting_human_merge: "attention",
  awaiting_push: "attention",
  delegating: "running",
  skipped: "skipped",
  cancelled: "cancelled",
  dismissed: "cancelled",
  exited: "cancelled",
  idle: "idle",
  branch_pushed: "idle",
  pr_open: "idle",
};

const STATE_LABELS: Record<string, string> = {
  queued: "Waiting",
  succeeded: "Done",
  pr_open: "PR open",
  awaiting_human: "Needs you",
  awaiting_human_merge: "Merge held",
  awaiting_push: "Push held",
};

export const getStateTone = (state: string): IconName => STATE_TONES[state] ?? "waiting";
export const getStateLabel = (state: string): string =>
  STATE_LABELS[state] ?? capitalizeText(state.replaceAll("_", " "));

export function StateIcon({ state }: { state: string }): VNode {
  return (
    <span class="state-icon" data-tone={getStateTone(state)}>
      <Icon name={getStateTone(state)} />
    </span>
  );
}

export function StateLabel({ state }: { state: string }): VNode {
  return (
    <span class="state-word" data-tone={getStateTone(state)}>
      {getStateLabel(state)}
    </span>
  );
}

export function StatePill({ state }: { state: string }): VNode {
  return (
    <span class="pill" data-tone={getStateTone(state)} data-state={state} role="status">
      <Icon name={getStateTone(state)} />
      {getStateLabel(state)}
    </span>
  );
}
