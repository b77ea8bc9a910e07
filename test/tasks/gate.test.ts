import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { listMergeBlockers } from "../../src/features/tasks/merge/gate.ts";

const createBiasedArbitrary = (commonValue, ...others) =>
  fc.oneof({ arbitrary: fc.constant(commonValue), weight: 5 }, fc.constantFrom(...others));
const createRecordsArbitrary = (fields) => fc.array(fc.record(fields), { maxLength: 3 });

const gateInputArbitrary = fc.record({
  isManual: fc.boolean(),
  pull: fc.record({
    isDraft: createBiasedArbitrary(false, true),
    mergeable: createBiasedArbitrary(true, false, null),
    mergeState: createBiasedArbitrary("clean", "unstable", "blocked", "behind", "dirty", "unknown"),
  }),
  verdicts: createRecordsArbitrary({
    agent: fc.constantFrom("author", "critic"),
    decision: createBiasedArbitrary("approved", "changes_requested", "pending", "none"),
  }),
  authors: fc.constant(["Author"]),
  changeRequesters: createBiasedArbitrary([], ["teammate"]),
  checks: createRecordsArbitrary({
    name: fc.constant("ci"),
    state: createBiasedArbitrary("passed", "skipped", "pending", "failed"),
  }),
  isBranchChanging: createBiasedArbitrary(false, true),
  minCiWaitMs: fc.constant(60),
  elapsedMs: fc.constantFrom(0, 59, 60),
});

test("the merge gate has no blockers exactly when every condition is met", async () => {
  let openCount = 0;
  const property = fc.property(gateInputArbitrary, (input) => {
    const { pull, verdicts, checks, isManual } = input;
    const conditions = [
      !pull.isDraft && pull.mergeable === true && ["clean", "unstable"].includes(pull.mergeState),
      !input.isBranchChanging && input.changeRequesters.length === 0,
      verdicts.every(({ decision }) => decision === "approved"),
      isManual || verdicts.some(({ agent }) => agent === "critic"),
      checks.every(({ state }) => state === "passed" || state === "skipped"),
      checks.some(({ state }) => state === "passed") || (isManual && input.elapsedMs >= 60),
    ];
    const isOpen = listMergeBlockers(input).length === 0;
    openCount += Number(isOpen);
    expect(isOpen).toBe(conditions.every(Boolean));
  });
  await fc.assert(property, { seed: 4, numRuns: 3000 });
  expect(openCount).toBeGreaterThan(100);
});

const READY_AT = "2030-01-01T00:00:10Z";
const createCheckArbitrary = (state) =>
  fc.record({
    name: fc.constantFrom("unit", "lint"),
    state,
    triggeredAt: fc.constantFrom(undefined, "2030-01-01T00:00:09Z", READY_AT, "2030-01-01T00:00:11Z"),
  });

const expectedChecksArbitrary = fc.record({
  checks: fc.array(createCheckArbitrary(createBiasedArbitrary("passed", "skipped", "awaiting_approval")), {
    maxLength: 3,
  }),
  rules: fc.record({ requiredChecks: fc.subarray(["unit", "lint"]) }),
  forbiddenSources: createBiasedArbitrary(
    [],
    ["check_runs"],
    ["workflow_runs"],
    ["statuses"],
    ["check_runs", "workflow_runs"],
  ),
  readyEvent: fc.option(
    fc.record({ ageMs: fc.constantFrom(59, 60), createdAt: fc.constantFrom(READY_AT, undefined) }),
    { nil: undefined },
  ),
  downstack: createBiasedArbitrary(
    [],
    [{ number: 1, blockers: [] }],
    [{ number: 1, blockers: [{ kind: "transient", reason: "x" }] }],
  ),
  isManual: fc.boolean(),
  elapsedMs: fc.constantFrom(59, 60),
});

test("an approved, mergeable head has no blockers exactly when every expected check has passed", async () => {
  const approvedInput = {
    pull: { isDraft: false, mergeable: true, mergeState: "clean" },
    verdicts: [{ agent: "critic", decision: "approved" }],
    authors: [],
    changeRequesters: [],
    isBranchChanging: false,
    minCiWaitMs: 60,
  };
  let openCount = 0;
  const property = fc.property(expectedChecksArbitrary, (input) => {
    const { checks, rules, readyEvent, downstack, isManual, elapsedMs } = input;
    const forbidden = input.forbiddenSources.join();
    const passedChecks = checks.filter(({ state }) => state === "passed");
    const conditions = [
      checks.every(({ state }) => state !== "awaiting_approval"),
      passedChecks.length > 0 || (isManual && elapsedMs === 60),
      forbidden === "check_runs" || rules.requiredChecks.every((name) => checks.some((check) => check.name === name)),
      ["", "check_runs"].includes(forbidden) || (forbidden === "workflow_runs" && elapsedMs === 60),
      readyEvent?.ageMs !== 59 || passedChecks.some(({ triggeredAt }) => triggeredAt > readyEvent.createdAt),
      downstack.every(({ blockers }) => isManual && blockers.length === 0),
    ];
    const isOpen = listMergeBlockers({ ...approvedInput, ...input }).length === 0;
    openCount += Number(isOpen);
    expect(isOpen).toBe(conditions.every(Boolean));
  });
  await fc.assert(property, { seed: 4, numRuns: 3000 });
  expect(openCount).toBeGreaterThan(100);
});
