import { expect, test } from "bun:test";
import { canFillDisk, canMoveClock } from "./fixture.ts";
import { runFaultInjection } from "./run.ts";

test("under kills and faults, every command has one job, one acknowledgement and one result, and nothing leaks", async () => {
  const { violations, succeeded } = await runFaultInjection({ seed: 20270102, commands: 80, kills: 20 });
  expect(violations).toEqual([]);
  expect(succeeded).toBeGreaterThan(40);
}, 600_000);

test.skipIf(!process.env.CI && !(canFillDisk && canMoveClock))(
  "the disk-full (root) and clock-jump (libfaketime) faults are available",
  () => {
    expect({ canFillDisk, canMoveClock }).toEqual({ canFillDisk: true, canMoveClock: true });
  },
);
