import { expect, test } from "bun:test";
import { createFixture } from "../comments/support.ts";
import { onDeno } from "../support/binary.ts";
import { buildResultScript, createTestLab, OWNER } from "../support/lab.ts";

async function runAuthCheck(lab, env = {}) {
  const { stdout } = await lab.runCommand(["gitmoot", "doctor", "--json"], { env });
  return JSON.parse(stdout).find(({ name }) => name === "github auth");
}

test("the token comes from GH_TOKEN, GITHUB_TOKEN, then gh for the API's own host", async () => {
  await using fixture = await createFixture();
  const { lab, github } = fixture;
  lab.writeFile(
    "bin/gh",
    `#!/bin/sh\n[ "$*" = "auth token --hostname ${new URL(github.url).host}" ] && cat ${lab.resolvePath("gh-token")}\n`,
  );
  expect(await runAuthCheck(lab, { GH_TOKEN: undefined })).toMatchObject({
    status: "fail",
    detail: expect.stringContaining("set GH_TOKEN"),
  });
  lab.writeFile("gh-token", `${github.getToken("from-gh")}\n`);
  const GITHUB_TOKEN = `${github.getToken("second")}\r\n`;
  expect(await runAuthCheck(lab, { GITHUB_TOKEN })).toMatchObject({
    status: "ok",
    detail: expect.stringContaining(OWNER),
  });
  expect((await runAuthCheck(lab, { GH_TOKEN: "", GITHUB_TOKEN })).detail).toStartWith("second");
  expect((await runAuthCheck(lab, { GH_TOKEN: undefined })).detail).toStartWith("from-gh");
  expect((await runAuthCheck(lab, { GH_TOKEN: "wrong" })).detail).toContain("Bad credentials");
  expect((await runAuthCheck(lab, { GITHUB_API_URL: "nonsense" })).detail).toContain("is not a URL");
  expect(github.requests[0].headers).toMatchObject({ "x-github-api-version": "2022-11-28" });
});

test("the token is not sent to another host after a redirect", async () => {
  await using fixture = await createFixture();
  await using other = await createTestLab();
  const redirectFault = fixture.github.injectFault({ status: 301, headers: { location: `${other.github.url}/user` } });
  expect((await runAuthCheck(fixture.lab)).detail).toContain("another host");
  expect(redirectFault.hitCount).toBe(1);
  expect(other.github.requests).toEqual([]);
});

test("local jobs need no token, in the foreground or under the daemon", async () => {
  await using fixture = await createFixture();
  fixture.lab.writeFile("bin/gh", "#!/bin/sh\nexit 1\n");
  fixture.lab.env.GH_TOKEN = undefined;
  expect(await fixture.lab.tryGitmoot("agent", "ask", "helper", "x")).toMatchObject({ code: 0, stderr: "" });
  await fixture.lab.startDaemon();
  const { job_id } = await fixture.lab.runGitmootJson("agent", "ask", "helper", "x", "--background");
  expect(await fixture.lab.waitForJob(job_id)).toBe("succeeded");
  expect(fixture.github.requests).toEqual([]);
});

test("on Deno, a comment on a renamed repo is answered", async () => {
  await using lab = await createTestLab({ command: onDeno });
  const repo = await lab.createRepo();
  await lab.subscribeAgent("helper", buildResultScript("hello @all"));
  repo.rename("acme/renamed");
  const pr = repo.openPull();
  pr.addComment("Please:\n\n/gitmoot helper ask x");
  await lab.startDaemon();
  await lab.waitUntil("the result", () => pr.listReplies().length === 2);
  expect(pr.listReplies()[1]).toContain("hello @\u200Ball");
});
