import { expect, test } from "bun:test";
import { binary } from "../support/binary.ts";
import { installFakeGh, mapUrlPrefix, startEnterpriseServer } from "../support/hosts.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { buildPreviousRelease } from "../support/previous-release.ts";
import { EDIT_SCRIPT } from "../tasks/support.ts";

const ANSWER_SCRIPT = buildResultScript("the answer");
const BUILD_TIMEOUT_MS = 900_000;

function subscribeAgent(lab, name, script, cwd = lab.cwd) {
  return lab.runCommandOrThrow(["gitmoot", "agent", "subscribe", name, "--runtime", "shell", "--session", script], {
    cwd,
  });
}

function waitForAnswer(lab, pr) {
  return lab.waitUntil("the answer", () => pr.listReplies().some((text) => text.includes("the answer")));
}

/** Creates `acme/app` with a pull request on the lab's GitHub, and points the checkout's origin at `url`. */
async function createLabWithOrigin(url, options = {}) {
  const lab = await createTestLab(options);
  const repo = await lab.createRepo();
  installFakeGh(lab);
  await mapUrlPrefix(lab, "https://gitlab.invalid/");
  await lab.runGit("remote", "set-url", "origin", url);
  return Object.assign(lab, { repo, pr: repo.openPull() });
}

test("a repo on another forge is never taken for GitHub's repo of that name", async () => {
  await using lab = await createLabWithOrigin("https://gitlab.invalid/acme/app.git");
  lab.env.GH_ENTERPRISE_TOKEN = "token-of-another-host";
  await subscribeAgent(lab, "helper", ANSWER_SCRIPT);
  for (const action of ["ask", "review", "implement"]) {
    expect(await lab.tryGitmoot("agent", action, "helper", "x", "--pr", "1")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/acme\/app is on gitlab\.invalid.*\n.*gh auth login --hostname gitlab\.invalid/),
    });
  }
  expect(await lab.runGitmoot("agent", "ask", "helper", "x")).toContain("the answer");
  expect(await lab.runGitmoot("doctor")).toMatch(/github auth\twarn\t.*gitlab\.invalid/);
  await lab.startDaemon();
  await lab.waitUntil("the first poll", () => lab.readDaemonLog().includes("acme/app is on gitlab.invalid"));
  expect(lab.github.requests).toEqual([]);
});

test("GH_TOKEN and GITHUB_API_URL apply to GH_HOST, and then not to github.com", async () => {
  await using lab = await createLabWithOrigin("https://gitlab.invalid/acme/app.git", {
    env: { GH_HOST: "gitlab.invalid" },
  });
  await subscribeAgent(lab, "helper", ANSWER_SCRIPT);
  await lab.runGitmoot("agent", "ask", "helper", "x", "--pr", "1");
  expect(lab.pr.listReplies()).toHaveLength(1);

  // With any other default host, this repo has no token, so no request is attempted.
  lab.github.requests.length = 0;
  lab.env.GH_HOST = "other.invalid";
  expect((await lab.tryGitmoot("agent", "ask", "helper", "x", "--pr", "1")).stderr).toContain("is on gitlab.invalid");
  expect(lab.github.requests).toEqual([]);
});

test.each([
  ["git@work:acme/app.git", "github.com/acme/app"],
  ["ssh://git@over-https.invalid:443/acme/app.git", "github.com/acme/app"],
  ["hub:acme/app", "github.com/acme/app"],
  ["git@elsewhere:acme/app.git", "gitlab.invalid/acme/app"],
])("the remote %s is %s", async (url, remote) => {
  await using lab = await createLabWithOrigin(url);
  const hostNames = "work) echo github.com;; over-https.invalid) echo ssh.github.com;; *) echo gitlab.invalid;;";
  lab.writeFile(
    "bin/ssh",
    `#!/bin/sh\n[ "$1" = -G ] || exit 255\nprintf 'hostname '\ncase "$2" in ${hostNames} esac\n`,
  );
  await mapUrlPrefix(lab, "hub:", "git@work:");
  await subscribeAgent(lab, "helper", ANSWER_SCRIPT);
  expect(await lab.runGitmootJson("repo", "list")).toMatchObject([{ repo: "acme/app", remote }]);
  // The head is in the checkout, because the fake ssh cannot fetch.
  await lab.runGit("fetch", "--quiet", lab.repo.bare.dir, "+refs/heads/*:refs/remotes/origin/*");
  await lab.tryGitmoot("agent", "ask", "helper", "x", "--pr", "1");
  expect(lab.pr.listReplies()).toHaveLength(remote.startsWith("github.com") ? 1 : 0);
});

test("an alias is resolved by OpenSSH, with the config that core.sshCommand names", async () => {
  await using lab = await createLabWithOrigin("git@work.invalid:acme/app.git");
  const sshConfig = lab.writeFile("ssh-config", "Host work.invalid\n  HostName enterprise.invalid\n");
  await lab.runGit("config", "core.sshCommand", `ssh -F ${sshConfig} -o ProxyCommand=false`);
  expect(await lab.runGitmootJson("repo", "add")).toMatchObject({ remote: "enterprise.invalid/acme/app" });
});

async function createTwoHostLab() {
  const lab = await createTestLab();
  const publicRepo = await lab.createRepo();
  const enterprise = await startEnterpriseServer(lab);
  const enterpriseRepo = await enterprise.createRepo("acme/app");
  await subscribeAgent(lab, "helper", ANSWER_SCRIPT);
  await subscribeAgent(lab, "inside", ANSWER_SCRIPT, enterpriseRepo.checkout);
  return Object.assign(lab, { publicRepo, enterprise, enterpriseRepo });
}

test("repos of one name on two hosts have their own names, tokens and comment ids", async () => {
  await using lab = await createTwoHostLab();
  expect((await lab.runGitmootJson("repo", "list")).map(({ repo }) => repo)).toEqual([
    "acme/app",
    "localhost/acme/app",
  ]);
  await lab.startDaemon();
  const pulls = [lab.publicRepo.openPull(), lab.enterpriseRepo.openPull()];
  const comments = [pulls[0].addComment("/gitmoot helper ask x"), pulls[1].addComment("/gitmoot inside ask x")];
  expect(comments[0].id).toBe(comments[1].id);
  for (const pr of pulls) await waitForAnswer(lab, pr);

  const listAgents = async (repo) =>
    (await lab.runGitmootJson("job", "list", "--repo", repo)).map(({ agent }) => agent);
  expect(await listAgents("github.com/acme/app")).toEqual(["helper"]);
  expect(await listAgents("localhost/acme/app")).toEqual(["inside"]);
  for (const github of [lab.github, lab.enterprise.github]) {
    const authorizations = new Set(github.requests.map(({ headers }) => headers.authorization));
    expect([...authorizations]).toEqual([`Bearer ${github.getToken()}`]);
  }
});

test("a rate limit on one host pauses neither the polls nor the writes of another", async () => {
  await using lab = await createTwoHostLab();
  const fault = lab.github.injectFault({ status: 429, headers: { "retry-after": "3000" } });
  await lab.startDaemon();
  await lab.waitUntil("the rate limit", () => lab.readDaemonLog().includes("rate limit was reached"));
  const pr = lab.enterpriseRepo.openPull();
  pr.addComment("/gitmoot inside ask x");
  await waitForAnswer(lab, pr);
  expect(fault.hitCount).toBe(1);
  expect(lab.github.requests.length).toBeLessThanOrEqual(3);
});

test("an implement on an Enterprise host opens its pull request there", async () => {
  await using lab = await createTwoHostLab();
  await subscribeAgent(lab, "builder", EDIT_SCRIPT, lab.enterpriseRepo.checkout);
  lab.github.requests.length = 0;
  await lab.runGitmoot("agent", "implement", "builder", "x", "--repo", "localhost/acme/app");
  expect(lab.enterpriseRepo.listPulls()).toHaveLength(1);
  expect([...lab.publicRepo.bare.listRefs().keys()]).toEqual(["refs/heads/main"]);
  expect(lab.github.requests).toEqual([]);
});

test("a removed repo's name is not given to a repo on another host", async () => {
  await using lab = await createLabWithOrigin("https://github.com/acme/app.git");
  await lab.runGitmoot("repo", "add");
  await lab.runGitmoot("repo", "remove");
  await lab.runGit("remote", "set-url", "origin", "https://gitlab.invalid/acme/app.git");
  expect(await lab.runGitmootJson("repo", "add")).toMatchObject({ repo: "gitlab.invalid/acme/app" });
});

test(
  "of the repos that the previous release stored, GitHub's keeps working and another forge's stops posting",
  async () => {
    const command = [buildPreviousRelease()];
    await using lab = await createLabWithOrigin("https://gitlab.invalid/acme/app.git", { command });
    const publicRepo = await lab.createRepo("acme/public");
    await lab.subscribeAgent("helper", ANSWER_SCRIPT);
    await lab.startDaemon();
    const publicPr = publicRepo.openPull();
    for (const pr of [lab.pr, publicPr]) {
      pr.addComment("/gitmoot helper ask x");
      await waitForAnswer(lab, pr);
    }
    await lab.runGitmoot("daemon", "stop");

    command[0] = binary;
    lab.github.requests.length = 0;
    for (const pr of [lab.pr, publicPr]) pr.addComment("/gitmoot helper ask y");
    await lab.startDaemon();
    await lab.waitUntil("the second answer", () => publicPr.listReplies().length === 4);
    await lab.waitUntil("the warning", () => lab.readDaemonLog().includes("acme/app is on gitlab.invalid"));
    expect(await lab.listJobs()).toHaveLength(3);
    expect(lab.github.listRequests(/acme\/app/)).toEqual([]);
  },
  BUILD_TIMEOUT_MS,
);
