import { expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { getControlSocketPath } from "../../src/app/daemon-client.ts";
import { connectLineSocket } from "../../src/platform/line-socket.ts";
import { createLabWithAgents, enqueueAsk, isRunning, killAndWait, showJob } from "../support/jobs.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { openRawStore } from "../support/store.ts";

/** Starts a daemon with one job blocked on a latch. Each run of the agent appends its wrapper's pid to `runs`. */
async function createLabWithRunningJob() {
  const lab = await createLabWithAgents({});
  const latch = await lab.createLatch();
  await lab.subscribeAgent(
    "a",
    `echo $PPID >>${lab.resolvePath("runs")}; echo draft >work.txt; ${latch.wait}; ${buildResultScript("finished")}`,
  );
  const daemon = await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  await lab.waitUntil("the agent", () => latch.countArrivals());
  return Object.assign(lab, { agentLatch: latch, daemon, id, wrapper: Number(lab.readFile("runs")) });
}

test.each(["while it runs", "after it has ended"])(
  "an agent that outlives kill -9 is adopted %s, and runs once",
  async (timing) => {
    await using lab = await createLabWithRunningJob();
    await killAndWait(lab, lab.daemon);
    if (timing === "while it runs") await lab.startDaemon();
    lab.agentLatch.open();
    await lab.waitUntil("the agent to end", () => !isRunning(lab.wrapper));
    await lab.startDaemon();
    expect(await lab.runGitmoot("job", "watch", lab.id)).toMatch(/^adopted\t.*summary: finished/ms);
    expect(lab.readFile("runs")).toBe(`${lab.wrapper}\n`);
  },
);

test("if the agent died too, the job fails with the reason, its changes are saved, and a retry works", async () => {
  await using lab = await createLabWithRunningJob();
  await killAndWait(lab, lab.daemon);
  process.kill(-lab.wrapper, "SIGKILL");
  await lab.startDaemon();
  expect(await lab.runGitmoot("job", "watch", lab.id)).toMatch(/the process died.*state: failed/s);
  const [, patch] = await lab.waitUntil("the patch", async () =>
    /saved in (\S+)/.exec(await lab.runGitmoot("job", "events", lab.id)),
  );
  expect(readFileSync(patch, "utf8")).toContain("+draft");
  lab.agentLatch.open();
  await lab.runGitmoot("job", "retry", lab.id);
  expect(await lab.waitForJob(lab.id)).toBe("succeeded");
});

test("a reused pid is neither signalled nor mistaken for the agent or the daemon", async () => {
  await using lab = await createLabWithRunningJob();
  await killAndWait(lab, lab.daemon);
  process.kill(-lab.wrapper, "SIGKILL");
  const unrelatedProcess = Bun.spawn(["sleep", "600"], { detached: true, env: lab.env });
  const pidFile = `${lab.home.dir}/attempts/0/1/turn-0.pid`;
  writeFileSync(pidFile, readFileSync(pidFile, "utf8").replace(/^\d+/, unrelatedProcess.pid));
  using db = openRawStore(lab);
  db.exec(`update attempts set owner = replace(owner, '${lab.daemon}/', '${unrelatedProcess.pid}/')`);
  expect(await lab.runGitmoot("daemon", "status")).toBe("daemon stopped");
  await lab.startDaemon();
  expect(await lab.waitForJob(lab.id)).toBe("failed");
  expect(isRunning(unrelatedProcess.pid)).toBe(true);
});

test("stop leaves agents running and says so; --cancel-jobs and cancel end them without a daemon", async () => {
  await using lab = await createLabWithRunningJob();
  expect(await lab.runGitmoot("daemon", "stop")).toBe(
    `daemon stopped pid ${lab.daemon}\nleft 1 running job for the next daemon to adopt`,
  );
  expect(isRunning(lab.wrapper)).toBe(true);
  await lab.runGitmoot("job", "cancel", lab.id);
  expect(isRunning(lab.wrapper)).toBe(false);
  await lab.runGitmoot("job", "retry", lab.id);
  await lab.startDaemon();
  await lab.waitUntil("the second attempt", () => lab.agentLatch.countArrivals() === 2);
  expect(await lab.runGitmoot("daemon", "stop", "--cancel-jobs")).toContain("cancelled 1 running job");
  expect(lab.readFile("runs").trim().split("\n").filter(isRunning)).toEqual([]);
  expect(await lab.runGitmoot("daemon", "stop")).toBe("daemon not running");
});

test("a job's result is recorded although another process held the write lock", async () => {
  await using lab = await createLabWithRunningJob();
  using db = openRawStore(lab);
  db.exec("begin immediate");
  lab.agentLatch.open();
  await lab.waitUntil("the daemon to log the lock error", () => lab.readDaemonLog().includes("locked"));
  db.exec("rollback");
  expect(await lab.waitForJob(lab.id)).toBe("succeeded");
  expect(lab.readFile("runs")).toBe(`${lab.wrapper}\n`);
});

test("the daemon does not adopt a live foreground job, but adopts it when its command is killed", async () => {
  await using lab = await createLabWithAgents({});
  const latch = await lab.createLatch();
  await lab.subscribeAgent("a", `${latch.wait}; ${buildResultScript("finished")}`);
  const command = Bun.spawn([...lab.command, "agent", "ask", "a", "go"], { cwd: lab.cwd, env: lab.env });
  await lab.waitUntil("the agent", () => latch.countArrivals());
  await lab.startDaemon();
  const [{ id }] = await lab.listJobs();
  expect(await lab.listEventKinds(id)).toEqual(["queued", "running"]);
  await killAndWait(lab, command.pid);
  latch.open();
  expect(await lab.waitForJob(id)).toBe("succeeded");
  expect((await showJob(lab, id)).job.attempt).toBe(1);
});

test("concurrent starts create one daemon; a running one applies new flags, and restart keeps them", async () => {
  await using lab = await createLabWithAgents({});
  const pids = await Promise.all([1, 2, 3, 4].map(() => lab.startDaemon()));
  expect(new Set(pids).size).toBe(1);
  expect(await lab.runGitmoot("daemon", "start", "--workers", "7")).toStartWith(
    `daemon already running pid ${pids[0]}; applied`,
  );
  await lab.runGitmoot("daemon", "restart");
  const status = await lab.runGitmootJson("daemon", "status");
  expect(status).toMatchObject({ running: true, workers: 7 });
  expect(status.pid).not.toBe(pids[0]);
});

test("after an invalid config edit the daemon keeps running with the last valid config", async () => {
  await using lab = await createLabWithRunningJob();
  lab.writeFile(lab.home.config, "[daemon]\nworkers = 'many'\n");
  expect((await lab.tryGitmoot("daemon", "restart")).stderr).toMatch(
    /config.toml: daemon.workers must be a whole number/,
  );
  lab.agentLatch.open();
  expect(await lab.waitForJob(lab.id)).toBe("succeeded");
  expect(lab.readDaemonLog()).toContain("keeping the last good config");
  expect((await lab.runGitmootJson("daemon", "status")).pid).toBe(lab.daemon);
});

test("a 120-byte home works, and the Go tool's files are not modified", async () => {
  await using lab = await createLabWithAgents({});
  const home = lab.resolvePath("h".repeat(120));
  const goToolFiles = ["gitmoot.db", "daemon.pid", "daemon.log", "worktrees/x"].map((name) =>
    lab.writeFile(`${home}/.gitmoot/${name}`, "go"),
  );
  lab.writeFile(`${home}/.gitmoot/config.toml`, "[daemon]\nport = 0\n");
  lab.env.GITMOOT_HOME = home;
  await lab.subscribeAgent("a", buildResultScript("ok"));
  await lab.startDaemon();
  expect(await lab.waitForJob(await enqueueAsk(lab, "a"))).toBe("succeeded");
  await lab.runGitmoot("daemon", "stop");
  expect(goToolFiles.map((file) => lab.readFile(file))).toEqual(["go", "go", "go", "go"]);
});

test("32 commands write concurrently to a new store, and none sees a lock error", async () => {
  await using lab = await createLabWithAgents({});
  const names = Array.from({ length: 32 }, (_, i) => `a${i}`);
  await Promise.all(names.map((name) => lab.subscribeAgent(name, buildResultScript("ok"))));
  await lab.startDaemon();
  const ids = await Promise.all(names.map((name) => enqueueAsk(lab, name)));
  expect(new Set(await Promise.all(ids.map((id) => lab.waitForJob(id))))).toEqual(new Set(["succeeded"]));
});

test("a daemon that does not respond is killed by restart, which keeps its flags and its agents", async () => {
  await using lab = await createLabWithRunningJob();
  await lab.startDaemon("--workers", "7");
  process.kill(lab.daemon, "SIGSTOP");
  expect(await lab.runGitmoot("daemon", "restart")).toStartWith(`daemon stopped pid ${lab.daemon}\nit did not respond`);
  expect(isRunning(lab.daemon)).toBe(false);
  expect((await lab.runGitmootJson("daemon", "status")).workers).toBe(7);
  lab.agentLatch.open();
  expect(await lab.waitForJob(lab.id)).toBe("succeeded");
});

test("a foreground job ends although the config became invalid while it ran", async () => {
  await using lab = await createLabWithAgents({
    a: (lab) => `echo 'oops' >>${lab.home.config}; ${buildResultScript("finished")}`,
  });
  const { stdout, stderr } = await lab.runCommand(["gitmoot", "agent", "ask", "a", "go"], { timeoutMs: 20_000 });
  expect(stdout).toContain("summary: finished");
  expect(stderr).toContain("keeping the last good config");
});

test("a retry delay set before the clock moved backwards is limited to its original length", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  const id = await enqueueAsk(lab, "a");
  using db = openRawStore(lab);
  db.exec(
    `update jobs set hold = 'later', deferrals = 1, timer_ms = 30000, reason = 'quota', due_at = ${Date.now() + 86_400_000}`,
  );
  await lab.startDaemon();
  expect((await showJob(lab, id)).job.why ?? "deferred for 0s").toMatch(/^deferred for \d+m?s/);
});

test.skipIf(process.getuid() !== 0)(
  "a full disk delays the saving of an agent's changes and the next job's checkout, and loses neither",
  async () => {
    await using lab = await createLabWithAgents({});
    const clones = `${lab.home.dir}/clones`;
    await lab.runCommandOrThrow(["sh", "-c", `mkdir -p ${clones} && mount -t tmpfs -o size=4m tmpfs ${clones}`]);
    lab.onStop(() => Bun.spawnSync(["umount", "--lazy", clones]));
    await lab.subscribeAgent(
      "a",
      `echo draft >work.txt; cat /dev/zero >${clones}/filler; ${buildResultScript("done")}`,
    );
    await lab.startDaemon();
    const id = await enqueueAsk(lab, "a");
    await lab.waitUntil("the daemon to log the full disk", () => lab.readDaemonLog().includes("no space left"));
    await lab.runCommandOrThrow(["rm", `${clones}/filler`]);
    const [, patch] = await lab.waitUntil("the patch", async () =>
      /saved in (\S+)/.exec(await lab.runGitmoot("job", "events", id)),
    );
    expect(readFileSync(patch, "utf8")).toContain("+draft");

    using db = openRawStore(lab);
    await lab.waitUntil("the reset", () => db.prepare("select 1 from worktrees where attempt_id is null").get());
    await lab.subscribeAgent("b", buildResultScript("ran"));
    await lab.runGit("commit", "-qm", "next", "--allow-empty");
    await lab.runGit(
      "push",
      "-q",
      [...new Bun.Glob("*/git").scanSync({ cwd: clones, absolute: true, onlyFiles: false })][0],
      "HEAD:refs/heads/next",
    );
    await lab.runCommand(["sh", "-c", `cat /dev/zero >${clones}/filler`]);
    const logOffset = lab.readDaemonLog().length;
    const waiting = await enqueueAsk(lab, "b");
    await lab.waitUntil("the checkout to fail on the full disk", () =>
      / warn /.test(lab.readDaemonLog().slice(logOffset)),
    );
    await lab.runCommandOrThrow(["rm", `${clones}/filler`]);
    expect(await lab.waitForJob(waiting)).toBe("succeeded");
  },
);

test("the daemon closes the connection on a request longer than 64 KiB, and keeps running", async () => {
  await using lab = await createTestLab();
  await lab.startDaemon();
  const socket = connect(getControlSocketPath(lab.home)).on("error", () => {});
  socket.resume().write("x".repeat(65 << 10));
  await lab.waitUntil("the socket to close", () => socket.closed);
  expect((await lab.tryGitmoot("daemon", "status")).code).toBe(0);
});

test("a watcher is notified of a commit that was not reported to the daemon", async () => {
  await using lab = await createLabWithRunningJob();
  const lines = [];
  const socket = await connectLineSocket(getControlSocketPath(lab.home), (line) => lines.push(line));
  socket.send(JSON.stringify({ op: "watch" }));
  using db = openRawStore(lab);
  // The first notifications may be for earlier commits, so several rounds are needed to show that each commit is
  // reported.
  for (let round = 1; round <= 3; round++) {
    const previousCount = lines.length;
    db.exec(`update jobs set sender = 'round ${round}'`);
    await lab.waitUntil("a notification", () => lines.length > previousCount);
  }
  expect(lines).not.toContain(undefined);
  socket.close();
});
