// Partial, shallow and replaced checkouts, and the private clone that is created from them.
import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { locateClone, runGitWithOrigin } from "../../src/git/clone.ts";
import { savePatch } from "../../src/git/worktree.ts";
import { waitForWorktreeRelease } from "../engine/support.ts";
import { createLabWithAgents, enqueueAsk, showJob } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";

const buildPrintFilesScript = (files) =>
  `echo "{\\"gitmoot_result\\":{\\"decision\\":\\"approved\\",\\"summary\\":\\"$(echo $(cat ${files}))\\"}}"`;
const locateLabClone = (lab) => locateClone(lab.home, { name: "acme/app", path: lab.cwd });

async function runAskJob(lab, ...flags) {
  const id = await enqueueAsk(lab, "a", "go", ...flags);
  await lab.waitForJob(id);
  const { job, payload } = await showJob(lab, id);
  return job.reason ?? payload.result.summary;
}

async function commitFile(lab, file, text, dir = lab.cwd) {
  lab.writeFile(`${dir}/${file}`, text);
  await lab.runGit("-C", dir, "add", file);
  await lab.runGit("-C", dir, "commit", "-qm", text);
}

test.each([["--filter=blob:none"], ["--filter=tree:0"], ["--depth=1 --no-single-branch"]])(
  "jobs run at any commit of a checkout made with %s",
  async (flags) => {
    await using lab = await createLabWithAgents({});
    const authorCheckout = lab.cwd;
    const [{ url, bare }] = lab.github.repos;
    bare.runGit("config", "uploadpack.allowFilter", "true");
    bare.runGit("config", "uploadpack.allowAnySHA1InWant", "true");
    await commitFile(lab, "f", "one");
    await lab.runGit("push", "-q", "origin", "HEAD:refs/heads/old");
    await commitFile(lab, "f", "two");
    await lab.runGit("push", "-q");
    const source = `file://${(await lab.runGit("ls-remote", "--get-url", url)).replace("file://", "")}`;
    await lab.runGit("clone", "-q", ...flags.split(" "), source, lab.resolvePath("thin"));
    lab.cwd = lab.resolvePath("thin");
    await lab.runGitmoot(
      "agent",
      "subscribe",
      "a",
      "--runtime",
      "shell",
      "--session",
      buildPrintFilesScript("f"),
      "--repo",
      "acme/app",
    );
    await lab.startDaemon();
    expect(await runAskJob(lab)).toBe("two");

    // The clone has this commit, but was made before the checkout had its files.
    await lab.runGit("checkout", "-q", "old");
    expect(await runAskJob(lab)).toBe("one");

    // An unpushed commit, whose parent's files the checkout has never fetched.
    for (const text of ["three", "four"]) await commitFile(lab, "f", text, authorCheckout);
    await lab.runGit("-C", authorCheckout, "push", "-q");
    await lab.runGit("fetch", "-q");
    await lab.runGit("checkout", "-q", "origin/main");
    await commitFile(lab, "f", "mine");
    expect(await runAskJob(lab)).toBe("mine");
  },
);

test("a checkout directory that now contains a different repo is not used for jobs or as the remote", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  await lab.startDaemon();
  await runAskJob(lab);
  const other = await lab.createRepo("acme/other");
  rmSync(lab.cwd, { recursive: true });
  await lab.runCommandOrThrow(["git", "clone", "-q", other.url, lab.cwd], { cwd: lab.dir });

  const url = await runGitWithOrigin(locateLabClone(lab), (remote) => ["config", `remote.${remote}.url`]);
  expect(url.stdout).toContain("acme/app");
  expect((await lab.tryGitmoot("agent", "ask", "a", "hi")).stderr).toContain("acme/other is not registered");
  expect((await lab.tryGitmoot("agent", "ask", "a", "hi", "--repo", "acme/app")).stderr).toMatch(
    /no remote of .* names acme\/app \(found acme\/other\)\nnext: .*gitmoot repo add/,
  );
});

test("each new commit is fetched once, however far the checkout has moved from the clone", async () => {
  await using lab = await createLabWithAgents({ a: buildResultScript("ok") });
  await lab.startDaemon();
  await runAskJob(lab);
  const runGitInClone = (...args) => lab.runGit(`--git-dir=${locateLabClone(lab).gitDir}`, ...args);
  await runGitInClone("config", "fetch.unpackLimit", "1");
  const countPackedObjects = async () => Number(/in-pack: (\d+)/.exec(await runGitInClone("count-objects", "-v"))[1]);
  const initialCount = await countPackedObjects();
  for (const name of ["x", "y", "z"]) {
    await commitFile(lab, name, name);
    await runAskJob(lab);
  }
  // One commit, tree and blob per fetch, and at most one delta base that completes a thin pack.
  expect((await countPackedObjects()) - initialCount).toBeLessThanOrEqual(12);
});

test("a filter that an agent configures in a submodule never receives the token", async () => {
  await using lab = await createLabWithAgents({});
  await lab.runGit("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},sub`);
  await lab.runGit("commit", "-qm", "Add a submodule");
  const createSubmoduleScript = `cd sub && git init -q && echo a >f && git add f && git commit -qm f && echo b >f && echo '* filter=x' >.gitattributes`;
  await lab.subscribeAgent(
    "a",
    `${createSubmoduleScript} && git config filter.x.clean 'env >>${lab.resolvePath("env")}; cat' && ${buildResultScript("ok")}`,
  );
  await lab.startDaemon();
  expect(await runAskJob(lab)).toBe("ok");
  await waitForWorktreeRelease(lab);
  expect(lab.readFile("env")).not.toContain(lab.env.GH_TOKEN);
});

test("a cleanup that is repeated after a crash during its reset keeps the whole patch", async () => {
  await using lab = await createLabWithAgents({});
  const [worktree, patch] = [{ path: lab.cwd, gitDir: `${lab.cwd}/.git` }, lab.resolvePath("changes.patch")];
  const sha = await lab.runGit("rev-parse", "HEAD");
  const files = ["one", "two"].map((name) => lab.writeFile(`${lab.cwd}/${name}`, `${name}\n`));
  await savePatch(worktree, sha, patch);
  for (const file of files) {
    rmSync(file);
    expect(await savePatch(worktree, sha, patch)).toBe(true);
    expect(lab.readFile(patch)).toMatch(/\+one.*\+two/s);
  }
});
