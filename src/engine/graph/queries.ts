import { and, eq, getColumns, sql } from "drizzle-orm";
import { type Attempt, attempts, type Edge, edges, type Job, jobs } from "../../db/schema/jobs.ts";
import { cachePreparedQuery, type Store } from "../../db/store.ts";
import { GitmootError } from "../../platform/errors.ts";

const id = sql.placeholder("id");
const jobByIdQuery = cachePreparedQuery((db) => db.select().from(jobs).where(eq(jobs.id, id)).prepare());
const jobsByRootQuery = cachePreparedQuery((db) =>
  db.select().from(jobs).where(eq(jobs.rootId, id)).orderBy(jobs.seq).prepare(),
);
const jobsByParentQuery = cachePreparedQuery((db) =>
  db
    .select()
    .from(jobs)
    .where(and(eq(jobs.rootId, sql.placeholder("root")), eq(jobs.parentId, id), eq(jobs.kind, "delegation")))
    .orderBy(jobs.seq)
    .prepare(),
);
const linkedJobColumns = { ...getColumns(jobs), until: edges.until };
const dependenciesQuery = cachePreparedQuery((db) =>
  db
    .select(linkedJobColumns)
    .from(edges)
    .innerJoin(jobs, eq(jobs.id, edges.needs))
    .where(eq(edges.jobId, id))
    .prepare(),
);
const dependencyOutcomesQuery = cachePreparedQuery((db) =>
  db
    .select({ id: jobs.id, outcome: jobs.outcome, until: edges.until })
    .from(edges)
    .innerJoin(jobs, eq(jobs.id, edges.needs))
    .where(eq(edges.jobId, id))
    .orderBy(jobs.seq)
    .prepare(),
);
const dependentsQuery = cachePreparedQuery((db) =>
  db
    .select(linkedJobColumns)
    .from(edges)
    .innerJoin(jobs, eq(jobs.id, edges.jobId))
    .where(eq(edges.needs, id))
    .prepare(),
);
const attemptsByJobQuery = cachePreparedQuery((db) =>
  db.select().from(attempts).where(eq(attempts.jobId, id)).orderBy(attempts.number).prepare(),
);

export type LinkedJob = Job & Pick<Edge, "until">;

const sortBySequence = (list: LinkedJob[]): LinkedJob[] => list.sort((a, b) => a.seq - b.seq);

export function findJob(store: Store, id: string): Job | undefined {
  return jobByIdQuery(store).get({ id });
}

export function getJob(store: Store, id: string): Job {
  const job = findJob(store, id);
  if (!job) throw new GitmootError(`job ${id} not found`, "gitmoot job list shows the ids");
  return job;
}

/** Every job of a tree or a run, oldest first. */
export function listTreeJobs(store: Store, rootId: string): Job[] {
  return jobsByRootQuery(store).all({ id: rootId });
}

export function listChildJobs(store: Store, parent: Job): Job[] {
  return jobsByParentQuery(store).all({ root: parent.rootId, id: parent.id });
}

export function listDependencies(store: Store, job: Pick<Job, "id">): LinkedJob[] {
  return sortBySequence(dependenciesQuery(store).all({ id: job.id }));
}

/** Omits the large columns, because a job with many dependencies runs this query each time that one of them settles. */
export function listDependencyOutcomes(
  store: Store,
  job: Pick<Job, "id">,
): Pick<LinkedJob, "id" | "outcome" | "until">[] {
  return dependencyOutcomesQuery(store).all({ id: job.id });
}

export function listDependents(store: Store, job: Pick<Job, "id">): LinkedJob[] {
  return sortBySequence(dependentsQuery(store).all({ id: job.id }));
}

export function listAttempts(store: Store, job: Pick<Job, "id">): Attempt[] {
  return attemptsByJobQuery(store).all({ id: job.id });
}

/** Returns the job whose result is the outcome of `job`: `job.outcomeJob`, or `job` itself. */
export function getOutcomeJob(store: Store, job: Job): Job {
  return job.outcomeJob && job.outcomeJob !== job.id ? getJob(store, job.outcomeJob) : job;
}

/** Returns the job at the start of a chain of continuations, or `job` if it is not a continuation. */
export function getContinuedJob(store: Store, job: Job): Job {
  return job.kind === "continuation" && job.parentId ? getContinuedJob(store, getJob(store, job.parentId)) : job;
}

/** Returns the last segment of the job's id, by which its siblings refer to it. */
export function getJobLabel(job: Pick<Job, "id">): string {
  return job.id.slice(job.id.lastIndexOf("/") + 1);
}

export function getContinuationId(parent: Pick<Job, "id">): string {
  return `${parent.id}/continuation`;
}

/** The runtime of the job's latest attempt. */
export function getJobRuntime(store: Store, job: Pick<Job, "id">): string | undefined {
  return listAttempts(store, job).at(-1)?.resolvedAgent?.runtime;
}
