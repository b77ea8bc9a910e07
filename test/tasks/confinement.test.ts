import { expect, test } from "bun:test";
import { join } from "node:path";
import { buildResultScript } from "../support/lab.ts";
import { createConfinedFixture, IMPLEMENTED_SCRIPT } from "./support.ts";

test("a hook that the agent wrote is confined as the agent was, also on task retry", async () => {
  const hook = "cp PROBE .husky/pre-commit; echo 'echo ran >ran' >>.husky/pre-commit";
  await using fixture = await createConfinedFixture(`mkdir .husky; ${hook}; ${buildResultScript("not sure")}`);
  await fixture.lab.runGit("config", "core.hooksPath", ".husky");
  await fixture.lab.runGitmoot("task", "retry", (await fixture.runImplement()).task);
  expect(fixture.hasEscapedSandbox()).toBe(false);
  expect(fixture.listFiles(fixture.repo.getPull(1).getHeadSha())).toContain("ran");
});

test("a confined hook can stash, format, stage and edit the message, but not change the clone", async () => {
  await using fixture = await createConfinedFixture(`echo rough >f; ${IMPLEMENTED_SCRIPT}`);
  const { lab, repo } = fixture;
  const hookCommands = "git stash store $(git stash create); echo neat >f; git add f; git config planted.by hook";
  lab.writeFile(
    join(repo.checkout, ".git/hooks/pre-commit"),
    `#!/bin/sh -e\nunset GIT_DIR GIT_WORK_TREE\n${hookCommands}\n`,
  );
  lab.writeFile(join(repo.checkout, ".git/hooks/commit-msg"), `#!/bin/sh\nprintf '\\nChange-Id: 1\\n' >>"$1"\n`);
  expect(await fixture.runImplement()).toMatchObject({ code: 0 });
  const head = repo.getPull(1).getHeadSha();
  expect(repo.bare.readFile(head, "f").trim()).toBe("neat");
  expect(repo.bare.runGit("log", "-1", "--format=%B", head).trim()).toBe("Add the feature\n\nChange-Id: 1");
  const worktreePath = (await fixture.getLatestTask()).worktree_path;
  expect(await lab.runGit("-C", worktreePath, "config", "--list")).not.toContain("planted");
  expect(await lab.runGit("-C", worktreePath, "rev-parse", "HEAD")).toBe(head);
});

test("a filter that runs the repo's own script is confined", async () => {
  const files = { ".gitattributes": "*.nb filter=strip\n", "strip.sh": "cat\n" };
  await using fixture = await createConfinedFixture(
    `cp PROBE strip.sh; echo 'echo "clean $1"' >>strip.sh; echo x >'a b.nb'; ${IMPLEMENTED_SCRIPT}`,
    files,
  );
  await fixture.lab.runGit("config", "filter.strip.clean", "sh strip.sh %f");
  expect(await fixture.runImplement()).toMatchObject({ code: 0 });
  expect(fixture.hasEscapedSandbox()).toBe(false);
  expect(fixture.repo.bare.readFile(fixture.repo.getPull(1).getHeadSha(), "a b.nb").trim()).toBe("clean a b.nb");
});

test.each(["implement", "ask"])(
  "the config of a repository that %s created at a submodule's path is never executed",
  async (action) => {
    const createRepositoryScript = `git config -f .gitmodules submodule.lib.ignore none; cd lib; git init -q; echo x >f; git add f; git commit -qm f
    echo '* filter=own' >.git/info/attributes; git config filter.own.clean PROBE; echo y >f; cd ..`;
    await using fixture = await createConfinedFixture(`${createRepositoryScript}; ${IMPLEMENTED_SCRIPT}`, {
      ".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\n',
    });
    const { lab } = fixture;
    await lab.runGit("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},lib`);
    await lab.runGit("commit", "-qm", "Add lib");
    await lab.runGit("push", "-q");
    await lab.runGitmoot("agent", "subscribe", "builder", "--policy", "workspace-write");
    fixture.repo.openPull();
    const { stdout } = await lab.tryGitmoot("agent", action, "builder", "go", "--pr", "1");
    if (action === "implement") {
      expect(stdout).toContain("lib/ is a nested git repository");
      await lab.runGitmoot("task", "dismiss", (await fixture.getLatestTask()).id);
    } else {
      expect(await lab.listEventKinds((await lab.listJobs())[0].id)).toContain("changes_saved");
    }
    expect(fixture.hasEscapedSandbox()).toBe(false);
  },
);

test("without a sandbox, a confined agent's hooks do not run, and the task says what to install", async () => {
  await using fixture = await createConfinedFixture(`echo x >f; ${buildResultScript("not sure")}`);
  const { lab, repo } = fixture;
  const { task } = await fixture.runImplement();
  lab.writeFile(join(repo.checkout, ".git/hooks/pre-commit"), lab.readFile(join(lab.env.HOME, "probe")));
  lab.writeFile(lab.resolvePath("broken/bwrap"), "#!/bin/sh\nexit 1\n");
  lab.env.PATH = `${lab.resolvePath("broken")}:${lab.env.PATH}`;
  expect((await lab.tryGitmoot("task", "retry", task)).stdout).toContain("allow bubblewrap");
  expect(fixture.hasEscapedSandbox()).toBe(false);
});
