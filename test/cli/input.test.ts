import { expect, test } from "bun:test";
import { chmodSync, copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { binary } from "../support/binary.ts";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";

const TEMPLATE = "---\nid: mine\nname: Mine\ndescription: Café\ncapabilities: [ask]\n---\nAnswer.\n";

test.each([
  ["agent ask a -", "over 4 MiB"],
  ["agent template add mine --file /dev/stdin", "larger than 256 KiB"],
])("%s refuses endless input while it reads", async (command, message) => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  // The input is finite, which bounds memory if the limit fails. `head` succeeds only if all of it is read.
  const script = `{ yes | head -c 200000000 && touch ${lab.resolvePath("consumed")}; } | gitmoot ${command}`;
  const { code, stderr } = await lab.runCommand(["sh", "-c", script]);
  expect([code, await Bun.file(lab.resolvePath("consumed")).exists()]).toEqual([1, false]);
  expect(stderr).toContain(message);
});

test("a template, workflow or config that is not UTF-8 is refused by name, and is not rewritten", async () => {
  await using lab = await createLabWithAgents({});
  const writeLatin1 = (path, text) => {
    writeFileSync(lab.writeFile(path, ""), text, "latin1");
    return path;
  };
  const expectRefusal = async (path, ...args) => {
    const { code, stdout, stderr } = await lab.tryGitmoot(...args);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(`${path} is not valid UTF-8`)]);
    expect(stdout + stderr).toContain("save it as UTF-8");
  };
  const template = writeLatin1(lab.resolvePath("mine.md"), TEMPLATE);
  await expectRefusal(template, "agent", "template", "add", "mine", "--file", template);
  const definition = writeLatin1(`${lab.home.dir}/workflows/mine.yaml`, "steps:\n  a:\n    run: echo café\n");
  await expectRefusal(definition, "run", "--def", "mine");
  const config = writeLatin1(lab.home.config, "# café\n");
  await expectRefusal(config, "agent", "type", "set", "t", "--runtime", "claude");
  expect(readFileSync(config, "latin1")).toBe("# café\n");
});

test("an empty value is refused wherever something is named", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  for (const [label, ...args] of [
    ["--repo", "daemon", "start", "--repo", ""],
    ["--repo", "job", "list", "--repo="],
    ["--branch", "agent", "implement", "a", "go", "--branch", " "],
    ["--model", "agent", "subscribe", "a", "--model", ""],
    ["ID", "session", "kill", ""],
  ]) {
    const { code, stderr } = await lab.tryGitmoot(...args);
    expect([args, code, stderr]).toEqual([args, 2, expect.stringContaining(`${label} is empty`)]);
  }
});

test("agent subscribe --unset removes a setting", async () => {
  await using lab = await createLabWithAgents({});
  await lab.runGitmoot("agent", "subscribe", "a", "--runtime", "claude", "--model", "opus", "--effort", "low");
  const agent = await lab.runGitmootJson("agent", "subscribe", "a", "--unset", "model");
  expect(agent).toMatchObject({ model: null, effort: "low" });
});

test.each(["start", "restart"])("daemon %s --all-repos undoes --repo", async (command) => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  const { checkout } = await lab.createRepo("acme/other");
  await lab.runGitmoot("repo", "add", "acme/other", "--path", checkout);
  await lab.startDaemon("--repo", "acme/other");
  const id = await enqueueAsk(lab, "a");
  expect(await lab.runGitmootJson("daemon", command, "--all-repos")).not.toHaveProperty("repo");
  expect(await lab.waitForJob(id)).toBe("succeeded");
});

test.skipIf(process.getuid() !== 0)("a uid with no passwd entry and no HOME runs what needs no home", async () => {
  await using lab = await createTestLab({ timeoutMs: 170_000 });
  copyFileSync(binary, lab.resolvePath("gitmoot"));
  for (const directory of ["", "bin", "tmp"]) chmodSync(lab.resolvePath(directory), 0o777);
  const runWithoutHome = (...args) =>
    lab.runCommand(["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "./gitmoot", ...args], {
      cwd: lab.dir,
      env: { HOME: undefined, GITMOOT_HOME: undefined },
    });
  expect(await runWithoutHome("version")).toMatchObject({ code: 0, stderr: "" });
  expect(await runWithoutHome("smoke", "one-repo")).toMatchObject({ code: 0 });
  expect(await runWithoutHome("job", "list")).toMatchObject({ code: 1, stderr: expect.stringContaining("--home") });
  expect(await runWithoutHome("job", "list", "--home", "own")).toMatchObject({ code: 0 });
});

test("agents whose template is missing are listed with their problem, and instances have repos", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  const templatePath = lab.writeFile(`${lab.home.dir}/templates/mine.md`, TEMPLATE);
  lab.updateConfig({
    runtimes: { fixed: { command: ["sh", "-c", buildResultScript("ok")] } },
    agents: { t: { runtime: "fixed", template: "mine", autonomy_policy: "danger-full-access" } },
  });
  await lab.runGitmoot("agent", "subscribe", "a", "--template", "mine");
  await lab.runGitmoot("agent", "ask", "t", "go");
  const [, { name: instance }] = await lab.runGitmootJson("agent", "list");
  await lab.runCommandOrThrow(["rm", templatePath]);
  const problem = "template mine not found";
  expect(await lab.runGitmootJson("agent", "list")).toMatchObject([
    { name: "a", problem },
    { name: instance, problem },
  ]);
  expect(await lab.runGitmoot("agent", "type", "list")).toContain(`PROBLEM: ${problem}`);
  expect(await lab.runGitmoot("agent", "repos", instance)).toBe("acme/app");
  expect((await lab.tryGitmoot("agent", "ask", "t", "go", "--background")).stderr).toContain(problem);
});

test("agent allow refuses a repo that is not registered", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  const result = await lab.tryGitmoot("agent", "allow", "a", "--repo", "acme/ap");
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("gitmoot repo add acme/ap") });
  expect(await lab.runGitmoot("agent", "repos", "a")).toBe("acme/app");
});

test("doctor names a type whose runtime is unknown", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  lab.updateConfig({ agents: { s: { runtime: "Codex" }, t: { runtime: "cluade" } } });
  const result = await lab.tryGitmoot("doctor");
  expect(result).toMatchObject({ code: 1, stdout: expect.stringContaining('agents.t.runtime "cluade" is unknown') });
});
