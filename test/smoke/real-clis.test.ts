import { expect, setDefaultTimeout, test } from "bun:test";
import { readdirSync } from "node:fs";
import { AGENT_CLIS } from "../../src/runtimes/registry.ts";
import { getCliDirectory } from "../support/clis.ts";
import { createMachineLab, listLeakedResources, runSmoke } from "./support.ts";

setDefaultTimeout(900_000);

test.each([...AGENT_CLIS])("tier R passes on the real %s, and does not modify the user's HOME", async (cli) => {
  await using lab = await createMachineLab({ path: [getCliDirectory()], timeoutMs: 900_000 });
  const { failures, verdicts } = await runSmoke(lab, [
    "--tiers",
    "R",
    "--runtime",
    cli,
    "--require",
    cli,
    "--timeout",
    "6m",
  ]);
  expect(failures).toEqual([]);
  expect(verdicts[`R.agent-start.${cli}`]).toBe("PASS");
  expect([readdirSync(lab.userHome), listLeakedResources(lab)]).toEqual([[".gitconfig"], []]);
});
