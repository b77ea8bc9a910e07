// One job's details and events.

import { getJobDetail, type JobDetail, listEvents } from "../../app/views/jobs.ts";
import type { Job } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import { formatIsoTime } from "../../platform/duration.ts";

export interface JobEventView {
  id: number;
  job_id: string;
  state: string;
  kind: string;
  message: string;
  at: string | null;
}

export function listEventRows(store: Store, filter: Parameters<typeof listEvents>[1]): JobEventView[] {
  return listEvents(store, filter).map(({ jobId, at, ...event }) => ({
    ...event,
    job_id: jobId,
    at: formatIsoTime(at),
  }));
}

export type JobWithEvents = JobDetail & { events: JobEventView[] };

export function getJobWithEvents(store: Store, job: Job): JobWithEvents {
  return { ...getJobDetail(store, job), events: listEventRows(store, { job: job.id }) };
}
