import { expect, test } from "bun:test";
import { getCliSearchPath } from "../support/clis.ts";
import { createTestLab } from "../support/lab.ts";

test.each(["claude-code", "codex"])("implement opens a PR in a %s lab", async (type) => {
  await using lab = await createTestLab({ path: [getCliSearchPath()] });
  await lab.runGitmoot("lab", "up", "demo", "--type", type);
  const output = await lab.runGitmoot(
    "lab",
    "exec",
    "demo",
    "--",
    "gitmoot",
    "agent",
    "implement",
    "helper",
    "add a note",
  );
  expect(output).toMatch(/state: succeeded[\s\S]*implemented/);
  expect(await lab.runGitmoot("lab", "pr", "demo", "2")).toContain("add a note");
});
