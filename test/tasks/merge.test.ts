import { expect, test } from "bun:test";
import { join } from "node:path";
import { openStore } from "../../src/db/store.ts";
import { updateMerge } from "../../src/features/tasks/merge/records.ts";
import { killAndWait } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT, REQUEST_CHANGES_SCRIPT } from "./support.ts";

const MERGE_REQUEST_PATTERN = /PUT .*merge$/;

/** Creates a fixture with a running daemon and a task that its reviewer has approved. */
async function createApprovedFixture(mergeGateConfig = {}, ...flags) {
  const fixture = await createTaskFixture();
  fixture.lab.updateConfig({ merge_gate: mergeGateConfig });
  await fixture.addReviewer("critic", buildResultScript("fine"));
  const pid = await fixture.lab.startDaemon();
  await fixture.runImplement(...flags);
  return Object.assign(fixture, { pid, pr: fixture.repo.getPull(1) });
}

test("each merge blocker is reported, and nothing merges until none is left", async () => {
  await using fixture = await createApprovedFixture();
  const { lab, pr, repo } = fixture;
  const expectMergeBlocked = async (text) => {
    const previousReplyCount = pr.listReplies().length;
    pr.addComment("/gitmoot merge");
    await lab.waitUntil(text, () =>
      pr
        .listReplies()
        .slice(previousReplyCount)
        .some((reply) => reply.includes(text)),
    );
    expect((await fixture.getLatestTask()).why).toContain(text);
  };
  await expectMergeBlocked("no checks have run");
  expect(pr.data.draft).toBe(false);
  pr.setCheck("build", "in_progress");
  await expectMergeBlocked("checks are pending: build");
  pr.setStatus("legacy", "error");
  pr.setCheck("build", "success");
  await expectMergeBlocked("checks failed: legacy");
  pr.addReview("CHANGES_REQUESTED");
  pr.addReview("COMMENTED", "still");
  pr.setStatus("legacy", "success");
  await expectMergeBlocked("requested changes on GitHub");
  pr.data.mergeableState = "blocked";
  pr.addReview("APPROVED");
  await expectMergeBlocked("blocked by the base's rules");
  const main = repo.bare.resolve("main");
  repo.commit({ "feature.txt": "clash" });
  pr.data.mergeableState = undefined;
  await expectMergeBlocked("conflicts");
  pr.addComment("/gitmoot status");
  await lab.waitUntil("the status", () =>
    pr
      .listReplies()
      .at(-1)
      .match(/adhoc-[\s\S]*conflicts/),
  );
  expect(lab.github.listRequests(MERGE_REQUEST_PATTERN)).toEqual([]);

  lab.updateConfig({ merge_gate: { min_ci_wait: "0s" } });
  repo.data.mergeMethods = ["rebase"];
  repo.bare.runGit("update-ref", "refs/heads/main", main);
  await fixture.waitForTaskState("merged");
  expect(lab.github.listRequests(MERGE_REQUEST_PATTERN).map(({ body }) => body)).toEqual([
    { sha: pr.getHeadSha(), merge_method: "rebase" },
  ]);
});

test("without checks, a person's merge waits for min_ci_wait, and a late check still counts", async () => {
  await using fixture = await createApprovedFixture({ min_ci_wait: "1h" });
  const { lab, pr } = fixture;
  pr.setCheck("only-when-ready", "skipped");
  pr.addComment("/gitmoot merge");
  await fixture.waitForReply(pr, "no checks have run");
  pr.setCheck("late", "failure");
  lab.updateConfig({ merge_gate: { min_ci_wait: "1s" } });
  await fixture.waitForReply(pr, "checks failed: late");

  const uncheckedPull = fixture.repo.openPull();
  uncheckedPull.addComment("/gitmoot merge");
  await fixture.waitForReply(uncheckedPull, "Gitmoot merged");
  expect([pr.data.state, fixture.repo.bare.listRefs().has(`refs/heads/${uncheckedPull.data.branch}`)]).toEqual([
    "open",
    true,
  ]);
});

test("a person's draft is not marked ready, and an ask approves nothing", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  await lab.subscribeAgent(
    "critic",
    `case $GITMOOT_ACTION in ask) ${buildResultScript("yes")};; *) ${REQUEST_CHANGES_SCRIPT};; esac`,
  );
  await lab.startDaemon();
  const pr = fixture.repo.openPull({ draft: true });
  pr.setCheck("ci", "success");
  for (const action of ["review", "ask"]) await lab.runGitmoot("agent", action, "critic", "look", "--pr", "1");
  pr.addComment("/gitmoot merge");
  expect(await fixture.waitForReply(pr, "holding")).toMatch(/critic requested changes\n.*draft/);
  expect(pr.data.draft).toBe(true);
});

test("a change request or a failed review on another machine blocks the merge", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const pr = repo.openPull();
  pr.setCheck("ci", "success");
  const otherHomeFlags = ["--home", lab.resolvePath("other")];
  await lab.subscribeAgent("critic", REQUEST_CHANGES_SCRIPT, { flags: otherHomeFlags });
  await lab.runGitmoot("agent", "review", "critic", "look", "--pr", "1", ...otherHomeFlags);
  await lab.subscribeAgent("broken", "exit 1", { flags: otherHomeFlags });
  await lab.tryGitmoot("agent", "review", "broken", "look", "--pr", "1", ...otherHomeFlags);
  await lab.startDaemon();
  pr.addComment("/gitmoot merge");
  expect(await fixture.waitForReply(pr, "holding")).toMatch(/critic requested changes\n- broken gave no verdict/);
  expect(lab.github.listRequests(MERGE_REQUEST_PATTERN)).toEqual([]);
});

test("a merge request applies to one head: a push while it is pending or being sent cancels it", async () => {
  await using fixture = await createApprovedFixture({ min_ci_wait: "0s" });
  const { lab, pr } = fixture;
  pr.setCheck("ci", "queued");
  pr.addComment("/gitmoot merge");
  await fixture.waitForReply(pr, "holding");
  pr.push({ "a.txt": "x" });
  pr.setCheck("ci", "success");
  await fixture.waitForReply(pr, "the head has moved");

  let latestSha = "";
  const pushNewHead = () => {
    latestSha = pr.push({ "b.txt": "x" });
    pr.setCheck("ci", "success");
  };
  lab.github.injectFault({ match: MERGE_REQUEST_PATTERN, before: pushNewHead });
  pr.addComment("/gitmoot merge");
  await lab.waitUntil(
    "the second refusal",
    () =>
      latestSha &&
      pr
        .listReplies()
        .at(-1)
        .includes(`moved to ${latestSha.slice(0, 7)}`),
  );
  expect([pr.data.state, lab.github.listRequests(MERGE_REQUEST_PATTERN).length]).toEqual(["open", 1]);
});

test("the merge gate is evaluated again just before the merge is sent", async () => {
  await using fixture = await createApprovedFixture({}, "--ready");
  const { lab, pr } = fixture;
  pr.setCheck("ci", "success");
  // The repo's merge methods are requested only after the first evaluation of the gate has passed.
  lab.github.injectFault({ match: /^GET \/repos\/acme\/app$/, before: () => pr.setCheck("late", "failure") });
  pr.addComment("/gitmoot merge");
  await fixture.waitForReply(pr, "checks failed: late");
  expect(lab.github.listRequests(MERGE_REQUEST_PATTERN)).toEqual([]);
});

test("a merge comment that was written before a push does not apply to the new head", async () => {
  await using fixture = await createApprovedFixture();
  const { lab, pr } = fixture;
  await lab.runGitmoot("daemon", "stop");
  pr.addComment("/gitmoot merge");
  lab.github.clockOffsetMs = 5000;
  pr.push({ "unseen.txt": "x" });
  pr.setCheck("ci", "success");
  await lab.startDaemon();
  await fixture.waitForReply(pr, "may have been pushed to");
  expect(pr.data.state).toBe("open");
});

test("a merge that GitHub rejects three times awaits a person", async () => {
  await using fixture = await createApprovedFixture({}, "--ready");
  fixture.pr.setCheck("ci", "success");
  fixture.lab.github.injectFault({
    match: MERGE_REQUEST_PATTERN,
    status: 405,
    message: "Base branch was modified",
    times: Infinity,
  });
  fixture.pr.addComment("/gitmoot merge");
  expect((await fixture.waitForTaskState("awaiting_human_merge")).why).toContain("Base branch was modified");
  expect(fixture.lab.github.listRequests(MERGE_REQUEST_PATTERN)).toHaveLength(3);
});

test("auto_merge needs an approval, a ready PR and a check, however long it has waited", async () => {
  await using fixture = await createApprovedFixture({ auto_merge: true, min_ci_wait: "0s" });
  const { lab, pr, repo } = fixture;
  expect((await fixture.waitForTaskState("awaiting_human_merge")).why).toMatch(/no checks have run.*draft/);
  await lab.runGitmoot("agent", "remove", "critic");
  await fixture.runImplement("--ready");
  repo.getPull(2).setCheck("ci", "success");
  expect((await fixture.getLatestTask()).state).toBe("pr_open");
  pr.setCheck("ci", "success");
  pr.setDraft(false);
  await fixture.waitForTaskState("merged");
  // Both tasks add the same file.
  await fixture.waitForTaskState("conflicting");
  expect((await fixture.listTasks()).map(({ state }) => state)).toEqual(["merged", "conflicting"]);
  expect(lab.github.listRequests(/pulls\/2\/merge$/)).toEqual([]);
});

test("a branch that another PR is based on is not deleted", async () => {
  await using fixture = await createApprovedFixture();
  const stacked = fixture.repo.openPull({ base: fixture.pr.data.branch });
  fixture.pr.setDraft(false);
  fixture.pr.merge();
  await fixture.lab.waitUntil("the query for dependent PRs", () =>
    fixture.lab.github.requests.some(({ query, status }) => query.base && status),
  );
  await fixture.waitForTaskState("merged");
  expect(fixture.repo.bare.listRefs().has(`refs/heads/${stacked.data.base}`)).toBe(true);
});

test("a crash around each write does not duplicate any write", async () => {
  await using fixture = await createTaskFixture(EDIT_SCRIPT);
  const { lab, repo } = fixture;
  lab.updateConfig({ github: { resend_after: "200ms" }, merge_gate: { min_ci_wait: "0s" } });
  const latch = await lab.createLatch();
  lab.writeFile(
    join(repo.bare.dir, "hooks/post-receive"),
    `#!/bin/sh\necho push >>${lab.resolvePath("pushes")}; ${latch.wait}\n`,
  );
  let pid = await lab.startDaemon();
  const restartDaemon = async () => {
    await killAndWait(lab, pid);
    pid = await lab.startDaemon();
  };
  const crashDuringRequest = (match) =>
    new Promise((done) => lab.github.injectFault({ match, before: () => killAndWait(lab, pid).then(done) }));
  const [crashOnOpen, crashOnMarkReady, crashOnMerge] = [/POST .*pulls$/, /POST .*graphql$/, MERGE_REQUEST_PATTERN].map(
    crashDuringRequest,
  );

  await fixture.runImplement("--background");
  await lab.waitUntil("the push", latch.countArrivals);
  await restartDaemon();
  latch.open();
  await crashOnOpen;
  pid = await lab.startDaemon();
  await fixture.waitForTaskState("pr_open");
  expect(lab.readFile("pushes")).toBe("push\n");
  const pr = repo.getPull(1);
  pr.setCheck("ci", "success");
  pr.addComment("/gitmoot merge");
  for (const pendingCrash of [crashOnMarkReady, crashOnMerge]) {
    await pendingCrash;
    pid = await lab.startDaemon();
  }
  await fixture.waitForTaskState("merged");
  await lab.waitUntil("the branch deletion", () => !repo.bare.listRefs().has(`refs/heads/${pr.data.branch}`));
  expect(
    [/POST .*pulls$/, /POST .*graphql$/, MERGE_REQUEST_PATTERN].map((match) => lab.github.listRequests(match).length),
  ).toEqual([1, 1, 1]);
  expect(pr.listReplies().filter((text) => text.includes("Gitmoot merged"))).toHaveLength(1);
});

test("twenty tasks that wait on unchanged checks cost no quota", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await lab.startDaemon();
  for (let i = 0; i < 20; i++) await fixture.runImplement("--background", "--ready");
  await lab.waitUntil("the PRs", () => repo.listPulls().length === 20);
  for (const pr of repo.listPulls()) {
    pr.setCheck("ci", "in_progress");
    pr.addComment("/gitmoot merge");
  }
  await Promise.all(repo.listPulls().map((pr) => fixture.waitForReply(pr, "holding")));
  const listCheckRequests = () => lab.github.listRequests(/check-runs$/);
  // gitmoot's own comments invalidate the ETags, so each is fetched once.
  await lab.waitUntil("only 304 responses", () =>
    lab.github.requests.slice(-30).every(({ path, status }) => status === 304 && !/commits/.test(path)),
  );
  lab.github.requests.length = 0;
  await lab.waitUntil(
    "a poll of each PR's checks",
    () =>
      new Set(
        listCheckRequests()
          .filter(({ status }) => status)
          .map(({ path }) => path),
      ).size === 20,
  );
  expect(lab.github.countChargedRequests()).toBe(0);
});

test.each([
  ["head", (pr) => pr.push({ "theirs.txt": "x" })],
  ["base", (pr) => Object.assign(pr.data, { base: "release" })],
])("auto_merge with no daemon merges nothing, and ends, when the %s changes during the review", async (_, change) => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  lab.updateConfig({ merge_gate: { auto_merge: true } });
  repo.commit({ "r.txt": "r" }, { branch: "release" });
  const latch = await lab.createLatch();
  await fixture.addReviewer("critic", `${latch.wait}; ${buildResultScript("fine")}`);
  let ended = false;
  const running = fixture.runImplement("--ready").finally(() => {
    ended = true;
  });
  await lab.waitUntil("the reviewer", latch.countArrivals);
  change(repo.getPull(1));
  repo.getPull(1).setCheck("ci", "success");
  latch.open();
  const countPullReads = () => lab.github.listRequests(/GET .*pulls\/1$/).length;
  await lab.waitUntil("the end", () => ended || countPullReads() > 20);
  expect(countPullReads()).toBeLessThan(20);
  await running;
  expect(lab.github.listRequests(MERGE_REQUEST_PATTERN)).toEqual([]);
});

test("a merge still completes after the clock is set back", async () => {
  await using fixture = await createApprovedFixture({ min_ci_wait: "1s" }, "--ready");
  const { lab, pr } = fixture;
  pr.setCheck("ci", "queued");
  pr.addComment("/gitmoot merge");
  await fixture.waitForReply(pr, "holding");
  await lab.waitUntil("only 304 responses", () => lab.github.requests.slice(-9).every(({ status }) => status === 304));
  const store = openStore(lab.home);
  const tomorrow = Date.now() + 86_400_000;
  updateMerge(store, { repo: fixture.repo.name, pr: 1 }, { dueAt: tomorrow, since: tomorrow });
  pr.setCheck("ci", "skipped");
  await fixture.waitForTaskState("merged");
});
