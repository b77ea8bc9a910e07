// Submodules and Git LFS files in a job's worktree.
import { describe, expect, test } from "bun:test";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { resolveSubmoduleUrl } from "../../src/git/submodule-source.ts";
import { findHostProgram } from "../../src/lab/environment.ts";
import { findExecutable } from "../../src/platform/exec.ts";
import { waitForWorktreeRelease } from "../engine/support.ts";
import { enqueueAsk } from "../support/jobs.ts";
import { buildResultScript, buildSavePromptScript } from "../support/lab.ts";
import { createConfinedFixture, createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "../tasks/support.ts";
import { runWorkflow, writeDefinition } from "../workflows/support.ts";

/** Records `sha` of `url` at `path` in `checkout` and pushes that, without initializing the submodule there. */
async function pushSubmodule(lab, checkout, path, url, sha) {
  const runGit = (...args) => lab.runGit("-C", checkout, ...args);
  await runGit("config", "-f", ".gitmodules", `submodule.${path}.path`, path);
  await runGit("config", "-f", ".gitmodules", `submodule.${path}.url`, url);
  await runGit("update-index", "--add", "--cacheinfo", `160000,${sha},${path}`);
  await runGit("add", ".gitmodules");
  await runGit("commit", "-qm", `Record ${path}`);
  await runGit("push", "-q");
}

/** Adds the agent `reader`. The returned function runs it in the background, and returns the output of `script`. */
async function addReader({ lab, repo }, script) {
  const savePrompt = buildSavePromptScript(lab.resolvePath("prompt"));
  const fullScript = `${savePrompt}; { ${script}; } >${lab.resolvePath("seen")} 2>&1; ${buildResultScript("ok")}`;
  await lab.subscribeAgent("reader", fullScript, { repos: [repo], capabilities: ["ask"] });
  await lab.startDaemon();
  return async (...flags) => {
    expect(await lab.waitForJob(await enqueueAsk(lab, "reader", "go", ...flags))).toBe("succeeded");
    await waitForWorktreeRelease(lab);
    return lab.readFile("seen").trim();
  };
}

async function runDoctorCheck(lab, name) {
  return JSON.parse((await lab.tryGitmoot("doctor", "--json")).stdout).find((check) => check.name === name);
}

test.each([
  ["../lib.git", "https://host/acme/app.git", "https://host/acme/lib.git"],
  ["../../other/lib", "git@host:acme/app.git", "git@host:other/lib"],
  ["./lib", "/srv/app/", "/srv/app/lib"],
  ["https://other/lib", "https://host/acme/app", "https://other/lib"],
])("the submodule URL %s of %s is %s", (url, parentUrl, expectedUrl) => {
  expect(resolveSubmoduleUrl(url, parentUrl)).toBe(expectedUrl);
});

test("nested submodules are checked out at their recorded commits, also in a reused worktree", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const [lib, inner] = [await lab.createRepo("acme/lib"), await lab.createRepo("acme/inner")];
  await pushSubmodule(lab, lib.checkout, "inner", inner.url, inner.bare.resolve("main"));
  await pushSubmodule(lab, repo.checkout, "vendor/lib", "../lib.git", lib.bare.resolve("main"));
  const script =
    "cat vendor/lib/README.md vendor/lib/inner/README.md; git status --porcelain; git -C vendor/lib stash list";
  const runReader = await addReader(fixture, `${script}; echo x >vendor/lib/README.md; git -C vendor/lib stash -q`);
  expect(await runReader()).toBe("# lib\n# inner");
  lib.commit({ "README.md": "# newer\n" });
  await pushSubmodule(lab, repo.checkout, "vendor/lib", "../lib.git", lib.bare.resolve("main"));
  expect(await runReader()).toBe("# newer\n# inner");
  expect(await runDoctorCheck(lab, "submodules")).toMatchObject({ status: "ok" });
});

test("a submodule's unpushed commit comes from the checkout", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  const lib = await lab.createRepo("acme/lib");
  await lab.runGit("-c", "protocol.file.allow=always", "submodule", "add", "-q", lib.url, "lib");
  await lab.runCommandOrThrow(["sh", "-c", "echo local >lib/README.md; git -C lib commit -qam x; git commit -qam x"]);
  expect(await (await addReader(fixture, "cat lib/README.md"))()).toBe("local");
});

test("a confined agent can read a submodule and its history", async () => {
  const script = `{ cat lib/README.md; git -C lib log --format=%s; } >seen; ${IMPLEMENTED_SCRIPT}`;
  await using fixture = await createConfinedFixture(script);
  const { lab, repo } = fixture;
  const lib = await lab.createRepo("acme/lib");
  await pushSubmodule(lab, repo.checkout, "lib", lib.url, lib.bare.resolve("main"));
  expect(await fixture.runImplement()).toMatchObject({ code: 0 });
  expect(repo.bare.readFile(repo.getPull(1).getHeadSha(), "seen").trim()).toBe("# lib\nStart the project");
});

test("an agent's merge of a submodule update is not undone by the commit", async () => {
  await using fixture = await createTaskFixture(`git merge -q --no-edit origin/main; ${EDIT_SCRIPT}`);
  const { lab, repo } = fixture;
  const lib = await lab.createRepo("acme/lib");
  await pushSubmodule(lab, repo.checkout, "lib", lib.url, lib.bare.resolve("main"));
  const { task, branch } = await fixture.runImplement();
  lib.commit({ "README.md": "# newer\n" });
  await pushSubmodule(lab, repo.checkout, "lib", lib.url, lib.bare.resolve("main"));
  expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0 });
  expect(repo.bare.runGit("rev-parse", `${branch}:lib`).trim()).toBe(lib.bare.resolve("main"));
});

test("a submodule that cannot be fetched is named in the prompt and by doctor", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await pushSubmodule(lab, repo.checkout, "gone", "../gone.git", "1".repeat(40));
  await (await addReader(fixture, "true"))();
  const expectedText = /submodule "gone": cannot fetch commit 1{12} from \S+acme\/gone/;
  expect(lab.readFile("prompt")).toMatch(expectedText);
  expect(await runDoctorCheck(lab, "submodules")).toMatchObject({
    status: "warn",
    detail: expect.stringMatching(expectedText),
  });
});

test("a submodule URL that only a pull request names is never fetched", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const other = await lab.createRepo("acme/private");
  const pull = repo.openPull();
  await lab.runGit("fetch", "-q");
  await lab.runGit("checkout", "-q", pull.data.branch);
  await pushSubmodule(lab, repo.checkout, "other", other.url, other.bare.resolve("main"));
  expect(await (await addReader(fixture, "ls other"))("--pr", "1")).toBe("");
  expect(lab.readFile("prompt")).toContain(`submodule "other": neither the checkout's config nor the default branch`);
});

describe.skipIf(!findExecutable("git-lfs"))("Git LFS", () => {
  async function createLfsFixture() {
    const fixture = await createTaskFixture();
    const { lab, repo } = fixture;
    lab.installProgram("git-lfs", findHostProgram("git-lfs"));
    await lab.runGit("remote", "set-url", "origin", `file://${repo.bare.dir}`);
    await lab.runGit("lfs", "install");
    await lab.runGit("lfs", "track", "*.bin");
    const commitFile = (name) => {
      lab.writeFile(join(repo.checkout, name), `content of ${name}\n`);
      return lab.runCommandOrThrow(["sh", "-c", "git add -A && git commit -qm Add"]);
    };
    const removeLocalObjects = () => rmSync(join(repo.checkout, ".git/lfs/objects"), { recursive: true });
    return Object.assign(fixture, { commitFile, removeLocalObjects });
  }

  test("files come from the checkout or the remote, and one that neither has is named", async () => {
    await using fixture = await createLfsFixture();
    const { lab } = fixture;
    await fixture.commitFile("pushed.bin");
    await lab.runGit("push", "-q");
    await fixture.commitFile("lost.bin");
    // An old mtime keeps git from running the clean filter again, which would restore the objects.
    await lab.runCommandOrThrow(["sh", "-c", "touch -t 202001010000 *.bin; git update-index -q --refresh"]);
    fixture.removeLocalObjects();
    await fixture.commitFile("dir/local.bin");
    const runReader = await addReader(fixture, "cat pushed.bin dir/local.bin; git status --porcelain; : >pushed.bin");
    for (let runIndex = 0; runIndex < 2; runIndex++)
      expect(await runReader()).toBe("content of pushed.bin\ncontent of dir/local.bin");
    const expectedText = 'Git LFS file "lost.bin": the download failed';
    expect(lab.readFile("prompt")).toContain(expectedText);
    expect((await runDoctorCheck(lab, "git lfs files")).detail).toContain(expectedText);
  });

  test("without git-lfs, the prompt and doctor name the files that are only pointers", async () => {
    await using fixture = await createLfsFixture();
    const { lab } = fixture;
    await fixture.commitFile("large.bin");
    await lab.runGit("lfs", "uninstall");
    rmSync(lab.resolvePath("bin/git-lfs"));
    lab.env.PATH = lab.env.PATH.split(":")
      .filter((directory) => !existsSync(join(directory, "git-lfs")))
      .join(":");
    await (await addReader(fixture, "true"))();
    const expectedText = 'Git LFS file "large.bin": git-lfs is not installed';
    expect(lab.readFile("prompt")).toContain(expectedText);
    expect((await runDoctorCheck(lab, "git lfs files")).detail).toContain(expectedText);
  });

  test("a download uses the server and the credentials that only the checkout's config has", async () => {
    await using fixture = await createLfsFixture();
    const { lab } = fixture;
    using server = Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      async fetch(request) {
        if (request.method === "GET") return new Response("content of private.bin\n");
        if (request.headers.get("authorization") !== `Basic ${btoa("user:made-up")}`)
          return new Response("", { status: 401 });
        const actions = { download: { href: `${server.url}object` } };
        const objects = (await request.json()).objects.map((object) => ({ ...object, actions }));
        return Response.json({ objects }, { headers: { "content-type": "application/vnd.git-lfs+json" } });
      },
    });
    await fixture.commitFile("private.bin");
    fixture.removeLocalObjects();
    await lab.runGit("config", "lfs.url", server.url.origin);
    await lab.runGit("config", "credential.helper", "!f() { echo username=user; echo password=made-up; }; f");
    expect(await (await addReader(fixture, "cat private.bin"))()).toBe("content of private.bin");
  });

  test("a file that a workflow step commits reaches the checkout", async () => {
    await using fixture = await createLfsFixture();
    const { lab } = fixture;
    await fixture.commitFile("old.bin");
    writeDefinition(lab, "build", {
      steps: { add: { run: "cat old.bin >new.bin; echo new >>new.bin", commits: true } },
    });
    expect((await runWorkflow(lab, "--def", "build")).note).toContain("main was fast-forwarded");
    expect(lab.readFile(join(lab.cwd, "new.bin"))).toBe("content of old.bin\nnew\n");
  });
});
