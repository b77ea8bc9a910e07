// What is pushed follows the rules of the user's own git: what it ignores, which hooks it runs, and how it signs.
import { expect, test } from "bun:test";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { sanitizeCommitMessage } from "../../src/git/commit-message.ts";
import { findHostProgram } from "../../src/lab/environment.ts";
import { buildResultScript } from "../support/lab.ts";
import { createRepoLab, runWorkflow, writeDefinition } from "../workflows/support.ts";
import { createConfinedFixture, createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "./support.ts";

const readPushedHistory = ({ repo }) => repo.bare.runGit("log", "--all", "-p");
const listPushedSubjects = ({ repo }) =>
  repo.bare
    .runGit("log", "--format=%s", `main..${repo.getPull(1).getHeadSha()}`)
    .trim()
    .split("\n");
const writeHook = ({ lab, repo }, name, script) =>
  lab.writeFile(join(repo.checkout, ".git/hooks", name), `#!/bin/sh\n${script}\n`);
const buildCommitScript = (file, message = `Add ${file}`) =>
  `echo ${file} >${file}; git add ${file}; git commit -qm "${message}"`;

/** Like GitHub's push protection, refuses a push if any of its new commits has the secret. */
const PUSH_PROTECTION_HOOK = `#!/bin/sh
read old new ref
if git log -p $new --not --all | grep -q hunter2; then echo "push declined: it contains a secret"; exit 1; fi
`;

test.each([
  ["amended", "echo clean >key.txt; git commit -qa --amend --no-edit", ["feature.txt", "key.txt"]],
  ["edited", "echo clean >key.txt", ["feature.txt", "key.txt"]],
  ["deleted", "rm key.txt", ["feature.txt"]],
  ["deleted by a new commit", "git rm -q key.txt; git commit -qm Remove", ["feature.txt"]],
])("after a refused push, a secret that is %s by hand is in no pushed commit", async (_, repairScript, files) => {
  await using fixture = await createTaskFixture(`echo hunter2 >key.txt; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  lab.writeFile(join(repo.bare.dir, "hooks/pre-receive"), PUSH_PROTECTION_HOOK);
  const pr = repo.openPull();
  const publishedSha = pr.getHeadSha();
  const { task, code, stderr } = await fixture.runImplement("--pr", "1");
  expect([code, stderr]).toEqual([1, expect.stringContaining("it contains a secret")]);
  await lab.runCommandOrThrow(["sh", "-c", repairScript], { cwd: (await fixture.getLatestTask()).worktree_path });
  await lab.runGitmoot("task", "retry", task);
  expect(repo.bare.resolve(`${pr.getHeadSha()}~1`)).toBe(publishedSha);
  expect(repo.bare.runGit("diff", "--name-only", publishedSha, pr.getHeadSha()).trim().split("\n")).toEqual(files);
  expect(readPushedHistory(fixture)).not.toContain("hunter2");
});

test("a file that the agent commits and then deletes is not pushed, and its merge of the base stays a merge", async () => {
  await using fixture = await createTaskFixture(
    `${buildCommitScript("hunter2")}; git pull -q --no-rebase --no-edit origin main; rm hunter2; ${EDIT_SCRIPT}`,
  );
  const pr = fixture.repo.openPull();
  const parents = [pr.getHeadSha(), fixture.repo.commit({ "newer.txt": "x" })];
  await fixture.lab.runGit("fetch", "-q");
  expect(await fixture.runImplement("--pr", "1")).toMatchObject({ code: 0 });
  expect(readPushedHistory(fixture)).not.toContain("hunter2");
  expect(fixture.repo.bare.runGit("log", "-1", "--format=%P", pr.getHeadSha()).trim().split(" ")).toEqual(parents);
});

test("a file that one part adds and a later part deletes is not pushed", async () => {
  await using fixture = await createTaskFixture(
    `if [ -e hunter2 ]; then rm hunter2; else echo x >hunter2; fi; ${EDIT_SCRIPT}`,
  );
  const part = { agent: "builder", action: "implement", prompt: "go" };
  const delegations = [
    { ...part, id: "a" },
    { ...part, id: "b", deps: ["a"] },
  ];
  await fixture.lab.subscribeAgent(
    "lead",
    `case $GITMOOT_JOB_ID in */continuation) ${IMPLEMENTED_SCRIPT};;
    *) ${buildResultScript({ decision: "implemented", summary: "split", delegations })};; esac`,
  );
  await fixture.lab.runGitmoot("agent", "implement", "lead", "go");
  expect(
    fixture.repo.bare.readFile(fixture.repo.getPull(1).getHeadSha(), "feature.txt").trim().split("\n"),
  ).toHaveLength(2);
  expect(readPushedHistory(fixture)).not.toContain("hunter2");
});

const IGNORE_SOURCES = {
  "info/exclude": (lab) => lab.writeFile(join(lab.cwd, ".git/info/exclude"), ".env.local\n"),
  "its own core.excludesFile": (lab) => lab.runGit("config", "core.excludesFile", lab.writeFile("rules", "*.local\n")),
  "an uncommitted .gitignore": (lab) => lab.writeFile(join(lab.cwd, ".gitignore"), ".env.local\n"),
};

test.each([
  ["info/exclude", ""],
  ["info/exclude", "git add -Af; git commit -qm Mine;"],
  ["its own core.excludesFile", ""],
  ["an uncommitted .gitignore", ""],
])("a file that the checkout ignores in %s is not pushed %s", async (source, agentCommand) => {
  await using fixture = await createTaskFixture(`echo hunter2 >.env.local; ${agentCommand} ${EDIT_SCRIPT}`);
  await IGNORE_SOURCES[source](fixture.lab);
  const { code, task } = await fixture.runImplement();
  expect([code, fixture.listFiles(fixture.repo.getPull(1).getHeadSha())]).toEqual([0, ["README.md", "feature.txt"]]);
  expect(readPushedHistory(fixture)).not.toContain("hunter2");
  await fixture.lab.runGitmoot("task", "dismiss", task);
  expect((await fixture.getLatestTask()).worktree_path).toBe("");
});

test("a workflow step commits nothing that the checkout ignores, and its own commits pass the hooks", async () => {
  await using lab = await createRepoLab();
  IGNORE_SOURCES["info/exclude"](lab);
  lab.writeFile("work/app/.git/hooks/commit-msg", `#!/bin/sh\nprintf '\\nChecked: yes\\n' >>"$1"\n`);
  const run = `${buildCommitScript("a", "Closes #2")}; echo hunter2 >.env.local; echo b >b`;
  writeDefinition(lab, "build", { steps: { a: { run, commits: true } } });
  expect((await runWorkflow(lab, "--def", "build")).state).toBe("completed");
  expect((await lab.runGit("ls-tree", "--name-only", "HEAD")).split("\n")).toEqual(["README.md", "a", "b"]);
  expect((await lab.runGit("log", "-1", "--format=%B", "HEAD~1")).trim()).toBe("Closes #2\n\nChecked: yes");
});

const LINT_SCRIPT = "if git diff --cached | grep -q rough; then echo lint failed; exit 1; fi\n";
/** The checkout's untracked files, and the committed hook, in the layouts of two versions of Husky. */
const HUSKY_LAYOUTS = {
  9: {
    hooksPath: ".husky/_",
    generatedFiles: { "_/pre-commit": '#!/bin/sh\nsh -e "$(dirname "$0")/../$(basename "$0")"\n' },
    hook: LINT_SCRIPT,
  },
  8: {
    hooksPath: ".husky",
    generatedFiles: { "_/husky.sh": LINT_SCRIPT },
    hook: '#!/bin/sh\n. "$(dirname "$0")/_/husky.sh"\n',
  },
};

test.each(["9", "8"])("the hooks of Husky %s run, although part of them is generated and ignored", async (version) => {
  const { hooksPath, generatedFiles, hook } = HUSKY_LAYOUTS[version];
  await using fixture = await createConfinedFixture(`echo rough >f; ${IMPLEMENTED_SCRIPT}`);
  const { lab, repo } = fixture;
  for (const [path, text] of Object.entries({ ...generatedFiles, "_/.gitignore": "*\n", "pre-commit": hook }))
    lab.writeFile(join(repo.checkout, ".husky", path), text);
  await lab.runCommandOrThrow(["sh", "-c", "git add -A && git commit -qm Husky && git push -q"]);
  await lab.runGit("config", "core.hooksPath", hooksPath);
  const { code, reason, task } = await fixture.runImplement();
  expect([code, reason]).toEqual([1, expect.stringContaining("lint failed")]);
  lab.writeFile(join((await fixture.getLatestTask()).worktree_path, "f"), "neat\n");
  await lab.runGitmoot("task", "retry", task);
  expect(fixture.listFiles(repo.getPull(1).getHeadSha())).toEqual([".husky/pre-commit", "f"]);
});

test("the pre-push hook gets git's arguments and no token, is confined, and can refuse the push", async () => {
  await using fixture = await createConfinedFixture(`echo "$GITMOOT_JOB_ID" >>f; ${IMPLEMENTED_SCRIPT}`);
  const { lab, repo } = fixture;
  const probe = join(lab.env.HOME, "probe");
  const refusal = `${probe}; echo "refused [$GH_TOKEN] $1 $2 $(cat) $(git branch --show-current)"; exit 1`;
  writeHook(fixture, "pre-push", refusal);
  const { code, reason, task, branch } = await fixture.runImplement();
  const ref = `refs/heads/${branch}`;
  expect([code, repo.bare.listRefs().has(ref), fixture.hasEscapedSandbox()]).toEqual([1, false, false]);
  expect(reason).toMatch(
    new RegExp(`pre-push hook failed: refused \\[] origin \\S+ ${ref} \\w{40} ${ref} 0{40} ${branch}`),
  );
  writeHook(fixture, "pre-push", "rm -f seen");
  rmSync(join((await fixture.getLatestTask()).worktree_path, "seen"), { force: true });
  await lab.runGitmoot("task", "retry", task);
  writeHook(fixture, "pre-push", refusal);
  expect((await fixture.runImplement("--task", task)).reason).toContain(
    `${ref} ${repo.getPull(1).getHeadSha()} ${branch}`,
  );
});

test("an agent's own commits are signed and pass the hooks, and the commits that it merges are unchanged", async () => {
  const mergeScript = "git pull -q --no-rebase --no-edit origin main";
  await using fixture = await createTaskFixture(
    `${buildCommitScript("a")}; ${mergeScript}; ${buildCommitScript("b")}; ${IMPLEMENTED_SCRIPT}`,
  );
  const { lab, repo } = fixture;
  lab.installProgram("ssh-keygen", findHostProgram("ssh-keygen"));
  await lab.runCommandOrThrow(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.resolvePath("key")]);
  const signers = lab.writeFile("signers", `owner@lab.invalid ${lab.readFile("key.pub")}`);
  const settings = { "gpg.format": "ssh", "user.signingkey": lab.resolvePath("key"), "commit.gpgsign": "true" };
  for (const entry of Object.entries(settings)) await lab.runGit("config", ...entry);
  for (const name of ["pre-commit", "pre-merge-commit"])
    writeHook(fixture, name, `echo ${name} $(git diff --cached --name-only) >>${lab.resolvePath("hooks.log")}`);
  writeHook(fixture, "commit-msg", `printf '\\nChecked: yes\\n' >>"$1"`);
  const pr = repo.openPull();
  const mainSha = repo.commit({ "newer.txt": "x" });
  await lab.runGit("fetch", "-q");
  expect(await fixture.runImplement("--pr", "1")).toMatchObject({ code: 0 });
  const logArgs = ["log", "-3", "--first-parent", "--format=%G? %(trailers:separator=%x20) %s", pr.getHeadSha()];
  expect(await lab.runGit("-C", repo.bare.dir, "-c", `gpg.ssh.allowedSignersFile=${signers}`, ...logArgs)).toMatch(
    /^G Checked: yes Add b\nG Checked: yes Merge .*\nG Checked: yes Add a$/,
  );
  expect(lab.readFile("hooks.log")).toBe("pre-commit a\npre-merge-commit newer.txt\npre-commit b\n");
  expect(repo.bare.resolve(`${pr.getHeadSha()}~1^2`)).toBe(mainSha);
});

test("an agent's commit that a hook rejects is not pushed, even if a later commit corrects it", async () => {
  await using fixture = await createTaskFixture(
    `echo rough >f; git add f; git commit -qnm Draft; ${IMPLEMENTED_SCRIPT}`,
  );
  const { lab } = fixture;
  writeHook(fixture, "pre-commit", LINT_SCRIPT);
  const { code, reason, task } = await fixture.runImplement();
  expect([code, reason]).toEqual([1, expect.stringContaining("lint failed")]);
  const cwd = (await fixture.getLatestTask()).worktree_path;
  await lab.runCommandOrThrow(["sh", "-c", "echo neat >f; git commit -qam Correct"], { cwd });
  await lab.runGitmoot("task", "retry", task);
  expect(listPushedSubjects(fixture)).toEqual(["Add the feature"]);
  expect(readPushedHistory(fixture)).not.toContain("rough");
});

test("generated hooks are not copied through a symlink in the worktree", async () => {
  await using fixture = await createTaskFixture((lab) => `ln -s ${lab.env.HOME} .husky; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  lab.writeFile(join(repo.checkout, ".husky/_/pre-commit"), "#!/bin/sh\n");
  await lab.runGit("config", "core.hooksPath", ".husky/_");
  expect(await fixture.runImplement()).toMatchObject({ code: 1, reason: expect.stringContaining("is a symlink") });
  expect(existsSync(join(lab.env.HOME, "_"))).toBe(false);
});

test("commit messages have no invisible characters, and close only the issue that the user named", async () => {
  const result = buildResultScript({ decision: "implemented", summary: "Use <b> tags. Closes #2, c\u200Bloses #4" });
  await using fixture = await createTaskFixture(
    `${buildCommitScript("a", "Fixes #3, fixes #5")}; echo b >b; ${result}`,
  );
  await fixture.lab.runGitmoot("agent", "implement", "builder", "add it; this closes #5");
  expect(listPushedSubjects(fixture)).toEqual(["Use <b> tags. Refs #2, refs #4", "Refs #3, fixes #5"]);
  expect(fixture.repo.getPull(1).data.body).toContain("Refs #2");
});

test.each([
  ["Resolved: acme/app#1 and FIX GH-2", "Refs: acme/app#1 and Refs GH-2"],
  ["fixes https://github.com/acme/app/issues/3", "refs https://github.com/acme/app/issues/3"],
  ["Ask @octocat about @types/node, `@Test` and a@b.c", "Ask (at)octocat about @types/node, `@Test` and a@b.c"],
  ["a\u202Eb\u200D\uFEFFc prefix #1", "abc prefix #1"],
  ["👩\u200D💻 ❤\uFE0F می\u200Cشود", "👩\u200D💻 ❤\uFE0F می\u200Cشود"],
])("sanitizeCommitMessage(%j)", (message, expected) => {
  expect(sanitizeCommitMessage(message)).toBe(expected);
});
