// Upgrades homes that the previous release's real binary has written.
import { beforeAll, expect, test } from "bun:test";
import { copyFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { createApiClient } from "../../src/lab/api.ts";
import { binary } from "../support/binary.ts";
import { enqueueAsk, isRunning } from "../support/jobs.ts";
import { buildCaseScript, buildResultScript, buildSavePromptScript, createTestLab, OWNER } from "../support/lab.ts";
import { buildPreviousRelease } from "../support/previous-release.ts";
import { openRawStore } from "../support/store.ts";
import { EDIT_SCRIPT } from "../tasks/support.ts";
import { waitForRunEnd, writeDefinition } from "../workflows/support.ts";

const BUILD_TIMEOUT_MS = 900_000;

let oldBinary: string;
beforeAll(() => {
  oldBinary = buildPreviousRelease();
}, BUILD_TIMEOUT_MS);

/** Creates a lab that runs the previous release until `installNewBinary` is called. */
async function createUpgradeLab() {
  const command = [oldBinary];
  const lab = await createTestLab({ command });
  const installNewBinary = () => {
    command[0] = binary;
    lab.installProgram("gitmoot", command);
  };
  return Object.assign(lab, { installNewBinary });
}

function queryStore(lab, sql: string) {
  using db = openRawStore(lab);
  return db.prepare(sql).all();
}

/** Returns the output of each of `commandLines`, as text and as JSON, by command line. */
async function readReports(lab, commandLines: string[]) {
  const reports = {};
  for (const line of commandLines) {
    const args = line.split(" ");
    [reports[line], reports[`${line} --json`]] = await Promise.all([
      lab.runGitmoot(...args),
      lab.runGitmootJson(...args),
    ]);
  }
  return reports;
}

/** The JSON fields that the previous release's reports do not have. */
const ADDED_FIELDS = ["remote", "failed_job_ids"];

/** Removes `ADDED_FIELDS`, and what any restart changes: the `adopted` events, and durations relative to now. */
function normalizeReports(reports) {
  const json = JSON.stringify(reports, (key, value) => {
    if (ADDED_FIELDS.includes(key)) return undefined;
    if (Array.isArray(value)) return value.filter((item) => item?.kind !== "adopted");
    if (typeof value !== "string") return value;
    // `job show` leads with a coordinator's outcome.
    return value
      .replace(/^outcome\w*: .*\n/gm, "")
      .replace(/\n.*\badopted\t.*/g, "")
      .replace(/(?<=deferred for )\w+|\w+(?= old$)/gm, "DURATION");
  });
  return JSON.parse(json);
}

test("work that the old daemon started keeps its reports, and finishes exactly once under the new one", async () => {
  await using lab = await createUpgradeLab();
  const { github } = lab;
  lab.updateConfig({ daemon: { workers: 8 }, github: { resend_after: "300ms" } });
  const repo = await lab.createRepo();
  const latch = await lab.createLatch();
  const logExecution = `echo "$GITMOOT_JOB_ID" >>${lab.resolvePath("executions")}`;
  const subscribeAgent = (name, capability, script) =>
    lab.subscribeAgent(name, `${logExecution}; ${script}`, { capabilities: [capability] });
  const injectOutage = (match: RegExp) => github.injectFault({ match, status: 502, times: Infinity });
  const waitForReply = (thread, text) =>
    lab.waitUntil(`"${text}" on #${thread.number}`, () => thread.listReplies().find((body) => body.includes(text)));
  const waitForEvent = (job, kind) =>
    lab.waitUntil(`event ${kind} of ${job}`, async () => (await lab.listEventKinds(job)).includes(kind));
  const startTask = (title) => lab.runGitmootJson("agent", "implement", "builder", title, "--background");

  const delegations = [
    { id: "first", agent: "slow", action: "ask", prompt: "the first part" },
    { id: "second", agent: "fast", action: "ask", prompt: "the second part", deps: ["first"] },
  ];
  const question = { decision: "blocked", summary: "Undecided", human_questions: [{ id: "db", prompt: "Which?" }] };
  const scripts = {
    fast: buildResultScript("fast result"),
    slow: `${latch.wait}; ${buildResultScript("slow result")}`,
    reader: `${buildSavePromptScript(lab.resolvePath("prompt"))}; ${buildResultScript("reader result")}`,
    lead: buildCaseScript("GITMOOT_JOB_ID", {
      "*/continuation": buildResultScript("lead result"),
      "*": buildResultScript({ summary: "Split in two", delegations }),
    }),
    asker: `case "$1" in *Postgres*) ${buildResultScript("asker result")};; *) ${buildResultScript(question)};; esac`,
  };
  for (const [name, script] of Object.entries(scripts)) await subscribeAgent(name, "ask", script);
  await subscribeAgent("builder", "implement", EDIT_SCRIPT);
  const oldPid = await lab.startDaemon("--watch-issues");

  // A deferred job: its agent CLI is rate-limited until the `quota` file exists.
  await lab.useGateway();
  const checkQuota = `[ -e ${lab.resolvePath("quota")} ] || { echo 'Error: rate limit' >&2; exit 1; }`;
  lab.writeFile("bin/claude", `#!/bin/sh\n${checkQuota}\n${logExecution}\nexec gitmoot stub-agent -- "$@"\n`);
  await lab.runGitmoot("agent", "subscribe", "limited", "--runtime", "claude", "--capability", "ask");
  const deferredPull = repo.openPull();
  deferredPull.addComment("/gitmoot limited ask later");
  const [, deferredJob] = /`(pr-comment-\w+)`/.exec(await waitForReply(deferredPull, "Gitmoot queued"));
  await waitForEvent(deferredJob, "deferred");
  // Advances to the third deferral, so that the job cannot become due during the test, however slow the machine is.
  const dueAt = Date.now() + 1_800_000;
  queryStore(lab, `update jobs set deferrals = 3, due_at = ${dueAt} where id = '${deferredJob}'`);

  // An ended task, whose branch lock has been released.
  const dismissedTask = (await lab.runGitmootJson("agent", "implement", "builder", "dismissed")).task;
  await lab.runGitmoot("task", "dismiss", dismissedTask, "--discard");

  // An open task with a branch lock and a running automatic review.
  await subscribeAgent("critic", "review", `${latch.wait}; ${buildResultScript("critic result")}`);
  await startTask("in review");
  await lab.waitUntil("the review to start", () => latch.countWaiters() === 1);
  const reviewedPull = repo.listPulls().at(-1);

  // A task whose PR is still in the outbox.
  const openPullOutage = injectOutage(/POST .*\/pulls$/);
  await startTask("unpublished");

  // Running agents: one for a PR comment, one for an issue comment, and a coordinator's child.
  const [runningPull, runningIssue, coordinatorPull] = [repo.openPull(), repo.openIssue(), repo.openPull()];
  runningPull.addComment("/gitmoot slow ask why?");
  runningIssue.addComment("/gitmoot slow ask how?");
  coordinatorPull.addComment("/gitmoot lead ask split it");

  // A finished job whose acknowledgement and result are still in the outbox.
  const outboxPull = repo.openPull();
  const commentOutage = injectOutage(new RegExp(`POST .*/issues/${outboxPull.number}/comments$`));
  outboxPull.addComment("/gitmoot fast ask now");

  // An unhandled inline command in the inbox.
  const inboxPull = repo.openPull();
  const inboxOutage = injectOutage(new RegExp(`GET .*/pulls/${inboxPull.number}$`));
  inboxPull.addInlineComment("/gitmoot reader ask what is this line?", { path: "README.md", line: 1 });

  // A merge that waits for a check.
  const mergePull = repo.openPull();
  mergePull.setCheck("build", "in_progress");
  mergePull.addComment("/gitmoot merge");

  // A job that is paused with a question, and a job that has no thread.
  const pausedPull = repo.openPull();
  pausedPull.addComment("/gitmoot asker ask plan it");
  const [, pausedJob] = /`(pr-comment-\w+)`/.exec(await waitForReply(pausedPull, "Gitmoot queued"));
  await enqueueAsk(lab, "slow");

  // A workflow run with a finished, a running and a waiting step.
  writeDefinition(lab, "chain", {
    steps: {
      finished: { run: logExecution },
      running: { needs: ["finished"], run: `${logExecution}; ${latch.wait}` },
      waiting: { needs: ["running"], agent: "fast", prompt: "Conclude." },
    },
  });
  const oldApi = await createApiClient(lab);
  const runId = (await oldApi("jobs/start", { repo: lab.cwd, def: "chain" })).session;

  const session = await lab.runGitmoot("session", "start", "-d", "--", "sh");
  await lab.runGitmoot("session", "send", session, 'count=41; echo "before-$count"', "--enter");
  await lab.runGitmoot("session", "wait", session, "--for-text", "before-41");

  const outages = [openPullOutage, commentOutage, inboxOutage];
  const listPendingKinds = () =>
    queryStore(lab, "select kind from outbox where state = 'pending' order by kind").map(({ kind }) => kind);
  await lab.waitUntil("every outage to fire", () => outages.every(({ hitCount }) => hitCount > 0));
  await lab.waitUntil("six processes to block on the latch", () => latch.countWaiters() === 6);
  await waitForReply(mergePull, "checks are pending: build");
  await waitForReply(pausedPull, "Which?");
  await lab.waitUntil("the outbox to hold only the failing rows", () => {
    return listPendingKinds().join() === "comment,comment,open_pull";
  });
  await lab.waitUntil("the inbox to hold only the inline command", () => {
    const rows = queryStore(lab, "select pr from inbox where comment is not null");
    return rows.length === 1 && rows[0].pr === inboxPull.number;
  });
  // A task reports an outbox row once it is 15 s old. Backdating keeps that from happening between the two snapshots.
  queryStore(lab, "update outbox set created_at = created_at - 60000 where kind = 'open_pull'");

  const [oldJobs, oldTasks] = [await lab.listJobs(), await lab.runGitmootJson("task", "list")];
  const commandLines = [
    ...["job list", "events", "task list", "lock list", "agent list", "repo list", "workflow runs"],
    `workflow show ${runId}`,
    ...oldJobs.flatMap(({ id }) => [`job show ${id}`, `job events ${id}`]),
    ...oldTasks.flatMap(({ id }) => [`task show ${id}`, `task events ${id}`]),
    ...oldTasks.slice(1).map(({ branch }) => `lock show acme/app ${branch}`),
  ];
  const routes = [
    ...["events?limit=500", "events?after=20&limit=10", "jobs", "tasks", "merges", "runs", `runs/${runId}`],
    ...oldTasks.map(({ id }) => `tasks/${id}`),
  ];
  async function readAllReports() {
    const [api, reports] = [await createApiClient(lab), await readReports(lab, commandLines)];
    for (const route of routes) {
      reports[`GET ${route}`] = await api(route);
      expect(reports[`GET ${route}`].status, route).toBe(200);
    }
    return normalizeReports(reports);
  }
  const oldReports = await readAllReports();
  expect(oldReports.events).toMatch(/\tacquired\t.*\treleased\t/s);

  lab.installNewBinary();
  const [oldVersion] = queryStore(lab, "pragma user_version");
  expect(await lab.tryGitmoot("job", "list")).toEqual({
    code: 1,
    stdout: "",
    stderr: "error: an older daemon is using the store\nnext: run gitmoot daemon restart\n",
  });
  expect(queryStore(lab, "pragma user_version")).toEqual([oldVersion]);
  await lab.runGitmoot("daemon", "restart");
  expect(isRunning(oldPid)).toBe(false);

  const newReports = await readAllReports();
  for (const [name, report] of Object.entries(oldReports)) expect(newReports[name], name).toEqual(report);
  expect(queryStore(lab, `select due_at from jobs where id = '${deferredJob}'`)).toEqual([{ due_at: dueAt }]);
  expect([latch.countWaiters(), latch.countArrivals()]).toEqual([6, 6]);

  for (const outage of outages) outage.clear();
  latch.open();
  lab.writeFile("quota", "");
  mergePull.setCheck("build", "success");
  pausedPull.addComment(`/gitmoot resume ${pausedJob} answer Postgres`);
  queryStore(lab, `update jobs set due_at = ${Date.now()} where id = '${deferredJob}'`);

  await lab.runGitmoot("session", "send", session, 'echo "after-$((count + 1))"', "--enter");
  await lab.runGitmoot("session", "wait", session, "--for-text", "after-42");
  expect(await lab.runGitmoot("session", "tail", session)).toContain("before-41");
  expect((await waitForRunEnd(lab, runId)).state).toBe("completed");
  await waitForReply(mergePull, "Gitmoot merged");
  await waitForReply(inboxPull, "reader result");
  await waitForReply(pausedPull, "asker result");
  await lab.waitUntil("both open tasks to be approved", async () => {
    return (await lab.runGitmootJson("task", "list", "--state", "ready_to_merge")).length === 2;
  });
  await lab.waitUntil("every job to end", async () => {
    return (await lab.listJobs()).every(({ state }) => state !== "queued" && state !== "running");
  });
  await lab.waitUntil("the outbox to drain", () => listPendingKinds().length === 0);

  const jobs = await lab.listJobs();
  expect(jobs.filter(({ state }) => state !== "succeeded")).toEqual([]);
  // The paused job runs once to ask its question, and once with the answer.
  expect(lab.readFile("executions").trim().split("\n").sort()).toEqual([...jobs.map(({ id }) => id), pausedJob].sort());
  expect(lab.readFile("prompt")).toContain("README.md:1");
  expect(github.listRequests(/PUT .*\/merge$/)).toHaveLength(1);
  expect(repo.listPulls().filter(({ data }) => data.branch.startsWith("gitmoot/"))).toHaveLength(3);
  const ack = "Gitmoot queued";
  const expectedRepliesByThread = new Map([
    [deferredPull, [ack, "Agent: `limited`"]],
    [reviewedPull, ["critic result"]],
    [runningPull, [ack, "slow result"]],
    [runningIssue, [ack, "slow result"]],
    [coordinatorPull, [ack, "Split in two", "slow result", "fast result", "lead result"]],
    [outboxPull, [ack, "fast result"]],
    [inboxPull, [ack, "reader result"]],
    [mergePull, ["running the merge gate", "checks are pending", "Gitmoot merged"]],
    [pausedPull, [ack, "Which?", "Gitmoot resumed", "asker result"]],
    [repo.listPulls().at(-1), ["critic result"]],
  ]);
  for (const [thread, texts] of expectedRepliesByThread)
    expect(thread.listReplies(), `#${thread.number}`).toEqual(texts.map((text) => expect.stringContaining(text)));
  expect(repo.data.comments.filter(({ author }) => author === OWNER)).toHaveLength(
    [...expectedRepliesByThread.values()].flat().length,
  );
});

const COPY_COUNT = 5000;
const KILL_POINT_COUNT = 10;

/** Appends `COPY_COUNT` copies of each row of `table`. `overrides` maps a column to an SQL expression of `copy.n`. */
function copyRows(db, table: string, overrides: Record<string, string>) {
  const columns = db.prepare(`select name from pragma_table_info('${table}')`).all();
  db.exec(`
    with recursive copy(n) as (select 1 union all select n + 1 from copy where n < ${COPY_COUNT})
    insert into ${table} select ${columns.map(({ name }) => overrides[name] ?? `"${name}"`)} from copy, ${table}`);
}

/** Returns the schema version, the integrity check's result, and each table's row count and content hash. */
function describeStore(lab) {
  using db = openRawStore(lab);
  const tables = db.prepare("select name from sqlite_schema where type = 'table' order by name").all();
  const describeTable = ({ name }) => {
    const columns = db.prepare(`select name from pragma_table_info('${name}')`).all();
    const row = `json_array(${columns.map((column) => `"${column.name}"`)})`;
    const { count, content } = db.prepare(`select count(*) count, group_concat(${row}) content from ${name}`).get();
    return { name, count, hash: Bun.hash(content ?? "") };
  };
  return {
    ...db.prepare("pragma user_version").get(),
    ...db.prepare("pragma integrity_check").get(),
    schema: db.prepare("select sql from sqlite_schema order by name").all(),
    tables: tables.map(describeTable),
  };
}

const countRows = ({ tables }) => tables.reduce((total, { count }) => total + count, 0);

test("a migration that is killed at any point leaves the whole old store or the whole new one", async () => {
  await using lab = await createUpgradeLab();
  const repo = await lab.createRepo();
  await lab.subscribeAgent("builder", EDIT_SCRIPT);
  await lab.startDaemon();
  const { task } = await lab.runGitmootJson("agent", "implement", "builder", "add it");
  const inboxOutage = lab.github.injectFault({ match: /GET .*\/permission$/, status: 502, times: Infinity });
  repo.getPull(1).addComment("/gitmoot builder ask why?");
  await lab.waitUntil("the outage to fire", () => inboxOutage.hitCount > 0);
  await lab.runGitmoot("daemon", "stop");
  {
    using db = openRawStore(lab);
    const addSuffix = (column) => `${column} || '-' || n`;
    copyRows(db, "jobs", { seq: "null", id: addSuffix("id"), root_id: addSuffix("root_id"), task_id: "null" });
    copyRows(db, "events", { id: "null", job_id: addSuffix("job_id"), at: "at + n" });
    copyRows(db, "task_events", { id: "null", at: "at + n" });
    copyRows(db, "lock_events", { id: "null", at: "at + n" });
    copyRows(db, "inbox", { seq: "null", key: addSuffix("key") });
    // The migration limits a recent cursor by the clock, so only an older one gives the same store each time.
    db.exec("update feeds set since = since - 60000, active_at = active_at - 60000");
  }
  const commandLines = ["job list --limit 0", "events", `task events ${task}`, `lock show acme/app gitmoot/${task}`];
  const oldReports = await readReports(lab, commandLines);
  const oldStore = describeStore(lab);
  const storePath = join(lab.home.dir, "state.db");
  const backupPath = lab.resolvePath("old.db");
  queryStore(lab, `vacuum into '${backupPath}'`);
  const getWalSize = () => statSync(`${storePath}-wal`, { throwIfNoEntry: false })?.size ?? 0;

  /** Migrates a copy of the old store. Sends SIGKILL as soon as `shouldKill` returns true. Returns the exit code. */
  async function runMigration(shouldKill: (isCheckpointing: boolean) => boolean) {
    for (const suffix of ["", "-wal", "-shm"]) rmSync(storePath + suffix, { force: true });
    copyFileSync(backupPath, storePath);
    queryStore(lab, "pragma journal_mode = wal");
    const { mtimeMs } = statSync(storePath);
    const child = Bun.spawn([binary, "repo", "list"], { env: lab.env, cwd: lab.cwd, stdout: "ignore" });
    while (child.exitCode === null && !child.signalCode && !shouldKill(statSync(storePath).mtimeMs !== mtimeMs))
      await setImmediate();
    child.kill("SIGKILL");
    return child.exited;
  }

  let maxWalSize = 0;
  const exitCode = await runMigration(() => {
    maxWalSize = Math.max(maxWalSize, getWalSize());
    return false;
  });
  expect(exitCode).toBe(0);
  const newStore = describeStore(lab);
  expect([oldStore.integrity_check, newStore.integrity_check]).toEqual(["ok", "ok"]);
  expect(newStore.user_version).toBeGreaterThan(oldStore.user_version);
  expect(countRows(newStore)).toBe(countRows(oldStore));
  lab.installNewBinary();
  expect(await readReports(lab, commandLines)).toEqual(oldReports);

  // The WAL grows as the migration writes, so its size measures progress. The checkpoint follows the commit.
  const killConditions = [
    ...Array.from({ length: KILL_POINT_COUNT }, (_, index) => {
      return () => getWalSize() > (maxWalSize * index) / KILL_POINT_COUNT;
    }),
    () => getWalSize() >= maxWalSize,
    (isCheckpointing) => isCheckpointing,
  ];
  let rollbackCount = 0;
  for (const shouldKill of killConditions) {
    await runMigration(shouldKill);
    // The old binary opens the store first, so that it is the one to recover the WAL.
    const { code, stderr } = await lab.runCommand([oldBinary, "task", "list"]);
    if (code === 0) {
      rollbackCount++;
      expect(describeStore(lab)).toEqual(oldStore);
    } else expect(stderr).toContain("written by a newer gitmoot");
    await lab.runGitmoot("task", "list");
    expect(describeStore(lab)).toEqual(newStore);
  }
  expect(rollbackCount).toBeWithin(1, killConditions.length);
});
