import { expect, test } from "bun:test";
import { existsSync, lstatSync, symlinkSync } from "node:fs";
import { openClone } from "../../src/git/clone.ts";
import { addForkWorktree } from "../../src/git/fork.ts";
import { locateWorktree } from "../../src/git/worktree.ts";
import { AGENT_CONFIG_PATHS } from "../../src/runtimes/config-paths.ts";
import { createLabWithAgents } from "../support/jobs.ts";

test("a fork's worktree has the base's agent configuration, and no symlinks", async () => {
  await using lab = await createLabWithAgents(
    {},
    { files: { "CLAUDE.md": "base", ".codex/config.toml": "base", "a.txt": "base" } },
  );
  const base = await lab.runGit("rev-parse", "HEAD");
  await lab.runGit("rm", "-rq", ".codex");
  const forkConfigPaths = [".claude/settings.json", "pkg/*/.Claude/settings.json", "deep/AGENTS.md"];
  for (const file of [...forkConfigPaths, "CLAUDE.md", "a.txt"]) lab.writeFile(`${lab.cwd}/${file}`, "fork");
  symlinkSync("pkg", `${lab.cwd}/.codex`);
  symlinkSync(lab.userHome, `${lab.cwd}/link`);
  await lab.runGit("add", "-A");
  await lab.runGit("commit", "-qm", "fork");
  const clone = await openClone(lab.home, { name: "acme/app", path: lab.cwd });
  const worktree = locateWorktree(clone, "fork-1");
  await addForkWorktree(worktree, await lab.runGit("rev-parse", "HEAD"), base, AGENT_CONFIG_PATHS);
  const getWorktreePath = (file) => `${worktree.path}/${file}`;
  expect(["CLAUDE.md", ".codex/config.toml", "a.txt"].map((file) => lab.readFile(getWorktreePath(file)))).toEqual([
    "base",
    "base",
    "fork",
  ]);
  expect(forkConfigPaths.filter((file) => existsSync(getWorktreePath(file)))).toEqual([]);
  expect(lstatSync(getWorktreePath("link")).isSymbolicLink()).toBe(false);
});
