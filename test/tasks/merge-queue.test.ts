import { expect, test } from "bun:test";
import { buildCommentJson } from "../../src/lab/github/json.ts";
import { createMergeFixture } from "./merge-support.ts";

const ASYNC_MERGE_PATTERN = /PUT .*merge-async$/;

async function createQueueFixture(options = {}, ruleSettings = {}) {
  const fixture = await createMergeFixture(options);
  fixture.repo.addBranchRule({ hasMergeQueue: true, ...ruleSettings });
  fixture.pr.setCheck("ci", "success");
  return fixture;
}

test.each([false, true])("a task follows the merge queue across a restart (classic: %p)", async (isClassic) => {
  await using fixture = await createQueueFixture({ hasTask: true }, { isClassic });
  const { lab, pr, repo } = fixture;
  await fixture.expectEnqueued();
  expect([pr.data.state, pr.data.isInMergeQueue]).toEqual(["open", true]);
  expect((await fixture.getLatestTask()).why).toContain("it is in the merge queue");
  await lab.runGitmoot("daemon", "stop");
  pr.merge();
  await lab.startDaemon();
  await fixture.waitForReply(pr, "Gitmoot merged");
  await fixture.waitForTaskState("merged");
  await lab.waitUntil("the branch deletion", () => !repo.bare.listRefs().has(`refs/heads/${pr.data.branch}`));
  expect(lab.github.listRequests(ASYNC_MERGE_PATTERN).map(({ body }) => body)).toEqual([
    { sha: pr.getHeadSha(), merge_action: "merge_queue" },
  ]);
});

test("a pull request that is removed from the merge queue awaits a person, and is not added again", async () => {
  await using fixture = await createQueueFixture({ hasTask: true });
  const { lab, pr } = fixture;
  await fixture.expectEnqueued();
  pr.removeFromMergeQueue("failed_checks");
  await fixture.waitForReply(pr, "removed from the merge queue (failed_checks)");
  expect((await fixture.waitForTaskState("awaiting_human_merge")).why).toContain("removed from the merge queue");
  expect(lab.github.listRequests(ASYNC_MERGE_PATTERN)).toHaveLength(1);
  pr.push({ "fix.txt": "x" });
  expect((await fixture.waitForTaskState("pr_open")).why).toBeNull();
});

test("a dropped response to the asynchronous merge adds the pull request to the merge queue once", async () => {
  await using fixture = await createQueueFixture();
  const { lab } = fixture;
  lab.github.injectFault({ match: ASYNC_MERGE_PATTERN, drop: true });
  await fixture.expectEnqueued();
  expect(lab.github.listRequests(ASYNC_MERGE_PATTERN).map(({ status }) => status)).toEqual([202, 409]);
});

test("a server without asynchronous merges gets the GraphQL mutation", async () => {
  await using fixture = await createQueueFixture();
  const fault = fixture.lab.github.injectFault({ match: ASYNC_MERGE_PATTERN, status: 404, message: "Not Found" });
  await fixture.expectEnqueued();
  expect([fault.hitCount, fixture.pr.data.isInMergeQueue]).toEqual([1, true]);
});

test("gitmoot ci adds a pull request to the merge queue without waiting for its own run, and exits", async () => {
  await using fixture = await createQueueFixture();
  const { lab, pr, repo } = fixture;
  await lab.runGitmoot("daemon", "stop");
  repo.commit({ ".github/gitmoot.toml": '[agents.helper]\nruntime = "shell"\nsession = "true"\n' });
  const ownRun = pr.addWorkflowRun("gitmoot", "in_progress", { jobs: { answer: "in_progress" } });
  const comment = buildCommentJson(repo, pr.addComment("/gitmoot merge"));
  const event = { action: "created", repository: { full_name: repo.name, clone_url: repo.url }, issue: {}, comment };
  const env = { GITHUB_EVENT_PATH: lab.writeFile("event.json", JSON.stringify(event)), GITHUB_RUN_ID: `${ownRun.id}` };
  await lab.runCommandOrThrow(["gitmoot", "ci"], { env });
  expect(pr.listReplies()).toEqual(
    ["running the merge gate", "to the merge queue"].map((text) => expect.stringContaining(text)),
  );
});

test("a stacked pull request merges once it and those below it pass the gate", async () => {
  await using fixture = await createMergeFixture();
  const { pr: bottomPull, repo } = fixture;
  const middlePull = repo.openPull({ base: bottomPull.data.branch });
  const topPull = repo.openPull({ base: middlePull.data.branch });
  repo.createStack(bottomPull, middlePull, topPull);
  repo.addBranchRule({ requiredChecks: ["ci"] });
  middlePull.setCheck("lint", "success");
  await fixture.expectMergeHeld("required checks have not started: ci", middlePull);
  middlePull.setCheck("ci", "success");
  bottomPull.setCheck("ci", "failure");
  await fixture.expectMergeHeld("#1, below it in its stack, is held: checks failed: ci", middlePull);
  bottomPull.setCheck("ci", "success");
  await fixture.expectMerged(middlePull);
  expect(middlePull.listReplies().at(-1)).toContain("into main");
  expect([bottomPull.data.merged?.method, topPull.data.state]).toEqual(["squash", "open"]);
});
