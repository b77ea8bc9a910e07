// A commit that a person has removed, in the task's worktree or on the remote, is not pushed.
import { expect, test } from "bun:test";
import { join } from "node:path";
import { buildResultScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "./support.ts";

test("a delegated commit that the pre-push hook rejected can be amended", async () => {
  await using fixture = await createTaskFixture(`echo hunter2 >key.txt; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  const hook = "#!/bin/sh\nif git log -p | grep -q hunter2; then echo secret found; exit 1; fi\n";
  lab.writeFile(join(repo.checkout, ".git/hooks/pre-push"), hook);
  const delegations = [{ id: "a", agent: "builder", action: "implement", prompt: "go" }];
  await lab.subscribeAgent(
    "lead",
    `case $GITMOOT_JOB_ID in */continuation) ${IMPLEMENTED_SCRIPT};;
    *) ${buildResultScript({ decision: "implemented", summary: "split", delegations })};; esac`,
  );
  await lab.tryGitmoot("agent", "implement", "lead", "go");
  const { id, worktree_path } = await fixture.getLatestTask();
  expect((await lab.tryGitmoot("task", "list", "--json")).stdout).toContain("secret found");
  await lab.runCommandOrThrow(["sh", "-c", "echo clean >key.txt; git commit -qa --amend --no-edit"], {
    cwd: worktree_path,
  });
  await lab.runGitmoot("task", "retry", id);
  expect(repo.bare.readFile(repo.getPull(1).getHeadSha(), "key.txt").trim()).toBe("clean");
  expect(repo.bare.runGit("log", "--all", "-p")).not.toContain("hunter2");
});

test("a commit that is removed from the remote's branch while the agent works is not restored", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  await lab.runGitmoot("agent", "remove", "builder");
  await lab.subscribeAgent("builder", `${latch.wait}; ${EDIT_SCRIPT}`);
  const pr = repo.openPull();
  const cleanSha = pr.getHeadSha();
  pr.push({ "leak.txt": "hunter2" });
  const implementation = fixture.runImplement("--pr", "1");
  await lab.waitUntil("the agent to start", latch.countArrivals);
  repo.bare.runGit("update-ref", `refs/heads/${pr.data.branch}`, cleanSha);
  latch.open();
  const { code, stderr, task } = await implementation;
  expect(pr.getHeadSha()).toBe(cleanSha);
  expect([code, stderr]).toEqual([1, expect.stringContaining("was rewritten on the remote")]);

  const retry = await lab.tryGitmoot("task", "retry", task);
  const [rebaseCommand] = /git rebase --autostash --onto \w+ \w+/.exec(retry.stdout + retry.stderr);
  await lab.runCommandOrThrow(rebaseCommand.split(" "), { cwd: (await fixture.getLatestTask()).worktree_path });
  await lab.runGitmoot("task", "retry", task);
  expect(repo.bare.resolve(`${pr.getHeadSha()}~1`)).toBe(cleanSha);
  expect(fixture.listFiles(pr.getHeadSha())).toContain("feature.txt");
});
