import { expect, test } from "bun:test";
import { existsSync, statSync } from "node:fs";
import { root } from "../support/binary.ts";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";

test("init is idempotent, sets owner-only permissions, and accepts --home at any position", async () => {
  await using lab = await createTestLab();
  const dir = lab.resolvePath("other/.gitmoot");
  expect(await lab.runGitmoot("--home", lab.resolvePath("other"), "init")).toBe(`initialized Gitmoot at ${dir}`);
  lab.writeFile(`${dir}/config.toml`, "# mine\n");
  await lab.runGitmoot("init", `--home=${lab.resolvePath("other")}`);
  expect(lab.readFile(`${dir}/config.toml`)).toBe("# mine\n");
  expect([statSync(dir).mode & 0o77, statSync(`${dir}/state.db`).mode & 0o77]).toEqual([0, 0]);
});

test("the binary does not load a repo's .env or bunfig.toml", async () => {
  await using lab = await createTestLab();
  lab.writeFile("work/.env", `GITMOOT_HOME=${lab.resolvePath("hijacked")}\n`);
  lab.writeFile("work/bunfig.toml", 'preload = ["./evil.js"]\n');
  lab.writeFile("work/evil.js", "process.exit(9)");
  expect(await lab.runCommandOrThrow(["gitmoot", "init"], { env: { GITMOOT_HOME: undefined } })).toContain(
    lab.userHome,
  );
  expect(existsSync(lab.resolvePath("hijacked"))).toBe(false);
});

test("bad usage exits 2, a failed operation 1, and each names the cause and the next step", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  await lab.subscribeAgent("asker", buildResultScript("ok"), { capabilities: ["review"] });
  const cases = [
    ["jobs", 2, /unknown command "jobs"\nnext: did you mean job/],
    ["constructor", 2, /unknown command "constructor"/],
    ["job __proto__", 2, /unknown command "__proto__"\nnext: gitmoot job --help/],
    ["--json job list", 2, /unknown flag "--json"/],
    ["job show %s%%", 1, /^error: job %s%% not found\n/],
    ["job show -- --help", 1, /job --help not found/],
    ["job list --bogus z", 2, /unknown flag --bogus.*\nnext: gitmoot job list --help/],
    ["job list --state done", 2, /"done" is not one of queued/],
    ["job list --repo --json", 2, /--repo needs a value/],
    ["job list --repo nope", 2, /write it as owner\/repo/],
    ["job show", 2, /ID is missing/],
    ["agent ask a two words", 2, /unexpected argument "words"/],
    ["daemon start --poll 5", 2, /not a duration\nnext: use a duration like 30s/],
    ["daemon start --workers 0", 2, /from 1 to 256/],
    ["agent subscribe ../x --runtime shell --session x", 2, /cannot name an agent/],
    ["agent subscribe merge --runtime shell --session x", 2, /comment verb/],
    ["agent subscribe b --runtime shell", 2, /needs a command/],
    ["agent subscribe b --runtime gpt", 2, /unknown runtime "gpt"\nnext: .*claude, codex/],
    ["agent start b --runtime shell", 1, /use gitmoot agent subscribe/],
    ["job show nope", 1, /job nope not found\nnext: gitmoot job list/],
    ["agent ask ghost hi", 1, /agent ghost not found\nnext: the agents of acme\/app are a, asker/],
    ["agent ask asker hi", 1, /lacks the ask capability.*\nnext: .*--capability review --capability ask/],
    ["agent ask a hi --repo other/repo", 1, /not registered\nnext: run gitmoot repo add/],
    ["repo add other/repo", 1, /no remote of .* names other\/repo \(found acme\/app\)/],
  ];
  for (const [line, code, message] of cases) {
    expect(await lab.tryGitmoot(...line.split(" "))).toEqual({
      code,
      stdout: "",
      stderr: expect.stringMatching(message),
    });
  }
  expect(await lab.listJobs()).toEqual([]);
});

test("repeated warnings are all printed, whatever the environment", async () => {
  await using lab = await createTestLab();
  const printWarnings = `import { printWarning } from "${root}/src/cmd/output.ts";
    for (let index = 0; index < 20; index++) printWarning("100%s");
    process.exit(0);`;
  const env = { NODE_ENV: "test", CI: "true", CONSOLA_LEVEL: "0" };
  expect(await lab.runCommand([process.execPath, "--eval", printWarnings], { env })).toEqual({
    code: 0,
    stdout: "",
    stderr: "100%s\n".repeat(20),
  });
});

test("setup registers the checkout, and a rerun with another --path adds that repo", async () => {
  await using lab = await createTestLab();
  const [, other] = [await lab.createRepo("acme/app"), await lab.createRepo("acme/lib")];
  const setup = ["setup", "--agent", "a", "--runtime", "shell", "--session", buildResultScript("ok")];
  expect(await lab.runGitmoot(...setup)).toStartWith("configured acme/app with agent a\ngit\tok\t");
  expect(await lab.runGitmoot(...setup, "--path", other.checkout)).toStartWith(
    "configured acme/lib with agent a\nupdated the existing agent",
  );
  expect(await lab.runGitmoot("agent", "list")).toBe("a\tshell\tagent\tacme/app,acme/lib\task,review,implement\t");
  expect(await lab.runGitmoot("agent", "deny", "a", "--repo", "ACME/APP")).toBe("denied a on acme/app");
  expect(await lab.runGitmoot("agent", "repos", "a")).toBe("acme/lib");
  expect((await lab.tryGitmoot("agent", "ask", "a", "hi")).stderr).toContain("gitmoot agent allow a --repo acme/app");
  expect(
    await lab.runCommandOrThrow(["gitmoot", "agent", "ask", "a", "hi", "--repo", "Acme/Lib"], { cwd: "/" }),
  ).toContain("repo: acme/lib");
  expect(await lab.runGitmoot("agent", "doctor", "a")).toBe("agent a ok");
});

test("lists and reports keep their formats, and an agent's text cannot break them", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("two\nlines\tand \u001b[2Jescapes") });
  const { stdout, stderr } = await lab.tryGitmoot("agent", "ask", "a", "--background", "--", "--not a flag");
  const id = /^job: (.*)/.exec(stdout)[1];
  expect(stdout).toEndWith(`state: queued\nrepo: acme/app\nagent: a\naction: ask\nnext: gitmoot job watch ${id}\n`);
  expect(stderr).toContain("daemon is not running");
  expect(await lab.runGitmoot("job", "list")).toBe(`${id}\tqueued\task\ta\tacme/app\t#0`);
  await lab.startDaemon();
  await lab.waitForJob(id);
  const [fields, payload] = (await lab.runGitmoot("job", "show", id)).split("payload: ");
  expect(fields).toBe(
    `id: ${id}\nstate: succeeded\ntype: ask\nagent: a\nrepo: acme/app\nbranch: main\npull_request: 0\ndecision: approved\nsummary: two lines and escapes\n`,
  );
  expect(JSON.parse(payload)).toMatchObject({ sender: "local", instructions: "--not a flag", root_job_id: id });
  expect((await lab.runGitmoot("events", "--repo", "ACME/app")).split("\n").at(-1)).toBe(
    `job\t${id}\tsucceeded\tsucceeded\tapproved: two lines and escapes`,
  );
  expect(await lab.runGitmoot("job", "list", "--state", "failed")).toBe("");
  expect(await lab.runGitmoot("status")).toContain("jobs: 1\n  succeeded: 1");
});

test("a disabled repo's jobs wait, and a daemon started with --repo ignores other repos' jobs", async () => {
  await using lab = await createLabWithAgents({});
  await lab.createRepo("acme/lib");
  await lab.subscribeAgent("a", buildResultScript("ok"));
  const [app, lib] = [await enqueueAsk(lab, "a"), await enqueueAsk(lab, "a", "go", "--repo", "acme/lib")];
  await lab.runGitmoot("repo", "disable", "acme/app");
  await lab.startDaemon();
  await lab.waitForJob(lib);
  await lab.startDaemon("--repo", "acme/lib");
  await lab.runGitmoot("repo", "enable");
  await lab.waitForJob(await enqueueAsk(lab, "a", "go", "--repo", "acme/lib"));
  expect((await lab.listJobs())[0].state).toBe("queued");
  await lab.startDaemon("--repo", "acme/app");
  expect(await lab.waitForJob(app)).toBe("succeeded");
});

test("doctor only warns of a missing agent CLI or an unknown key, and fails outside a checkout", async () => {
  await using lab = await createLabWithAgents({}, { path: [] });
  lab.updateConfig({ daemon: { wrokers: 2 } });
  const checks = Object.fromEntries((await lab.runGitmootJson("doctor")).map(({ name, ...check }) => [name, check]));
  expect(checks.git).toMatchObject({ status: "ok", ok: true, required: true });
  expect(checks.claude).toMatchObject({ status: "warn", ok: false, required: false });
  expect(checks["config keys"].detail).toContain("daemon.wrokers");
  expect(await lab.tryGitmoot("doctor", "--repo", lab.userHome)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("repo remote\tfail"),
  });
});

test("agent type set keeps the config's comments", async () => {
  await using lab = await createTestLab();
  lab.writeFile(
    lab.home.config,
    '\ufeff# top\r\n[agents.fast]\r\nruntime = "codex" # why\r\n\r\n# below\r\n[daemon]\r\nworkers = 2\r\n',
  );
  expect(await lab.runGitmoot("agent", "type", "set", "FAST", "--runtime", "claude", "--max-background", "3")).toBe(
    "configured agent type fast",
  );
  await lab.runGitmoot(
    "agent",
    "type",
    "set",
    "plan.b",
    "--runtime",
    "codex",
    "--template",
    "planner",
    "--idle-timeout",
    "1h",
  );
  expect(lab.readFile(lab.home.config)).toMatch(/# top.*"claude" # why.*# below/s);
  expect(await lab.runGitmootJson("agent", "type", "list")).toMatchObject([
    { name: "fast", runtime: "claude", max_background: 3 },
    { name: "plan.b", role: "planner", capabilities: ["ask"], idle_timeout: "1h" },
  ]);
});

test("a template with a BOM and CRLF is parsed and copied into the job, and an invalid one is rejected with the cause", async () => {
  await using lab = await createLabWithAgents({});
  const file = lab.writeFile(
    "t.md",
    "\ufeff\r\n--- \r\nid: Sec\r\nname: Security\r\ndescription: d\r\ncapabilities: Ask, review\r\nmutation: false\r\n---\r\n\r\nFIND HOLES\r\n",
  );
  await lab.runGitmoot("agent", "template", "add", "sec", "--file", file);
  expect(await lab.runGitmoot("agent", "template", "show", "sec")).toBe(
    "id: sec\nname: Security\ndescription: d\ndefault role: agent\ndefault capabilities: ask,review\nmutation: false\ninstalled: yes\n\nFIND HOLES",
  );
  await lab.subscribeAgent("a", buildResultScript("ok"), { flags: ["--template", "sec"] });
  expect((await lab.runGitmootJson("job", "show", await enqueueAsk(lab, "a"))).payload).toMatchObject({
    template_id: "sec",
    template_content: "FIND HOLES",
  });
  expect((await lab.tryGitmoot("agent", "subscribe", "a", "--capability", "implement")).stderr).toContain(
    "template sec forbids implement",
  );
  for (const [text, cause] of [
    ["just text", /no front matter/],
    ["---\nid: [\n---\nx", /front matter: .*line \d/],
    [
      "---\nid: sec\ncapabilities: [fly]\n---\nx",
      /name is required.*description is required.*capabilities\[0\] must be one of/,
    ],
  ]) {
    expect(
      (await lab.tryGitmoot("agent", "template", "add", "sec", "--file", lab.writeFile("bad.md", text))).stderr,
    ).toMatch(cause);
  }
  expect((await lab.runGitmootJson("agent", "template", "list")).map(({ id }) => id)).toHaveLength(6);
});

test("subscribe outside a checkout serves no repo until one is allowed", async () => {
  await using lab = await createTestLab();
  const { stdout, stderr } = await lab.tryGitmoot("agent", "subscribe", "a", "--runtime", "shell", "--session", "true");
  expect(stdout).toBe("subscribed a (shell) for no repo\n");
  expect(stderr).toContain("gitmoot agent allow a --repo");
});

test("job list prints the wait reason of a disabled repo's job", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  await enqueueAsk(lab, "a");
  await lab.runGitmoot("repo", "disable");
  expect(await lab.runGitmoot("job", "list")).toEndWith("#0\tWHY: its repo is disabled; gitmoot repo enable acme/app");
});

test("managed instances are listed and shown until gc removes them", async () => {
  await using lab = await createLabWithAgents({});
  await lab.useGateway();
  lab.useStub();
  await lab.runGitmoot("repo", "add");
  await lab.runGitmoot(
    "agent",
    "type",
    "set",
    "p",
    "--runtime",
    "claude",
    "--template",
    "planner",
    "--idle-timeout",
    "0",
  );
  const { agent } = await lab.runGitmootJson("agent", "ask", "p", "go");
  expect(await lab.runGitmoot("agent", "list")).toMatch(/^p-bg-\w+\tclaude\tplanner\tacme\/app\task\t[\w-]+$/);
  expect(await lab.runGitmootJson("agent", "show", agent)).toMatchObject({
    name: agent,
    type: "p",
    template: "planner",
  });
  await lab.runGitmoot("agent", "gc");
  expect(await lab.runGitmoot("agent", "list")).toBe("");
});
