import { expect, test } from "bun:test";
import { existsSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { startListening } from "../../src/lab/serve.ts";
import { onDeno } from "../support/binary.ts";
import { buildResultScript, buildSavePromptScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "./support.ts";

test("starts from the remote's default branch, whatever it is called, and never from unpushed commits", async () => {
  await using fixture = await createTaskFixture(EDIT_SCRIPT, { branch: "trunk" });
  const { lab, repo } = fixture;
  await lab.runGit("commit", "-q", "--allow-empty", "-m", "private");
  const tip = repo.commit({ "newer.txt": "x" });
  const out = await lab.runGitmoot("agent", "implement", "builder", "# Add it\r\n\r\nwith care");
  const task = await fixture.getLatestTask();
  expect(out).toContain(`task: ${task.id}\nbranch: gitmoot/${task.id}\npull_request: 1\n`);
  expect(repo.getPull(1).data).toMatchObject({ base: "trunk", draft: true, title: "Add it" });
  expect(repo.bare.resolve(`${task.branch}~1`)).toBe(tip);
  expect(repo.bare.runGit("log", "-1", "--format=%an %s", task.branch)).toContain("Lab Owner Add the feature");
  expect(await lab.runGitmoot("task", "list")).toBe(
    [task.id, "pr_open", "acme/app", task.branch, task.worktree_path, "Add it"].join("\t"),
  );
  expect(await lab.runGit("-C", task.worktree_path, "branch", "--show-current")).toBe(task.branch);
  expect(await lab.runGitmoot("status")).toMatch(/tasks: 1\n {2}pr_open: 1\n[\s\S]*locks: 1/);

  expect(await fixture.runImplement("--task", task.id, "--ready")).toMatchObject({
    code: 0,
    task: task.id,
    pull_request: 1,
  });
  expect(repo.listPulls().map(({ data }) => data.draft)).toEqual([false]);
  expect(repo.bare.resolve(`${task.branch}~2`)).toBe(tip);
});

test("runs on Deno", async () => {
  await using fixture = await createTaskFixture(EDIT_SCRIPT, { command: onDeno });
  expect(await fixture.runImplement()).toMatchObject({ code: 0, pull_request: 1, task_state: "pr_open" });
});

test("supports unusual file and branch names, a shallow checkout, another base and a repo without drafts", async () => {
  const names = ["-rf", "sp ace", "new\nline", "ü*[a]", ":(top)x", 'q"uote'];
  const writes = `for f in -rf 'sp ace' 'new\nline' 'ü*[a]' ':(top)x' 'q"uote'; do echo x >"./$f"; done`;
  await using fixture = await createTaskFixture(
    `${writes}; rm README.md; mkdir README.md; echo x >README.md/in; ${IMPLEMENTED_SCRIPT}`,
  );
  const { lab, repo } = fixture;
  repo.commit({ "r.txt": "r" }, { branch: "release/1" });
  repo.commit({ "m.txt": "m" });
  repo.data.allowDrafts = false;
  rmSync(repo.checkout, { recursive: true });
  await lab.runCommandOrThrow(["git", "clone", "-q", "--depth=1", `file://${repo.bare.dir}`, repo.checkout], {
    cwd: lab.dir,
  });
  const branch = "fé/#1&$(x)'+%2f";
  const result = await fixture.runImplement("--repo", repo.name, "--branch", branch, "--base", "origin/release/1");
  expect(result).toMatchObject({ code: 0, branch });
  expect(repo.getPull(1).data).toMatchObject({ branch, base: "release/1", draft: false });
  expect(fixture.listFiles(repo.getPull(1).getHeadSha()).sort()).toEqual([...names, "README.md/in", "r.txt"].sort());
});

test("rejects invalid requests, and names the fix", async () => {
  await using fixture = await createTaskFixture();
  const { repo, lab } = fixture;
  const fork = repo.openPull({ fork: "stranger" });
  const closed = repo.openPull();
  closed.close();
  const refusals = [
    [["--pr", "1"], 1, "fork"],
    [["--pr", "2"], 1, "reopen it"],
    [["--pr", "9"], 1, "not found"],
    [["--task", "nope"], 1, "task list"],
    [["--branch", "a..b"], 2, "not a branch name"],
    [["--draft", "--ready"], 2, "mutually exclusive"],
  ];
  for (const [flags, code, text] of refusals) {
    expect(await fixture.runImplement(...flags)).toMatchObject({ code, stderr: expect.stringContaining(text) });
  }
  expect([await fixture.listTasks(), await lab.listJobs(), fork.listReplies()]).toEqual([[], [], []]);

  const main = repo.bare.resolve("main");
  expect((await fixture.runImplement("--branch", "main")).reason).toContain("never pushes to main");
  expect(repo.bare.resolve("main")).toBe(main);
  const missingBaseResult = await fixture.runImplement("--base", "nope");
  expect(missingBaseResult).toMatchObject({
    code: 1,
    task_state: "blocked",
    reason: expect.stringContaining("no branch nope"),
  });
  expect(await fixture.runImplement("--task", missingBaseResult.task, "--base", "main")).toMatchObject({
    code: 0,
    task_state: "pr_open",
  });
});

test("no changes, or another decision, block the task and push nothing", async () => {
  await using fixture = await createTaskFixture(IMPLEMENTED_SCRIPT);
  expect(await fixture.runImplement()).toMatchObject({ code: 1, state: "blocked", task_state: "blocked" });
  const listed = await fixture.lab.tryGitmoot("task", "list");
  expect([listed.stdout.split("\t").length, listed.stderr]).toEqual([6, expect.stringContaining("no changes")]);
  await fixture.lab.subscribeAgent("builder", `echo x >f; ${buildResultScript("looks fine")}`);
  const { task, code } = await fixture.runImplement();
  expect([code, fixture.repo.listPulls().length]).toEqual([1, 0]);
  expect((await fixture.getLatestTask()).why).toContain("decided approved");
  await fixture.lab.runGitmoot("task", "retry", task);
  expect(fixture.listFiles(fixture.repo.getPull(1).getHeadSha())).toContain("f");
});

const FAULTS = {
  "a rejected push": {
    expectedMessage: "policy says no",
    injectFault: ({ lab, repo }) =>
      lab.writeFile(join(repo.bare.dir, "hooks/pre-receive"), "#!/bin/sh\necho policy says no; exit 1\n"),
    clearFault: ({ repo }) => rmSync(join(repo.bare.dir, "hooks/pre-receive")),
  },
  "a failing commit hook": {
    expectedMessage: "lint failed",
    injectFault: ({ lab, repo }) =>
      lab.writeFile(
        join(repo.checkout, ".git/hooks/pre-commit"),
        '#!/bin/sh\n[ -z "$GH_TOKEN" ] && echo lint failed; exit 1\n',
      ),
    clearFault: ({ repo }) => rmSync(join(repo.checkout, ".git/hooks/pre-commit")),
  },
  "no git identity": {
    expectedMessage: "user.email",
    injectFault: ({ lab }) => lab.runGit("config", "--global", "--remove-section", "user"),
    clearFault: async ({ lab }) => [
      await lab.runGit("config", "user.name", "Local"),
      await lab.runGit("config", "user.email", "l@x.invalid"),
    ],
  },
  "a refused pull request": {
    expectedMessage: "403",
    injectFault: ({ lab }) => lab.github.injectFault({ match: /POST .*pulls$/, status: 403, message: "Not permitted" }),
    clearFault: () => {},
  },
};

test.each(Object.keys(FAULTS))("%s blocks the task, keeps the work, and task retry resumes it", async (name) => {
  const { expectedMessage, injectFault, clearFault } = FAULTS[name];
  await using fixture = await createTaskFixture((lab) => `echo run >>${lab.resolvePath("runs")}; ${EDIT_SCRIPT}`);
  await injectFault(fixture);
  const { code, job_id, task } = await fixture.runImplement();
  expect(code).toBe(1);
  const blocked = await fixture.getLatestTask();
  expect(blocked).toMatchObject({ state: "blocked", why: expect.stringContaining(expectedMessage) });
  expect(blocked.why).toContain(`task retry ${task}`);
  expect(await fixture.lab.runGitmoot("job", "show", job_id)).toContain(expectedMessage);
  expect(fixture.lab.readFile(join(blocked.worktree_path, "feature.txt"))).toContain(job_id);
  await clearFault(fixture);
  await fixture.lab.runGitmoot("task", "retry", task);
  expect(fixture.repo.bare.readFile(fixture.repo.getPull(1).getHeadSha(), "feature.txt")).toContain(job_id);
  expect(fixture.repo.getPull(1).data.body).toContain("Add the feature");
  expect(fixture.lab.readFile("runs")).toBe("run\n");
});

test.each([
  ["leaves it", "", []],
  ["stages it", "git add -A;", []],
  ["commits it", "echo x >mine; git add -A; git commit -qm mine;", ["mine"]],
  ["edits it", "echo MORE=1 >>.env;", []],
])("files that setup copies are never pushed, when the agent %s", async (_, agentCommand, extra) => {
  const lines = "a\nb\nc\nd\ne\nf\n";
  const script = `test -s .env || exit 1; echo agent >>shared.txt; ${agentCommand} ${EDIT_SCRIPT}`;
  await using fixture = await createTaskFixture(script, { files: { "config.txt": "clean\n", "shared.txt": lines } });
  const { lab, repo } = fixture;
  lab.writeFile(join(repo.checkout, ".env"), "KEY=hunter2\n");
  const setup = `cp "$GITMOOT_CHECKOUT/.env" .; echo hunter2 >config.txt; sed -i '1s/.*/hunter2/' shared.txt`;
  lab.updateConfig({ repos: { "acme/app": { setup } } });
  const { task, code } = await fixture.runImplement();
  expect([code, (await fixture.runImplement("--task", task)).code]).toEqual([0, 0]);
  const head = repo.getPull(1).getHeadSha();
  expect(fixture.listFiles(head).sort()).toEqual(["config.txt", "feature.txt", ...extra, "shared.txt"]);
  expect(repo.bare.readFile(head, "shared.txt").trim()).toBe(`${lines}agent\nagent`);
  expect(repo.bare.runGit("log", "--all", "-p")).not.toContain("hunter2");
  await lab.runGitmoot("task", "dismiss", task);
  expect((await fixture.getLatestTask()).worktree_path).toBe("");
});

test.each([
  ["stops ignoring it", ": >.gitignore"],
  ["commits it by force", ": >.gitignore; git add -f .env; git commit -qm mine"],
])("an ignored file that setup created is never pushed, when the agent %s", async (_, agentCommand) => {
  // The agent's first job creates the ignored file `own`. It is committed after the second job stops ignoring it.
  await using fixture = await createTaskFixture(
    `if [ -e own ]; then ${agentCommand}; else echo x >own; fi; ${EDIT_SCRIPT}`,
    {
      files: { ".gitignore": ".env\nown\n" },
    },
  );
  fixture.lab.updateConfig({ repos: { "acme/app": { setup: "echo hunter2 >.env" } } });
  const { task } = await fixture.runImplement();
  for (const _ of [2, 3]) expect((await fixture.runImplement("--task", task)).code).toBe(0);
  expect(fixture.listFiles(fixture.repo.getPull(1).getHeadSha()).sort()).toEqual([".gitignore", "feature.txt", "own"]);
  expect(fixture.repo.bare.runGit("log", "--all", "-p")).not.toContain("hunter2");
});

test("an agent's own commits are kept, and a rewrite of pushed history is not", async () => {
  await using fixture = await createTaskFixture(
    `echo a >a; git add a; git commit -qm "By the agent"; ${IMPLEMENTED_SCRIPT}`,
  );
  const { task } = await fixture.runImplement();
  const first = fixture.repo.getPull(1).getHeadSha();
  expect(fixture.repo.bare.runGit("log", "-1", "--format=%s", first)).toContain("By the agent");
  await fixture.lab.subscribeAgent(
    "builder",
    `git checkout -qb other; echo b >a; git commit -qa --amend -m again; ${IMPLEMENTED_SCRIPT}`,
  );
  expect((await fixture.runImplement("--task", task)).code).toBe(0);
  expect(fixture.repo.bare.resolve(`${fixture.repo.getPull(1).getHeadSha()}~1`)).toBe(first);
});

test("an agent's report cannot leak a secret, mention a user or close an issue through the commit or the PR", async () => {
  const summary = `Fixes #7 @everyone ghp_${"a".repeat(36)}`;
  await using fixture = await createTaskFixture(
    `echo x >f; ${buildResultScript({ decision: "implemented", summary })}`,
  );
  await fixture.runImplement();
  const pr = fixture.repo.getPull(1);
  for (const text of [pr.data.body, fixture.repo.bare.runGit("log", "-1", "--format=%B", pr.getHeadSha())]) {
    expect(text).toContain("[REDACTED]");
    expect(text).not.toMatch(/Fixes #7|@everyone|ghp_a/);
  }
});

test("an agent's own commit is squashed if its message contains a secret or a local path", async () => {
  await using fixture = await createTaskFixture();
  for (const leak of [`ghp_${"a".repeat(36)}`, "$PWD"]) {
    await fixture.lab.subscribeAgent(
      "builder",
      `echo a >a; git add a; git commit -qm "Mine, with ${leak}"; ${IMPLEMENTED_SCRIPT}`,
    );
    const { pull_request } = await fixture.runImplement();
    expect(fixture.listFiles(fixture.repo.getPull(pull_request).getHeadSha())).toContain("a");
  }
  expect(fixture.repo.bare.runGit("log", "--all")).not.toContain("Mine");
});

test("a push during the job is merged in, and an agent resolves a conflict with it", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  await lab.subscribeAgent("builder", `${latch.wait}; echo ours >same.txt; ${IMPLEMENTED_SCRIPT}`);
  const pr = repo.openPull();
  const running = fixture.runImplement("--pr", "1");
  await lab.waitUntil("the agent", latch.countArrivals);
  const theirs = pr.push({ "same.txt": "theirs\n" });
  latch.open();
  const { code, task } = await running;
  expect([code, pr.getHeadSha()]).toEqual([1, theirs]);
  expect(pr.listReplies().at(-1)).toContain(`task retry ${task}`);
  expect((await lab.tryGitmoot("task", "retry", task)).stdout).toMatch(/same\.txt.*conflict.*--task/);

  await lab.subscribeAgent(
    "builder",
    `${buildSavePromptScript(lab.resolvePath("prompt"))}; echo both >same.txt; ${IMPLEMENTED_SCRIPT}`,
  );
  expect((await fixture.runImplement("--task", task)).code).toBe(0);
  expect(lab.readFile("prompt")).toContain("- same.txt");
  expect(repo.bare.readFile(pr.getHeadSha(), "same.txt")).toContain("both");
  expect(repo.bare.isAncestor(theirs, pr.getHeadSha())).toBe(true);
});

test("unpushed work on a branch that was rewritten waits for the rebase that the message gives", async () => {
  await using fixture = await createTaskFixture("echo x >half.txt; git add -A; git commit -qm half; exit 1");
  const { lab, repo } = fixture;
  const pr = repo.openPull();
  const cleanSha = pr.getHeadSha();
  pr.push({ "leak.txt": "oops" });
  const { task } = await fixture.runImplement("--pr", "1");
  repo.bare.runGit("update-ref", `refs/heads/${pr.data.branch}`, cleanSha);
  const [, rebase, cwd] = /run (git rebase .*) in (.*), then/.exec(
    (await lab.tryGitmoot("task", "retry", task)).stdout,
  );
  expect(pr.getHeadSha()).toBe(cleanSha);
  await lab.runCommandOrThrow(["sh", "-c", rebase], { cwd });
  await lab.runGitmoot("task", "retry", task);
  expect(fixture.listFiles(pr.getHeadSha())).toEqual(["README.md", "change-1.txt", "half.txt"]);
});

test("a push is retried until the remote is reachable", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  let requestCount = 0;
  const failingServer = await startListening(
    createServer((_, response) => response.writeHead(503).end(String(++requestCount))),
  );
  lab.onStop(failingServer.close);
  await lab.runGit("config", "remote.origin.pushurl", `http://127.0.0.1:${failingServer.port}/app.git`);
  await lab.startDaemon();
  await fixture.runImplement("--background");
  await lab.waitUntil("a second request", () => requestCount > 1);
  expect((await fixture.getLatestTask()).state).toBe("implementing");
  await lab.runGit("config", "--unset", "remote.origin.pushurl");
  await fixture.waitForTaskState("pr_open");
});

test("neither a hook that stages everything nor a name that is not UTF-8 gets the setup's files committed", async () => {
  const fileName = process.platform === "linux" ? "caf\\351" : "cafe";
  await using fixture = await createTaskFixture(`echo odd-content >"$(printf '${fileName}')"; ${IMPLEMENTED_SCRIPT}`);
  const { lab, repo } = fixture;
  lab.updateConfig({ repos: { "acme/app": { setup: "echo hunter2 >.env" } } });
  lab.writeFile(join(repo.checkout, ".git/hooks/pre-commit"), "#!/bin/sh\ngit add -A\n");
  expect((await fixture.runImplement()).code).toBe(0);
  const history = repo.bare.runGit("log", "--all", "-p");
  expect([history.includes("odd-content"), history.includes("hunter2")]).toEqual([true, false]);
});

test("a commit that was force-pushed away is not restored", async () => {
  await using fixture = await createTaskFixture();
  const { repo } = fixture;
  const pr = repo.openPull();
  const cleanSha = pr.getHeadSha();
  pr.push({ "leak.txt": "oops" });
  await fixture.runImplement("--pr", "1");
  repo.bare.runGit("update-ref", `refs/heads/${pr.data.branch}`, cleanSha);
  expect((await fixture.runImplement("--pr", "1")).code).toBe(0);
  expect(repo.bare.resolve(`${pr.getHeadSha()}~1`)).toBe(cleanSha);
  expect(fixture.listFiles(pr.getHeadSha())).not.toContain("leak.txt");
});

test("continues after its worktree, the .git file, the checkout or the whole clone is deleted", async () => {
  await using fixture = await createTaskFixture(`rm .git; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  const { task } = await fixture.runImplement();
  const worktreePath = (await fixture.getLatestTask()).worktree_path;
  const deletions = [
    () => {},
    () => rmSync(worktreePath, { recursive: true }),
    () => rmSync(join(lab.home.dir, "clones"), { recursive: true }),
  ];
  deletions.push(() => {
    lab.cwd = lab.dir;
    rmSync(repo.checkout, { recursive: true });
  });
  for (const applyDeletion of deletions) {
    applyDeletion();
    expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0 });
  }
  expect(repo.bare.readFile(repo.getPull(1).getHeadSha(), "feature.txt").trim().split("\n")).toHaveLength(5);
});

test("a submodule stays as it is, and work inside it or in a nested repository is never dropped", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const lib = await lab.createRepo("acme/lib");
  await lab.runGit("-c", "protocol.file.allow=always", "submodule", "add", "-q", lib.url, "lib");
  await lab.runGit("commit", "-qm", "Add lib");
  await lab.runGit("push", "-q");
  expect((await fixture.runImplement()).code).toBe(0);
  expect(repo.bare.runGit("diff", "--name-only", "main", repo.getPull(1).getHeadSha()).trim()).toBe("feature.txt");
  const cases = {
    "echo x >lib/new.txt": "submodule lib",
    "git -c protocol.file.allow=always submodule -q update --init; echo x >lib/README.md": "submodule lib",
    "git init -q inner; echo x >inner/f": "nested git repository",
  };
  for (const [script, expectedMessage] of Object.entries(cases)) {
    await lab.subscribeAgent("builder", `${script}; ${EDIT_SCRIPT}`, { repos: [repo] });
    expect(await fixture.runImplement()).toMatchObject({ code: 1, reason: expect.stringContaining(expectedMessage) });
  }
});

test("dismissing keeps unpushed work until it is discarded", async () => {
  await using fixture = await createTaskFixture("echo x >half.txt; exit 1");
  const { task } = await fixture.runImplement();
  const { worktree_path, why } = await fixture.getLatestTask();
  expect(why).toContain("job retry");
  expect((await fixture.lab.tryGitmoot("task", "dismiss", task)).stderr).toContain(worktree_path);
  expect([existsSync(join(worktree_path, "half.txt")), await fixture.lab.runGitmoot("lock", "list")]).toEqual([
    true,
    "",
  ]);
  await fixture.lab.runGitmoot("task", "dismiss", task, "--discard");
  expect(existsSync(worktree_path)).toBe(false);
});

test("eight concurrent jobs open eight PRs", async () => {
  await using fixture = await createTaskFixture();
  await fixture.lab.startDaemon("--workers", "8");
  await Promise.all(Array.from({ length: 8 }, (_, i) => fixture.runImplement(...(i % 2 ? ["--background"] : []))));
  await fixture.lab.waitUntil("the PRs", async () =>
    (await fixture.listTasks()).every(({ state }) => state === "pr_open"),
  );
  expect(
    new Set(fixture.repo.listPulls().map((pr) => fixture.repo.bare.readFile(pr.getHeadSha(), "feature.txt"))).size,
  ).toBe(8);
});
