import { expect, test } from "bun:test";
import { createSmokePlan } from "../../src/smoke/plan.ts";
import workflowScenario from "../../src/smoke/scenarios/workflow.ts";
import { getCliDirectory } from "../support/clis.ts";

test("a tier R probe has its scenario's realCliTimeoutMs", async () => {
  const { probes } = await createSmokePlan({
    names: ["workflow"],
    tiers: ["R"],
    runtimes: ["kimi"],
    required: [],
    routes: [],
    profiles: [],
    env: { PATH: getCliDirectory() },
  });
  expect(probes).toMatchObject([{ name: "workflow", timeoutMs: workflowScenario.realCliTimeoutMs }]);
});
