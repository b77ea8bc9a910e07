import { expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onDeno } from "../support/binary.ts";
import { buildCaseScript, buildResultScript, buildSavePromptScript, type Lab } from "../support/lab.ts";
import { commitAll, createRepoLab, runWorkflow, showRun, waitForRunEnd, writeDefinition } from "./support.ts";

const diamond = {
  params: { N: { type: "int", default: 2 } },
  steps: {
    join: {
      needs: ["double", "square"],
      inputs: { D: "double.n", S: "square.n" },
      run: `echo "$D+$S" >"$GITMOOT_ARTIFACTS/sum.txt"; printf 'working\\n{\\n  "n": %s,\\n  "extra": 1\\n}\\n' $((D + S))`,
      output: { n: "int" },
      artifacts: ["sum.txt"],
    },
    double: { inputs: { N: "params.N" }, run: `echo '{"n":' $((N * 2)) '}'`, output: { n: "int" } },
    square: { inputs: { N: "params.N" }, run: `echo '{"n":' $((N * N)) '}'`, output: { n: "int" } },
  },
};

test.each([
  ["the binary", undefined],
  ["Deno", onDeno],
])("values fan out and in, and are kept outside the repo, on %s", async (_, command) => {
  await using lab = await createRepoLab(command && { command });
  writeDefinition(lab, "diamond", diamond);
  const result = await runWorkflow(lab, "--def", "diamond", "--param", "N=5");
  expect(result).toMatchObject({ code: 0, state: "completed" });
  expect(result.steps.map(({ id, outputs }) => [id, outputs])).toEqual([
    ["double", { n: 10 }],
    ["square", { n: 25 }],
    ["join", { n: 35 }],
  ]);
  rmSync(join(lab.home.dir, "attempts"), { recursive: true });
  expect(JSON.parse(lab.readFile(join(result.dir, "join.json")))).toEqual({ n: 35 });
  expect(lab.readFile((await showRun(lab, result.id)).step.join.artifacts[0].path)).toBe("10+25\n");
  expect(await lab.runGit("status", "--porcelain", "--ignored")).toBe("");
  expect(await lab.runGitmoot("workflow", "runs")).toBe(`${result.id}\tcompleted\tdiamond\t${lab.cwd}`);
  expect(await lab.runGitmoot("workflow", "list")).toContain("arith\tworkflow\tbuilt-in");
});

/** `agent subscribe` requires the checkout to have a remote that identifies a repo. */
async function subscribeShellAgent(lab, name, script) {
  await lab.runGit("remote", "add", "origin", "https://github.invalid/acme/app.git");
  await lab.runGitmoot("agent", "subscribe", name, "--runtime", "shell", "--session", script);
}

test("a flag overrides an environment variable, which overrides the default", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "diamond", diamond);
  const getDoubledValue = async (...args: string[]) =>
    (await runWorkflow(lab, "--def", "diamond", ...args)).step.double.outputs.n;
  expect(await getDoubledValue()).toBe(4);
  lab.env.N = "7";
  expect(await getDoubledValue()).toBe(14);
  expect(await getDoubledValue("--param", "n=9")).toBe(18);
  const refused = await lab.tryGitmoot("run", "--def", "diamond", "--param", "N=1.5", "--param", "M=1");
  expect(refused).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("unknown param M; param N must be a whole number"),
  });
});

test("params and outputs are passed to commands without shell expansion", async () => {
  await using lab = await createRepoLab();
  const text = `$(touch ${lab.resolvePath("ran")}) \`touch ${lab.resolvePath("ran")}\`; "it's" é\n--x=y`;
  await subscribeShellAgent(lab, "echo", buildResultScript({ summary: "s", outputs: { text } }));
  const save = `printf %s "$T" >"$GITMOOT_ARTIFACTS/a b;c.txt"`;
  writeDefinition(lab, "data", {
    params: { T: { type: "text" } },
    steps: {
      say: { agent: "echo", prompt: "say", output: { text: "string" } },
      param: { inputs: { T: "params.T" }, run: save, artifacts: "a b;c.txt" },
      output: { needs: "say", inputs: { T: "say.text" }, run: save, artifacts: "a b;c.txt" },
    },
  });
  const { step } = await runWorkflow(lab, "--def", "data", "--param", `T=${text}`);
  expect([step.param, step.output].map(({ artifacts }) => lab.readFile(artifacts[0].path))).toEqual([text, text]);
  expect(existsSync(lab.resolvePath("ran"))).toBe(false);
});

test("a false `when` condition skips a step and its dependents, and the reason omits the value", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "gated", {
    params: { DEEP: { type: "bool", default: false } },
    steps: {
      early: { when: { "params.DEEP": true }, run: "exit 1" },
      probe: { run: `echo '{"n": 41, "mood": "grumpy"}'`, output: { n: "int", mood: "string" } },
      open: { needs: "probe", when: { "probe.n": { gt: 40, lte: 41 }, "probe.mood": { in: ["grumpy"] } }, run: ":" },
      shut: { needs: "probe", when: { "probe.n": { gt: 40 }, "probe.mood": "sunny" }, run: "exit 1" },
      after: { needs: ["open", "shut"], run: "exit 1" },
    },
  });
  const { code, state, states, step } = await runWorkflow(lab, "--def", "gated");
  expect([code, state]).toEqual([0, "completed"]);
  expect(states).toEqual({
    early: "skipped",
    probe: "succeeded",
    open: "succeeded",
    shut: "skipped",
    after: "skipped",
  });
  expect(step.shut.why).toBe("the `when` condition on probe.mood is false");
  expect(step.after.why).toContain("needs shut");
});

test("a step starts when its own needs are met, while another still runs", async () => {
  await using lab = await createRepoLab();
  const latch = await lab.createLatch();
  writeDefinition(lab, "uneven", {
    steps: {
      slow: { run: latch.wait },
      a: { run: ":" },
      b: { needs: "a", run: ":" },
      end: { needs: ["slow", "b"], run: ":" },
    },
  });
  await lab.startDaemon();
  const { id, state } = await runWorkflow(lab, "--def", "uneven", "--background");
  expect(state).toBe("running");
  await lab.waitUntil("b", async () => (await showRun(lab, id)).states.b === "succeeded");
  expect((await showRun(lab, id)).step).toMatchObject({ slow: { state: "running" }, end: { why: "waiting for slow" } });
  latch.open();
  expect((await waitForRunEnd(lab, id)).state).toBe("completed");
});

test("each kind of command failure reports its cause, and independent steps still run", async () => {
  await using lab = await createRepoLab();
  const latch = await lab.createLatch();
  writeDefinition(lab, "faults", {
    steps: {
      exits: { run: "echo no disk >&2; exit 3" },
      mistyped: { run: `echo '{"n": "5"}'`, output: { n: "int" } },
      mute: { run: "echo hello", output: { n: "int" } },
      link: { run: `ln -s "$PWD/README.md" "$GITMOOT_ARTIFACTS/a.txt"`, artifacts: "a.txt" },
      silent: { run: latch.wait, silence_timeout: "200ms" },
      slow: { run: latch.wait, timeout: "200ms" },
      after: { needs: "exits", run: ":" },
      fine: { run: "echo all tests passed" },
    },
  });
  const { code, state, step } = await runWorkflow(lab, "--def", "faults");
  expect([code, state]).toEqual([1, "failed"]);
  expect(step.exits.why).toContain("status 3: no disk");
  expect(step.mistyped.why).toContain("outputs.n must be a whole number");
  expect(step.mute.why).toContain("outputs.n is missing");
  expect(step.link).toMatchObject({ why: expect.stringContaining("artifact a.txt is missing"), artifacts: [] });
  expect(step.silent.why).toBe("no output for 200ms");
  expect(step.slow.why).toBe("timed out after 200ms");
  expect(step.after.state).toBe("skipped");
  expect(step.fine).toMatchObject({ state: "succeeded", summary: "all tests passed", outputs: {} });
});

test("an agent's prompt lists its inputs and outputs, and a type mismatch causes a repair retry", async () => {
  await using lab = await createRepoLab();
  const [invalidResultScript, validResultScript] = ["five", 5].map((sum) =>
    buildResultScript({ summary: "added", outputs: { sum } }),
  );
  const script = `${buildSavePromptScript(lab.resolvePath("prompt"))}; ${buildCaseScript("1", { "*'must be a whole'*": validResultScript, "*": invalidResultScript })}`;
  await lab.runGit("remote", "add", "origin", "https://github.invalid/acme/app.git");
  await lab.runGitmoot("agent", "subscribe", "adder", "--runtime", "shell", "--session", script);
  const { states, step } = await runWorkflow(lab, "--def", "add", "--agent", "adder", "--param", "A=11");
  expect(states).toEqual({ opencode: "succeeded", claude: "succeeded" });
  expect(step.claude.outputs).toEqual({ sum: 5 });
  expect(await lab.listEventKinds(step.claude.job_id)).toContain("repair_retry");
  expect(lab.readFile("prompt")).toMatch(/- A = 11\n- B = 3\n[\s\S]*`sum`: a whole number/);
});

test("steps are read-only unless they commit, and a model applies only to its declared runtime", async () => {
  await using lab = await createRepoLab();
  const gateway = await lab.useGateway();
  lab.useStub();
  await gateway.addRules({
    when: "go on",
    steps: [{ say: '{"gitmoot_result":{"decision":"approved","summary":"ok"}}' }],
  });
  writeDefinition(lab, "policies", {
    steps: {
      plain: { prompt: "go on", runtime: "Claude", model: "mine" },
      moved: { prompt: "go on", runtime: "codex", model: "theirs", commits: true },
    },
  });
  const { step } = await runWorkflow(lab, "--def", "policies", "--runtime", "claude");
  const getFirstAttempt = async ({ job_id }) => (await lab.runGitmootJson("job", "show", job_id)).payload.attempts[0];
  expect(await getFirstAttempt(step.plain)).toMatchObject({ runtime: "claude", policy: "read-only", model: "mine" });
  expect(await getFirstAttempt(step.moved)).toMatchObject({ runtime: "claude", policy: "workspace-write" });
  expect((await gateway.listRequests()).map(({ model }) => model)).not.toContain("theirs");
});

test("a refusal creates nothing", async () => {
  await using lab = await createRepoLab();
  const getRunStderr = async (...args: string[]) => (await lab.tryGitmoot("run", ...args)).stderr;
  expect(await getRunStderr("--def", "arith")).toMatch(
    /add: claude is not installed[\s\S]*codex is not[\s\S]*kimi is not/,
  );
  expect(await getRunStderr("--def", "doctor")).toContain("no agent CLI is installed");
  expect(await getRunStderr("--def", "research")).toContain("param CITY is required");
  expect(await getRunStderr("--def", "nope")).toMatch(/unknown definition "nope"\nnext: use one of add, arith/);
  expect(await getRunStderr("--def", "add", "--agent", "nobody")).toContain("agent nobody not found");
  expect(await getRunStderr("--def", "add", "--path", lab.userHome)).toContain("not a git repository");
  lab.writeFile("work/app/src/draft.txt", "x");
  expect(await getRunStderr("--def", "add")).toContain("uncommitted changes (src/draft.txt)");
  expect([await lab.listJobs(), await lab.runGitmootJson("workflow", "runs")]).toEqual([[], []]);
  expect(existsSync(join(lab.home.dir, "runs"))).toBe(false);
});

test("concurrent starts with equivalent paths to one checkout create one run", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "one", { steps: { a: { run: ":" } } });
  await lab.runCommandOrThrow(["ln", "-s", lab.cwd, lab.resolvePath("link")]);
  await lab.runCommandOrThrow(["mkdir", "sub"]);
  const paths = [".", lab.resolvePath("link"), "sub", `${lab.cwd}/../app/`];
  const results = await Promise.all(
    paths.map((path) => lab.tryGitmoot("run", "--def", "one", "--background", "--path", path)),
  );
  expect(results.filter(({ code }) => code === 0)).toHaveLength(1);
  expect(results.filter(({ stderr }) => stderr.includes("already running in this repository"))).toHaveLength(3);
  expect(readdirSync(join(lab.home.dir, "runs"))).toHaveLength(1);
});

test("resume reuses finished steps, and picks up a fix to the repo and to the definition", async () => {
  await using lab = await createRepoLab();
  const logAndRun = (name: string, command: string) => `echo ${name} >>${lab.resolvePath("log")}; ${command}`;
  const steps = {
    kept: {
      run: logAndRun("kept", `echo '{"n": 1}'; echo a >"$GITMOOT_ARTIFACTS/a"`),
      output: { n: "int" },
      artifacts: "a",
    },
    edited: { run: logAndRun("edited", ":") },
    below: { needs: "edited", run: logAndRun("below", ":") },
    broken: { needs: "kept", inputs: { N: "kept.n" }, run: `cat fix "$GITMOOT_RESULTS/kept/a" && [ "$N" = 1 ]` },
  };
  writeDefinition(lab, "resumable", { steps });
  const first = await runWorkflow(lab, "--def", "resumable");
  expect(first.states).toMatchObject({ below: "succeeded", broken: "failed" });
  lab.writeFile("work/app/fix", "fixed\n");
  await commitAll(lab, "Fix");
  writeDefinition(lab, "resumable", { steps: { ...steps, edited: { run: logAndRun("edited", "true") } } });
  lab.writeFile("log", "");

  const second = await runWorkflow(lab, "--resume", first.id);
  expect(second).toMatchObject({ state: "completed", resumes: first.id });
  expect(lab.readFile("log")).toBe("edited\nbelow\n");
  rmSync(first.dir, { recursive: true });
  expect(second.step.kept).toMatchObject({ note: `restored from ${first.id}`, outputs: { n: 1 } });
  expect([lab.readFile(join(second.dir, "kept.json")), lab.readFile(second.step.kept.artifacts[0].path)]).toEqual([
    '{\n  "n": 1\n}\n',
    "a\n",
  ]);
  expect((await lab.tryGitmoot("run", "--resume", second.id)).stderr).toContain("no steps to resume");
});

test("retrying a step reopens its run, unless another run is active in the checkout", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "flaky", {
    steps: { a: { run: `test -e ${lab.resolvePath("ok")}` }, b: { needs: "a", run: ":" } },
  });
  const { id } = await runWorkflow(lab, "--def", "flaky");
  const other = await runWorkflow(lab, "--def", "flaky", "--background");
  expect((await lab.tryGitmoot("job", "retry", `${id}/a`)).stderr).toContain("already running");
  await lab.runGitmoot("workflow", "stop", other.id);
  lab.writeFile("ok", "");
  await lab.runGitmoot("job", "retry", `${id}/a`);
  expect(await runWorkflow(lab, "--resume", id)).toMatchObject({ id, state: "completed", states: { b: "succeeded" } });
});

test("a question pauses the run until it is answered", async () => {
  await using lab = await createRepoLab();
  const asks = buildResultScript({
    decision: "blocked",
    summary: "unsure",
    human_questions: [{ id: "q", prompt: "Which?" }],
  });
  const answers = buildResultScript({ summary: "done", outputs: { n: 1 } });
  await subscribeShellAgent(lab, "shy", buildCaseScript("1", { "*teal*": answers, "*": asks }));
  writeDefinition(lab, "ask", {
    steps: { a: { agent: "shy", prompt: "pick", output: { n: "int" } }, b: { needs: "a", run: ":" } },
  });
  const { id, ...paused } = await runWorkflow(lab, "--def", "ask");
  expect(paused).toMatchObject({ code: 1, state: "running", states: { a: "blocked", b: "queued" } });
  expect(await lab.runGitmoot("workflow", "show", id)).toContain("q: Which?");
  await lab.runGitmoot("job", "resume", `${id}/a`, "answer", "teal");
  expect(await runWorkflow(lab, "--resume", id)).toMatchObject({ id, code: 0, state: "completed" });
});

async function startBlockedRun(lab: Lab) {
  const latch = await lab.createLatch();
  writeDefinition(lab, "held", {
    steps: {
      a: { run: `echo a >>${lab.resolvePath("log")}; ${latch.wait}; echo x >x`, commits: true },
      b: { needs: "a", run: ":" },
    },
  });
  const child = Bun.spawn([...lab.command, "run", "--def", "held", "--json"], { cwd: lab.cwd, env: lab.env });
  await lab.waitUntil("the step", () => latch.countArrivals());
  const [{ id }] = await lab.runGitmootJson("workflow", "runs");
  return { latch, child, id };
}

test.each(["Ctrl-C", "workflow stop"])("%s settles every step and applies nothing", async (stopMethod) => {
  await using lab = await createRepoLab();
  const { child, id } = await startBlockedRun(lab);
  if (stopMethod === "Ctrl-C") child.kill("SIGINT");
  else await lab.runGitmoot("workflow", "stop", id);
  expect(await child.exited).toBe(1);
  expect(await showRun(lab, id)).toMatchObject({ state: "cancelled", states: { a: "cancelled", b: "cancelled" } });
  expect(await lab.runGit("rev-list", "--count", "--all")).toBe("1");
});

test.each(["--resume", "a daemon"])("after kill -9 of the command, %s finishes the run", async (resumeMethod) => {
  await using lab = await createRepoLab();
  const { latch, child, id } = await startBlockedRun(lab);
  child.kill("SIGKILL");
  await child.exited;
  if (resumeMethod === "a daemon") await lab.startDaemon();
  latch.open();
  expect(await runWorkflow(lab, "--resume", id)).toMatchObject({ id, code: 0, state: "completed" });
  expect([lab.readFile("log"), lab.readFile("work/app/x")]).toEqual(["a\n", "x\n"]);
});

test("a terminal shows live step progress, and then lists each step once", async () => {
  await using lab = await createRepoLab();
  const latch = await lab.createLatch();
  writeDefinition(lab, "live", {
    steps: { build: { run: latch.wait }, ship: { needs: "build", run: "echo shipped" } },
  });
  const session = await lab.runGitmoot("session", "start", "-d", "--", "gitmoot", "run", "--def", "live");
  const readScreen = () => lab.runGitmoot("session", "tail", session);
  await lab.waitUntil("the live list", async () =>
    /build +running[\s\S]*ship +queued.*waiting for build/.test(await readScreen()),
  );
  latch.open();
  await lab.waitUntil("the report", async () => (await readScreen()).includes("state: completed"));
  expect((await readScreen()).match(/^. (build|ship) +\w+/gm)).toEqual(["✓ build  succeeded", "✓ ship   succeeded"]);
});

test("a CLI that fails because its own database is locked is retried", async () => {
  await using lab = await createRepoLab();
  await lab.useGateway();
  const first = `[ -e ${lab.resolvePath("raced")} ] || { : >${lab.resolvePath("raced")}; echo 'Error: database is locked' >&2; exit 1; }`;
  lab.writeFile("bin/claude", `#!/bin/sh\n${first}\nexec gitmoot stub-agent -- "$@"\n`);
  writeDefinition(lab, "one", { steps: { a: { prompt: "go" } } });
  const { state, step } = await runWorkflow(lab, "--def", "one");
  expect([state, await lab.listEventKinds(step.a.job_id)]).toEqual(["completed", expect.arrayContaining(["deferred"])]);
});

test("doctor asks every installed runtime, and blocks one that cannot start", async () => {
  await using lab = await createRepoLab();
  await lab.useGateway();
  lab.useStub();
  lab.writeFile("bin/pi", "#!/bin/sh\necho needs a newer Node >&2; exit 1\n");
  const { code, states, step } = await runWorkflow(lab, "--def", "doctor");
  expect([code, states]).toEqual([1, { claude: "succeeded", pi: "blocked" }]);
  expect(step.pi.why).toContain("pi --version failed: needs a newer Node");
});

test("a command gets no prompt and is never parsed as sh options, and a failure names its log", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "bare", {
    steps: {
      reads: { run: 'echo "stdin=$(cat) args=$#"' },
      listed: { run: "-x" },
      tests: { run: "echo 'FAIL: the first test'; exit 1" },
    },
  });
  const { id, step, states } = await runWorkflow(lab, "--def", "bare");
  expect([step.reads.summary, states.listed]).toEqual(["stdin= args=0", "failed"]);
  expect(await lab.runGitmoot("workflow", "show", id)).toContain(`log: gitmoot job logs ${id}/tests`);
  expect(await lab.runGitmoot("job", "logs", `${id}/tests`)).toContain("FAIL: the first test");
});
