import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { findArtifact, getStepCommits } from "../../src/app/views/runs.ts";
import { openStore } from "../../src/db/store.ts";
import { collectGarbage } from "../../src/git/gc.ts";
import { commitAll, createRepoLab, runWorkflow, writeDefinition } from "./support.ts";

const createCommitStep = (file: string, rest = {}) => ({ run: `echo ${file} >${file}`, commits: true, ...rest });
const listTreeFiles = (lab, ref = "HEAD") => lab.runGit("ls-tree", "--name-only", ref).then((text) => text.split("\n"));
const getPrivateClonePath = (lab) => join(lab.home.dir, "clones", readdirSync(join(lab.home.dir, "clones"))[0], "git");

test("commits are passed to dependent steps, and then applied to the user's branch", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "build", {
    steps: {
      a: createCommitStep("a"),
      b: createCommitStep("b"),
      scratch: { run: "echo x >scratch" },
      idle: { run: ":", commits: true },
      between: { needs: "a", run: "test -e a && ! test -e b" },
      both: { needs: ["between", "b", "scratch", "idle"], run: "cat a b >PR-DESCRIPTION.md", commits: true },
    },
  });
  const { id, state, note, step } = await runWorkflow(lab, "--def", "build");
  expect([state, note]).toEqual(["completed", expect.stringContaining("main was fast-forwarded")]);
  expect(await listTreeFiles(lab)).toEqual(["PR-DESCRIPTION.md", "README.md", "a", "b"]);
  expect([await lab.runGit("status", "--porcelain"), await lab.runGit("branch", "--all")]).toEqual(["", "* main"]);
  expect([step.idle.commit, step.both.commit]).toEqual([null, await lab.runGit("rev-parse", "HEAD")]);
  expect(await lab.listEventKinds(step.a.job_id)).not.toContain("changes_saved");

  await lab.runCommandOrThrow(["rm", "-rf", join(getPrivateClonePath(lab), "worktrees")]);
  await collectGarbage({ dir: dirname(getPrivateClonePath(lab)), gitDir: getPrivateClonePath(lab) }, "now");
  const store = openStore(lab.home);
  const commitsView = await getStepCommits(store, id, "both");
  expect(commitsView).toMatchObject({ commits: [{ subject: "build: both" }], description: "a\nb\n", truncated: false });
  expect(commitsView.diff.match(/^\+\+\+ .*/gm)).toEqual(["+++ b/PR-DESCRIPTION.md"]);
  expect((await getStepCommits(store, id, "a")).description).toBeNull();
  expect(() => findArtifact(store, id, "a", "../a.json")).toThrow("no artifact");
  store.close();
});

test.each([
  ["main has moved", "git commit -q --allow-empty -m mine"],
  ["has uncommitted changes", "echo mine >>README.md"],
  ["no longer on main", "git checkout -q -b other"],
  ["git refused", "echo mine >a; mkdir -p .git/info; echo a >.git/info/exclude"],
])("the commits are stored on a separate branch when: %s", async (reason, concurrentCommand) => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "late", {
    steps: { a: createCommitStep("a"), user: { needs: "a", run: `cd "$GITMOOT_CHECKOUT"; ${concurrentCommand}` } },
  });
  const { id, state, note } = await runWorkflow(lab, "--def", "late");
  expect(state).toBe("completed");
  expect(note).toMatch(new RegExp(`branch gitmoot/${id}, because .*${reason}`));
  expect(await listTreeFiles(lab, `gitmoot/${id}`)).toEqual(["README.md", "a"]);
  expect(await listTreeFiles(lab)).toEqual(["README.md"]);
  expect(lab.readFile("work/app/a")).toBe(reason === "git refused" ? "mine\n" : "");
});

test("a failed run applies nothing, and its commits can be fetched or resumed", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "half", {
    steps: { a: createCommitStep("a"), b: { needs: "a", run: "cat a fix >b", commits: true } },
  });
  const first = await runWorkflow(lab, "--def", "half");
  expect([first.state, await listTreeFiles(lab)]).toEqual(["failed", ["README.md"]]);
  await lab.runGit("branch", "gitmoot");
  await lab.runCommandOrThrow(["sh", "-c", first.note.slice(first.note.indexOf("git fetch"))]);
  expect(await listTreeFiles(lab, `gitmoot-${first.id}-steps/a`)).toContain("a");
  const second = await runWorkflow(lab, "--resume", first.id);
  expect(second.states).toEqual({ a: "succeeded", b: "failed" });

  await lab.runGit("checkout", "--quiet", "--orphan", "elsewhere");
  await commitAll(lab, "Another history");
  expect((await lab.tryGitmoot("run", "--resume", second.id)).stderr).toContain("no longer contains");
  await lab.runGit("checkout", "--quiet", "main");
  lab.writeFile("work/app/fix", "fix\n");
  await commitAll(lab, "Fix");
  // Registering it gives the checkout another private clone.
  await lab.runGit("remote", "add", "origin", "https://github.invalid/acme/app.git");
  await lab.runGitmoot("repo", "add", "acme/app");
  const third = await runWorkflow(lab, "--resume", second.id);
  expect([third.state, third.step.a.commit]).toEqual(["completed", first.step.a.commit]);
  expect(lab.readFile("work/app/b")).toBe("a\nfix\n");
});

test("commits that conflict fail the run, naming the file", async () => {
  await using lab = await createRepoLab();
  const steps = { one: { run: "echo 1 >same", commits: true }, two: { run: "echo 2 >same", commits: true } };
  writeDefinition(lab, "apart", { steps });
  writeDefinition(lab, "joined", { steps: { ...steps, both: { needs: ["one", "two"], run: ":" } } });
  expect(await runWorkflow(lab, "--def", "apart")).toMatchObject({
    state: "failed",
    note: expect.stringContaining("conflict in same"),
  });
  expect((await runWorkflow(lab, "--def", "joined")).step.both).toMatchObject({
    state: "failed",
    why: expect.stringContaining("conflict in same"),
  });
  expect(await listTreeFiles(lab)).toEqual(["README.md"]);
});

test("the repo's commit hook can refuse a step's commit", async () => {
  await using lab = await createRepoLab();
  lab.writeFile("work/app/.git/hooks/pre-commit", "#!/bin/sh\necho lint failed; exit 1\n");
  writeDefinition(lab, "hooked", { steps: { a: createCommitStep("a") } });
  const { step } = await runWorkflow(lab, "--def", "hooked");
  expect(step.a.why).toContain("lint failed");
  expect(await lab.listEventKinds(step.a.job_id)).toContain("changes_saved");
});

test("code-review reads a branch's changes, and skips the review when there are none", async () => {
  await using lab = await createRepoLab();
  await lab.useGateway();
  lab.useStub();
  await lab.runGit("commit", "--quiet", "--allow-empty", "-m", "Nothing");
  expect((await runWorkflow(lab, "--def", "code-review")).states).toEqual({ probe: "succeeded", review: "skipped" });
  await lab.runGit("checkout", "--quiet", "-b", "topic");
  for (const name of ["x", "y"]) {
    lab.writeFile(`work/app/${name}`, "new\n");
    await commitAll(lab, name);
  }
  const result = { decision: "changes_requested", summary: "one bug", findings: ["x:1 is off by one"] };
  await lab.gateway.addRules({
    when: "Review the changes",
    steps: [{ say: JSON.stringify({ gitmoot_result: result }) }],
  });
  const report = await lab.runGitmoot("run", "--def", "code-review");
  expect(report).toContain("- x:1 is off by one");
  expect(lab.readFile(/^artifact: (.*)/m.exec(report)[1]).match(/^\+\+\+ .*/gm)).toEqual(["+++ b/x", "+++ b/y"]);
});

test("resuming after an amend does not restore the old commit", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "amend", { steps: { a: { run: ":" }, b: { needs: "a", run: "cp fix b", commits: true } } });
  const { id } = await runWorkflow(lab, "--def", "amend");
  lab.writeFile("work/app/fix", "fix\n");
  await lab.runGit("add", "fix");
  await lab.runGit("commit", "--quiet", "--amend", "-m", "Amended");
  expect((await runWorkflow(lab, "--resume", id)).state).toBe("completed");
  expect(await lab.runGit("log", "--format=%s")).toBe("amend: b\nAmended");
});

test.each([
  ["shallow clone", (lab) => ["clone", "--quiet", "--depth=1", `file://${lab.cwd}`, lab.resolvePath("other")]],
  ["linked worktree", (lab) => ["worktree", "add", "--quiet", "-b", "side", lab.resolvePath("other")]],
])("commits are applied to a %s", async (_, getGitArgs) => {
  await using lab = await createRepoLab();
  await lab.runGit("commit", "--quiet", "--allow-empty", "-m", "Second");
  await lab.runGit(...getGitArgs(lab));
  writeDefinition(lab, "two", { steps: { a: createCommitStep("a"), b: createCommitStep("b") } });
  expect((await runWorkflow(lab, "--def", "two", "--path", lab.resolvePath("other"))).note).toContain("fast-forwarded");
  expect([lab.readFile("other/a"), lab.readFile("other/b"), lab.readFile("work/app/a")]).toEqual(["a\n", "b\n", ""]);
});

test("a step commits although the checkout has a branch named runs", async () => {
  await using lab = await createRepoLab();
  await lab.runGit("branch", "runs");
  writeDefinition(lab, "build", { steps: { a: createCommitStep("a") } });
  expect((await runWorkflow(lab, "--def", "build")).state).toBe("completed");
  expect(await listTreeFiles(lab)).toEqual(["README.md", "a"]);
});
