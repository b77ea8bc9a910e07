import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { buildCaseScript, buildResultScript } from "../support/lab.ts";
import { createTaskFixture, IMPLEMENTED_SCRIPT } from "./support.ts";

const createDelegation = (id, overrides = {}) => ({
  id,
  agent: "builder",
  action: "implement",
  prompt: `build ${id}`,
  ...overrides,
});
const verifyDelegation = { id: "verify", agent: "checker", action: "ask", prompt: "check", deps: ["a", "b"] };
const WRITE_PART_SCRIPT = `echo x >"part-$(basename "$GITMOOT_JOB_ID")"; ${IMPLEMENTED_SCRIPT}`;

async function createDelegationFixture(script, delegations, { first = "", last = buildResultScript("all done") } = {}) {
  const fixture = await createTaskFixture(script);
  const { lab } = fixture;
  const lead = buildCaseScript("GITMOOT_JOB_ID", {
    "*/continuation": last,
    "*": `${first}${buildResultScript({ summary: "split", delegations })}`,
  });
  await lab.subscribeAgent("lead", lead, { capabilities: ["ask", "implement"] });
  await lab.subscribeAgent("checker", `ls >${lab.resolvePath("seen")}; ${buildResultScript("ok")}`, {
    capabilities: ["ask"],
  });
  await lab.startDaemon();
  return fixture;
}

test("parallel children get a branch each, a dependent sees them merged, and one PR contains every part", async () => {
  await using fixture = await createDelegationFixture(WRITE_PART_SCRIPT, [
    createDelegation("a"),
    createDelegation("b"),
    createDelegation("c", { deps: ["a"] }),
    verifyDelegation,
  ]);
  const { lab, repo } = fixture;
  await lab.runGit("commit", "-q", "--allow-empty", "-m", "private");
  await lab.runGitmoot("orchestrate", "lead", "build it");
  const task = await fixture.waitForTaskState("pr_open");
  expect(lab.readFile("seen")).toBe("README.md\npart-a\npart-b\n");
  expect(repo.listPulls()).toHaveLength(1);
  expect(fixture.listFiles(repo.getPull(1).getHeadSha())).toEqual(["README.md", "part-a", "part-b", "part-c"]);
  expect(repo.getPull(1).data.body).toContain("all done");
  expect(repo.bare.runGit("log", "--all", "--format=%s")).not.toContain("private");
  const branches = (await lab.listJobs()).filter(({ agent }) => agent === "builder").map(({ branch }) => branch);
  expect(new Set(branches).size).toBe(3);
  expect(readdirSync(dirname(task.worktree_path)).filter((name) => name.startsWith("part-"))).toEqual([]);
});

test("a conflict blocks the dependent, and an agent can resolve it", async () => {
  await using fixture = await createDelegationFixture(`echo "$GITMOOT_JOB_ID" >same.txt; ${WRITE_PART_SCRIPT}`, [
    createDelegation("a"),
    createDelegation("b"),
    verifyDelegation,
  ]);
  const { lab, repo } = fixture;
  await lab.runGitmoot("orchestrate", "lead", "build it");
  const task = await fixture.waitForTaskState("blocked");
  expect(task.why).toMatch(/conflict in same\.txt.*--task/);
  expect((await lab.listJobs()).find(({ agent }) => agent === "checker")).toMatchObject({ state: "blocked" });
  expect([repo.listPulls(), lab.readFile("seen")]).toEqual([[], ""]);
  await lab.subscribeAgent("lead", `echo both >same.txt; ${IMPLEMENTED_SCRIPT}`);
  await lab.runGitmoot("agent", "implement", "lead", "resolve the conflict", "--task", task.id);
  expect(fixture.listFiles(repo.getPull(1).getHeadSha())).toEqual(["README.md", "part-a", "part-b", "same.txt"]);
});

test("an implementer's children build on its work, and the PR is pushed once, at the end", async () => {
  const script = `test -e first || exit 1; ${WRITE_PART_SCRIPT}`;
  await using fixture = await createDelegationFixture(script, [createDelegation("a"), createDelegation("b")], {
    first: "echo x >first; ",
    last: `cat part-a part-b >last; ${IMPLEMENTED_SCRIPT}`,
  });
  const pr = fixture.repo.openPull({ files: { "theirs.txt": "x" } });
  const { task } = await fixture.lab.runGitmootJson("agent", "implement", "lead", "build it", "--pr", "1");
  expect(fixture.listFiles(pr.getHeadSha())).toEqual(["README.md", "first", "last", "part-a", "part-b", "theirs.txt"]);
  expect((await fixture.lab.runGitmoot("task", "events", task)).match(/pushed/g)).toHaveLength(1);
});

test("a failed child's work is excluded, and a coordinator that requests changes pushes nothing", async () => {
  const script = buildCaseScript("GITMOOT_JOB_ID", { "*/b": "echo x >broken; exit 1", "*": WRITE_PART_SCRIPT });
  const last = buildResultScript({ decision: "changes_requested", summary: "incomplete" });
  await using fixture = await createDelegationFixture(
    script,
    [createDelegation("a"), createDelegation("b", { failure_policy: "continue" })],
    { last },
  );
  const pr = fixture.repo.openPull({ files: { "theirs.txt": "x" } });
  const before = pr.getHeadSha();
  pr.addComment("/gitmoot lead ask build it");
  const task = await fixture.waitForTaskState("blocked");
  expect(pr.getHeadSha()).toBe(before);
  await fixture.lab.runGitmoot("task", "retry", task.id);
  expect(fixture.listFiles(pr.getHeadSha())).toEqual(["README.md", "part-a", "theirs.txt"]);
});
