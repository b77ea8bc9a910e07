import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { createApiClient } from "../support/api.ts";
import { buildResultScript } from "../support/lab.ts";
import { openRawStore } from "../support/store.ts";
import { createTaskFixture } from "./support.ts";

const listJobStates = async (lab) => (await lab.listJobs()).map(({ state }) => state);

/** Returns the task and the job that a failing commit hook blocked. The hook has been removed again. */
async function blockWithHook({ lab, repo, runImplement }) {
  const hook = lab.writeFile(join(repo.checkout, ".git/hooks/pre-commit"), "#!/bin/sh\necho lint failed; exit 1\n");
  const { task, job_id: jobId, reason } = await runImplement();
  expect(reason).toContain("lint failed");
  rmSync(hook);
  return { task, jobId };
}

test("a blocked task is one row under Needs you, and its retry settles the blocked job", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  await fixture.addReviewer("critic", buildResultScript("fine"));
  const { task, jobId } = await blockWithHook(fixture);
  const callApi = await createApiClient(lab);
  expect(await callApi("GET", "activity")).toMatchObject({
    waiting: [],
    tasks: [{ id: task }],
    counts: { waiting: 0 },
  });

  await lab.runGitmoot("task", "retry", task);
  expect(await listJobStates(lab)).toEqual(["cancelled", "succeeded", "succeeded"]);
  for (const verb of ["cancel", "retry"]) expect((await lab.tryGitmoot("job", verb, jobId)).code).toBe(1);
  expect((await lab.tryGitmoot("job", "retry", jobId)).stderr).toMatch(/superseded by job .*--task/s);
  expect((await fixture.getLatestTask()).state).toBe("ready_to_merge");
});

test("dismissing a task, or finishing it with another implement, settles its blocked job", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  const dismissed = await blockWithHook(fixture);
  await lab.runGitmoot("task", "dismiss", dismissed.task);
  expect(await listJobStates(lab)).toEqual(["cancelled"]);
  expect((await lab.tryGitmoot("job", "retry", dismissed.jobId)).stderr).toContain("is dismissed");
  const { task } = await blockWithHook(fixture);
  expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0, task_state: "pr_open" });
  expect(await listJobStates(lab)).toEqual(["cancelled", "cancelled", "succeeded"]);
});

test.each([
  ["crashed", "exit 3", ["succeeded", "succeeded", "succeeded"]],
  ["gave no verdict", buildResultScript({ decision: "skipped", summary: "no" }), Array(5).fill("succeeded")],
])("task retry repeats the reviews whose agents %s", async (_, script, expectedStates) => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  for (const name of ["critic", "auditor"]) await fixture.addReviewer(name, script);
  const { task, task_state } = await fixture.runImplement();
  expect(task_state).toBe("blocked");
  for (const name of ["critic", "auditor"]) await fixture.addReviewer(name, buildResultScript("fine"));
  expect(await lab.runGitmootJson("task", "retry", task)).toMatchObject({
    action: "review",
    task_state: "ready_to_merge",
  });
  expect(await listJobStates(lab)).toEqual(expectedStates);
});

test("task retry repeats an implementer that left nothing, and pushes for one that left work", async () => {
  await using fixture = await createTaskFixture("echo draft >>README.md; git stash -q; exit 3");
  const { lab, repo } = fixture;
  const { task, job_id } = await fixture.runImplement();
  await lab.subscribeAgent("builder", "echo half >half.txt; exit 3", { capabilities: ["implement"] });
  const secondAttempt = JSON.parse((await lab.tryGitmoot("task", "retry", task, "--json")).stdout);
  expect(secondAttempt).toMatchObject({ job_id, state: "failed", task_state: "blocked" });
  expect(await lab.runGitmootJson("task", "retry", task)).toMatchObject({ task_state: "pr_open" });
  expect(fixture.listFiles(repo.getPull(1).getHeadSha())).toContain("half.txt");
});

test("a task with a push hold commits but does not push, until task push releases it", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const { task } = await fixture.runImplement();
  const pr = repo.getPull(1);
  const pushedSha = pr.getHeadSha();
  using db = openRawStore(lab);
  db.exec("update tasks set push_hold_reason = 'it changes a CI workflow'");
  expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 1, task_state: "awaiting_push" });
  expect((await fixture.getLatestTask()).why).toMatch(new RegExp(`^it changes a CI workflow; .*task push ${task}$`));
  expect(await lab.tryGitmoot("task", "retry", task)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("task push"),
  });
  expect(pr.getHeadSha()).toBe(pushedSha);

  expect(await lab.runGitmootJson("task", "push", task)).toMatchObject({ task_state: "pr_open" });
  expect(repo.bare.readFile(pr.getHeadSha(), "feature.txt").trim().split("\n")).toHaveLength(2);
});

test.each(["failed", "cancelled"])("a %s job cannot be retried after task push", async (state) => {
  await using fixture = await createTaskFixture(
    `echo x >>half.txt; ${buildResultScript({ decision: "failed", summary: "no" })}`,
  );
  const { lab, repo } = fixture;
  const { task, job_id: firstJobId } = await fixture.runImplement();
  let jobId = firstJobId;
  if (state === "cancelled") {
    jobId = (await fixture.runImplement("--task", task, "--background")).job_id;
    await lab.runGitmoot("job", "cancel", jobId);
  }
  await lab.runGitmoot("task", "push", task);
  const pushedSha = repo.getPull(1).getHeadSha();
  expect(await lab.tryGitmoot("job", "retry", jobId)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/superseded by job .*--task/s),
  });
  expect((await listJobStates(lab)).slice(-2)).toEqual([state, "succeeded"]);
  expect(repo.getPull(1).getHeadSha()).toBe(pushedSha);
});
