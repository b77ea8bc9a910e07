import { expect, test } from "bun:test";
import { createMergeFixture, FORBIDDEN_FAULT } from "./merge-support.ts";

test("a workflow run without check runs holds the merge, although another check has passed", async () => {
  await using fixture = await createMergeFixture();
  fixture.pr.setCheck("quick", "success");
  const run = fixture.pr.addWorkflowRun("tests", "queued");
  await fixture.expectMergeHeld("checks are pending: tests");
  run.state = "action_required";
  await fixture.expectMergeHeld("workflows await approval on GitHub: tests");
  run.state = "startup_failure";
  await fixture.expectMergeHeld("checks failed: tests");
  run.state = "success";
  await fixture.expectMerged();
});

test.each([false, true])("a required check that has not started holds the merge (classic: %p)", async (isClassic) => {
  await using fixture = await createMergeFixture();
  const { pr, repo } = fixture;
  repo.addBranchRule({ isClassic, requiredChecks: ["quick", "e2e"] });
  pr.data.mergeableState = "clean";
  pr.setCheck("quick", "success");
  await fixture.expectMergeHeld("required checks have not started: e2e");
  pr.setStatus("e2e", "success");
  await fixture.expectMerged();
});

test.each(["gitmoot", "a person"])("after %s marks a draft ready, only a later check ends the wait", async (actor) => {
  const options = { isDraft: true, hasTask: actor === "gitmoot", mergeGateConfig: { min_ci_wait: "1h" } };
  await using fixture = await createMergeFixture(options);
  const { lab, pr } = fixture;
  pr.addWorkflowRun("lint", "success", { jobs: { biome: "success" } });
  if (actor === "a person") pr.setDraft(false);
  await fixture.expectMergeHeld("it was just marked ready");
  lab.github.clockOffsetMs += 2000;
  pr.addWorkflowRun("tests", "success", { jobs: { unit: "success" } });
  await fixture.expectMerged();
});

test("the wait after a draft is marked ready holds while GitHub does not list that event", async () => {
  await using fixture = await createMergeFixture({
    isDraft: true,
    hasTask: true,
    mergeGateConfig: { min_ci_wait: "1h" },
  });
  const { lab, pr } = fixture;
  pr.setCheck("lint", "success");
  const fault = lab.github.injectFault({ match: /events$/, times: Infinity, before: () => pr.data.events.splice(0) });
  await fixture.expectMergeHeld("it was just marked ready");
  expect(fault.hitCount).toBeGreaterThan(0);
  lab.updateConfig({ merge_gate: { min_ci_wait: "1s" } });
  await fixture.waitForTaskState("merged");
});

test("a draft that was marked ready before min_ci_wait, by GitHub's clock, does not wait", async () => {
  await using fixture = await createMergeFixture({ isDraft: true, mergeGateConfig: { min_ci_wait: "1h" } });
  fixture.pr.setCheck("lint", "success");
  fixture.pr.setDraft(false);
  fixture.lab.github.clockOffsetMs += 7_200_000;
  await fixture.expectMerged();
});

test("only the latest run of a workflow and event counts, and a skipped run supersedes none", async () => {
  await using fixture = await createMergeFixture();
  const { pr } = fixture;
  pr.addWorkflowRun("ci", "cancelled", { jobs: { unit: "cancelled" } });
  pr.addWorkflowRun("ci", "failure", { jobs: { build: "failure" } });
  pr.addWorkflowRun("ci", "success", { event: "push", jobs: { build: "success" } });
  pr.addWorkflowRun("ci", "skipped", { jobs: { build: "skipped" } });
  await fixture.expectMergeHeld("- checks failed: build\n");
  pr.addWorkflowRun("ci", "success", { jobs: { build: "success", unit: "success" } });
  await fixture.expectMerged();
});

test("a later run does not supersede one that is still running", async () => {
  await using fixture = await createMergeFixture();
  fixture.pr.addWorkflowRun("ci", "in_progress", { jobs: { unit: "in_progress" } });
  fixture.pr.addWorkflowRun("ci", "success", { jobs: { label: "success" } });
  await fixture.expectMergeHeld("checks are pending: unit");
});

test("only a person with write access holds a merge by requesting changes", async () => {
  await using fixture = await createMergeFixture();
  const { pr, repo } = fixture;
  pr.setCheck("ci", "success");
  repo.setRole("triager", "triage");
  for (const login of ["stranger", "triager", null, "teammate"]) pr.addReview("CHANGES_REQUESTED", "no", login);
  await fixture.expectMergeHeld("- teammate requested changes on GitHub");
  pr.addReview("APPROVED");
  await fixture.expectMerged();
});

test("a token that may not read check runs uses workflow runs and statuses", async () => {
  await using fixture = await createMergeFixture();
  const { lab, pr, repo } = fixture;
  const fault = lab.github.injectFault({ match: /check-runs$/, ...FORBIDDEN_FAULT });
  const run = pr.addWorkflowRun("ci", "in_progress");
  await fixture.expectMergeHeld("checks are pending: ci");
  run.state = "success";
  pr.setCheck("another-app", "failure");
  await fixture.expectMergeHeld("GitHub reports a check that has not passed, and the token may not read check runs");
  pr.setCheck("another-app", "success");
  repo.addBranchRule({ requiredChecks: ["another-app"] });
  await fixture.expectMerged();
  expect(fault.hitCount).toBeWithin(1, 3);
});

test.each([
  [/(check-runs|actions\/runs)$/, 'lacks read access to "Checks", "Actions"'],
  [/status$/, 'lacks read access to "Commit statuses"'],
  [/actions\/runs$/, 'lacks read access to "Actions"), so queued workflows get 1m to start'],
])("a token that gets 403 on %p is told the permission that it lacks", async (match, reason) => {
  await using fixture = await createMergeFixture();
  const fault = fixture.lab.github.injectFault({ match, ...FORBIDDEN_FAULT });
  fixture.pr.setCheck("ci", "success");
  await fixture.expectMergeHeld(reason);
  expect(fault.hitCount).toBeGreaterThan(0);
});

test("the branch rule that blocks a merge is named", async () => {
  await using fixture = await createMergeFixture();
  const { pr, repo } = fixture;
  pr.setCheck("ci", "success");
  const ruleset = repo.addBranchRule({ approvalCount: 1, requiresSignatures: true });
  await fixture.expectMergeHeld(`which require 1 approving review (ruleset ${ruleset.id} of acme/app)\n`);
  pr.addReview("APPROVED");
  await fixture.expectMergeHeld(`signed commits (ruleset ${ruleset.id} of acme/app)`);
  Object.assign(ruleset, { isClassic: true, approvalCount: 2 });
  await fixture.expectMergeHeld("which require 2 approving reviews (branch protection)\n");
  repo.setRole("lab-owner", "write");
  await fixture.expectMergeHeld("its branch protection, which only an administrator's token can read");
});
