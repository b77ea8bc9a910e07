// A filter from the user's global git config, or from `setup`, runs in a worktree and may load code from it, as `python -m` does.
import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildResultScript } from "../support/lab.ts";
import { createConfinedFixture, createTaskFixture, IMPLEMENTED_SCRIPT } from "../tasks/support.ts";

const ATTRIBUTES = { ".gitattributes": "*.txt filter=strip\n" };

async function configureFilter(lab, command) {
  for (const name of ["clean", "smudge"]) await lab.runGit("config", "--global", `filter.strip.${name}`, command);
}

test("a filter that `setup` installs does not get the GitHub token", async () => {
  await using fixture = await createTaskFixture(undefined, { files: ATTRIBUTES });
  const { lab, repo } = fixture;
  const setup = `git config filter.strip.smudge 'env >>${lab.resolvePath("filter-env")}; cat'`;
  lab.updateConfig({ repos: { [repo.name]: { setup } } });
  const { task } = await fixture.runImplement();
  repo.getPull(1).push({ "a.txt": "a\n" });
  expect((await fixture.runImplement("--task", task)).code).toBe(0);
  expect(lab.readFile("filter-env")).toContain("PATH=");
  expect(lab.readFile("filter-env").includes(lab.env.GH_TOKEN)).toBe(false);
});

test("a filter that `setup` installs is confined in the commit of a confined agent's files", async () => {
  await using fixture = await createConfinedFixture(
    `echo PROBE >strip.sh; echo b >a.txt; ${IMPLEMENTED_SCRIPT}`,
    ATTRIBUTES,
  );
  const { lab, repo } = fixture;
  lab.updateConfig({ repos: { [repo.name]: { setup: "git config filter.strip.clean 'sh ./strip.sh; tr b c'" } } });
  expect((await fixture.runImplement()).code).toBe(0);
  expect(repo.bare.readFile(repo.getPull(1).getHeadSha(), "a.txt").trim()).toBe("c");
  expect(fixture.hasEscapedSandbox()).toBe(false);
});

test("a filter does not run on a fork's files", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await fixture.addReviewer(
    "reviewer",
    `grep -q fork z.txt && ${buildResultScript({ decision: "approved", summary: "ok" })}`,
  );
  const markerPath = lab.resolvePath("fork-code-ran");
  repo.openPull({
    fork: "stranger",
    files: { ".gitattributes": "* filter=strip\n", "z.txt": "fork\n", "strip.sh": `touch ${markerPath}\n` },
  });
  await configureFilter(lab, "sh ./strip.sh; cat");
  await lab.runGit("config", "--global", "filter.strip.required", "true");
  await lab.runGitmoot("agent", "review", "reviewer", "look", "--pr", "1");
  expect(existsSync(markerPath)).toBe(false);
});

test("a filter does not run a confined agent's code outside the sandbox", async () => {
  await using fixture = await createConfinedFixture(`echo PROBE >strip.sh; echo b >a.txt; ${IMPLEMENTED_SCRIPT}`, {
    ...ATTRIBUTES,
    "a.txt": "a\n",
  });
  const { lab } = fixture;
  await configureFilter(lab, "sh ./strip.sh 2>/dev/null; tr b c");
  const { code, task } = await fixture.runImplement();
  expect([code, fixture.repo.bare.readFile(fixture.repo.getPull(1).getHeadSha(), "a.txt").trim()]).toEqual([0, "c"]);
  await lab.runCommandOrThrow(["touch", join((await fixture.getLatestTask()).worktree_path, "a.txt")]);
  await lab.runGitmoot("task", "dismiss", task);
  expect(fixture.hasEscapedSandbox()).toBe(false);
});
