import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { buildCaseScript, buildResultScript } from "../support/lab.ts";
import { createTaskFixture } from "./support.ts";

const SKIPPED_SCRIPT = buildResultScript({ decision: "skipped", summary: "It is already done" });
const subscribeSkipper = (lab) => lab.subscribeAgent("builder", SKIPPED_SCRIPT, { capabilities: ["implement"] });

test("an implement that decides skipped succeeds, and leaves no open task, lock, worktree or branch", async () => {
  await using fixture = await createTaskFixture((lab) => `pwd >${lab.resolvePath("worktree")}; ${SKIPPED_SCRIPT}`);
  const { lab, repo } = fixture;
  repo.openPull();
  const refs = repo.bare.listRefs();
  for (const flags of [[], ["--pr", "1"]]) {
    expect(await fixture.runImplement(...flags)).toMatchObject({
      code: 0,
      state: "succeeded",
      task_state: "dismissed",
    });
    expect(existsSync(lab.readFile("worktree").trim())).toBe(false);
  }
  expect([await lab.runGitmoot("lock", "list"), repo.bare.listRefs()]).toEqual(["", refs]);
});

test("an implement that decides skipped leaves an approved task unchanged", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await fixture.addReviewer("critic", buildResultScript("fine"));
  await fixture.runImplement();
  const { updated_at, ...approvedTask } = await fixture.getLatestTask();
  expect(approvedTask.state).toBe("ready_to_merge");
  await subscribeSkipper(lab);
  expect((await fixture.runImplement("--pr", "1", "--ready")).code).toBe(0);
  expect(await fixture.getLatestTask()).toMatchObject(approvedTask);
  expect(repo.getPull(1).data.draft).toBe(true);
});

test("an implement that decides skipped leaves a blocked task blocked, with its work", async () => {
  const blockedScript = buildResultScript({ decision: "blocked", summary: "Write half of it" });
  await using fixture = await createTaskFixture(`echo half >half.txt; ${blockedScript}`);
  const { lab, repo } = fixture;
  const { task } = await fixture.runImplement();
  const { updated_at, ...blockedTask } = await fixture.getLatestTask();
  await subscribeSkipper(lab);
  expect((await fixture.runImplement("--task", task)).code).toBe(0);
  expect(await fixture.getLatestTask()).toMatchObject(blockedTask);
  expect((await lab.listJobs()).map(({ state }) => state)).toEqual(["blocked", "succeeded"]);
  await lab.runGitmoot("task", "push", task);
  expect(repo.bare.runGit("log", "-1", "--format=%s", repo.getPull(1).getHeadSha())).toContain("Write half of it");
});

test("a coordinator whose implementers all decide skipped leaves no open task", async () => {
  await using fixture = await createTaskFixture(SKIPPED_SCRIPT);
  const { lab } = fixture;
  const delegations = [{ id: "a", agent: "builder", action: "implement", prompt: "add it" }];
  const script = buildCaseScript("GITMOOT_JOB_ID", {
    "*/continuation": buildResultScript("Nothing was missing"),
    "*": buildResultScript({ summary: "split", delegations }),
  });
  await lab.subscribeAgent("lead", script, { capabilities: ["ask"] });
  await lab.startDaemon();
  const { job_id } = await lab.runGitmootJson("agent", "ask", "lead", "go", "--background");
  expect(await lab.waitForJob(job_id)).toBe("succeeded");
  expect((await fixture.getLatestTask()).state).toBe("dismissed");
});
