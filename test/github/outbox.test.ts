import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { ACK_REPLY_TEXT, createFixture, extractJobId, RESULT_REPLY_TEXT } from "../comments/support.ts";
import { buildResultScript, OWNER } from "../support/lab.ts";

const POST_COMMENT_PATTERN = /POST .*comments$/;
const shortRetryHeaders = { "retry-after": "1" };
const expectedReplies = [ACK_REPLY_TEXT, RESULT_REPLY_TEXT].map((text) => expect.stringContaining(text));

test.each([
  ["a 500", { status: 500 }],
  ["a 502 after applying the write", { status: 502, afterWrite: true }],
  ["a 403", { status: 403, headers: shortRetryHeaders }],
  ["a 429 after applying the write", { status: 429, headers: shortRetryHeaders, afterWrite: true }],
  ["a timeout", { hang: true }],
  ["a dropped response", { drop: true }],
  ["a 401", { status: 401 }],
])("%s on a POST results in one acknowledgement and one result, in order", async (_, fault) => {
  await using fixture = await createFixture();
  fixture.lab.updateConfig({ github: { timeout: "2s" } });
  const postFault = fixture.github.injectFault({ match: POST_COMMENT_PATTERN, ...fault });
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot helper ask x");
  await fixture.waitForReply(RESULT_REPLY_TEXT);
  expect(await fixture.flushReplies()).toEqual(expectedReplies);
  expect(postFault.hitCount).toBe(1);
});

test("a write that is applied after its sender was killed is found by the second reconciliation", async () => {
  await using fixture = await createFixture();
  fixture.lab.updateConfig({ github: { resend_after: "3s" } });
  const pid = await fixture.lab.startDaemon();
  async function restartDaemonBeforeWrite() {
    process.kill(pid, "SIGKILL");
    await fixture.lab.startDaemon();
    await fixture.lab.waitUntil("the first reconciliation", () =>
      fixture.github.listRequests(/GET .*issues\/1\/comments$/).some(({ status }) => status > 0),
    );
  }
  const postFault = fixture.github.injectFault({ match: POST_COMMENT_PATTERN, before: restartDaemonBeforeWrite });
  fixture.pr.addComment("/gitmoot help");
  await fixture.waitForReply("Gitmoot commands");
  expect(await fixture.flushReplies()).toHaveLength(1);
  expect(postFault.hitCount).toBe(1);
});

test("another user's copy of a marker does not count as the posted comment", async () => {
  await using fixture = await createFixture();
  const postFault = fixture.github.injectFault({
    match: POST_COMMENT_PATTERN,
    status: 500,
    before: ({ body }) => fixture.pr.addComment(body.body, "stranger"),
  });
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot help");
  await fixture.waitForReply("Gitmoot commands");
  expect(postFault.hitCount).toBe(1);
  const helpComments = fixture.pr.listComments().filter(({ body }) => body.includes("Gitmoot commands"));
  expect(helpComments.map(({ author }) => author)).toEqual(["stranger", OWNER]);
});

test("a refused POST is recorded on its job, and does not block later writes to the PR", async () => {
  await using fixture = await createFixture();
  const postFault = fixture.github.injectFault({
    match: POST_COMMENT_PATTERN,
    status: 403,
    message: "Unable to create comment because issue is locked.",
  });
  const { stdout, stderr } = await fixture.lab.tryGitmoot("agent", "ask", "helper", "x", "--pr", "1");
  expect(postFault.hitCount).toBe(1);
  expect(stderr).toContain("issue is locked");
  expect(await fixture.lab.listEventKinds(/job: (\S+)/.exec(stdout)[1])).toContain("comment_failed");
  await fixture.lab.runGitmoot("agent", "ask", "helper", "x", "--pr", "1");
  expect(fixture.countReplies(RESULT_REPLY_TEXT)).toBe(1);
});

test("the daemon sends a write that a foreground command could not send", async () => {
  await using fixture = await createFixture();
  const postFault = fixture.github.injectFault({ match: POST_COMMENT_PATTERN, status: 401 });
  expect((await fixture.lab.tryGitmoot("agent", "ask", "helper", "x", "--pr", "1")).stderr).toContain(
    "still in the outbox",
  );
  expect(postFault.hitCount).toBe(1);
  expect(fixture.pr.listReplies()).toEqual([]);
  await fixture.lab.startDaemon();
  expect(await fixture.flushReplies()).toEqual([expect.stringContaining(RESULT_REPLY_TEXT)]);
});

test("the token bucket throttles writes, and a higher rate applies without a restart", async () => {
  await using fixture = await createFixture();
  fixture.lab.updateConfig({ github: { writes_per_minute: 40 } });
  await fixture.lab.startDaemon();
  const started = Date.now();
  fixture.pr.addComment("/gitmoot help\n".repeat(30));
  await fixture.lab.waitUntil("the burst", () => fixture.pr.listReplies().length >= 10);
  await fixture.waitForPolls(6);
  expect(fixture.pr.listReplies().length).toBeLessThanOrEqual(10 + (Date.now() - started) / 2000);
  fixture.lab.updateConfig({ github: { writes_per_minute: 100_000 } });
  await fixture.lab.waitUntil("the remaining replies", () => fixture.pr.listReplies().length === 30);
});

test("under kills and faults, every command has one job, one acknowledgement and one result", async () => {
  await using fixture = await createFixture(
    `echo "$GITMOOT_JOB_ID" >>"$GITMOOT_LAB/runs"; ${buildResultScript("the answer")}`,
  );
  fixture.lab.updateConfig({ github: { timeout: "3s" } });
  const prs = [fixture.pr, fixture.repo.openPull(), fixture.repo.openPull()];
  const faults = [
    { status: 500 },
    { drop: true },
    { status: 502, afterWrite: true },
    { status: 429, headers: shortRetryHeaders },
    { hang: true },
  ];
  const roundArbitrary = fc.record({
    fault: fc.constantFrom(...faults),
    match: fc.constantFrom(POST_COMMENT_PATTERN, /GET/),
    killAt: fc.integer({ min: 1, max: 20 }),
  });
  const rounds = await fc.sample(roundArbitrary, { seed: 7, numRuns: 10 });
  const injectedFaults = [];
  for (const { fault, match, killAt } of rounds) {
    const pid = await fixture.lab.startDaemon();
    for (const pr of prs) pr.addComment("/gitmoot helper ask x");
    injectedFaults.push(fixture.github.injectFault({ match, ...fault }));
    const targetCount = fixture.github.requests.length + killAt;
    await fixture.lab.waitUntil(`${killAt} more requests`, () => fixture.github.requests.length >= targetCount);
    process.kill(pid, "SIGKILL");
    await fixture.lab.waitUntil(
      "the daemon to exit",
      async () => (await fixture.lab.runGitmoot("daemon", "status")) === "daemon stopped",
    );
  }
  await fixture.lab.startDaemon();
  await fixture.lab.waitUntil("every result", () =>
    prs.every((pr) => fixture.countReplies(RESULT_REPLY_TEXT, pr) >= rounds.length),
  );
  const replies = (await Promise.all(prs.map((pr) => fixture.flushReplies(pr)))).flat();
  const ids = (await fixture.lab.listJobs()).map(({ id }) => id).sort();
  expect(ids).toHaveLength(rounds.length * prs.length);
  for (const id of ids) expect(replies.filter((body) => extractJobId(body) === id)).toEqual(expectedReplies);
  expect(fixture.lab.readFile("runs").trim().split("\n").sort()).toEqual(ids);
  expect(injectedFaults.map((fault) => fault.hitCount)).toEqual(rounds.map(() => 1));
});
