import { expect, test } from "bun:test";
import { enqueueAskJobs, getEventSubjectColumn } from "../../bench/jobs.ts";
import { binary, onDeno } from "../support/binary.ts";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { openRawStore } from "../support/store.ts";

test.each([
  ["the binary", [binary]],
  ["Deno", onDeno],
])("a closed pipe ends a command that follows a quiet source, on %s", async (_, command) => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") }, { command });
  const id = await enqueueAsk(lab, "a");
  for (const [args, exitCode] of [
    ["events -f", 0],
    [`job watch ${id} --exit-status`, 1],
  ]) {
    const script = `{ timeout 40 gitmoot ${args}; echo $? >${lab.resolvePath("code")}; } | head -1`;
    expect(await lab.runCommandOrThrow(["sh", "-c", script])).toContain("queued");
    expect([args, Number(lab.readFile("code"))]).toEqual([args, exitCode]);
  }
});

test("a closed pipe does not interrupt a change, and a failed write is an error", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  await lab.startDaemon();
  await lab.runCommandOrThrow(["sh", "-c", "gitmoot daemon restart | true"]);
  const id = await enqueueAsk(lab, "a");
  expect(await lab.waitForJob(id)).toBe("succeeded");
  for (const args of [`job logs ${id}`, "job list --json", "events -f", "status", "version", "--help"]) {
    const { code, stderr } = await lab.runCommand(["sh", "-c", `timeout 40 gitmoot ${args} >/dev/full`]);
    expect([args, code, stderr]).toEqual([args, 1, expect.stringContaining("cannot write to stdout")]);
  }
});

test("job watch says so when the daemon stops", async () => {
  await using lab = await createLabWithAgents({});
  const latch = await lab.createLatch();
  await lab.subscribeAgent("a", `${latch.wait}; ${buildResultScript("ok")}`);
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  const watching = lab.runCommand(["sh", "-c", `gitmoot job watch ${id} >${lab.writeFile("out", "")} 2>&1`]);
  await lab.waitUntil("the job to run", () => lab.readFile("out").includes("running"));
  await lab.runGitmoot("daemon", "stop");
  await lab.waitUntil("the warning", () => lab.readFile("out").includes("the daemon is not running"));
  latch.open();
  await lab.startDaemon();
  expect((await watching).code).toBe(0);
  expect(lab.readFile("out").match(/not running/g)).toHaveLength(1);
});

test("lists are streamed: 200,000 events and 50,000 jobs are printed whole, in bounded memory", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  const jobIds = await enqueueAskJobs(lab, "a", 50_000);
  {
    using db = openRawStore(lab);
    const columns = `${getEventSubjectColumn(db)}, state, kind, message, at`;
    db.exec(`insert into events (${columns}) select ${columns} from events;`.repeat(2));
  }
  const measureCommand = async (...args) => {
    const child = Bun.spawn([binary, ...args, "--json"], { env: lab.env });
    const chunks = [];
    let peakMiB = 0;
    // `maxRSS` would include this process's memory, which the child has until it calls exec.
    for await (const chunk of child.stdout) {
      chunks.push(chunk);
      const status = await Bun.file(`/proc/${child.pid}/status`)
        .text()
        .catch(() => "");
      peakMiB = Math.max(peakMiB, Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? 0) / 1024);
    }
    expect([await child.exited, peakMiB > 0]).toEqual([0, true]);
    const text = Buffer.concat(chunks).toString();
    const rows = JSON.parse(text);
    expect(text === `${JSON.stringify(rows, null, 2)}\n`).toBe(true);
    return { rows, peakMiB };
  };
  const events = await measureCommand("events");
  const jobs = await measureCommand("job", "list");
  expect(events.rows).toHaveLength(200_000);
  expect(jobs.rows.map(({ id }) => id).join() === jobIds.join()).toBe(true);
  expect(Math.max(events.peakMiB, jobs.peakMiB)).toBeLessThan(120);
});

test.skipIf(process.getuid() !== 0)(
  "a foreground command says that it waits for disk space, and then finishes",
  async () => {
    await using lab = await createTestLab();
    const { base } = lab.home;
    await lab.runCommandOrThrow(["sh", "-c", `mkdir -p ${base} && mount -t tmpfs -o size=8m tmpfs ${base}`]);
    lab.onStop(() => Bun.spawnSync(["umount", "--lazy", base]));
    await lab.createRepo();
    await lab.subscribeAgent("a", `${buildResultScript("ok")}; cat /dev/zero >${base}/filler 2>/dev/null; true`);
    const asking = lab.runCommand(["sh", "-c", `gitmoot agent ask a go 2>${lab.writeFile("err", "")}`]);
    await lab.waitUntil("the warning", () => lab.readFile("err"));
    await lab.runCommandOrThrow(["rm", `${base}/filler`]);
    expect(await asking).toMatchObject({ code: 0 });
    expect(lab.readFile("err")).toContain("waiting for free disk space");
  },
);
