import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { classifyCliError } from "../../src/runtimes/failures.ts";
import { AGENT_CLIS, BUILT_IN_RUNTIMES } from "../../src/runtimes/registry.ts";
import { readFileLines } from "../../src/runtimes/state.ts";
import { buildSeatbeltProfile } from "../../src/sandbox/seatbelt.ts";

const dir = mkdtempSync(join(tmpdir(), "gm-reading-"));
const stdout = join(dir, "stdout");
const ended = { stdout, stderr: join(dir, "stderr"), exitCode: 0, dir, conversation: undefined, env: { HOME: dir } };
afterAll(() => rmSync(dir, { recursive: true }));

test("lines are read whole across chunk boundaries", async () => {
  const line = fc.tuple(fc.constantFrom("", "a", "é😀"), fc.nat(40_000)).map(([unit, count]) => unit.repeat(count));
  const property = fc.property(fc.array(line, { maxLength: 6 }), fc.constantFrom("", "tail"), (lines, tail) => {
    writeFileSync(stdout, lines.map((text) => `${text}\n`).join("") + tail);
    expect([...readFileLines(stdout)]).toEqual(tail ? [...lines, tail] : lines);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("the result is found after a line of 40 MB", async () => {
  const message = { type: "assistant", message: { content: [{ type: "text", text: "the end" }] } };
  writeFileSync(stdout, `{"noise":"${"x".repeat(40 << 20)}"}\n${JSON.stringify(message)}\n`);
  expect([...readFileLines(stdout)]).toHaveLength(1);
  expect((await BUILT_IN_RUNTIMES.claude.buildReport(ended)).message).toEqual({ text: "the end" });
});

test.each([...AGENT_CLIS])("%s tolerates lines of any shape", async (cli) => {
  const type = fc.constantFrom(
    "result",
    "assistant",
    "system",
    "item.completed",
    "error",
    "message_end",
    "text",
    "tool_use",
    "step_finish",
  );
  const fields = Object.fromEntries(
    ["message", "item", "part", "error", "content", "usage"].map((key) => [key, fc.jsonValue()]),
  );
  const object = fc.record({ type, role: fc.constantFrom("assistant", "tool"), ...fields }, { requiredKeys: [] });
  const line = fc.oneof(
    fc.string(),
    object.map((value) => JSON.stringify(value)),
  );
  const property = fc.asyncProperty(fc.array(line), async (lines) => {
    writeFileSync(stdout, lines.join("\n"));
    for (const text of lines)
      expect([
        BUILT_IN_RUNTIMES[cli].createFailureDetector()(text),
        typeof (BUILT_IN_RUNTIMES[cli].renderLine(text) ?? ""),
      ]).toEqual([undefined, "string"]);
    expect((await BUILT_IN_RUNTIMES[cli].buildReport(ended)).message.text).toBeString();
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test.each([
  ["Not logged in · Please run /login", "login"],
  ["Your access token could not be refreshed. Please log out and sign in again.", "login"],
  ["You've hit your usage limit. Try again at 5pm.", "quota"],
  ["Credit balance is too low", "billing"],
  ["429 You exceeded your current quota, please check your plan and billing details. Please retry in 9s.", "quota"],
  ["getaddrinfo ENOTFOUND api.example.com", "network"],
  ["thread 0199 already has an active writer", "network"],
  ["unexpected status 404 Not Found, url: http://127.0.0.1:40129/v1", "other"],
  ["prompt is too long: 401500 tokens", "other"],
])("%p is classified as %s", (message, kind) => {
  expect(classifyCliError({ message })).toBe(kind);
});

test("a macOS profile quotes its paths and has no rule without a filter", () => {
  const grants = {
    read: { directories: ["/w"], required: [], hidden: [] },
    write: { scratch: '/t "x"', directories: [], cliDirectories: [], readOnly: [] },
    environment: {},
    network: false,
  };
  const rules = buildSeatbeltProfile(grants).split("\n");
  expect(rules).toContain('(allow file-write* (subpath "/t \\"x\\""))');
  expect(rules.filter((rule) => /file-(read|write)\* ?\)/.test(rule))).toEqual([]);
  expect(rules.join()).not.toContain("remote ip");
});
