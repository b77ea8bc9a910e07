import { describe, expect, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { findEnvelope, findEnvelopeInFile } from "../../src/engine/attempt/envelope.ts";
import { parseResult } from "../../src/engine/attempt/result.ts";

const propertyOptions = { seed: 20270102, numRuns: 300 };
const serializeEnvelope = (value) => JSON.stringify({ gitmoot_result: value });
const validResult = { decision: "approved", summary: "fine" };
const createDelegation = (id, overrides = {}) => ({ id, agent: "a", action: "ask", prompt: "p", ...overrides });
const noise = fc
  .array(fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("{", "}", '"', "\\", "\n", "```json")))
  .map((parts) => parts.join(""));

describe("the envelope", () => {
  test("is found among any noise, however it is indented", async () => {
    await fc.assert(
      fc.property(noise, fc.jsonValue(), noise, fc.nat(4), (before, value, after, indent) => {
        const text = JSON.stringify({ gitmoot_result: value }, null, indent).replaceAll("\n", "\r\n");
        expect(findEnvelope(before + text + after)).toEqual({ value: JSON.parse(JSON.stringify(value)) });
      }),
      propertyOptions,
    );
  });

  test("truncated at any index, is an error instead of falling back to an earlier one", () => {
    const last = serializeEnvelope({ ...validResult, summary: 'a "}" b', findings: [{ a: [1] }] });
    for (let end = '{"gitmoot_result":'.length; end < last.length; end++) {
      expect(findEnvelope(`${serializeEnvelope(validResult)}\n${last.slice(0, end)}`)).toHaveProperty("problem");
    }
  });

  test("is found after a malformed one", () => {
    expect(findEnvelope(`{"gitmoot_result":{"decision":"x\n${serializeEnvelope(validResult)}`)).toEqual({
      value: validResult,
    });
  });

  test("may quote another, as text or as JSON, and may follow other keys", () => {
    const outer = {
      ...validResult,
      summary: serializeEnvelope({ decision: "failed" }),
      findings: [{ gitmoot_result: { decision: "failed" } }],
    };
    expect(findEnvelope(serializeEnvelope(outer))).toEqual({ value: outer });
    expect(findEnvelope(JSON.stringify({ note: 1, gitmoot_result: validResult }))).toEqual({ value: validResult });
  });

  test("is found in a large file at any chunk boundary, and rejected above 4 MiB", async () => {
    const dir = mkdtempSync(join(tmpdir(), "gm-envelope-"));
    const findEnvelopeViaFile = (text) => {
      writeFileSync(join(dir, "out"), text);
      return findEnvelopeInFile(join(dir, "out"));
    };
    try {
      for (const tail of [0, (1 << 20) - 55, (1 << 20) - 45, 9 << 20]) {
        expect(
          await findEnvelopeViaFile(
            `${serializeEnvelope({ summary: "old" })}${"é".repeat(1 << 20)}${serializeEnvelope(validResult)}${"x".repeat(tail)}`,
          ),
        ).toEqual({ value: validResult });
      }
      expect(await findEnvelopeViaFile("x".repeat(3 << 20))).toBeUndefined();
      expect((await findEnvelopeViaFile(serializeEnvelope({ summary: "x".repeat(5 << 20) }))).problem).toContain(
        "larger than 4 MiB",
      );
      expect(await findEnvelopeViaFile('{"gitmoot_result":'.repeat(500_000))).toHaveProperty("problem");
    } finally {
      rmSync(dir, { recursive: true });
    }
  });
});

describe("result validation", () => {
  test("keeps unknown keys, and normalizes nulls and letter case", () => {
    expect(parseResult({ decision: " Approved", summary: "s", extra: 1, needs: null, findings: { a: 1 } })).toEqual({
      result: { decision: "approved", summary: "s", extra: 1, findings: [{ a: 1 }] },
    });
  });

  test.each(["plan", 2, null, { name: "plan" }])("keeps a delegation's phase %j as an unknown key", (phase) => {
    const result = { ...validResult, delegations: [createDelegation("a", { phase })] };
    expect(parseResult(result)).toEqual({ result });
  });

  test("reports every error with its key path", () => {
    const delegations = [
      createDelegation("x", { deps: ["y", "x", "ghost"] }),
      createDelegation("y", { deps: ["x"], prompt: " ", timeout: "soon" }),
      createDelegation("Y", { ephemeral: { runtime: "shell" } }),
      createDelegation("../up", { synthesis_rule: "quorum", quorum: 9 }),
    ];
    const { problems } = parseResult({ decision: "maybe", tests_run: [{}], delegations });
    for (const expected of [
      "decision must be one of approved,",
      "summary is required",
      "tests_run[0] must be a string",
      'delegations[0] (id "x"): deps names the delegation itself',
      `delegations[0] (id "x"): deps names "ghost", which is not a sibling's id`,
      'delegations[0] (id "x"): deps form a cycle',
      'delegations[1] (id "y"): prompt must not be blank',
      'delegations[1] (id "y"): timeout must be a duration',
      'delegations[2] (id "Y"): id is used twice',
      'delegations[2] (id "Y"): agent or ephemeral is required, but not both',
      'delegations[2] (id "Y"): ephemeral.runtime must be an agent CLI',
      'delegations[3] (id "../up"): id must be',
      'delegations[3] (id "../up"): quorum must be from 1 to 4',
    ]) {
      expect(problems.join("\n")).toContain(expected);
    }
  });

  test("detects a cycle that only deduplication by fingerprint creates", () => {
    const delegations = [
      createDelegation("a", { fingerprint: "f", deps: ["b"] }),
      createDelegation("b", { deps: ["c"] }),
      createDelegation("c", { fingerprint: "f" }),
    ];
    expect(parseResult({ ...validResult, delegations }).problems.join()).toContain("cycle");
  });

  test("returns a result or a problem for any JSON", async () => {
    const keys = fc.constantFrom("id", "deps", "agent", "ephemeral", "fingerprint", "quorum", "synthesis_rule");
    const almostValidResult = fc.record({
      decision: fc.constant("approved"),
      summary: fc.string(),
      delegations: fc.array(fc.oneof(fc.jsonValue(), fc.dictionary(keys, fc.jsonValue()))),
    });
    await fc.assert(
      fc.property(fc.oneof(fc.jsonValue(), almostValidResult), (value) => {
        const validation = parseResult(value);
        expect("result" in validation ? validation.result.summary.trim() : validation.problems).not.toHaveLength(0);
      }),
      propertyOptions,
    );
  });
});
