import { expect, test } from "bun:test";
import { existsSync, readdirSync, truncateSync } from "node:fs";
import { openStore } from "../../src/db/store.ts";
import { DISK_BUDGET, pruneAttempts, pruneClones, pruneWorktrees } from "../../src/engine/attempt/prune.ts";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";

test("pruning drops the oldest output and idle worktrees, and nothing that is in use", async () => {
  await using lab = await createLabWithAgents({ quick: buildResultScript("ok") });
  const latch = await lab.createLatch();
  await lab.subscribeAgent("slow", `${latch.wait}; test -f README.md && ${buildResultScript("intact")}`);
  await lab.startDaemon();
  const slow = await enqueueAsk(lab, "slow");
  await lab.waitUntil("the slow agent", () => latch.countArrivals());
  const quickJobIds = [];
  for (let i = 0; i < 3; i++) await lab.waitForJob(quickJobIds[quickJobIds.push(await enqueueAsk(lab, "quick")) - 1]);
  const store = openStore(lab.home);
  await lab.waitUntil(
    "the worktree releases",
    () => store.db.all("select 1 from attempts where owner is not null").length === 1,
  );

  const listAttemptDirectories = () => readdirSync(`${lab.home.dir}/attempts/0`).sort();
  await pruneAttempts(store, { ...DISK_BUDGET, attempts: 2 });
  expect(listAttemptDirectories()).toEqual(["1", "3", "4"]);
  await pruneAttempts(store, { ...DISK_BUDGET, bytes: 1 });
  expect(listAttemptDirectories()).toEqual(["1", "4"]);
  await pruneWorktrees(store, { ...DISK_BUDGET, worktreeIdleMs: -1000 });
  store.close();
  expect([...new Bun.Glob("clones/*/trees/*").scanSync({ cwd: lab.home.dir, onlyFiles: false })]).toHaveLength(1);
  expect((await lab.tryGitmoot("job", "logs", quickJobIds[0])).stderr).toContain("has been pruned");
  latch.open();
  expect(await lab.runGitmoot("job", "watch", slow)).toContain("summary: intact");
});

test("one huge attempt evicts no older one; an orphaned worktree is removed; the clone is packed", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  await lab.startDaemon();
  for (let i = 0; i < 3; i++) await lab.waitForJob(await enqueueAsk(lab, "a"));
  const store = openStore(lab.home);
  await lab.waitUntil(
    "the worktree releases",
    () => store.db.all("select 1 from attempts where owner is not null").length === 0,
  );
  truncateSync(`${lab.home.dir}/attempts/0/2/turn-0.out`, 2 * DISK_BUDGET.bytes);
  await pruneAttempts(store);
  expect(readdirSync(`${lab.home.dir}/attempts/0`).sort()).toEqual(["1", "3"]);

  const clone = `${lab.home.dir}/clones/${readdirSync(`${lab.home.dir}/clones`)[0]}`;
  const [orphan, task] = ["pool-0123abcd", "adhoc-0123abcd"].map((name) =>
    lab.writeFile(`${clone}/trees/${name}/f`, "x"),
  );
  await pruneWorktrees(store);
  expect([existsSync(orphan), existsSync(task)]).toEqual([false, true]);

  const runGitInClone = (...args) => lab.runGit(`--git-dir=${clone}/git`, ...args);
  await runGitInClone("config", "gc.autoPackLimit", "1");
  await runGitInClone("config", "fetch.unpackLimit", "1");
  for (const message of ["x", "y", "z"]) {
    await lab.runGit("commit", "--allow-empty", "-qm", message);
    await lab.waitForJob(await enqueueAsk(lab, "a"));
  }
  await pruneClones(store);
  store.close();
  expect(await runGitInClone("count-objects", "-v")).toMatch(/^packs: [12]$/m);
  expect(await lab.waitForJob(await enqueueAsk(lab, "a"))).toBe("succeeded");
});
