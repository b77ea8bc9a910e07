import { expect, test } from "bun:test";
import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { HELPER_SCRIPT } from "../../src/lab/playground/agents.ts";
import { killLabProcesses, listLabPids } from "../../src/lab/processes.ts";
import { findExecutable } from "../../src/platform/exec.ts";
import { getCliDirectory } from "../support/clis.ts";
import { createTestLab, type Lab } from "../support/lab.ts";
import { writeDefinition } from "../workflows/support.ts";

// The `lab` smoke scenario covers the lifecycle. These tests cover edge cases and real CLIs.
const getPlaygroundDirectory = (lab: Lab) => `${lab.home.dir}/labs/demo`;
const runInPlayground = (lab: Lab, ...argv: string[]) => lab.runGitmoot("lab", "exec", "demo", "--", ...argv);
const waitForThreadText = (lab: Lab, text: string) =>
  lab.waitUntil(text, async () => (await lab.runGitmoot("lab", "pr", "demo", "1")).includes(text));

test("the commands that up prints work: one comment is answered, and another creates a job graph", async () => {
  await using lab = await createTestLab();
  const upOutput = await lab.runGitmoot("lab", "up", "demo");
  const suggested = upOutput.match(/gitmoot lab comment .*/g);
  for (const line of suggested) await lab.runCommandOrThrow(["sh", "-c", line]);
  await waitForThreadText(lab, "Hello from the lab");
  await waitForThreadText(lab, "All three helpers have answered");
  expect(JSON.parse(await runInPlayground(lab, "gitmoot", "job", "list", "--json"))).toHaveLength(6);
  expect(await lab.runCommandOrThrow(["sh", "-c", /gitmoot lab exec .*/.exec(upOutput)[0]])).toContain("completed");
  expect(await lab.runCommandOrThrow(["sh", "-c", `${/gitmoot dashboard .*/.exec(upOutput)[0]} --print`])).toContain(
    "http://127.0.0.1:",
  );
  expect(lab.github.requests).toEqual([]);
});

test("the built-in workflows complete in a new lab, and arith computes correct outputs", async () => {
  await using lab = await createTestLab();
  await lab.runGitmoot("lab", "up", "demo");
  const runWorkflow = async (...args) =>
    JSON.parse(await runInPlayground(lab, "gitmoot", "run", "--def", ...args, "--agent", "helper", "--json"));
  const arith = await runWorkflow("arith", "--param=A=-7");
  expect(lab.readFile(`${arith.dir}/summarize/summary.txt`)).toBe("The sum is -4, and the product is 20.\n");
  for (const args of [
    ["add"],
    ["fruits", "--param=WORDS=pear"],
    ["greet"],
    ["code-review"],
    ["research", "--param=CITY=Oslo"],
  ]) {
    expect([args, (await runWorkflow(...args)).state]).toEqual([args, "completed"]);
  }
});

test("a user-defined step gets a sample for each output, and its artifacts, from the shell agent and the gateway", async () => {
  await using lab = await createTestLab();
  await lab.createRepo();
  await lab.subscribeAgent("helper", HELPER_SCRIPT);
  await lab.useGateway();
  lab.useStub();
  const types = ["int", "bool", "string", "string_list", "object"].map((type) => [`a_${type}`, { type }]);
  const output = { ...Object.fromEntries(types), pick: { type: "enum", choices: ["left", "right"] } };
  const step = { prompt: "Do it.", output, artifacts: ["a.txt", "b.txt"] };
  writeDefinition(lab, "mine", {
    steps: { shell: { ...step, agent: "helper" }, model: { ...step, runtime: "claude" } },
  });
  const done = { state: "succeeded", outputs: { a_int: 1, a_string_list: ["sample"], pick: "left" } };
  expect((await lab.runGitmootJson("run", "--def", "mine")).steps).toMatchObject([done, done]);
});

test("the real gh comments on a lab's PR and reads the answer", async () => {
  await using lab = await createTestLab();
  const gh = findExecutable("gh");
  if (!gh) throw new Error("gh is not installed; .ci/run shows the packages that the tests need");
  lab.installProgram("gh", gh);
  await lab.runGitmoot("lab", "up", "demo");
  expect(await runInPlayground(lab, "gh", "pr", "comment", "1", "--body", "/gitmoot helper ask hello?")).toContain(
    "#issuecomment-",
  );
  await waitForThreadText(lab, "Hello from the lab");
  expect(await runInPlayground(lab, "gh", "pr", "view", "1", "--comments")).toMatch(
    /ask hello\?.*Gitmoot queued.*Hello from the lab/s,
  );
  expect(await runInPlayground(lab, "gh", "pr", "view", "1")).toContain("Greet people by name");
  const paged = ["api", "--paginate", "repos/lab/greeter/issues/comments?per_page=1", "--jq", ".[].user.login"];
  expect((await runInPlayground(lab, "gh", ...paged)).split("\n")).toHaveLength(3);
});

test("a real agent CLI answers in a lab, which keeps its model and gateway across down and up", async () => {
  await using lab = await createTestLab({ path: [getCliDirectory(), "/usr/bin", "/bin"] });
  await lab.runGitmoot("lab", "up", "demo", "--type", "claude-code", "--model", "my-model");
  await lab.runGitmoot("lab", "down", "demo");
  await lab.runGitmoot("lab", "up", "demo");
  await lab.runGitmoot("lab", "comment", "demo", "1", "/gitmoot helper ask anything");
  await waitForThreadText(lab, "Runtime: `claude`");
  await waitForThreadText(lab, "in place of my-model");
  const trusted = JSON.parse(lab.readFile(`${getPlaygroundDirectory(lab)}/home/.claude.json`)).projects;
  expect(Object.keys(trusted).filter((directory) => !directory.startsWith(getPlaygroundDirectory(lab)))).toEqual([]);
  expect(readdirSync(lab.userHome)).toEqual([".gitconfig"]);
});

test.each(["path", "URL"])("--repo with a %s works on a copy, and pushes never reach the original", async (kind) => {
  await using lab = await createTestLab();
  const repo = await lab.createRepo("acme/My.App", { branch: "trunk" });
  const before = [repo.bare.listRefs(), await lab.runGit("for-each-ref")];
  await lab.runGitmoot("lab", "up", "demo", "--repo", kind === "path" ? "." : repo.url);
  await runInPlayground(lab, "sh", "-c", "git commit --allow-empty -m More && git push origin trunk trunk:other");
  expect(await runInPlayground(lab, "cat", "README.md")).toBe("# My.App");
  expect(await lab.tryGitmoot("lab", "up", "demo", "--repo", lab.dir)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/reset/),
  });
  await lab.runGitmoot("lab", "rm", "demo");
  expect([repo.bare.listRefs(), await lab.runGit("for-each-ref")]).toEqual(before);
});

test("a lab whose processes died is reported as stopped, and concurrent ups restart them once", async () => {
  await using lab = await createTestLab();
  await lab.runGitmoot("lab", "up", "demo");
  await killLabProcesses(getPlaygroundDirectory(lab));
  expect(await lab.runGitmoot("lab", "list")).toStartWith("demo\tshell\tstopped\t");
  const doctor = await lab.tryGitmoot("lab", "doctor");
  expect([doctor.code, doctor.stdout.match(/\w+(?=\tfail)/g)]).toEqual([1, ["gateway", "start"]]);
  expect((await lab.tryGitmoot("lab", "comment", "demo", "1", "hi")).stderr).toContain("gitmoot lab up demo");
  await Promise.all([1, 2].map(() => lab.runGitmoot("lab", "up", "demo")));
  await lab.waitUntil("one daemon and one server", () => listLabPids(getPlaygroundDirectory(lab)).length === 2);
  expect(await lab.tryGitmoot("lab", "doctor", "demo")).toMatchObject({ code: 0 });
});

test("--dry-run changes nothing, and --from runs phases again without losing work", async () => {
  await using lab = await createTestLab();
  expect(await lab.runGitmoot("lab", "up", "demo", "--dry-run")).toContain("create: would run");
  expect(existsSync(getPlaygroundDirectory(lab))).toBe(false);
  await lab.runGitmoot("lab", "up", "demo");
  await runInPlayground(lab, "sh", "-c", "echo mine >notes");
  expect(await lab.runGitmoot("lab", "up", "demo", "--from", "workspace")).toContain(
    "gateway: skipped\nworkspace: done",
  );
  expect(await runInPlayground(lab, "cat", "notes")).toBe("mine");
});

test("shell and exec pass input, flags and the exit status through", async () => {
  await using lab = await createTestLab();
  await lab.runGitmoot("lab", "up", "demo");
  const shell = await lab.runCommand(["gitmoot", "lab", "shell", "demo"], { input: "pwd; exit 7\n" });
  expect(shell).toMatchObject({ code: 7, stdout: `${getPlaygroundDirectory(lab)}/work/lab/greeter\n` });
  expect(await runInPlayground(lab, "printf", "%s,", "--help", "--home", "a b")).toBe("--help,--home,a b,");
  expect(await lab.tryGitmoot("lab", "exec", "demo", "--", "no-such-program")).toMatchObject({ code: 1 });
});

test("rm removes only what the lab owns, even with a corrupt lab.json", async () => {
  await using lab = await createTestLab();
  const preservedPaths = [lab.writeFile("outside/file", "x"), lab.writeFile(`${lab.home.dir}/labs/stranger/file`, "x")];
  await lab.runGitmoot("lab", "up", "demo");
  symlinkSync(lab.resolvePath("outside"), `${getPlaygroundDirectory(lab)}/work/link`);
  lab.writeFile(`${getPlaygroundDirectory(lab)}/lab.json`, "{oops");
  expect(await lab.runGitmoot("lab", "list")).toStartWith("demo\t\tdamaged");
  await lab.runGitmoot("lab", "rm", "demo");
  for (const verb of ["rm", "up"]) expect(await lab.tryGitmoot("lab", verb, "stranger")).toMatchObject({ code: 1 });
  expect([...preservedPaths, getPlaygroundDirectory(lab)].map(existsSync)).toEqual([true, true, false]);
  expect(listLabPids(lab.dir)).toEqual([]);
});

test.each([
  [["rm", "../.."], 2, "not a name"],
  [["down", "ghost"], 1, "there is no lab ghost"],
  [["up", "demo", "--type", "emacs"], 2, "not one of shell"],
  [["up", "demo", "--type", "codex"], 1, "codex was not found"],
  [["up", "demo", "--repo", "no/such/folder"], 2, "neither a directory nor a URL"],
  [["up", "demo", "--repo", "."], 1, "cannot clone --repo"],
  [["start", "demo"], 1, "gitmoot lab create demo"],
  [["sweep", "."], 1, "not the directory of a smoke run"],
])("lab %p is rejected", async (args, code, message) => {
  await using lab = await createTestLab({ path: [] });
  expect(await lab.tryGitmoot("lab", ...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
});
