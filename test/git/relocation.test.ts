// Worktrees survive an upgrade from the previous release's layout, and a move of the home.
import { beforeAll, expect, test } from "bun:test";
import { renameSync } from "node:fs";
import { listLabPids } from "../../src/lab/processes.ts";
import { waitForWorktreeRelease } from "../engine/support.ts";
import { binary } from "../support/binary.ts";
import { enqueueAsk } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { buildPreviousRelease } from "../support/previous-release.ts";
import { createTaskFixture, IMPLEMENTED_SCRIPT } from "../tasks/support.ts";

const BUILD_TIMEOUT_MS = 900_000;

let oldBinary: string;
beforeAll(() => {
  oldBinary = buildPreviousRelease();
}, BUILD_TIMEOUT_MS);

/** Leaves a commit, a side branch, a stash, a staged file and an untracked file, each containing `name`. */
const buildUnpushedWorkScript = (name) => `echo ${name} >committed; git add -A; git commit -qm ${name}
  git checkout -qb side-${name}; git checkout -q -
  echo ${name} >README.md; git stash -q; echo ${name} >staged; git add staged; echo ${name} >untracked; exit 1`;

const RESUME_SCRIPT = `git stash pop -q && git stash list >stashes && git branch --list 'side-*' >branches && ${IMPLEMENTED_SCRIPT}`;

function expectWorkPushed({ repo }, branch, name) {
  const files = ["committed", "README.md", "staged", "untracked", "stashes", "branches"];
  const contents = files.map((file) => repo.bare.readFile(branch, file).trim());
  expect(contents).toEqual([name, name, name, name, "", `side-${name}`]);
}

function moveHome(lab) {
  lab.env.GITMOOT_HOME = lab.resolvePath("moved state");
  renameSync(lab.home.base, lab.env.GITMOOT_HOME);
}

test("the previous release's worktrees keep their unpushed work, and each gets only its own stash", async () => {
  const command = [oldBinary];
  await using fixture = await createTaskFixture(undefined, { command });
  const tasks = {};
  for (const name of ["first", "second"]) {
    await fixture.lab.subscribeAgent("builder", buildUnpushedWorkScript(name));
    tasks[name] = await fixture.runImplement();
  }
  command[0] = binary;
  await fixture.lab.subscribeAgent("builder", RESUME_SCRIPT);
  for (const [name, { task, branch }] of Object.entries(tasks)) {
    expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0 });
    expectWorkPushed(fixture, branch, name);
  }
});

test.each(["the previous release", "this release"])("git works after a move of a home of %s", async (release) => {
  const command = [release === "this release" ? binary : oldBinary];
  await using fixture = await createTaskFixture(buildUnpushedWorkScript("work"), { command });
  const { lab } = fixture;
  await lab.subscribeAgent("asker", `git status && ${buildResultScript("ok")}`, { capabilities: ["ask"] });
  const { task, branch } = await fixture.runImplement();
  await lab.startDaemon();
  await lab.waitForJob(await enqueueAsk(lab, "asker"));
  await waitForWorktreeRelease(lab);
  await lab.runGitmoot("daemon", "stop");

  moveHome(lab);
  command[0] = binary;
  await lab.subscribeAgent("builder", RESUME_SCRIPT, { capabilities: ["implement"] });
  expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0 });
  expectWorkPushed(fixture, branch, "work");
  const worktreePath = (await fixture.getLatestTask()).worktree_path;
  expect(await lab.runGit("-C", worktreePath, "branch", "--show-current")).toBe(branch);
  await lab.startDaemon();
  expect(await lab.waitForJob(await enqueueAsk(lab, "asker"))).toBe("succeeded");
  await lab.runGitmoot("daemon", "stop");
});

test("an agent's result is committed after the home is moved, if no daemon had seen the agent end", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  await lab.subscribeAgent("builder", `${latch.wait}; echo once >>work; ${IMPLEMENTED_SCRIPT}`, {
    capabilities: ["implement"],
  });
  await lab.startDaemon();
  const { job_id: jobId, branch } = await fixture.runImplement("--background");
  await lab.waitUntil("the agent to start", () => latch.countWaiters() === 1);
  await lab.runGitmoot("daemon", "stop");
  latch.open();
  await lab.waitUntil("the agent to exit", () => listLabPids(lab.dir).length === 0);

  moveHome(lab);
  await lab.startDaemon();
  expect(await lab.waitForJob(jobId)).toBe("succeeded");
  await lab.waitUntil("the PR", () => repo.listPulls().length === 1);
  expect(repo.bare.readFile(branch, "work").trim()).toBe("once");
});

test("an agent that runs through the upgrade has its commits hooked, and its ignored file left out", async () => {
  const command = [oldBinary];
  await using fixture = await createTaskFixture(undefined, { command });
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  lab.writeFile(`${repo.checkout}/.git/info/exclude`, ".env.local\n");
  lab.writeFile(`${repo.checkout}/.git/hooks/commit-msg`, `#!/bin/sh\nprintf '\\nChecked: yes\\n' >>"$1"\n`);
  const script = `echo a >a; git add a; git commit -qm Own; ${latch.wait}; echo hunter2 >.env.local; echo b >b`;
  await lab.subscribeAgent("builder", `${script}; ${IMPLEMENTED_SCRIPT}`, { capabilities: ["implement"] });
  await lab.startDaemon();
  const { job_id: jobId, branch } = await fixture.runImplement("--background");
  await lab.waitUntil("the agent to start", () => latch.countWaiters() === 1);
  await lab.runGitmoot("daemon", "stop");

  command[0] = binary;
  await lab.startDaemon();
  latch.open();
  expect(await lab.waitForJob(jobId)).toBe("succeeded");
  await lab.waitUntil("the PR", () => repo.listPulls().length === 1);
  expect(fixture.listFiles(branch)).toEqual(["README.md", "a", "b"]);
  expect(repo.bare.runGit("log", `main..${branch}`).match(/Checked: yes/g)).toHaveLength(2);
});
