import { expect, test } from "bun:test";
import { existsSync, rmSync } from "node:fs";
import { createLabWithAgents } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";

const buildRecordScript = (lab) =>
  `git rev-parse HEAD >${lab.resolvePath("head")}; touch edited; ${buildResultScript("ok")}`;

test.each([
  ["a linked worktree", (lab, path) => lab.runGit("worktree", "add", "-q", "-b", "feat", path)],
  ["a second clone", (lab, path) => lab.runGit("clone", "-q", lab.github.repos[0].url, path)],
])("an ask that is typed in %s runs there, and a background one takes its HEAD", async (_, createCheckout) => {
  await using lab = await createLabWithAgents({ a: buildRecordScript });
  const [registered, other] = [lab.cwd, lab.resolvePath("feat")];
  await createCheckout(lab, other);
  lab.writeFile(`${other}/sub/new.txt`, "new");
  lab.cwd = `${other}/sub`;
  await lab.runGit("add", "-A");
  await lab.runGit("commit", "-qm", "Add a file");
  const head = await lab.runGit("rev-parse", "HEAD");

  await lab.runGitmoot("agent", "ask", "a", "go");
  expect([existsSync(`${other}/edited`), existsSync(`${registered}/edited`)]).toEqual([true, false]);

  lab.writeFile("head", "");
  const { job_id } = await lab.runGitmootJson("agent", "ask", "a", "go", "--background", "--repo", "acme/app");
  lab.cwd = registered;
  rmSync(other, { recursive: true });
  await lab.startDaemon();
  expect([await lab.waitForJob(job_id), lab.readFile("head").trim()]).toEqual(["succeeded", head]);
});

test("a linked worktree of a repo with no remote belongs to that repo", async () => {
  await using lab = await createLabWithAgents({});
  await lab.runGit("remote", "remove", "origin");
  await lab.runGitmoot("setup", "--agent", "a", "--runtime", "shell", "--session", buildRecordScript(lab));
  await lab.runGit("worktree", "add", "-q", "-b", "feat", lab.resolvePath("feat"));
  lab.cwd = lab.resolvePath("feat");
  await lab.runGitmoot("agent", "ask", "a", "go");
  expect(existsSync(`${lab.cwd}/edited`)).toBe(true);
});

test("--repo in a checkout of another repo runs in the registered checkout", async () => {
  await using lab = await createLabWithAgents({ a: buildRecordScript });
  const registered = lab.cwd;
  lab.cwd = (await lab.createRepo("acme/other")).checkout;
  await lab.runGitmoot("agent", "ask", "a", "go", "--repo", "acme/app");
  expect([existsSync(`${lab.cwd}/edited`), existsSync(`${registered}/edited`)]).toEqual([false, true]);
});
