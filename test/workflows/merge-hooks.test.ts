// The commits that merge a run's parallel steps pass the hooks of the user's own `git merge`.
import { expect, test } from "bun:test";
import { createRepoLab, runWorkflow, writeDefinition } from "./support.ts";

const createCommitStep = (file, needs = []) => ({ run: `echo ${file} >${file}`, commits: true, needs });
const writeHook = (lab, name, script) => lab.writeFile(`work/app/.git/hooks/${name}`, `#!/bin/sh\n${script}\n`);

test("every merge of steps passes the merge hooks once, without the token", async () => {
  await using lab = await createRepoLab();
  lab.env.GH_TOKEN = "made-up-token-value";
  const logPath = lab.resolvePath("hooks.log");
  writeHook(lab, "pre-merge-commit", `echo "[$GH_TOKEN]" $(git ls-files) >>${logPath}`);
  writeHook(lab, "commit-msg", `printf '\\nChecked: yes\\n' >>"$1"`);
  const [a, b, c, d] = [
    createCommitStep("a"),
    createCommitStep("b"),
    createCommitStep("c", ["a", "b"]),
    createCommitStep("d"),
  ];
  writeDefinition(lab, "build", { steps: { a, b, c, d } });
  expect((await runWorkflow(lab, "--def", "build")).note).toContain("fast-forwarded");
  expect(lab.readFile(logPath)).toBe("[] README.md a b\n[] README.md a b c d\n");
  const log = await lab.runGit("log", "--format=%(trailers:key=Checked,separator=%x20)", "HEAD");
  expect(log.match(/^Checked: yes$/gm)).toHaveLength(6);
  expect(await lab.runGit("rev-list", "--count", "HEAD")).toBe("7");
  expect(await lab.runGit("status", "--porcelain")).toBe("");
});

test("a merge that a hook rejects is not applied, and a resumed run applies it", async () => {
  await using lab = await createRepoLab();
  const startSha = await lab.runGit("rev-parse", "HEAD");
  await lab.runGit("branch", "gitmoot");
  writeHook(lab, "pre-merge-commit", "echo a and b are incompatible; exit 1");
  writeDefinition(lab, "build", { steps: { a: createCommitStep("a"), b: createCommitStep("b") } });
  const { id, state, note } = await runWorkflow(lab, "--def", "build");
  expect([state, note]).toEqual(["failed", expect.stringContaining("a and b are incompatible")]);
  expect(await lab.runGit("rev-parse", "HEAD")).toBe(startSha);
  writeHook(lab, "pre-merge-commit", "test -e a && test -e b");
  expect((await runWorkflow(lab, "--resume", id)).note).toContain("fast-forwarded");
  expect(await lab.runGit("ls-files")).toBe("README.md\na\nb");
});
