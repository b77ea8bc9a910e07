import { expect, test } from "bun:test";
import { createApiClient } from "../../src/lab/api.ts";
import { createMergeFixture } from "./merge-support.ts";

test.each([false, true])("a task's state says what holds its PR (merge requested: %p)", async (isMergeRequested) => {
  await using fixture = await createMergeFixture({ hasTask: true });
  const { lab, pr, repo } = fixture;
  const callApi = await createApiClient(lab);
  async function expectTaskState(state, reason) {
    expect((await fixture.waitForTaskState(state)).why).toContain(reason);
    expect(await lab.runGitmootJson("task", "list", "--state", state)).toHaveLength(1);
    expect(JSON.stringify(await callApi("activity"))).toContain(`"state":"${state}"`);
    pr.addComment("/gitmoot status");
    expect(await fixture.waitForReply(pr, `is \`${state}\``)).toContain(reason);
  }
  pr.setCheck("ci", "in_progress");
  if (isMergeRequested) await fixture.expectMergeHeld("checks are pending");
  pr.setCheck("ci", "failure");
  await expectTaskState("checks_failed", "checks failed: ci");
  pr.addReview("CHANGES_REQUESTED");
  await expectTaskState("changes_requested", "teammate requested changes");
  const mainSha = repo.bare.resolve("main");
  repo.commit({ "feature.txt": "conflict" });
  await expectTaskState("conflicting", "conflicts with its base");
  expect((await lab.runGitmootJson("job", "list")).filter(({ type }) => type === "implement")).toHaveLength(1);

  pr.setCheck("ci", "success");
  pr.addReview("APPROVED");
  repo.bare.runGit("update-ref", "refs/heads/main", mainSha);
  expect((await fixture.waitForTaskState(isMergeRequested ? "merged" : "ready_to_merge")).why).toBeNull();
});

test("failed checks hold only the head that they ran on", async () => {
  await using fixture = await createMergeFixture({ hasTask: true });
  fixture.pr.setCheck("ci", "failure");
  await fixture.waitForTaskState("checks_failed");
  fixture.pr.push({ "fix.txt": "x" });
  expect((await fixture.waitForTaskState("pr_open")).why).toBeNull();
  fixture.pr.setCheck("lint", "failure");
  expect((await fixture.waitForTaskState("checks_failed")).why).toContain("lint");
});
