import { watchStoreUntil } from "../../app/daemon-client.ts";
import { listEvents, summarizeJob } from "../../app/views/jobs.ts";
import type { Job } from "../../db/schema/jobs.ts";
import { openStore, type Store } from "../../db/store.ts";
import { getJob, getJobLabel, getOutcomeJob, isJobActive, listTreeJobs } from "../../engine/index.ts";
import { isProcessAlive } from "../../platform/identity.ts";
import { exitWhenOutputCloses } from "../../platform/stdout.ts";
import { collapseWhitespace } from "../../platform/text.ts";
import { monitorDaemon } from "../daemon-monitor.ts";
import { defineCommand, jsonFlag } from "../define.ts";
import { jobIdArg } from "../flags.ts";
import { isStdoutTerminal, printEvent, printFields, printJson, printLines, runWithSpinner } from "../output.ts";
import { printJobResult } from "./result.ts";
import { serializeJobEvent } from "./show.ts";

/** Whether `job` cannot progress until a user resumes it or one of its descendants. */
function isPaused(store: Store, job: Job): boolean {
  if (job.pause) return true;
  const descendants = listTreeJobs(store, job.rootId).filter(({ id }) => id.startsWith(`${job.id}/`));
  const hasActiveDescendant = descendants.some(isJobActive);
  return !hasActiveDescendant && descendants.some(({ pause }) => pause);
}

/** Warns whenever the job `id` waits for a daemon that is not there. */
export function monitorJobDaemon(store: Store, id: string): Promise<void> {
  return monitorDaemon(store.home, "job", () => {
    const job = getJob(store, id);
    return job.outcome || job.pause || (job.owner && isProcessAlive(job.owner)) ? undefined : job.repo;
  });
}

export default defineCommand({
  description: "Stream a job's events until it, and all that it delegated, has settled",
  examples: ["gitmoot job watch local-ask-helper-3f9a1c07be52 --exit-status"],
  args: { id: jobIdArg, "exit-status": { type: "boolean", description: "Exit 1 unless it succeeded" }, json: jsonFlag },
  async run(args, home) {
    const store = openStore(home);
    let job = getJob(store, args.id);
    // With --exit-status, 0 would claim that the job has succeeded.
    exitWhenOutputCloses(args["exit-status"] ? 1 : 0);
    await monitorJobDaemon(store, job.id);
    const jsonEvents: object[] = [];
    let afterEventId = 0;
    const printNewEvents = (): boolean => {
      // Read the job before its events, so that no event that precedes its final state is missed.
      job = getJob(store, args.id);
      const isFinished = job.outcome !== null || isPaused(store, job);
      for (const event of listEvents(store, { root: job.rootId, after: afterEventId })) {
        afterEventId = event.id;
        if (event.jobId !== job.id && !event.jobId.startsWith(`${job.id}/`)) continue;
        const label = event.jobId === job.id ? "" : getJobLabel({ id: event.jobId });
        if (args.json) jsonEvents.push(serializeJobEvent(event));
        else if (isStdoutTerminal) printEvent(event.at, event.kind, event.message, label);
        else printLines(`${event.kind}\t${label && `[${label}] `}${collapseWhitespace(event.message)}`);
      }
      return isFinished;
    };
    if (!printNewEvents()) {
      const watchPromise = watchStoreUntil(store, printNewEvents);
      // No spinner when stdout is piped: event lines would be interleaved with the spinner's line.
      await (isStdoutTerminal
        ? runWithSpinner(() => (job.state === "succeeded" ? "waiting for its delegations" : job.state), watchPromise)
        : watchPromise);
    }
    const state = job.outcome ?? "blocked";
    if (args.json)
      printJson({ job: summarizeJob(store, job), state, result: getOutcomeJob(store, job).result, events: jsonEvents });
    else {
      printJobResult(store, job);
      printFields({ state });
    }
    return args["exit-status"] && state !== "succeeded" ? 1 : 0;
  },
});
