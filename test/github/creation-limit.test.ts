import { expect, test } from "bun:test";
import { createFixture } from "../comments/support.ts";

test.each([
  [403, { message: "was submitted too quickly" }],
  [422, { message: "Validation Failed", errors: [{ code: "custom", message: "was submitted too quickly" }] }],
  [422, { message: "Unprocessable Entity", errors: ["was submitted too quickly"] }],
  [422, { message: "Validation Failed", errors: [{ code: "abuse", field: "base" }] }],
])("a %d with %j pauses all requests, and keeps the write", async (status, response) => {
  await using fixture = await createFixture();
  const { lab, github, pr } = fixture;
  const fault = github.injectFault({ match: /^POST/, status, ...response });
  await lab.startDaemon();
  pr.addComment("/gitmoot help");
  const logLine = await lab.waitUntil("the log of the write", async () =>
    (await lab.runGitmoot("daemon", "logs")).split("\n").find((line) => line.includes("acme/app#1")),
  );
  expect(logLine).toMatch(/will be tried again: GitHub's rate limit was reached.*it lifts in (1m|\d\ds)/);
  expect([fault.hitCount, pr.listReplies()]).toEqual([1, []]);
});

test("a write that was submitted too quickly is sent again after the pause", async () => {
  await using fixture = await createFixture();
  const response = { status: 422, message: "was submitted too quickly", headers: { "retry-after": "1" } };
  const fault = fixture.github.injectFault({ match: /^POST/, ...response });
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot help");
  expect(await fixture.flushReplies()).toEqual([expect.stringContaining("Gitmoot commands")]);
  expect(fault.hitCount).toBe(1);
});
