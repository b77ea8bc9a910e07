// The interfaces through which features use the engine, on a real store.
import { expect, test } from "bun:test";
import { openContext } from "../../src/app/context.ts";
import { startWork } from "../../src/app/start-work.ts";
import { listEvents } from "../../src/app/views/jobs.ts";
import { listLockEvents, listTaskEvents } from "../../src/app/views/tasks.ts";
import { repos } from "../../src/db/schema/agents.ts";
import { events } from "../../src/db/schema/jobs.ts";
import { endAttempt, getTransitionForResult } from "../../src/engine/attempt/attempt.ts";
import { encodeWaitCondition } from "../../src/engine/graph/wait-condition.ts";
import { enqueueJob, getJob, listTreeJobs, listUnsentEffects, startEngine, updateJob } from "../../src/engine/index.ts";
import { claimJobs } from "../../src/engine/scheduler/claim.ts";
import { clampDueTimes, processDueJobs } from "../../src/engine/scheduler/timers.ts";
import { updateTask } from "../../src/features/tasks/records.ts";
import { createLabWithAgents } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { createTempContext, openRawStore } from "../support/store.ts";
import { commitAll, waitForRunEnd, writeDefinition } from "../workflows/support.ts";

const CLI_ORIGIN = { sender: "local", source: { kind: "cli" }, owner: null };
const JOB_FIELDS = {
  ...CLI_ORIGIN,
  type: "ask",
  agent: "a",
  assignee: { kind: "agent" },
  repo: "acme/app",
  instructions: "go",
};
const ONE_HOUR_MS = 3_600_000;

const claimReadyJobs = (ctx) => claimJobs(ctx, { owner: null, repo: null }, 100);

function endReadyJobs(ctx, result = {}) {
  const transition = getTransitionForResult(ctx, { decision: "approved", summary: "done", ...result });
  for (const claim of claimReadyJobs(ctx)) endAttempt(ctx, claim, transition);
}

function startTask(ctx) {
  const repo = { name: "acme/app", path: ctx.home.base, registeredAt: Date.now() };
  ctx.write(() => ctx.db.insert(repos).values(repo).onConflictDoNothing().run());
  const request = { kind: "action", action: "implement", agent: "a", repo: "acme/app", instructions: "build it" };
  return startWork(ctx, { ...request, origin: CLI_ORIGIN, subject: { kind: "task" } });
}

test("a job about a PR posts no comment and joins no task, unless its reply target or task says so", async () => {
  using ctx = createTempContext();
  const taskJob = await startTask(ctx);
  updateTask(ctx, taskJob.taskId, { pr: 7 });
  claimReadyJobs(ctx);
  const steps = ["s1", "s2", "s3"].map((id) => enqueueJob(ctx, { ...JOB_FIELDS, id, type: "step", pr: 7 }));
  enqueueJob(ctx, { ...JOB_FIELDS, id: "replies", pr: 7, replyTarget: { thread: 9 } });
  endReadyJobs(ctx);
  expect(steps.map(({ id }) => getJob(ctx, id))).toMatchObject(Array(3).fill({ state: "succeeded", taskId: null }));
  expect(listUnsentEffects(ctx)).toMatchObject([{ kind: "comment", payload: { pr: 9, jobId: "replies" } }]);
});

test("children and continuations inherit the source and the reply target", () => {
  using ctx = createTempContext();
  const inherited = { source: { kind: "comment", commentKey: "issues/1", thread: 7 }, replyTarget: { thread: 7 } };
  enqueueJob(ctx, { ...JOB_FIELDS, ...inherited, id: "P" });
  endReadyJobs(ctx, { delegations: [{ id: "x", agent: "b", action: "ask", prompt: "go" }] });
  endReadyJobs(ctx);
  expect(listTreeJobs(ctx, "P")).toMatchObject(
    ["root", "delegation", "continuation"].map((kind) => ({ kind, ...inherited })),
  );
});

test("a comment, the CLI and a task each record themselves as the source", async () => {
  await using lab = await createLabWithAgents({
    builder: `echo x >x.txt; ${buildResultScript({ decision: "implemented", summary: "built" })}`,
    critic: buildResultScript("fine"),
  });
  await lab.runGitmoot("agent", "implement", "builder", "add x");
  const comment = lab.github.repos[0].getPull(1).addComment("/gitmoot critic ask why?");
  await lab.startDaemon();
  await lab.waitUntil("the comment's job", async () => (await lab.listJobs()).length === 3);
  using db = openRawStore(lab);
  const rows = db.prepare("select type, source, reply_target, task_id is not null as has_task from jobs").all();
  expect(rows.map(({ type, source }) => [type, JSON.parse(source)])).toEqual([
    ["implement", { kind: "cli" }],
    ["review", { kind: "task" }],
    ["ask", { kind: "comment", commentKey: `issues/${comment.id}`, thread: 1 }],
  ]);
  expect(rows).toMatchObject(Array(3).fill({ reply_target: '{"thread":1}', has_task: 1 }));
});

test("job, task and lock events share one log, and each reaches a subscriber", async () => {
  using store = createTempContext();
  const receivedTypes = [];
  const ctx = { ...store, features: [{ onEvent: (_, { type }) => receivedTypes.push(type) }, ...store.features] };
  const { taskId } = await startTask(ctx);
  expect(receivedTypes).toEqual(["task_changed", "branch_lock_changed", "job_transitioned"]);
  expect(
    ctx.db
      .select()
      .from(events)
      .all()
      .map(({ topic }) => topic),
  ).toEqual(["task", "lock", "job"]);
  expect(listTaskEvents(ctx, taskId)).toMatchObject([{ kind: "task_created", from_state: null, to_state: "planned" }]);
  expect(listLockEvents(ctx, { repo: "ACME/app" })).toMatchObject([{ kind: "acquired", owner: "a" }]);
  expect(listEvents(ctx, {})).toMatchObject([{ kind: "queued" }]);
});

test("a timer keeps its own deadline: a job due in an hour is not released by a sweep", () => {
  using ctx = createTempContext();
  const job = enqueueJob(ctx, { ...JOB_FIELDS, id: "later" });
  const { dueAt } = updateJob(ctx, job, encodeWaitCondition({ kind: "timer", durationMs: ONE_HOUR_MS }));
  clampDueTimes(ctx);
  expect(processDueJobs(ctx)).toBe(dueAt);
  expect(claimReadyJobs(ctx)).toEqual([]);
  updateJob(ctx, job, { dueAt: Date.now() });
  processDueJobs(ctx);
  expect(claimReadyJobs(ctx)).toMatchObject([{ job: { id: "later" } }]);
});

test("an asynchronous validateResult can run a command, and its problems start a repair turn", async () => {
  const script = `case $GITMOOT_PROMPT_FILE in *turn-1*) touch repaired;; esac; ${buildResultScript("done")}`;
  await using lab = await createLabWithAgents({ a: script });
  const { job_id: id } = await lab.runGitmootJson("agent", "ask", "a", "go", "--background");
  const store = openContext(lab.home);
  const verifier = {
    validateResult: async (_ctx, _job, _result, { cwd }) =>
      (await Bun.spawn(["test", "-e", "repaired"], { cwd }).exited) === 0 ? [] : ["the file is missing"],
  };
  const ctx = { ...store, features: [verifier, ...store.features] };
  const engine = await startEngine(ctx, { kind: "daemon", getSettings: () => ({ workers: 1 }) }, () => true);
  await engine.waitUntilIdle().finally(engine.stop);
  expect(getJob(ctx, id).state).toBe("succeeded");
  expect(listEvents(ctx, { job: id })).toContainEqual(expect.objectContaining({ message: "the file is missing" }));
  store.close();
});

test("runs start from a commit side by side, and leave a dirty checkout alone", async () => {
  await using lab = await createLabWithAgents({ a: "true" });
  lab.writeFile(`${lab.cwd}/version.txt`, "old\n");
  await commitAll(lab, "Add the old version");
  const sha = await lab.runGit("rev-parse", "HEAD");
  lab.writeFile(`${lab.cwd}/version.txt`, "new\n");
  await commitAll(lab, "Add the new version");
  lab.writeFile(`${lab.cwd}/version.txt`, "uncommitted\n");
  const readCheckoutState = () => Promise.all([lab.runGit("for-each-ref"), lab.runGit("diff")]);
  const checkoutState = await readCheckoutState();
  writeDefinition(lab, "copy", { steps: { copy: { run: "grep old version.txt >copy.txt", commits: true } } });
  const ctx = openContext(lab.home);
  const subject = { kind: "commit", repo: "acme/app", sha, branch: null };
  const request = { kind: "workflow", origin: CLI_ORIGIN, subject, definition: "copy", params: {}, worker: {} };
  const runs = [await startWork(ctx, request), await startWork(ctx, request)];
  ctx.close();
  await lab.startDaemon();
  for (const { id } of runs) {
    const { state, note, step } = await waitForRunEnd(lab, id);
    expect({ state, note }).toEqual({ state: "completed", note: expect.stringContaining("Get them as branches with") });
    expect(step.copy.commit).toMatch(/^[0-9a-f]{40}$/);
  }
  expect(await readCheckoutState()).toEqual(checkoutState);
});
