import { expect, test } from "bun:test";
import { createFixture, RESULT_REPLY_TEXT } from "../comments/support.ts";
import { openPullsWithRunningCheck } from "../support/pulls.ts";

const MERGE_COUNT = 40;

async function createWaitingMergesFixture(config) {
  const fixture = await createFixture();
  fixture.lab.updateConfig(config);
  const pulls = openPullsWithRunningCheck(fixture.repo, MERGE_COUNT);
  await fixture.lab.startDaemon();
  for (const pull of pulls) pull.addComment("/gitmoot merge");
  return Object.assign(fixture, {
    countHoldReplies: () => pulls.filter((pull) => pull.listReplies().join().includes("holding")).length,
  });
}

test("the polls of waiting merges do not delay the polls of comments, and go on between them", async () => {
  await using fixture = await createWaitingMergesFixture({ daemon: { poll: "2s" }, github: { polls_per_minute: 300 } });
  const { lab, github } = fixture;
  await lab.waitUntil("a reply to each merge", () => fixture.countHoldReplies() === MERGE_COUNT);
  github.requests.length = 0;
  const listCommentPolls = () => github.listRequests(/GET .*app\/issues\/comments$/);
  await lab.waitUntil("six polls of the comments", () => listCommentPolls().length >= 6);
  const paths = github.requests.map(({ path }) => path).filter((path) => /(issues\/comments|check-runs)$/.test(path));
  const checkPollCounts = paths
    .join()
    .split("issues/comments")
    .map((text) => text.split("check-runs").length - 1);
  expect(Math.max(...checkPollCounts)).toBeWithin(1, 12);
});

test("the replies to waiting merges leave write tokens for another comment's answer", async () => {
  await using fixture = await createWaitingMergesFixture({ github: { writes_per_minute: 80, writes_per_hour: 100 } });
  const { lab, github, pr } = fixture;
  await lab.waitUntil("each merge's evaluation", () => {
    return new Set(github.listRequests(/reviews$/).map(({ path }) => path)).size === MERGE_COUNT;
  });
  pr.addComment("/gitmoot helper ask why?");
  await fixture.waitForReply(RESULT_REPLY_TEXT);
  expect(fixture.countHoldReplies()).toBeLessThan(MERGE_COUNT);
});
