// Worktrees share the clone's objects, and nothing that a job can change.
import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { locateClone } from "../../src/git/clone.ts";
import { collectGarbage } from "../../src/git/gc.ts";
import { waitForWorktreeRelease } from "../engine/support.ts";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { createConfinedFixture, createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "../tasks/support.ts";

const locateLabClone = (lab) => locateClone(lab.home, { name: "acme/app", path: lab.cwd });

test("two agents that stash at the same time each get their own work back", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latches = { first: await lab.createLatch(), second: await lab.createLatch() };
  await lab.startDaemon("--workers", "2");
  const jobs = {};
  for (const [name, latch] of Object.entries(latches)) {
    const script = `echo ${name} >README.md; git stash -q; git config own.${name} yes; git branch ${name}; ${latch.wait}
      git stash pop -q; { git config --get-regexp '^own'; git branch --list first second; } >seen; ${IMPLEMENTED_SCRIPT}`;
    await lab.subscribeAgent(name, script, { capabilities: ["implement"] });
    jobs[name] = await lab.runGitmootJson("agent", "implement", name, "go", "--background");
    await lab.waitUntil(`${name} to stash`, () => latch.countWaiters() === 1);
  }
  for (const [name, latch] of Object.entries(latches)) {
    latch.open();
    const pull = await lab.waitUntil(`the PR of ${name}`, () =>
      repo.listPulls().find(({ data }) => data.branch === jobs[name].branch),
    );
    expect(repo.bare.readFile(pull.getHeadSha(), "README.md").trim()).toBe(name);
    expect(repo.bare.readFile(pull.getHeadSha(), "seen").trim()).toBe(`own.${name} yes\n  ${name}`);
  }
});

test("the next job in a pooled worktree has the config of `setup`, and no ref or setting of the last job", async () => {
  await using lab = await createLabWithAgents({});
  lab.updateConfig({ repos: { "acme/app": { setup: "git config own.setup yes" } } });
  const leaveStateScript = `echo x >README.md; git stash -q; git branch left; git tag left-tag; git config own.job yes
    exclude=$(git rev-parse --git-path info/exclude); mkdir -p "\${exclude%/*}"; echo hidden >"$exclude"; echo x >hidden`;
  await lab.subscribeAgent("writer", `${leaveStateScript}; pwd >${lab.resolvePath("cwd")}; ${buildResultScript("ok")}`);
  const report = "pwd; git for-each-ref --format='%(refname)'; git config --get-regexp '^own'; ls";
  await lab.subscribeAgent("reader", `{ ${report}; } >${lab.resolvePath("seen")}; ${buildResultScript("ok")}`);
  await lab.startDaemon();
  for (const agent of ["writer", "reader"]) {
    expect(await lab.waitForJob(await enqueueAsk(lab, agent))).toBe("succeeded");
    await waitForWorktreeRelease(lab);
  }
  expect(lab.readFile("seen").trim().split("\n")).toEqual([
    lab.readFile("cwd").trim(),
    "refs/heads/main",
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "own.setup yes",
    "README.md",
  ]);
});

test("no `git gc` drops a worktree's stash, branch, reflog or index, and gitmoot's drops what none needs", async () => {
  const keepScript = `for n in 1 2; do echo stash-$n >README.md; git stash -q; done
    git checkout -qb side; echo side >side; git add side; git commit -qm side; git checkout -q -
    echo staged >staged; git add staged; exit 1`;
  await using fixture = await createTaskFixture(keepScript);
  const { lab } = fixture;
  await fixture.runImplement();
  const worktreePath = (await fixture.getLatestTask()).worktree_path;
  const runGitInWorktree = (...args) => lab.runGit("-C", worktreePath, ...args);
  const garbageSha = await runGitInWorktree("hash-object", "-w", lab.writeFile("garbage", "garbage"));
  const pruneScript = "git reflog expire --expire=now --all; git gc -q --prune=now; git repack -adq; git prune";
  await lab.subscribeAgent("builder", `${pruneScript}; ${EDIT_SCRIPT}`);
  expect(await fixture.runImplement()).toMatchObject({ code: 0 });
  const clone = locateLabClone(lab);
  await lab.runGit("--git-dir", clone.gitDir, "gc", "-q", "--prune=now");
  await collectGarbage(clone, "now");

  const revisions = ["stash@{0}:README.md", "stash@{1}:README.md", "side:side", ":staged"];
  expect(await runGitInWorktree("show", ...revisions)).toBe("stash-2\nstash-1\nside\nstaged");
  await runGitInWorktree("fsck", "--connectivity-only");
  expect((await lab.runCommand(["git", "-C", worktreePath, "cat-file", "-e", garbageSha])).code).toBe(1);
});

test("a shallow fetch in one worktree truncates no other job's history, and survives gitmoot's gc", async () => {
  await using fixture = await createTaskFixture("exit 1");
  const { lab, repo } = fixture;
  await fixture.runImplement();
  const worktreePath = (await fixture.getLatestTask()).worktree_path;
  for (const name of ["a", "b", "c"]) repo.commit({ [name]: name });
  await lab.runGit("-C", worktreePath, "fetch", "-q", "--depth=1", "origin", "main");
  await collectGarbage(locateLabClone(lab), "now");
  await lab.subscribeAgent("builder", `git rev-list --count HEAD >count; ${IMPLEMENTED_SCRIPT}`);
  expect(await fixture.runImplement()).toMatchObject({ code: 0 });
  expect(repo.bare.readFile(repo.getPull(1).getHeadSha(), "count").trim()).toBe("4");
});

test("dismissing a task keeps a worktree whose only unpushed work is a stash", async () => {
  await using fixture = await createTaskFixture("echo x >README.md; git stash -q; exit 1");
  const { task } = await fixture.runImplement();
  const worktreePath = (await fixture.getLatestTask()).worktree_path;
  expect((await fixture.lab.tryGitmoot("task", "dismiss", task)).stderr).toContain(worktreePath);
  expect(await fixture.lab.runGit("-C", worktreePath, "show", "stash:README.md")).toBe("x");
});

test("a confined agent reads the history, but cannot write its repository's config, hooks or objects", async () => {
  const script = `dir=$(git rev-parse --absolute-git-dir); git log --format=%s main >log
    git config core.fsmonitor PROBE; mkdir "$dir/hooks"; touch "$dir/objects/planted"; echo 'gitdir: x' >.git`;
  await using fixture = await createConfinedFixture(`${script}; ${IMPLEMENTED_SCRIPT}`);
  const { lab, repo } = fixture;
  expect(await fixture.runImplement()).toMatchObject({ code: 0 });
  expect(repo.bare.readFile(repo.getPull(1).getHeadSha(), "log").trim()).toBe("Start the project");
  const gitDir = await lab.runGit(
    "-C",
    (await fixture.getLatestTask()).worktree_path,
    "rev-parse",
    "--absolute-git-dir",
  );
  expect(lab.readFile(join(gitDir, "config"))).not.toContain("fsmonitor");
  expect(["hooks", "objects/planted"].filter((name) => existsSync(join(gitDir, name)))).toEqual([]);
});
