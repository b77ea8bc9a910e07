// Helpers shared by the job benchmark suites.
import { readdirSync } from "node:fs";
import type { DatabaseSync } from "node:sqlite";
import type { Lab } from "../src/lab/lab.ts";
import { buildResultScript } from "../src/lab/shell-agent.ts";
import { pollUntil } from "../src/platform/wait.ts";
import { openRawStore } from "../test/support/store.ts";
import { measureDurationMs, sampleMedian } from "./harness.ts";

export const SUCCESS_SCRIPT = buildResultScript("done");

const getEpochMs = (): number => performance.timeOrigin + performance.now();

/** Returns shell code that writes the epoch time in ns to the lab file `fileName`. */
export const buildTimestampScript = (lab: Lab, fileName: string): string => `date +%s%N >${lab.resolvePath(fileName)}`;

/** Returns the ms from the start of `action` to the timestamp that an agent writes to `fileName`. */
export async function measureUntilTimestampMs(lab: Lab, fileName: string, action: () => unknown): Promise<number> {
  lab.writeFile(fileName, "");
  const startedAtMs = getEpochMs();
  await action();
  const elapsedMs = Number(await lab.waitUntil(fileName, () => lab.readFile(fileName))) / 1e6 - startedAtMs;
  await waitUntilIdle(lab);
  return elapsedMs;
}

/** Waits until no job is queued or running and, with `waitForWorktrees`, every worktree is back in the pool. */
export async function waitUntilIdle(lab: Lab, waitForWorktrees = true, maxIntervalMs = 2): Promise<void> {
  using db = openRawStore(lab);
  const activeWorkQuery = db.prepare(
    `select 1 from jobs where state in ('queued', 'running') union all select 1 from attempts where owner is not null and ${Number(waitForWorktrees)} limit 1`,
  );
  await pollUntil(() => !activeWorkQuery.get(), { maxIntervalMs });
}

/** Inserts `count` copies of the row of `table` that matches `condition`. `overrides` are SQL, with `i` as the index. */
function duplicateRow(
  db: DatabaseSync,
  table: string,
  condition: string,
  count: number,
  overrides: Record<string, string>,
): void {
  const columnNames = db
    .prepare(`select name from pragma_table_info('${table}') where not pk`)
    .all()
    .map(({ name }) => String(name));
  db.exec(`with recursive n(i) as (select 0 union all select i + 1 from n limit ${count})
    insert into ${table} (${columnNames}) select ${columnNames.map((name) => overrides[name] ?? name)}
    from n, (select * from ${table} where ${condition} limit 1)`);
}

/** The 0.1.0 store, which a baseline binary may write, names this column of `events` differently. */
export function getEventSubjectColumn(db: DatabaseSync): string {
  return String(db.prepare("select name from pragma_table_info('events') where cid = 1").get().name);
}

/** Queues one ask through the CLI and copies its rows, to avoid one process per job. */
export async function enqueueAskJobs(lab: Lab, agent: string, count: number): Promise<string[]> {
  const { job_id: id } = await lab.runGitmootJson<{ job_id: string }>("agent", "ask", agent, "go", "--background");
  using db = openRawStore(lab);
  const copyId = `'${id}-' || i`;
  // A running daemon may have started the original already.
  const nullColumns = ["started_at", "ended_at", "outcome", "outcome_job", "result"].map((name) => [name, "null"]);
  const queuedState = { ...Object.fromEntries(nullColumns), state: "'queued'", attempt: "0" };
  const subjectColumn = getEventSubjectColumn(db);
  duplicateRow(db, "jobs", `id = '${id}'`, count - 1, {
    ...queuedState,
    id: copyId,
    root_id: copyId,
    thread: `'job:' || ${copyId}`,
  });
  duplicateRow(db, "events", `${subjectColumn} = '${id}'`, count - 1, { [subjectColumn]: copyId });
  return [id, ...Array.from({ length: count - 1 }, (_, index) => `${id}-${index}`)];
}

/** Returns the median duration in ms of `gitmoot ...args`, from spawn to exit. */
export function measureCommandMs(lab: Lab, args: string[], runCount = 40): Promise<number> {
  return sampleMedian(runCount, () =>
    measureDurationMs(() => {
      const { exitCode, stderr } = Bun.spawnSync([...lab.command, ...args], { cwd: lab.cwd, env: lab.env });
      if (exitCode !== 0) throw new Error(`gitmoot ${args.join(" ")}: ${stderr}`);
    }),
  );
}

/** Baseline: the ms to run the agent command and `git status` `count` times, with a concurrency of 4. */
export function measureDirectRunsMs(lab: Lab, count: number): Promise<number> {
  let remainingCount = count;
  const runWorker = async (): Promise<void> => {
    while (remainingCount-- > 0) {
      for (const argv of [
        ["sh", "-c", SUCCESS_SCRIPT],
        ["git", "status", "--porcelain"],
      ]) {
        await Bun.spawn(argv, { cwd: lab.cwd, env: lab.env, stdout: "ignore" }).exited;
      }
    }
  };
  return measureDurationMs(() => Promise.all([runWorker(), runWorker(), runWorker(), runWorker()]));
}

export const countFileDescriptors = (pid: number): number => readdirSync(`/proc/${pid}/fd`).length;

const STORED_JOB_COUNT = 100_000;

/** Duplicates the only finished job `STORED_JOB_COUNT` times, each with one attempt and ten events. */
export function populateStore(lab: Lab): void {
  using db = openRawStore(lab);
  const idExpression = `'old-' || (i % ${STORED_JOB_COUNT})`;
  duplicateRow(db, "jobs", "true", STORED_JOB_COUNT, { id: idExpression, root_id: idExpression });
  duplicateRow(db, "attempts", "true", STORED_JOB_COUNT, { job_id: idExpression });
  duplicateRow(db, "events", "true", STORED_JOB_COUNT * 10, { [getEventSubjectColumn(db)]: idExpression });
}
