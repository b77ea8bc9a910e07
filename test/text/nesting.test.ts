import { expect, test } from "bun:test";
import { createRepoLab, runWorkflow, writeDefinition } from "../workflows/support.ts";

test("a result that is nested too deeply to store fails its step with that reason", async () => {
  await using lab = await createRepoLab();
  const nestedJson = `{"a":${"[".repeat(100_000)}${"]".repeat(100_000)}}`;
  const envelope = `{"gitmoot_result":{"decision":"approved","summary":"a","outputs":${nestedJson}}}`;
  writeDefinition(lab, "deep", {
    steps: {
      outputs: { run: `cat ${lab.writeFile("outputs.json", nestedJson)}` },
      envelope: { run: `cat ${lab.writeFile("envelope.json", envelope)}` },
    },
  });
  const { steps } = await runWorkflow(lab, "--def", "deep");
  const failure = { state: "failed", why: expect.stringContaining("nested more than 100 levels deep") };
  expect(steps).toMatchObject([failure, failure]);
});
