// Shell agents through the compiled binary: prompts, results, processes and worktrees.
import { expect, test } from "bun:test";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { createLabWithAgents, enqueueAsk, getJobStates, isRunning, showJob } from "../support/jobs.ts";
import { buildCaseScript, buildResultScript, buildSavePromptScript, formatResultJson } from "../support/lab.ts";
import { waitForWorktreeRelease } from "./support.ts";

const buildEchoResultCommand = (summary) =>
  `echo "{\\"gitmoot_result\\":{\\"decision\\":\\"approved\\",\\"summary\\":\\"${summary}\\"}}"`;
const createDelegation = (id, overrides = {}) => ({
  id,
  agent: "worker",
  action: "ask",
  prompt: `do ${id}`,
  ...overrides,
});

test("a foreground ask runs in the checkout, prints the result and never delegates", async () => {
  const result = {
    summary: "done",
    findings: ["one", { a: 1 }],
    artifact_body: "# Plan",
    delegations: [createDelegation("x")],
  };
  await using lab = await createLabWithAgents({
    worker: (lab) => `pwd >${lab.resolvePath("cwd")}; ${buildResultScript(result)}`,
  });
  const { code, stdout, stderr } = await lab.tryGitmoot("agent", "ask", "WORKER", "hello");
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /^job: local-ask-worker-[0-9a-f]+\nstate: succeeded\nrepo: acme\/app\nagent: worker\naction: ask\ndecision: approved\nsummary: done\n/,
  );
  expect(stdout).toEndWith('findings:\n- one\n- {"a":1}\nartifact_body:\n# Plan\n');
  expect(stderr).toContain("does not fan out");
  expect(lab.readFile("cwd").trim()).toBe(lab.cwd);
  expect(await getJobStates(lab)).toEqual({ P: "succeeded" });
});

test("a 200 KB prompt arrives complete, stdin is closed, and the token is withheld unless passed", async () => {
  await using lab = await createLabWithAgents({
    a: (lab) =>
      `cat >${lab.resolvePath("stdin")}; ${buildSavePromptScript(lab.resolvePath("arg"))}; env >${lab.resolvePath("env")}; ${buildResultScript("ok")}`,
  });
  const message = `$(touch pwned) '"\`${"long é ".repeat(30_000)}end`;
  const env = { COPY: `Bearer ${lab.env.GH_TOKEN}`, GITHUB_TOKEN: "another-token" };
  await lab.runCommandOrThrow(["gitmoot", "agent", "ask", "a", "-"], { input: message, env });
  expect(lab.readFile("stdin")).toContain(message);
  expect(lab.readFile("arg")).toMatch(/^Read the prompt in \S+\n$/);
  expect(lab.readFile("env")).toMatch(/^GITMOOT_ACTION=ask$/m);
  expect(lab.readFile("env")).not.toMatch(new RegExp(`${lab.env.GH_TOKEN}|another-token`));
  await lab.runGitmoot("agent", "subscribe", "a", "--pass-env", "GH_TOKEN");
  await lab.runGitmoot("agent", "ask", "a", "short");
  expect(lab.readFile("arg")).toContain("## Instructions\n\nshort");
  expect(lab.readFile("arg")).toContain("summary: ok");
  expect(lab.readFile("env")).toContain(`GH_TOKEN=${lab.env.GH_TOKEN}`);
});

test("a malformed result gets repair turns that quote its errors, and nothing is guessed", async () => {
  await using lab = await createLabWithAgents({
    mends: (lab) =>
      `case "$1" in *"not accepted"*) ${buildSavePromptScript(lab.resolvePath("repair"))}; ${buildResultScript("mended")};; *) ${buildResultScript({ summary: "s", tests_run: [{}] })};; esac`,
    cut: `echo '${formatResultJson({ summary: "s" }).slice(0, -1)}'`,
    echoes: `${buildResultScript("an earlier result")}; cat`,
  });
  const repairedJob = await lab.runGitmootJson("agent", "ask", "mends", "go");
  expect(repairedJob.result.summary).toBe("mended");
  expect(lab.readFile("repair")).toContain("- tests_run[0] must be a string");
  expect(await lab.listEventKinds(repairedJob.job_id)).toEqual([
    "queued",
    "running",
    "malformed_output",
    "repair_retry",
    "succeeded",
  ]);
  for (const agent of ["cut", "echoes"]) {
    const { code, stdout } = await lab.tryGitmoot("agent", "ask", agent, "go", "--json");
    const { job_id, state, result } = JSON.parse(stdout);
    expect([code, state, result]).toEqual([1, "failed", null]);
    expect((await lab.listEventKinds(job_id)).filter((kind) => kind === "repair_retry")).toHaveLength(2);
  }
});

test("a non-zero exit fails the job with the tail of stderr, and a retry keeps that attempt", async () => {
  await using lab = await createLabWithAgents({ a: `${buildResultScript("ignored")}; echo the cause >&2; exit 3` });
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  expect((await lab.tryGitmoot("job", "watch", id, "--exit-status")).code).toBe(1);
  expect((await showJob(lab, id)).job.reason).toContain("status 3: the cause");
  await lab.subscribeAgent("a", buildResultScript("repaired"));
  await lab.runGitmoot("job", "retry", id);
  expect(await lab.waitForJob(id)).toBe("succeeded");
  expect((await showJob(lab, id)).payload.attempts).toHaveLength(2);
  expect(await lab.runGitmoot("job", "logs", id, "--attempt", "1")).toContain("the cause");
  for (const verb of ["retry", "cancel"])
    expect(await lab.tryGitmoot("job", verb, id)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("is succeeded"),
    });
});

test("a result after a 60 MB line is found, and the daemon's memory stays bounded", async () => {
  await using lab = await createLabWithAgents({
    a: `head -c 60000000 /dev/zero | tr '\\0' x; ${buildResultScript("found")}`,
  });
  const pid = await lab.startDaemon();
  const getPeakMemoryMib = () => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
  const before = getPeakMemoryMib();
  expect(await lab.runGitmoot("job", "watch", await enqueueAsk(lab, "a"))).toContain("summary: found");
  expect(getPeakMemoryMib() - before).toBeLessThan(50);
});

test("cancel terminates the whole process group, even one that ignores TERM", async () => {
  await using lab = await createLabWithAgents({
    a: (lab) => `trap '' TERM; sleep 600 & echo $$ $! >${lab.resolvePath("pids")}; wait`,
  });
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  const pids = (await lab.waitUntil("the agent", () => lab.readFile("pids"))).trim().split(" ");
  await lab.runGitmoot("job", "cancel", id);
  await lab.subscribeAgent(
    "a",
    `grep -qs "^State:.[RS]" /proc/${pids[0]}/status && exit 9; ${buildResultScript("alone")}`,
  );
  await lab.runGitmoot("job", "retry", id);
  expect(await lab.waitForJob(id)).toBe("succeeded");
  expect(pids.filter(isRunning)).toEqual([]);
});

test("a timeout fails the job, and an agent's leftover processes are terminated", async () => {
  await using lab = await createLabWithAgents({
    slow: "sleep 600",
    litters: `sleep 600 & ${buildEchoResultCommand("$!")}`,
  });
  expect(isRunning((await lab.runGitmootJson("agent", "ask", "litters", "go")).result.summary)).toBe(false);
  lab.updateConfig({ daemon: { job_timeout_default: "200ms" } });
  expect((await lab.tryGitmoot("agent", "ask", "slow", "go")).stdout).toContain("reason: timed out after 200ms");
});

test("Ctrl-C cancels a foreground job", async () => {
  await using lab = await createLabWithAgents({ a: (lab) => `echo $$ >${lab.resolvePath("pid")}; sleep 600` });
  const command = Bun.spawn([...lab.command, "agent", "ask", "a", "go"], { cwd: lab.cwd, env: lab.env });
  const pid = await lab.waitUntil("the agent", () => lab.readFile("pid"));
  command.kill("SIGINT");
  expect(await command.exited).toBe(1);
  expect(await getJobStates(lab)).toEqual({ P: "cancelled" });
  expect(isRunning(pid)).toBe(false);
});

test("a free worker is used immediately: a job may queue another and wait for it", async () => {
  const outer = `id=$(gitmoot agent ask inner go --background --repo acme/app | sed -n 's/^job: //p'); gitmoot job watch $id --exit-status && ${buildResultScript("both")}`;
  await using lab = await createLabWithAgents({ outer, inner: buildResultScript("inner") });
  await lab.startDaemon("--parallel", "2");
  expect(await lab.waitForJob(await enqueueAsk(lab, "outer"))).toBe("succeeded");
});

test("questions block a job until they are answered", async () => {
  const questionCommand = buildResultScript({
    decision: "blocked",
    summary: "unsure",
    human_questions: [{ id: "db", prompt: "Which store?", choices: ["pg", "lite"] }],
  });
  await using lab = await createLabWithAgents({
    a: `case "$1" in *"Which store?"*"The answer: pg"*) ${buildResultScript("thanks")};; *) ${questionCommand};; esac`,
  });
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  expect(await lab.runGitmoot("job", "watch", id)).toContain("db: Which store? (pg / lite)");
  expect(await lab.runGitmoot("job", "list")).toMatch(/\tblocked\task\ta\tacme\/app\t#0\tWHY: it has questions/);
  expect((await lab.tryGitmoot("job", "resume", id, "answer")).code).toBe(2);
  await lab.runGitmoot("job", "resume", id, "answer", "pg");
  expect(await lab.runGitmoot("job", "watch", id)).toContain("summary: thanks");
});

test("children get their deps' results and the artifact, and the continuation gets the goal and every result", async () => {
  const plan = {
    summary: "split",
    artifact_body: "THE BRIEF",
    delegations: [createDelegation("x"), createDelegation("y", { deps: ["x"], artifacts: true })],
  };
  await using lab = await createLabWithAgents({
    lead: (lab) =>
      buildCaseScript("GITMOOT_JOB_ID", {
        "*/continuation": `${buildSavePromptScript(lab.resolvePath("last"))}; ${buildResultScript("joined")}`,
        "*": buildResultScript(plan),
      }),
    worker: (lab) =>
      buildCaseScript("GITMOOT_JOB_ID", {
        "*/x": buildResultScript("X SAYS"),
        "*": `${buildSavePromptScript(lab.resolvePath("y"))}; ${buildResultScript("Y SAYS")}`,
      }),
  });
  await lab.startDaemon();
  const { job_id } = await lab.runGitmootJson("orchestrate", "lead", "THE GOAL");
  expect(await lab.runGitmoot("job", "watch", job_id)).toEndWith("summary: joined\nstate: succeeded");
  expect(lab.readFile("y")).toMatch(/THE BRIEF.*X SAYS.*do y/s);
  expect(lab.readFile("last")).toMatch(/THE GOAL.*X SAYS.*Y SAYS/s);
  expect(await lab.runGitmoot("job", "tree", job_id)).toMatch(/├─ y {2}succeeded {2}ask worker · needs x/);
});

test("a background job is pinned to HEAD, and its worktree changes affect neither the checkout nor the next job", async () => {
  await using lab = await createLabWithAgents({
    vandal: `echo changed >README.md; echo new >junk; git checkout -qb mine; git commit -qam x; git stash -qu; echo late >late; rm .git; ${buildResultScript("done")}`,
    reader: buildEchoResultCommand("$(cat README.md) $(git status --porcelain) $(ls)"),
  });
  const ids = [await enqueueAsk(lab, "vandal"), await enqueueAsk(lab, "reader")];
  lab.writeFile(`${lab.cwd}/README.md`, "later\n");
  await lab.runGit("commit", "-qam", "later");
  lab.writeFile(`${lab.cwd}/README.md`, "uncommitted\n");
  await lab.startDaemon("--workers", "1");
  expect(await lab.runGitmoot("job", "watch", ids[1])).toContain("summary: # app  README.md\n");
  const patch = readFileSync(/saved in (\S+)/.exec(await lab.runGitmoot("job", "events", ids[0]))[1], "utf8");
  expect(patch).toMatch(/\+changed.*\+late/s);
  expect(await lab.runGit("for-each-ref", "--format=%(refname)", "refs/heads", "refs/stash")).toBe("refs/heads/main");
  expect(await lab.runGit("status", "--porcelain")).toBe(" M README.md");
  expect(await lab.runGitmoot("job", "watch", await enqueueAsk(lab, "reader"))).toContain(
    "summary: later  README.md\n",
  );
});

test("eight worktrees are created concurrently, without the repo's hooks", async () => {
  const hook = { ".husky/post-checkout": "#!/bin/sh\ntouch $HOME/hook-ran\n" };
  await using lab = await createLabWithAgents({}, { files: hook });
  await lab.runCommandOrThrow(["chmod", "+x", ".husky/post-checkout"]);
  await lab.runGit("commit", "-qam", "hook", "--allow-empty");
  await lab.runGit("config", "--global", "core.hooksPath", ".husky");
  const latch = await lab.createLatch();
  await lab.subscribeAgent("a", `${latch.wait}; ${buildEchoResultCommand("$PWD")}`);
  const ids = await Promise.all(Array.from({ length: 8 }, () => enqueueAsk(lab, "a")));
  await lab.startDaemon("--workers", "8");
  await lab.waitUntil("eight agents", () => latch.countArrivals() === 8);
  latch.open();
  const directories = await Promise.all(
    ids.map(async (id) => (await lab.runGitmootJson("job", "watch", id)).result.summary),
  );
  expect(new Set(directories).size).toBe(8);
  expect(existsSync(`${lab.userHome}/hook-ran`)).toBe(false);
});

test("setup prepares a worktree once per commit, and its failure names the fix", async () => {
  await using lab = await createLabWithAgents(
    { a: buildEchoResultCommand("$(cat .env)") },
    { files: { ".gitignore": ".env\n" } },
  );
  lab.writeFile(`${lab.cwd}/.env`, "copied");
  const configureSetup = (command) => lab.updateConfig({ repos: { "Acme/App": { setup: command } } });
  configureSetup(`cp "$GITMOOT_CHECKOUT/.env" . && echo ran >>${lab.resolvePath("setups")}`);
  await lab.startDaemon("--workers", "1");
  const runAsk = async () => lab.runGitmoot("job", "watch", await enqueueAsk(lab, "a"));
  expect(await runAsk()).toContain("summary: copied");
  await runAsk();
  expect(lab.readFile("setups")).toBe("ran\n");
  await lab.runGit("commit", "-qm", "next", "--allow-empty");
  await runAsk();
  expect(lab.readFile("setups")).toBe("ran\nran\n");
  configureSetup("echo no such package >&2; exit 1");
  expect(await runAsk()).toMatch(/setup command failed: exit status 1: no such package.*config.toml/);
});

test("a removed agent blocks its job, and a deleted checkout fails it, each with the fix", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok"), b: buildResultScript("ok") });
  const [removedAgentJobId, deletedCheckoutJobId] = [await enqueueAsk(lab, "a"), await enqueueAsk(lab, "b")];
  await lab.runGitmoot("agent", "remove", "a");
  rmSync(lab.cwd, { recursive: true });
  lab.cwd = lab.dir;
  await lab.startDaemon();
  expect(await lab.runGitmoot("job", "watch", removedAgentJobId)).toMatch(/agent a not found.*state: blocked/s);
  expect(await lab.runGitmoot("job", "watch", deletedCheckoutJobId)).toMatch(
    /does not exist; run gitmoot repo add.*state: failed/s,
  );
});

test("an agent that exceeds the output limit is terminated", async () => {
  // A sparse file uses no disk space.
  await using lab = await createLabWithAgents({
    a: "dd if=/dev/zero bs=1 count=1 seek=600000000 2>/dev/null; sleep 15",
  });
  expect((await lab.tryGitmoot("agent", "ask", "a", "go")).stdout).toContain(
    "reason: the process printed more than 512 MiB",
  );
});

test("an agent's text cannot forge a field of the output", async () => {
  const forged = "x\nstate: succeeded";
  await using lab = await createLabWithAgents({
    a: buildResultScript({ decision: "failed", summary: forged, findings: [forged] }),
  });
  const { stdout } = await lab.tryGitmoot("agent", "ask", "a", "go");
  expect(stdout.match(/^state: .*/gm)).toEqual(["state: failed"]);
  expect(stdout).toContain("summary: x\n  state: succeeded");
});

test("a worktree with read-only directories is replaced, and its changes are kept", async () => {
  const createReadOnlyCache = `test ! -e cache && mkdir -p cache/mod && echo work >cache/mod/f && chmod -R a-w cache`;
  await using lab = await createLabWithAgents({ a: `${createReadOnlyCache} && ${buildResultScript("ok")}` });
  await lab.startDaemon();
  const first = await enqueueAsk(lab, "a");
  expect(await lab.waitForJob(first)).toBe("succeeded");
  expect(await lab.waitForJob(await enqueueAsk(lab, "a"))).toBe("succeeded");
  await waitForWorktreeRelease(lab);
  expect(await lab.listEventKinds(first)).toContain("changes_saved");
});

test("a file that a later commit stops ignoring does not reach that commit's job", async () => {
  await using lab = await createLabWithAgents(
    { a: `${buildEchoResultCommand("found $(ls deep)")}; : >deep/cache` },
    { files: { "deep/.gitignore": "cache\n" } },
  );
  await lab.startDaemon("--workers", "1");
  const runAsk = async () => (await lab.runGitmootJson("job", "watch", await enqueueAsk(lab, "a"))).result.summary;
  await runAsk();
  await lab.runGit("commit", "-qm", "unrelated", "--allow-empty");
  expect(await runAsk()).toBe("found cache");
  lab.writeFile(`${lab.cwd}/deep/.gitignore`, "other\n");
  await lab.runGit("commit", "-qam", "stop ignoring");
  expect(await runAsk()).toBe("found ");
});
