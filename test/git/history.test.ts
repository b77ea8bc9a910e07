// The branches and the history that a job compares its work with.
import { expect, test } from "bun:test";
import { createLabWithAgents, enqueueAsk, showJob } from "../support/jobs.ts";
import { buildResultScript, buildSavePromptScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT } from "../tasks/support.ts";

const buildReportScript = (lab) =>
  `{ git rev-parse main origin/main; git diff --name-only main...HEAD; } >${lab.resolvePath("report")} 2>&1`;
const readReport = (lab) => lab.readFile("report").trim().split("\n");

/** Replaces the checkout with a `--depth 1` clone, before the private clone is created from it. */
async function makeCheckoutShallow(lab, repo) {
  await lab.runCommandOrThrow(["rm", "-rf", repo.checkout]);
  const cloneArgs = ["clone", "-q", "--depth=1", `file://${repo.bare.dir}`, repo.checkout];
  await lab.runCommandOrThrow(["git", ...cloneArgs], { cwd: lab.dir });
  await lab.runGit("remote", "set-url", "origin", repo.url);
}

async function createReviewFixture() {
  const fixture = await createTaskFixture();
  const { lab } = fixture;
  const savePrompt = buildSavePromptScript(lab.resolvePath("prompt"));
  await fixture.addReviewer("critic", `${savePrompt}; ${buildReportScript(lab)}; ${buildResultScript("fine")}`);
  return Object.assign(fixture, {
    runReview: (pull) => lab.tryGitmoot("agent", "review", "critic", "go", "--pr", String(pull.number)),
    readDiff: () => lab.readFile(/^Diff: (.+)$/m.exec(lab.readFile("prompt"))[1]),
  });
}

test("main and origin/main are current whenever a job starts in a task's worktree", async () => {
  await using fixture = await createTaskFixture((lab) => `${buildReportScript(lab)}; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  repo.commit({ "theirs-1.txt": "x" });
  const { task } = await fixture.runImplement();
  expect(readReport(lab)).toEqual([repo.bare.resolve("main"), repo.bare.resolve("main")]);
  repo.commit({ "theirs-2.txt": "x" });
  expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0 });
  expect(readReport(lab)).toEqual([repo.bare.resolve("main"), repo.bare.resolve("main"), "feature.txt"]);
});

test("a background ask has the checkout's current branches and tags", async () => {
  await using lab = await createLabWithAgents({});
  const script = `${buildReportScript(lab)}; git describe --tags main >>${lab.resolvePath("report")}`;
  await lab.subscribeAgent("a", `${script}; ${buildResultScript("ok")}`);
  await lab.startDaemon();
  await lab.runGit("checkout", "-qb", "feature");
  const remoteSha = await lab.runGit("rev-parse", "origin/main");
  for (const tag of ["v1", "v2"]) {
    const sha = await lab.runGit("commit-tree", "-p", "main", "-m", tag, "main^{tree}");
    await lab.runGit("branch", "-f", "main", sha);
    await lab.runGit("tag", "-am", tag, tag, sha);
    await lab.waitForJob(await enqueueAsk(lab, "a"));
    expect(readReport(lab)).toEqual([sha, remoteSha, tag]);
  }
});

test("a review from a shallow checkout gets the diff of a PR that branched earlier", async () => {
  await using fixture = await createReviewFixture();
  const { lab, repo } = fixture;
  const pull = repo.openPull({ files: { "mine.txt": "mine\n" } });
  for (const name of ["a", "b", "c"]) repo.commit({ [name]: name });
  await makeCheckoutShallow(lab, repo);
  expect(await fixture.runReview(pull)).toMatchObject({ code: 0 });
  expect(fixture.readDiff().match(/^\+\+\+ .*/gm)).toEqual(["+++ b/mine.txt"]);
  expect(readReport(lab).slice(2)).toEqual(["mine.txt"]);
});

test("a task from a shallow checkout can compare a branch that started earlier with main", async () => {
  await using fixture = await createTaskFixture((lab) => `${buildReportScript(lab)}; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  const { branch } = repo.openPull({ files: { "mine.txt": "mine\n" } }).data;
  for (const name of ["a", "b", "c"]) repo.commit({ [name]: name });
  await makeCheckoutShallow(lab, repo);
  expect(await fixture.runImplement("--branch", branch)).toMatchObject({ code: 0 });
  expect(readReport(lab).slice(2)).toEqual(["mine.txt"]);
});

test("a review fails, and its agent never starts, if the diff cannot be computed", async () => {
  await using fixture = await createReviewFixture();
  const { lab, repo } = fixture;
  const pull = repo.openPull();
  repo.bare.commit("refs/heads/unrelated", undefined, { "other.txt": "x" }, "Start again");
  repo.bare.runGit("update-ref", `refs/heads/${pull.data.branch}`, "unrelated");
  expect(await fixture.runReview(pull)).toMatchObject({ code: 1 });
  const { job } = await showJob(lab, (await lab.listJobs())[0].id);
  expect(job).toMatchObject({
    state: "failed",
    reason: expect.stringMatching(/cannot compute the diff.*no merge base/),
  });
  expect(lab.readFile("prompt")).toBe("");
});

test("an empty diff is reviewed, and the prompt says that it is empty", async () => {
  await using fixture = await createReviewFixture();
  const pull = fixture.repo.openPull({ files: { "README.md": "# app\n" } });
  expect(await fixture.runReview(pull)).toMatchObject({ code: 0 });
  expect(fixture.lab.readFile("prompt")).toContain("The diff is empty");
});
