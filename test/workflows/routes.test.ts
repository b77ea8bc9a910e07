import { expect, test } from "bun:test";
import { createApiClient } from "../../src/lab/api.ts";
import { createRepoLab, waitForRunEnd, writeDefinition } from "./support.ts";

const expectRefusal = (status: number, text: string) => ({ ok: false, status, error: expect.stringContaining(text) });

test("refusals come in order: param, uncommitted changes, another run, missing CLI", async () => {
  await using lab = await createRepoLab();
  const latch = await lab.createLatch();
  writeDefinition(lab, "held", { steps: { a: { run: latch.wait } } });
  await lab.startDaemon();
  const api = await createApiClient(lab);
  const startRun = (def: string, params = {}) => api("jobs/start", { repo: lab.cwd, def, params });
  const responses = await Promise.all([
    startRun("held"),
    startRun("held"),
    api("jobs/start", { repo: `${lab.cwd}/./`, def: "held" }),
  ]);
  expect(responses.map(({ status }) => status).sort()).toEqual([200, 409, 409]);
  const { session: runId } = responses.find(({ ok }) => ok);

  lab.writeFile("work/app/README.md", "edited\n");
  for (const A of ["x", 1.5, [1], true])
    expect(await startRun("add", { A })).toMatchObject(expectRefusal(400, "param A"));
  expect(await startRun("research", { CITY: "a\0b" })).toMatchObject(expectRefusal(400, "param CITY"));
  expect(await startRun("research", { CITY: "x".repeat(200_000) })).toMatchObject(expectRefusal(400, "100 kB"));
  expect(await startRun("add", { A: "7", B: "" })).toMatchObject(expectRefusal(409, "uncommitted changes"));
  await lab.runGit("checkout", ".");
  expect(await startRun("add")).toMatchObject(expectRefusal(409, "already running in this repository"));
  expect(await api("jobs/restart", { session: runId, mode: "scratch" })).toMatchObject(
    expectRefusal(409, "already running"),
  );
  expect(await api("jobs/stop", { session: runId })).toMatchObject({ ok: true, state: "cancelled" });
  expect(await startRun("add")).toMatchObject(expectRefusal(400, "opencode is not installed"));
  expect((await api("repos")).repos).toMatchObject([
    { path: lab.cwd, clean: true, jobs: [{ session: runId, def: "held", status: "cancelled" }] },
  ]);
});

test("a malformed request gets an error that names the cause", async () => {
  await using lab = await createRepoLab();
  await lab.startDaemon();
  const api = await createApiClient(lab);
  expect(await api("jobs/start", { def: 1 })).toMatchObject(expectRefusal(400, "repo: is required"));
  expect(await api("jobs/start", { repo: lab.cwd, def: "../../x" })).toMatchObject(
    expectRefusal(400, "unknown definition"),
  );
  expect(await api("jobs/restart", { session: "x", mode: "again" })).toMatchObject(
    expectRefusal(400, "resume, scratch"),
  );
  expect(await api("jobs/stop", { session: "x" })).toMatchObject(expectRefusal(404, "run x not found"));
  expect(await api("runs/x")).toMatchObject(expectRefusal(404, "run x not found"));
  for (const path of ["app", "", lab.resolvePath("gone"), `${lab.cwd}/README.md`]) {
    expect(await api("repos/open", { path })).toMatchObject(expectRefusal(400, "not a git repository"));
  }
  await lab.runGit("init", "--quiet", lab.resolvePath("new"));
  expect(await api("repos/open", { path: lab.resolvePath("new") })).toMatchObject(expectRefusal(400, "no commit yet"));
});

test("opening a repo returns the installed runtimes, missing runtimes and invalid definitions", async () => {
  await using lab = await createRepoLab();
  lab.useStub();
  writeDefinition(lab, "broken", "steps: 1");
  await lab.startDaemon();
  const api = await createApiClient(lab);
  const opened = await api("repos/open", { path: ` ${lab.cwd}/ ` });
  expect(opened).toMatchObject({ repo: lab.cwd, warnings: [expect.stringContaining("broken.yaml")] });
  expect(opened.runtimes.filter(({ installed }) => installed)).toMatchObject([{ name: "claude" }]);
  expect(opened.defs.find(({ name }) => name === "arith")).toMatchObject({
    agents: ["claude", "codex", "kimi"],
    missing: ["codex", "kimi"],
  });
  expect((await api("repos")).repos).toEqual([{ path: lab.cwd, clean: true, jobs: [] }]);
});

test("a typed path is completed, and the chooser is used only with a display", async () => {
  await using lab = await createRepoLab();
  for (const file of ["work/Apple/x", "work/apricot.txt", "work/.apt/x", "home/code/x"]) lab.writeFile(file, "");
  await lab.startDaemon();
  let api = await createApiClient(lab);
  const listPathMatches = async (path: string) => (await api("repos/pick", { path })).matches;
  const expectedMatches = [
    { path: lab.resolvePath("work/Apple"), git: false },
    { path: lab.cwd, git: true },
  ];
  expect([
    await listPathMatches(lab.resolvePath("work/ap")),
    await listPathMatches(`${lab.resolvePath("work")}/`),
  ]).toEqual([expectedMatches, expectedMatches]);
  expect(await listPathMatches("~/c")).toEqual([{ path: lab.resolvePath("home/code"), git: false }]);
  expect(await listPathMatches(lab.resolvePath("gone/x"))).toEqual([]);
  if (process.platform !== "linux") return;
  expect(await api("repos/pick", {})).toMatchObject(expectRefusal(400, "type the path"));

  await lab.runGitmoot("daemon", "stop");
  lab.env.DISPLAY = "lab";
  lab.writeFile("bin/zenity", `#!/bin/sh\necho ${lab.cwd}\n`);
  await lab.startDaemon();
  api = await createApiClient(lab);
  expect(await api("repos/pick", {})).toMatchObject({ ok: true, path: lab.cwd });
});

test("a run continues after kill -9 of the daemon, and no step runs twice", async () => {
  await using lab = await createRepoLab();
  const latch = await lab.createLatch();
  const steps = {
    a: { run: `echo a >>${lab.resolvePath("log")}; ${latch.wait}; echo x >x`, commits: true },
    b: { needs: "a", run: "cat x" },
  };
  writeDefinition(lab, "long", { steps });
  const pid = await lab.startDaemon();
  const { session: runId } = await (await createApiClient(lab))("jobs/start", { repo: lab.cwd, def: "long" });
  await lab.waitUntil("the step", () => latch.countArrivals());
  process.kill(pid, "SIGKILL");
  latch.open();
  await lab.startDaemon();
  expect((await waitForRunEnd(lab, runId)).state).toBe("completed");
  expect([lab.readFile("log"), lab.readFile("work/app/x")]).toEqual(["a\n", "x\n"]);
});
