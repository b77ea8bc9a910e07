import { watchStoreUntil } from "../app/daemon-client.ts";
import { getLastEventId, listEvents } from "../app/views/jobs.ts";
import { listLockEvents } from "../app/views/tasks.ts";
import { openStore } from "../db/store.ts";
import { formatIsoTime } from "../platform/duration.ts";
import { exitWhenOutputCloses } from "../platform/stdout.ts";
import { collapseWhitespace } from "../platform/text.ts";
import { resolveRepoName } from "../repos/registry.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { followFlag, repoFilterFlag } from "./flags.ts";
import { isStdoutTerminal, printEvent, printJsonPages, printLines } from "./output.ts";

const PAGE_SIZE = 1000;

/** `formatEntryLine` prints an entry's properties in insertion order. */
interface EventEntry {
  id?: string;
  branch?: string;
  kind: string;
  message: string;
  at: number;
}

function serializeEntry({ at, ...fields }: EventEntry): object {
  return { ...fields, time: formatIsoTime(at) };
}

function formatEntryLine({ at: _, ...fields }: EventEntry): string {
  return Object.values({ ...fields, message: collapseWhitespace(fields.message) }).join("\t");
}

/** Returns a function that yields the rows added since its previous call. It holds one page at a time. */
function createRowReader<Row extends { id: number }>(
  listPage: (after: number, limit: number) => Row[],
  getLastId: () => number = () => 0,
): () => Generator<Row, undefined> {
  let afterId = 0;
  return function* (): Generator<Row, undefined> {
    for (let isFullPage = true; isFullPage;) {
      // Skips the rows that a filter rejects, so that the next call does not scan them again.
      const lastId = getLastId();
      const page = listPage(afterId, PAGE_SIZE);
      isFullPage = page.length === PAGE_SIZE;
      afterId = Math.max(page.at(-1)?.id ?? afterId, isFullPage ? 0 : lastId);
      yield* page;
    }
  };
}

/** Yields pages of job and lock entries, merged by time. The merge is stable, and a lock comes first in a tie. */
function* mergeEntries(
  jobs: Iterator<EventEntry, undefined>,
  locks: Iterator<EventEntry, undefined>,
): Generator<EventEntry[]> {
  let page: EventEntry[] = [];
  for (let [job, lock] = [jobs.next().value, locks.next().value]; job || lock;) {
    if (lock && (!job || lock.at <= job.at)) {
      page.push(lock);
      lock = locks.next().value;
    } else if (job) {
      page.push(job);
      job = jobs.next().value;
    }
    if (page.length < PAGE_SIZE) continue;
    yield page;
    page = [];
  }
  yield page;
}

function printEntries(entries: EventEntry[], isJson: boolean): void {
  if (isJson) printLines(...entries.map((entry) => JSON.stringify(serializeEntry(entry))));
  else if (!isStdoutTerminal) printLines(...entries.map(formatEntryLine));
  else for (const { at, kind, message, id, branch } of entries) printEvent(at, kind, message, id ?? branch);
}

export default defineCommand({
  description: "Print what has happened to jobs and locks, oldest first",
  examples: ["gitmoot events --repo acme/app", "gitmoot events -f"],
  args: {
    repo: repoFilterFlag,
    follow: followFlag,
    json: { ...jsonFlag, description: "Print JSON; with -f, an object a line" },
  },
  async run(args, home) {
    const store = openStore(home);
    const repo = args.repo && resolveRepoName(store, args.repo);
    const readJobEvents = createRowReader(
      (after, limit) => listEvents(store, { repo, after, limit }),
      () => getLastEventId(store),
    );
    const readLockEvents = createRowReader((after, limit) => listLockEvents(store, { repo, after, limit }));
    const readNewPages = (): Generator<EventEntry[]> =>
      mergeEntries(
        readJobEvents().map(({ jobId, state, kind, message, at }) => ({
          source: "job",
          id: jobId,
          state,
          kind,
          message,
          at,
        })),
        readLockEvents().map(({ branch, owner, kind, message, at }) => ({
          source: "lock",
          branch,
          owner,
          kind,
          message,
          at,
        })),
      );
    exitWhenOutputCloses();
    if (args.json && !args.follow) return printJsonPages(readNewPages().map((page) => page.map(serializeEntry)));
    const printNewEvents = (): boolean => {
      for (const page of readNewPages()) printEntries(page, args.json);
      return !args.follow;
    };
    if (!printNewEvents()) await watchStoreUntil(store, printNewEvents);
  },
});
