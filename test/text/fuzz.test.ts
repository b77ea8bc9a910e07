// Feeds generated input to the hand-written parsers, and keeps each input that once crashed one or made it slow.
import { afterAll, expect, test } from "bun:test";
import { appendFileSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { openStore } from "../../src/db/store.ts";
import { parseResult } from "../../src/engine/attempt/result.ts";
import { parseDuration } from "../../src/platform/duration.ts";
import { resolveHome } from "../../src/platform/home.ts";
import { createLineSplitter } from "../../src/platform/lines.ts";
import { generateAsciicast } from "../../src/platform/recording/asciicast.ts";
import { Recording } from "../../src/platform/recording/frames.ts";
import { createFramedListener, encodeFrame } from "../../src/pty/protocol.ts";
import { AGENT_CLIS, BUILT_IN_RUNTIMES } from "../../src/runtimes/registry.ts";
import { listParsers } from "./parsers.ts";
import { measureRepeatedInput } from "./support.ts";

const propertyOptions = { seed: 20270109, numRuns: 150 };
const dir = mkdtempSync(join(tmpdir(), "gm-fuzz-"));
const parsers = listParsers(openStore(resolveHome(dir)));
const getParser = (name) => parsers.find((parser) => parser[0] === name)[2];
afterAll(() => rmSync(dir, { recursive: true }));

test.each(parsers)("the parser of %s accepts or rejects any input", async (_, fragments, parse) => {
  const input = fc.array(fc.constantFrom(...fragments), { maxLength: 20 }).map((parts) => parts.join(""));
  const property = fc.asyncProperty(input, (text) =>
    expect(parse(text).then(() => "settled")).resolves.toBe("settled"),
  );
  await fc.assert(property, propertyOptions);
});

test.each([
  ["visible text", `${"\n".repeat(3001)}<`, "a", ""],
  ["template", "", "a: ", ""],
  ["template", "", "[", ""],
  ["workflow", "", "a: ", ""],
  ["workflow", "", "[", ""],
  ["workflow", "", "- ", ""],
  ["key", "", "alt-", "a"],
  ["remote URL", "[", "]:", "\na"],
])("the parser of %s takes linear time on repeated input (%#)", async (name, prefix, unit, suffix) => {
  expect(await measureRepeatedInput(getParser(name), unit, 200_000, prefix, suffix)).toBeLessThan(1000);
});

test("front matter with many keys takes linear time", async () => {
  const keys = Array.from({ length: 12_000 }, (_, index) => `k${index}:\n`).join("");
  expect(await measureRepeatedInput(getParser("template"), keys, 1)).toBeLessThan(8000);
});

test("a space separates the parts of a duration, and never joins digits or letters", () => {
  expect([" 1h 30 m ", "1 5m", "1m s", "1. 5h"].map(parseDuration)).toEqual([
    5_400_000,
    undefined,
    undefined,
    undefined,
  ]);
});

/** Includes an object that cannot be converted to a string. */
const anyValue = fc.constantFrom(null, 1, "a", "", [], [null], {}, { toString: 1, valueOf: 1 });
const createRecordArbitrary = (keys, value) =>
  fc.record(Object.fromEntries(keys.split(" ").map((key) => [key, value])), { requiredKeys: [] });

test("a delegation whose fields have any type is rejected without a crash", async () => {
  const value = fc.oneof(anyValue, fc.constant("quorum"));
  const delegation = createRecordArbitrary("id agent deps synthesis_rule quorum fingerprint", value);
  const property = fc.property(fc.array(delegation, { minLength: 1, maxLength: 3 }), (delegations) => {
    expect(parseResult({ decision: "approved", summary: "a", delegations }).problems).not.toBeEmpty();
  });
  await fc.assert(property, propertyOptions);
});

const listOutputLines = (value) => [
  { type: "system", subtype: "init", session_id: value },
  { type: "thread.started", thread_id: value },
  { type: "session", id: value, sessionID: value },
  { type: "assistant", message: { content: [{ type: "tool_use", id: "a", name: value, input: { command: value } }] } },
  { type: "item.started", item: { type: "command_execution", id: "a", command: { command: value } } },
  { type: "turn.completed", usage: { input_tokens: value, output_tokens: value } },
  {
    type: "result",
    is_error: true,
    result: value,
    api_error_status: value,
    modelUsage: { a: { outputTokens: value } },
  },
  { type: "turn.failed", error: { message: value } },
  { type: "error", message: value, error: { name: value, data: { message: value } } },
  { type: "message_end", message: { role: "assistant", content: [], stopReason: "error", errorMessage: value } },
];

test.each([...AGENT_CLIS])("%s's report has the declared types, whatever types its output has", async (cli) => {
  const runtime = BUILT_IN_RUNTIMES[cli];
  const turn = { stdout: join(dir, "stdout"), stderr: join(dir, "stderr"), exitCode: 0, dir, env: { HOME: dir } };
  const property = fc.asyncProperty(anyValue, async (value) => {
    const lines = listOutputLines(value).map((line) => JSON.stringify(line));
    writeFileSync(turn.stdout, lines.join("\n"));
    lines.forEach(runtime.renderLine);
    lines.forEach(runtime.createFailureDetector());
    const { conversation = "", usage = {}, failure } = await runtime.buildReport(turn);
    expect([conversation, failure?.message ?? ""]).toEqual([expect.any(String), expect.any(String)]);
    expect(Object.values(usage).filter((count) => !Number.isFinite(count))).toEqual([]);
  });
  await fc.assert(property, { ...propertyOptions, numRuns: 40 });
});

test("a frame that is not JSON ends its connection, and nothing after it is handled", () => {
  const events = [];
  const listener = createFramedListener(() => ({ onMessage: ({ type }) => events.push(type) }));
  const { data } = listener({ end: () => events.push("end") });
  const frame = encodeFrame({ type: "follow" });
  data(Buffer.concat([frame, Buffer.from([1, 0, 0, 0, 1, 123]), frame]));
  data(frame);
  expect(events).toEqual(["follow", "end"]);
});

test("a recording whose tail a crash has filled with zeros or garbage exports only what was recorded", async () => {
  const tail = fc.tuple(fc.constantFrom(0, 255), fc.nat(60)).map(([byte, length]) => Buffer.alloc(length, byte));
  const property = fc.property(tail, (bytes) => {
    const directory = mkdtempSync(join(dir, "session-"));
    const recording = new Recording(directory, { cols: 80, rows: 24 });
    recording.recordOutput(Buffer.from("text"));
    recording.save();
    appendFileSync(join(directory, readdirSync(directory)[0]), bytes);
    const lines = [...generateAsciicast(directory, { title: "", createdAt: 0, defaultSize: { cols: 1, rows: 1 } })];
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([{ width: 80 }, [expect.any(Number), "o", "text"]]);
  });
  await fc.assert(property, { ...propertyOptions, numRuns: 20 });
});

test("a socket's lines do not depend on where its chunks end", async () => {
  const chunks = fc.array(fc.string({ unit: fc.constantFrom("a", "\n", "\r", "é") }));
  const property = fc.property(chunks, (texts) => {
    const splitLines = createLineSplitter();
    expect(texts.flatMap((text) => splitLines(text))).toEqual(texts.join("").split("\n").slice(0, -1));
  });
  await fc.assert(property, propertyOptions);
});
