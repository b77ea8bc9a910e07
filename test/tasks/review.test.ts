import { expect, test } from "bun:test";
import { buildResultScript, buildSavePromptScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT, REQUEST_CHANGES_SCRIPT } from "./support.ts";

const listJobLabels = async (lab) => (await lab.listJobs()).map(({ type, agent }) => `${type} ${agent}`);

test("every reviewer but the implementer gets each head, and fixes stop after three rounds", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  const capabilities = ["implement", "review"];
  await lab.subscribeAgent("builder", `${buildSavePromptScript(lab.resolvePath("prompt"))}; ${EDIT_SCRIPT}`, {
    capabilities,
  });
  await fixture.addReviewer("easy", buildResultScript("fine"));
  await fixture.addReviewer("hard", REQUEST_CHANGES_SCRIPT);
  expect(await fixture.runImplement()).toMatchObject({ code: 0, task_state: "awaiting_human" });
  const round = ["implement builder", "review easy", "review hard"];
  expect(await listJobLabels(lab)).toEqual([...round, ...round, ...round, ...round]);
  expect(lab.readFile("prompt")).toMatch(/round 3 of 3[\s\S]*name it better/);
  expect(
    fixture.repo
      .getPull(1)
      .listReplies()
      .filter((text) => text.includes("after 3 rounds")),
  ).toHaveLength(1);

  await fixture.addReviewer("hard", buildResultScript("at last"));
  expect(await fixture.runImplement("--pr", "1")).toMatchObject({ task_state: "ready_to_merge" });
});

test("on any other PR, a review posts one verdict and changes nothing", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  lab.updateConfig({ merge_gate: { auto_merge: true } });
  await fixture.addReviewer("hard", REQUEST_CHANGES_SCRIPT);
  await fixture.addReviewer("easy", buildResultScript("fine"));
  const [own, fork] = [repo.openPull(), repo.openPull({ fork: "stranger" })];
  own.setCheck("ci", "success");
  await lab.runGitmoot("agent", "review", "easy", "look", "--pr", "1");
  expect(await lab.runGitmootJson("agent", "review", "hard", "look", "--pr", "2")).toMatchObject({
    task: null,
    pull_request: 2,
  });
  expect([own.listReplies().length, fork.listReplies().length, own.data.state]).toEqual([1, 1, "open"]);
  expect([await fixture.listTasks(), await listJobLabels(lab)]).toEqual([[], ["review easy", "review hard"]]);
});

test("a head that moves during review invalidates the verdict, and starts no agent", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  await fixture.addReviewer("hard", `${latch.wait}; ${REQUEST_CHANGES_SCRIPT}`);
  await lab.startDaemon();
  await fixture.runImplement("--background");
  await lab.waitUntil("the reviewer", latch.countArrivals);
  const pr = repo.getPull(1);
  const moved = pr.push({ "theirs.txt": "x" });
  await lab.waitUntil("the new head", async () => (await fixture.getLatestTask()).head_sha === moved);
  latch.open();
  await fixture.waitForReply(pr, "name it better");
  expect((await fixture.getLatestTask()).state).toBe("pr_open");

  pr.addComment("/gitmoot hard review");
  await fixture.waitForTaskState("changes_requested");
  expect([await listJobLabels(lab), pr.getHeadSha()]).toEqual([
    ["implement builder", "review hard", "review hard"],
    moved,
  ]);
});

test("with no daemon to see the head move, the fix still does not run on it", async () => {
  await using fixture = await createTaskFixture((lab) => `echo run >>${lab.resolvePath("runs")}; ${EDIT_SCRIPT}`);
  const latch = await fixture.lab.createLatch();
  await fixture.addReviewer("hard", `${latch.wait}; ${REQUEST_CHANGES_SCRIPT}`);
  const running = fixture.runImplement();
  await fixture.lab.waitUntil("the reviewer", latch.countArrivals);
  fixture.repo.getPull(1).push({ "theirs.txt": "x" });
  latch.open();
  expect(await running).toMatchObject({ code: 0, task_state: "pr_open" });
  expect(fixture.lab.readFile("runs")).toBe("run\n");
});

test("a review that fails blocks the task until it is retried", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  await fixture.addReviewer("critic", "exit 3");
  await fixture.runImplement();
  const review = (await lab.listJobs()).at(-1).id;
  expect(await fixture.getLatestTask()).toMatchObject({
    state: "blocked",
    why: expect.stringContaining(`job retry ${review}`),
  });
  await fixture.addReviewer("critic", buildResultScript("fine"));
  await lab.startDaemon();
  await lab.runGitmoot("job", "retry", review);
  await fixture.waitForTaskState("ready_to_merge");
});

test("implement by comment pushes to that PR; the lock excludes other agents; questions wait for a person", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const questionScript = buildResultScript({
    decision: "blocked",
    summary: "which?",
    human_questions: [{ id: "q", prompt: "Which?" }],
  });
  await lab.subscribeAgent("other", `case "$1" in *"the blue one"*) ${EDIT_SCRIPT};; *) ${questionScript};; esac`, {
    capabilities: ["implement"],
  });
  await lab.startDaemon();
  const pr = repo.openPull({ branch: "topic" });
  pr.addComment("/gitmoot builder implement more");
  await fixture.waitForTaskState("pr_open");
  expect([repo.listPulls().length, fixture.listFiles("topic")]).toEqual([1, expect.arrayContaining(["feature.txt"])]);
  pr.addComment("/gitmoot other implement");
  await fixture.waitForReply(pr, "locked by builder");
  await lab.runGitmoot("lock", "release", "ACME/app", "topic", "--force");
  pr.addComment("/gitmoot other implement");
  await fixture.waitForTaskState("awaiting_human");
  await lab.runGitmoot("job", "resume", (await lab.listJobs()).at(-1).id, "answer", "the blue one");
  await fixture.waitForTaskState("pr_open");

  // The teammate created the branch, so it is not deleted.
  pr.merge();
  await lab.waitUntil("the cleanup", async () => (await fixture.getLatestTask()).worktree_path === "");
  expect([(await fixture.getLatestTask()).state, repo.bare.listRefs().has("refs/heads/topic")]).toEqual([
    "merged",
    true,
  ]);
});

test("a manually closed PR ends its task, stops its agent and keeps the work", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const { task } = await fixture.runImplement();
  const latch = await lab.createLatch();
  await lab.subscribeAgent("builder", `echo x >half.txt; ${latch.wait}; ${EDIT_SCRIPT}`);
  await lab.startDaemon();
  const { job_id } = await fixture.runImplement("--task", task, "--background");
  await lab.waitUntil("the agent", latch.countArrivals);
  repo.getPull(1).close();
  const ended = await lab.waitUntil("the end", async () =>
    (await fixture.listTasks()).find(({ why }) => why?.includes("is kept")),
  );
  expect([ended.state, await lab.waitForJob(job_id)]).toEqual(["dismissed", "cancelled"]);
  expect(lab.readFile(`${ended.worktree_path}/half.txt`)).toBe("x\n");
  expect(await lab.runGitmoot("lock", "list")).toBe("");
});
