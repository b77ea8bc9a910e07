import { expect, test } from "bun:test";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { createRepoLab, runWorkflow, writeDefinition } from "./support.ts";

test("a run is not resumed with the built-in of the same name when its own definition is broken or gone", async () => {
  await using lab = await createRepoLab();
  const file = writeDefinition(lab, "greet", { steps: { a: { run: "exit 1" } } });
  const { id } = await runWorkflow(lab, "--def", "greet");
  for (const [applyFault, problem] of [
    [() => lab.writeFile(file, "steps: {a: {rnu: x}}"), /greet\.yaml is invalid.*steps\.a\.rnu/s],
    [() => rmSync(file), /the home definition greet no longer exists/],
  ]) {
    applyFault();
    const { code, stderr } = await lab.tryGitmoot("run", "--resume", id);
    expect([code, stderr]).toEqual([1, expect.stringMatching(problem)]);
  }
  expect((await lab.listJobs()).map((job) => job.id)).toEqual([`${id}/a`]);
  writeDefinition(lab, "greet", { steps: { a: { run: ":" } } });
  expect((await runWorkflow(lab, "--resume", id)).state).toBe("completed");
});

test.each([
  ["templates/planner.md", ["agent", "template", "show", "planner"]],
  ["workflows/greet.yaml", ["workflow", "show", "greet"]],
  ["workflows", ["workflow", "show", "greet"]],
  ["config.toml", ["agent", "type", "list"]],
])("a dangling symlink at %s is an error, and no default is used in its place", async (name, args) => {
  await using lab = await createRepoLab();
  await lab.runGitmoot(...args);
  const path = join(lab.home.dir, name);
  mkdirSync(dirname(path), { recursive: true });
  rmSync(path, { force: true });
  symlinkSync(lab.resolvePath("moved"), path);
  const { code, stderr } = await lab.tryGitmoot(...args);
  expect([code, stderr]).toEqual([1, expect.stringContaining(path)]);
});
