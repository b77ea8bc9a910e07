import { expect, test } from "bun:test";
import { installFakeGh, mapUrlPrefix } from "../support/hosts.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { runWorkflow, writeDefinition } from "../workflows/support.ts";
import { EDIT_SCRIPT } from "./support.ts";

async function createLabWithoutForge(origin) {
  const lab = await createTestLab();
  const repo = await lab.createRepo("acme/app");
  installFakeGh(lab);
  await mapUrlPrefix(lab, "https://gitlab.invalid/");
  await lab.runGit("remote", ...(origin ? ["set-url", "origin", origin] : ["remove", "origin"]));
  for (const [name, script] of Object.entries({ builder: EDIT_SCRIPT, helper: buildResultScript("the answer") }))
    await lab.runGitmoot("agent", "subscribe", name, "--runtime", "shell", "--session", script);
  return Object.assign(lab, { repo });
}

test.each([
  ["on another forge", "https://gitlab.invalid/acme/app.git", "acme/app", "is on gitlab.invalid"],
  ["with no remote", undefined, "local/app", "has no remote on GitHub"],
])("%s, ask, implement and workflows work, and a PR command says why it cannot", async (_, origin, name, cause) => {
  await using lab = await createLabWithoutForge(origin);
  const headSha = await lab.runGit("rev-parse", "HEAD");
  expect(await lab.runGitmoot("agent", "ask", "helper", "x")).toContain("the answer");
  writeDefinition(lab, "check", { steps: { read: { run: "cat README.md" } } });
  expect((await runWorkflow(lab, "--def", "check")).code).toBe(0);

  const first = await lab.runGitmootJson("agent", "implement", "builder", "x");
  expect(first).toMatchObject({ repo: name, task_state: "branch_pushed", pull_request: 0 });
  const second = await lab.runGitmootJson("agent", "implement", "builder", "y", "--task", first.task);
  expect(second.task_state).toBe("branch_pushed");
  const target = origin ? lab.repo.bare.dir : lab.cwd;
  await lab.runGitmoot("task", "dismiss", first.task);
  expect(await lab.runGit("-C", target, "show", `${first.branch}:feature.txt`)).toBe(
    `${first.job_id}\n${second.job_id}`,
  );
  expect(await lab.runGit("rev-parse", "HEAD")).toBe(headSha);
  expect(await lab.runGit("status", "--porcelain")).toBe("");

  expect(await lab.tryGitmoot("agent", "review", "helper", "x", "--pr", "1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`${name} ${cause}`),
  });
  expect(lab.github.requests).toEqual([]);
});

test("with no remote, the checkout's receiving hooks do not run with gitmoot's environment", async () => {
  await using lab = await createLabWithoutForge(undefined);
  lab.writeFile(`${lab.cwd}/.git/hooks/pre-receive`, "#!/bin/sh\nexit 1\n");
  expect(await lab.runGitmootJson("agent", "implement", "builder", "x")).toMatchObject({ task_state: "branch_pushed" });
});

test("a repo that gets a remote later keeps its name, and then has pull requests", async () => {
  await using lab = await createLabWithoutForge(undefined);
  await lab.runGitmoot("agent", "implement", "builder", "x");
  await lab.runGit("remote", "add", "origin", lab.repo.url);
  expect(await lab.runGitmootJson("repo", "add")).toMatchObject({ repo: "local/app", remote: "github.com/acme/app" });
  expect(await lab.runGitmootJson("agent", "implement", "builder", "y")).toMatchObject({ pull_request: 1 });
});

test("with no remote, a task whose branch is checked out resumes after another branch is checked out", async () => {
  await using lab = await createLabWithoutForge(undefined);
  const first = await lab.runGitmootJson("agent", "implement", "builder", "x", "--branch", "nb");
  await lab.runGit("checkout", "nb");
  const { stdout } = await lab.tryGitmoot("agent", "implement", "builder", "y", "--task", first.task, "--json");
  const { reason, job_id: jobId } = JSON.parse(stdout);
  expect(reason).toMatch(new RegExp(`nb is checked out in .*another branch.*task retry ${first.task}`));
  await lab.runGit("checkout", "main");
  await lab.runGitmoot("task", "retry", first.task);
  expect(await lab.runGit("show", "nb:feature.txt")).toBe(`${first.job_id}\n${jobId}`);
});
