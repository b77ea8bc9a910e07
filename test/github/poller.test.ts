import { expect, test } from "bun:test";
import { ACK_REPLY_TEXT, createFixture, RESULT_REPLY_TEXT } from "../comments/support.ts";
import { buildResultScript } from "../support/lab.ts";

const formatSecondsAgo = (seconds: number) =>
  new Date(Date.now() - seconds * 1000).toISOString().replace(/\.\d+Z/, "Z");

test("old comments are ignored; a comment is handled once across edits and restarts; idle polls use no quota", async () => {
  await using fixture = await createFixture();
  for (let i = 0; i < 19; i++) fixture.repo.openPull();
  const old = Object.assign(fixture.pr.addComment("/gitmoot helper ask old"), {
    createdAt: formatSecondsAgo(60),
    updatedAt: formatSecondsAgo(60),
  });
  const commandComment = fixture.pr.addComment("/gitmoot helper ask while it was down");
  const later = fixture.pr.addComment("no command yet");
  await fixture.lab.startDaemon();
  await fixture.waitForReply(RESULT_REPLY_TEXT);
  fixture.repo.editComment(old, "/gitmoot helper ask old, edited");
  fixture.repo.editComment(commandComment, "/gitmoot helper ask edited\n/gitmoot helper ask more");
  await fixture.lab.runGitmoot("daemon", "restart");
  expect(await fixture.flushReplies()).toHaveLength(2);
  fixture.repo.editComment(later, "/gitmoot helper ask now");
  await fixture.lab.waitUntil("a second result", () => fixture.countReplies(RESULT_REPLY_TEXT) === 2);

  await fixture.waitForPolls(6);
  fixture.github.requests.length = 0;
  await fixture.lab.runGitmoot("daemon", "restart");
  await fixture.waitForPolls(10);
  expect(fixture.github.countChargedRequests()).toBe(0);
  expect(new Set(fixture.github.requests.map(({ path }) => path)).size).toBe(2);
  expect(await fixture.lab.listJobs()).toHaveLength(2);
});

test("no comment is missed after a full page, between pages, or when it becomes visible late", async () => {
  await using fixture = await createFixture();
  const sameSecondTimestamps = { createdAt: formatSecondsAgo(-1), updatedAt: formatSecondsAgo(-1) };
  const fillerComments = Array.from({ length: 100 }, () =>
    Object.assign(fixture.pr.addComment("chat"), sameSecondTimestamps),
  );
  await fixture.lab.startDaemon();
  await fixture.waitForPolls(6);
  Object.assign(fixture.pr.addComment("/gitmoot retry on-page-two"), sameSecondTimestamps);
  await fixture.waitForReply("on-page-two");

  await fixture.lab.runGitmoot("daemon", "stop");
  for (const [i, comment] of fillerComments.entries()) comment.updatedAt = formatSecondsAgo(-2 - i);
  fixture.repo.data.comments = fillerComments;
  fixture.github.clockOffsetMs = 110_000;
  fixture.pr.addComment("/gitmoot retry first-of-page-two");
  let readCount = 0;
  const deletionFault = fixture.github.injectFault({
    match: /GET .*app\/issues\/comments$/,
    times: 2,
    before: () => ++readCount === 2 && fixture.repo.deleteComment(fillerComments[0]),
  });
  await fixture.lab.startDaemon();
  await fixture.waitForReply("first-of-page-two");
  expect(deletionFault.hitCount).toBe(2);

  await fixture.waitForPolls(6);
  Object.assign(fixture.pr.addComment("/gitmoot retry late"), {
    createdAt: formatSecondsAgo(-105),
    updatedAt: formatSecondsAgo(-105),
  });
  await fixture.waitForReply("`late`");
  fixture.github.clockOffsetMs = 200_000;
  await fixture.waitForPolls(12);
  fixture.github.requests.length = 0;
  await fixture.waitForPolls(6);
  expect(fixture.github.countChargedRequests()).toBe(0);
});

test("a comment that arrives between the listing and the reply is handled", async () => {
  await using fixture = await createFixture();
  const postFault = fixture.github.injectFault({
    match: /POST .*comments$/,
    before: () => fixture.pr.addComment("/gitmoot helper ask second"),
  });
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot helper ask first");
  await fixture.lab.waitUntil("both results", () => fixture.countReplies(RESULT_REPLY_TEXT) === 2);
  expect(postFault.hitCount).toBe(1);
});

test.each([-3_600_000, 3_600_000])(
  "only comments from before the repo's registration are ignored when GitHub's clock is offset by %d ms",
  async (offsetMs) => {
    await using fixture = await createFixture();
    fixture.github.clockOffsetMs = offsetMs - 60_000;
    fixture.pr.addComment("/gitmoot retry before");
    fixture.github.clockOffsetMs = offsetMs;
    fixture.pr.addComment("/gitmoot retry after");
    await fixture.lab.startDaemon();
    expect(await fixture.flushReplies()).toEqual([expect.stringContaining("`after`")]);
  },
);

test("one Retry-After pauses every repo, and a restart does not end it", async () => {
  await using fixture = await createFixture();
  await fixture.lab.createRepo("acme/other");
  await fixture.lab.subscribeAgent("helper", buildResultScript("x"));
  fixture.lab.updateConfig({ daemon: { poll: "1s" } });
  await fixture.lab.startDaemon();
  await fixture.waitForPolls(4);
  const rateLimitFault = fixture.github.injectFault({ status: 403, headers: { "retry-after": "600" } });
  await fixture.lab.waitUntil("the rate-limit pause", () => fixture.lab.readDaemonLog().includes("rate limit"));
  expect(rateLimitFault.hitCount).toBe(1);
  await fixture.lab.runGitmoot("daemon", "stop");
  fixture.github.requests.length = 0;
  await fixture.lab.startDaemon("--poll", "10ms");
  const { stderr } = await fixture.lab.tryGitmoot("agent", "ask", "helper", "x", "--pr", "1", "--repo", "acme/other");
  expect(stderr).toMatch(/rate limit was reached.*lifts in \d+m/s);
  expect(await fixture.lab.runGitmoot("agent", "ask", "helper", "local work goes on")).toContain("succeeded");
  expect(fixture.github.requests).toEqual([]);
});

test("a hanging or missing repo delays no other, and polling a renamed repo uses no quota", async () => {
  await using fixture = await createFixture();
  fixture.lab.updateConfig({ github: { timeout: "1h" } });
  await Promise.all([fixture.lab.createRepo("acme/aaa"), fixture.lab.createRepo("acme/aab")]);
  await fixture.lab.subscribeAgent("helper", buildResultScript("the answer"));
  const hangFault = fixture.github.injectFault({ match: /acme\/aaa/, hang: true, times: Infinity });
  const notFoundFault = fixture.github.injectFault({ match: /acme\/aab/, status: 404, times: Infinity });
  fixture.repo.rename("acme/renamed");
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot helper ask x");
  await fixture.waitForReply("the answer");
  expect(hangFault.hitCount).toBeGreaterThan(0);
  expect(notFoundFault.hitCount).toBeGreaterThan(0);
  expect(fixture.countReplies(ACK_REPLY_TEXT)).toBe(1);
  expect(fixture.lab.readDaemonLog()).toContain("cannot read the comments of acme/aab: GitHub answered 404");
  await fixture.waitForPolls(10);
  fixture.github.requests.length = 0;
  await fixture.waitForPolls(6);
  expect(
    fixture.github.requests.filter(({ path, status }) => !path.includes("aab") && status !== 304 && status !== 0),
  ).toEqual([]);
});

test("with a low polls_per_minute, every repo is polled within the limit, and the active repo most often", async () => {
  await using fixture = await createFixture();
  const idle = [];
  for (let i = 0; i < 8; i++) idle.push(await fixture.lab.createRepo(`acme/a${i}`));
  await fixture.lab.subscribeAgent("helper", buildResultScript("x"), { repos: idle });
  fixture.lab.updateConfig({ daemon: { poll: "20ms" }, github: { polls_per_minute: 1500 } });
  fixture.pr.addComment("recent activity");
  const started = Date.now();
  await fixture.lab.startDaemon();
  await fixture.waitForPolls(190);
  fixture.github.requests.splice(0, 180);
  await fixture.waitForPolls(80);
  const countReads = (name: string) => fixture.github.listRequests(new RegExp(`${name}/issues/comments`)).length;
  expect(180 + fixture.github.requests.length).toBeLessThanOrEqual(151 + ((Date.now() - started) / 60_000) * 1350);
  expect(countReads("app")).toBeGreaterThan(5 * Math.max(...idle.map(({ name }) => countReads(name))));
  idle[7].openPull().addComment("/gitmoot help");
  await fixture.waitForReply("Gitmoot commands", idle[7].getPull(1));
});

test("the poller respects x-poll-interval", async () => {
  await using fixture = await createFixture();
  const headerFault = fixture.github.injectFault({ match: /pulls\/comments$/, headers: { "x-poll-interval": "600" } });
  await fixture.lab.startDaemon();
  await fixture.waitForPolls(10);
  expect(headerFault.hitCount).toBe(1);
  expect(fixture.github.listRequests(/pulls\/comments$/)).toHaveLength(1);
});
