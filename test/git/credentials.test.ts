import { expect, test } from "bun:test";
import { installFakeGh, mapUrlPrefix, startGitServer } from "../support/hosts.ts";
import { createTaskFixture, EDIT_SCRIPT } from "../tasks/support.ts";

/** Creates a task fixture whose github.com remote is served over HTTP at `hostname`, and requires `password`. */
async function createHttpFixture({ hostname = "127.0.0.1", password = "", hasOtherRepo = false } = {}) {
  const fixture = await createTaskFixture((lab) => `env >${lab.resolvePath("agent-env")}; ${EDIT_SCRIPT}`);
  const { lab } = fixture;
  const otherRepo = hasOtherRepo ? await lab.createRepo("acme/other") : undefined;
  const token = lab.env.GH_TOKEN;
  const server = startGitServer(lab, password || token);
  await mapUrlPrefix(lab, "https://github.com/acme/", `http://${hostname}:${server.port}/acme/`);
  installFakeGh(lab);
  return { ...fixture, server, token, otherRepo };
}

/** Returns the task once it has a pull request or is blocked. */
async function runBackgroundImplement({ lab, runImplement, getLatestTask }, repoName) {
  expect(await runImplement("--background", "--repo", repoName)).toMatchObject({ code: 0 });
  return lab.waitUntil("the task to settle", async () => {
    const task = await getLatestTask();
    return ["pr_open", "blocked"].includes(task.state) && task;
  });
}

async function runRemoteCheck(lab) {
  const { stdout } = await lab.tryGitmoot("doctor", "--json");
  return JSON.parse(stdout).find(({ name }) => name === "repo remote");
}

test("with only GH_TOKEN, git fetches and pushes, and the token is in no argv, file, hook or agent", async () => {
  await using fixture = await createHttpFixture();
  const { lab, repo, token } = fixture;
  // This helper has no credentials, and writes any that git reports as accepted to a file.
  await lab.runGit("config", "--global", "credential.helper", "store");
  for (const hook of ["pre-commit", "pre-push"])
    lab.writeFile(`${repo.checkout}/.git/hooks/${hook}`, `#!/bin/sh\nenv >>${lab.resolvePath("hook-env")}\n`);
  // The trace has the argv of every process that git starts.
  lab.env.GIT_TRACE = lab.resolvePath("git-trace");
  repo.commit({ "upstream.txt": "must be fetched\n" });

  const { code, branch } = await fixture.runImplement();
  expect(code).toBe(0);
  expect(fixture.listFiles(branch)).toEqual(expect.arrayContaining(["feature.txt", "upstream.txt"]));
  expect([...fixture.server.receivedPasswords]).toEqual([token]);
  for (const file of ["hook-env", "agent-env"]) expect(lab.readFile(file)).toContain("PATH=");
  expect(lab.readFile("git-trace")).toContain("remote-http");
  expect(await lab.runCommand(["grep", "-rlF", "-f", "-", lab.dir], { input: token })).toMatchObject({
    code: 1,
    stdout: "",
  });
  expect(await runRemoteCheck(lab)).toMatchObject({ status: "ok", detail: "acme/app" });
});

test("the token also fetches the files that a partial clone lacks", async () => {
  await using fixture = await createHttpFixture();
  const { lab, repo } = fixture;
  repo.bare.runGit("config", "uploadpack.allowFilter", "true");
  const path = lab.resolvePath("work/partial");
  await lab.runGit("clone", "--quiet", "--filter=blob:none", "--no-checkout", `file://${repo.bare.dir}`, path);
  await lab.runGit("-C", path, "remote", "set-url", "origin", repo.url);
  await lab.runGitmoot("repo", "add", "--path", path);
  const { code, branch } = await fixture.runImplement();
  expect(code).toBe(0);
  expect(fixture.listFiles(branch)).toEqual(expect.arrayContaining(["README.md", "feature.txt"]));
});

test("git uses the token of gh when there is no GH_TOKEN", async () => {
  await using fixture = await createHttpFixture();
  const { lab, server, token } = fixture;
  lab.env.GH_TOKEN = undefined;
  installFakeGh(lab, { [`127.0.0.1:${server.port}`]: token, [new URL(lab.github.url).host]: token });
  expect(await fixture.runImplement()).toMatchObject({ code: 0, task_state: "pr_open" });
});

test("the user's own credential helper takes precedence over the token", async () => {
  await using fixture = await createHttpFixture({ password: "own-password" });
  await fixture.lab.runGit("config", "credential.helper", "!f() { echo username=me; echo password=own-password; }; f");
  expect((await fixture.runImplement()).code).toBe(0);
  expect([...fixture.server.receivedPasswords]).toEqual(["own-password"]);
});

test("a daemon that needed the token for one repo still uses the credential helper of another", async () => {
  await using fixture = await createHttpFixture({
    password: (url) => (url.includes("/acme/other") ? "own-password" : fixture.token),
    hasOtherRepo: true,
  });
  const { lab, otherRepo } = fixture;
  const helper = "!f() { echo username=me; echo password=own-password; }; f";
  await lab.runGit("-C", otherRepo.checkout, "config", "credential.helper", helper);
  await lab.runGitmoot("repo", "add", "--path", otherRepo.checkout);
  await lab.runGitmoot("agent", "allow", "builder", "--repo", otherRepo.name);
  await lab.startDaemon();
  expect(await runBackgroundImplement(fixture, "acme/app")).toMatchObject({ state: "pr_open" });
  expect(await runBackgroundImplement(fixture, "acme/other")).toMatchObject({ state: "pr_open" });
});

test("a daemon asks gh again when the remote rejects the token that worked before", async () => {
  let password = "first-token";
  await using fixture = await createHttpFixture({ password: () => password });
  const { lab, server } = fixture;
  lab.env.GH_TOKEN = undefined;
  const storeLogin = () =>
    installFakeGh(lab, { [`127.0.0.1:${server.port}`]: password, [new URL(lab.github.url).host]: fixture.token });
  storeLogin();
  await lab.startDaemon();
  expect(await runBackgroundImplement(fixture, "acme/app")).toMatchObject({ state: "pr_open" });
  password = "second-token";
  storeLogin();
  expect(await runBackgroundImplement(fixture, "acme/app")).toMatchObject({ state: "pr_open" });
});

test("git does not send the token to another host, and doctor reports that the remote cannot be read", async () => {
  await using fixture = await createHttpFixture({ hostname: "localhost" });
  expect(await runRemoteCheck(fixture.lab)).toMatchObject({
    status: "fail",
    detail: expect.stringMatching(/git cannot read origin: .*could not read Username/),
  });
  expect((await fixture.runImplement()).code).toBe(1);
  expect([...fixture.server.receivedPasswords]).toEqual([]);
});

test("doctor reports a token that the remote rejects", async () => {
  await using fixture = await createHttpFixture({ password: "another-token" });
  expect(await runRemoteCheck(fixture.lab)).toMatchObject({
    status: "fail",
    detail: expect.stringContaining("Authentication failed"),
  });
  expect([...fixture.server.receivedPasswords]).toEqual([fixture.token]);
});
