import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { listLabPids } from "../../src/lab/processes.ts";
import { getSocketPath } from "../../src/platform/home.ts";
import { getProcessId, isProcessAlive } from "../../src/platform/identity.ts";
import { buildCaseScript, buildResultScript, createTestLab } from "../support/lab.ts";

test("a lab's environment does not inherit the host's variables", async () => {
  process.env.LAB_TEST_SECRET = "host-only";
  await using lab = await createTestLab();
  const env = await lab.runCommandOrThrow(["env"]);
  expect(env).not.toContain("host-only");
  expect(env).toContain(`HOME=${lab.dir}/home`);
  expect(await lab.runCommandOrThrow(["sh", "-c", "gitmoot version"])).toStartWith("gitmoot ");
});

test("origin is a GitHub URL, and a push stays in the lab", async () => {
  await using lab = await createTestLab();
  const repo = await lab.createRepo("acme/app", { branch: "trunk" });
  expect(await lab.runGit("config", "remote.origin.url")).toBe("https://github.com/acme/app.git");
  await lab.runGit("commit", "--allow-empty", "-m", "More");
  await lab.runGit("push");
  expect(repo.bare.resolve("trunk")).toBe(await lab.runGit("rev-parse", "HEAD"));
});

test("a latch blocks a shell agent that has only sh and git", async () => {
  await using lab = await createTestLab({ path: [] });
  const latch = await lab.createLatch();
  const script = `${latch.wait}; ${buildCaseScript("1", { "*x*": buildResultScript("it's $done"), "*": "exit 1" })}`;
  let ended = false;
  const running = lab.runCommandOrThrow(["sh", "-c", script, "agent", "axb"]).finally(() => {
    ended = true;
  });
  await lab.waitUntil("the agent", latch.countArrivals);
  expect(ended).toBe(false);
  latch.open();
  expect(JSON.parse(await running)).toEqual({ gitmoot_result: { decision: "approved", summary: "it's $done" } });
});

test("teardown kills detached processes, and only the lab's own", async () => {
  await using other = await createTestLab();
  const lab = await createTestLab();
  const start = "setsid sh -c 'env -i sleep 600 & echo $! >pid; wait' >/dev/null 2>&1 &";
  const sleepProcessIds = [];
  for (const currentLab of [lab, other]) {
    await currentLab.runCommandOrThrow(["sh", "-c", start]);
    sleepProcessIds.push(
      getProcessId(Number(await currentLab.waitUntil("its pid", () => currentLab.readFile("work/pid")))),
    );
  }
  await lab.destroy();
  expect(sleepProcessIds.map(isProcessAlive)).toEqual([false, true]);
  expect(listLabPids(lab.dir)).toEqual([]);
  expect(existsSync(lab.dir)).toBe(false);
});

test("teardown removes the fallback socket of a lab whose path is too long", async () => {
  await using outer = await createTestLab();
  const lab = await createTestLab({ parent: dirname(outer.writeFile(`${"long".repeat(20)}/file`, "")) });
  await lab.startDaemon();
  const socket = getSocketPath(lab.home, "server");
  expect([existsSync(socket), socket.startsWith(lab.dir)]).toEqual([true, false]);
  await lab.destroy();
  expect(existsSync(socket)).toBe(false);
});
