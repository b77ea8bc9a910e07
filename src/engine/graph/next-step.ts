// The error for an operation that a job's state does not allow.

import type { Store } from "../../db/store.ts";
import { GitmootError } from "../../platform/errors.ts";
import type { Job } from "../context.ts";
import { getJob, getOutcomeJob, listDependencyOutcomes } from "./queries.ts";
import { canRetryJob } from "./transition.ts";

function describeSkippedNextStep(store: Store, job: Job): string {
  const dependency = listDependencyOutcomes(store, job).find(({ outcome }) => outcome && outcome !== "succeeded");
  if (!dependency) return `gitmoot job show ${job.id} says why it was skipped`;
  return `it needs ${dependency.id}: ${describeNextStep(store, getJob(store, dependency.id))}`;
}

function describeNextStep(store: Store, job: Job): string {
  const { id, state, pause, outcome } = job;
  if (pause === "questions") return `gitmoot job resume ${id} answer "…" answers its questions`;
  if (pause) return `gitmoot job resume ${id} retry|continue|abort ends its pause`;
  if (state === "queued" || state === "running")
    return `gitmoot job watch ${id} waits for it, and gitmoot job cancel ${id} stops it`;
  if (!outcome) return `gitmoot job watch ${id} waits for it, and gitmoot job kill ${id} cancels what it delegated`;
  if (state === "skipped") return describeSkippedNextStep(store, job);
  if (canRetryJob(getOutcomeJob(store, job))) return `gitmoot job retry ${id} runs it again`;
  return `gitmoot job show ${id} gives its result; to repeat the work, queue a new job`;
}

/** `refusal` follows "job ID is STATE" in the message. */
export function createJobStateError(store: Store, job: Job, refusal: string): GitmootError {
  return new GitmootError(`job ${job.id} is ${job.outcome ?? job.state}${refusal}`, describeNextStep(store, job));
}
