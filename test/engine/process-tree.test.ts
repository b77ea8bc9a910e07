import { expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { findExecutable } from "../../src/platform/exec.ts";
import { getProcessId } from "../../src/platform/identity.ts";
import { ProcessTree } from "../../src/platform/process-tree.ts";
import { createLabWithAgents, enqueueAsk, isRunning, killAndWait } from "../support/jobs.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { openRawStore } from "../support/store.ts";
import { createTaskFixture } from "../tasks/support.ts";
import { createRepoLab, writeDefinition } from "../workflows/support.ts";
import { waitForWorktreeRelease } from "./support.ts";

/** Each leaves the process group. The last is also orphaned, and has no environment but the lab's marker. */
const LAUNCHERS = ["timeout 600", "setsid", 'env -i GITMOOT_LAB="$GITMOOT_LAB" setsid --fork'];

/** Returns shell code that starts one process with each launcher, and waits until each has written its pid file. */
function buildDescendantsScript(lab) {
  return LAUNCHERS.map((launcher, index) => {
    const path = lab.resolvePath(`pid-${index}`);
    return `${launcher} sh -c 'echo $$ >${path}; exec sleep 600' & until [ -s ${path} ]; do sleep 0.01; done`;
  }).join("; ");
}

function waitForDescendants(lab) {
  return lab.waitUntil("the descendants", () => {
    const pids = LAUNCHERS.map((_, index) => Number(lab.readFile(`pid-${index}`)));
    return pids.every(Boolean) && pids;
  });
}

async function expectDescendantsTerminated(lab) {
  const pids = await waitForDescendants(lab);
  await waitForWorktreeRelease(lab);
  expect(pids.filter(isRunning)).toEqual([]);
}

async function startHangingJob() {
  const lab = await createLabWithAgents({ a: (lab) => `${buildDescendantsScript(lab)}; sleep 600` });
  const daemonPid = await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  expect((await waitForDescendants(lab)).every(isRunning)).toBe(true);
  return { lab, daemonPid, id, [Symbol.asyncDispose]: () => lab.destroy() };
}

test("cancel terminates descendants in other groups and sessions, and not those of another job", async () => {
  await using fixture = await startHangingJob();
  const { lab, id } = fixture;
  await lab.subscribeAgent(
    "b",
    `setsid --fork sh -c 'echo $$ >${lab.resolvePath("other")}; exec sleep 600'; sleep 600`,
  );
  await enqueueAsk(lab, "b");
  const otherPid = await lab.waitUntil("the other job", () => lab.readFile("other"));
  await lab.runGitmoot("job", "cancel", id);
  await lab.waitUntil("the attempt to be released", () => {
    using db = openRawStore(lab);
    return db.prepare("select owner from attempts where job_id = ?").get(id).owner === null;
  });
  expect((await waitForDescendants(lab)).filter(isRunning)).toEqual([]);
  expect(isRunning(otherPid)).toBe(true);
});

test("a daemon that adopted a job terminates its descendants on cancel", async () => {
  await using fixture = await startHangingJob();
  await fixture.lab.runGitmoot("daemon", "restart");
  await fixture.lab.runGitmoot("job", "cancel", fixture.id);
  await expectDescendantsTerminated(fixture.lab);
});

test("the descendants of a job that died while no daemon ran are terminated", async () => {
  await using fixture = await startHangingJob();
  const { lab } = fixture;
  await killAndWait(lab, fixture.daemonPid);
  process.kill(-Number.parseInt(lab.readFile(`${lab.home.dir}/attempts/0/1/turn-0.pid`), 10), "SIGKILL");
  await lab.startDaemon();
  await expectDescendantsTerminated(lab);
});

test("a timeout terminates a step's descendants", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "slow", { steps: { a: { run: `${buildDescendantsScript(lab)}; sleep 600`, timeout: "3s" } } });
  expect((await lab.tryGitmoot("run", "--def", "slow", "--json")).stdout).toContain("timed out after 3s");
  await expectDescendantsTerminated(lab);
});

test.each(["a shell agent", "a confined agent", "setup"])("%s that exits normally leaves no process", async (kind) => {
  await using lab = await createLabWithAgents({ a: buildResultScript("done") });
  // A confined process has other pids and cannot write outside its worktree, so it is identified by its argument.
  const duration = `600.${process.pid}${Date.now()}`;
  const script = `${LAUNCHERS.map((launcher) => `${launcher} sleep ${duration} &`).join(" ")}
    until [ "$(pgrep -cxf 'sleep ${duration}')" = ${LAUNCHERS.length} ]; do sleep 0.01; done; ${buildResultScript("done")}`;
  if (kind === "setup") lab.updateConfig({ repos: { "acme/app": { setup: script } } });
  else if (kind === "a shell agent") await lab.subscribeAgent("a", script);
  else {
    lab.updateConfig({ runtimes: { boxed: { command: ["sh", "-c", script] } } });
    await lab.runGitmoot("agent", "remove", "a");
    await lab.runGitmoot("agent", "subscribe", "a", "--runtime", "boxed", "--repo", "acme/app");
  }
  await lab.startDaemon();
  expect(await lab.waitForJob(await enqueueAsk(lab, "a"))).toBe("succeeded");
  expect((await lab.runCommand(["pgrep", "-xf", `sleep ${duration}`])).stdout).toBe("");
});

test("a daemon and a session outlive the job that started them", async () => {
  await using lab = await createLabWithAgents({
    a: (lab) => `gitmoot daemon start; gitmoot session start -d -- sh >${lab.resolvePath("session")}
      ${buildDescendantsScript(lab)}; ${buildResultScript("done")}`,
  });
  await lab.runGitmoot("agent", "ask", "a", "go");
  await expectDescendantsTerminated(lab);
  expect(isRunning((await lab.runGitmootJson("daemon", "status")).pid)).toBe(true);
  expect(await lab.runGitmootJson("session", "list")).toMatchObject([
    { id: lab.readFile("session").trim(), alive: true },
  ]);
});

test("a session whose id is the reused pid of an exited root is not signalled", async () => {
  await using lab = await createTestLab();
  const script = `sleep 600 & echo $! >${lab.resolvePath("pid")}; read line`;
  const leader = Bun.spawn(["sh", "-c", script], { detached: true, env: lab.env, stdin: "pipe" });
  const memberPid = await lab.waitUntil("the member", () => lab.readFile("pid"));
  const earlierRoot = getProcessId(leader.pid).replace(/\/\d+\//, "/1/");
  await new ProcessTree({ root: earlierRoot }).terminate();
  leader.stdin.end();
  expect(await leader.exited).toBe(1);
  await new ProcessTree({ root: earlierRoot, tag: "1234567890123456" }).terminate();
  expect(isRunning(memberPid)).toBe(true);
});

/** The first run of the fixture's pre-commit hook starts the descendants, then runs `lastCommand`. */
async function createHookFixture(lastCommand) {
  const fixture = await createTaskFixture();
  const { lab } = fixture;
  const script = `#!/bin/sh\n[ -e ${lab.resolvePath("pid-0")} ] && exit\n${buildDescendantsScript(lab)}; ${lastCommand}\n`;
  chmodSync(lab.writeFile(`${lab.cwd}/.git/hooks/pre-commit`, script), 0o755);
  return fixture;
}

test("a hook that exits normally leaves no process", async () => {
  await using fixture = await createHookFixture("true");
  await fixture.lab.startDaemon();
  expect(await fixture.lab.waitForJob((await fixture.runImplement("--background")).job_id)).toBe("succeeded");
  await expectDescendantsTerminated(fixture.lab);
});

test.each(["cancel", "a daemon crash"])("a hook that hangs is terminated after %s", async (cause) => {
  await using fixture = await createHookFixture("sleep 600");
  const { lab } = fixture;
  const daemonPid = await lab.startDaemon();
  const { job_id: id } = await fixture.runImplement("--background");
  await waitForDescendants(lab);
  if (cause === "cancel") await lab.runGitmoot("job", "cancel", id);
  else {
    await killAndWait(lab, daemonPid);
    await lab.startDaemon();
  }
  await expectDescendantsTerminated(lab);
  expect(await lab.waitForJob(id)).toBe(cause === "cancel" ? "cancelled" : "succeeded");
});

test("a foreground run ends at its start timeout while git hangs, and terminates git's descendants", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "one", { steps: { a: { run: "true" } } });
  const { id } = await lab.runGitmootJson("run", "--def", "one", "--background");
  using db = openRawStore(lab);
  db.exec("update jobs set options = json_replace(options, '$.startTimeout', 2000)");
  const hang = `sleep 600 & echo $! >${lab.resolvePath("pid")}; wait`;
  lab.installProgram("git", [
    "sh",
    "-c",
    `case "$*" in *" checkout "*) ${hang};; esac; exec ${findExecutable("git")} "$@"`,
    "git",
  ]);
  const { code, stdout } = await lab.runCommand(["gitmoot", "run", "--resume", id, "--json"], { timeoutMs: 20_000 });
  expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringContaining("no process had started after 2s") });
  expect(lab.readFile("pid")).not.toBe("");
  expect(isRunning(lab.readFile("pid"))).toBe(false);
});
