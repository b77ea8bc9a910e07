import { expect, test } from "bun:test";
import { buildResultScript } from "../support/lab.ts";
import { createTaskFixture } from "../tasks/support.ts";

async function createTransferFixture() {
  const fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await lab.subscribeAgent("helper", buildResultScript("the answer"), { capabilities: ["ask"] });
  return {
    ...fixture,
    async transferRepo(name = "neworg/app") {
      repo.rename(name);
      await lab.runGit("remote", "set-url", "origin", repo.url);
    },
    async askByComment(pr) {
      pr.addComment("/gitmoot helper ask x");
      await fixture.waitForReply(pr, "the answer");
    },
    listRepos: () => lab.runGitmootJson("repo", "list"),
  };
}

test.each(["neworg/app", "acme/renamed"])("a repo that moves to %s keeps its name, agents and tasks", async (name) => {
  await using fixture = await createTransferFixture();
  const { lab, repo } = fixture;
  const { task } = await fixture.runImplement();
  await fixture.transferRepo(name);

  expect(await lab.runGitmoot("agent", "ask", "helper", "x")).toContain("the answer");
  expect(await fixture.runImplement("--task", task, "--repo", name)).toMatchObject({ code: 0, pull_request: 1 });
  expect(await fixture.runImplement("--repo", "acme/app")).toMatchObject({ code: 0, pull_request: 2 });
  expect(repo.listPulls()).toHaveLength(2);
  await lab.runGitmoot("repo", "add");
  expect(await fixture.listRepos()).toMatchObject([{ repo: "acme/app", remote: `github.com/${name}` }]);
  expect(await lab.runGitmootJson("job", "list", "--repo", name)).toHaveLength(4);
});

test("a new clone of a transferred repo is registered under the existing name", async () => {
  await using fixture = await createTransferFixture();
  const { lab, repo } = fixture;
  repo.rename("neworg/app");
  const path = lab.resolvePath("work/new-clone");
  await lab.runGit("clone", "--quiet", repo.url, path);
  await lab.runGitmoot("repo", "add", "neworg/app", "--path", path);
  expect(await fixture.listRepos()).toMatchObject([{ repo: "acme/app", path }]);
});

test("a running daemon follows a transfer", async () => {
  await using fixture = await createTransferFixture();
  await fixture.lab.startDaemon();
  await fixture.transferRepo();
  await fixture.askByComment(fixture.repo.openPull());
  expect(await fixture.listRepos()).toMatchObject([{ repo: "acme/app", remote: "github.com/neworg/app" }]);
});

test("a repo is followed by its id when another repo has taken its former name", async () => {
  await using fixture = await createTransferFixture();
  const { lab, repo } = fixture;
  await lab.startDaemon();
  await fixture.askByComment(repo.openPull());
  await lab.runGitmoot("daemon", "stop");
  await fixture.transferRepo();
  // The fake stores a repo's objects under its first name, so this one is created elsewhere and then named.
  const successor = lab.github.createRepo("acme/successor");
  successor.commit({ "README.md": "unrelated\n" });
  successor.data.name = "acme/app";
  const unrelatedPr = successor.openPull();
  unrelatedPr.addComment("/gitmoot helper ask x");

  await lab.startDaemon();
  await fixture.askByComment(repo.openPull());
  expect(unrelatedPr.listReplies()).toEqual([]);
  expect(await lab.listJobs()).toHaveLength(2);
});
