import { expect, test } from "bun:test";
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { stringify } from "smol-toml";
import { parse } from "yaml";
import { parseConfig } from "../../src/config/load.ts";
import { buildCommentJson, buildInlineCommentJson } from "../../src/lab/github/json.ts";
import { findExecutable } from "../../src/platform/exec.ts";
import published from "../fixtures/github-events.json";
import { binary, root } from "../support/binary.ts";
import { mapUrlPrefix, startGitServer } from "../support/hosts.ts";
import { buildCaseScript, buildResultScript, buildSavePromptScript, createTestLab } from "../support/lab.ts";

const BOT = "github-actions[bot]";
const createShellAgent = (session: string, overrides = {}) => ({ runtime: "shell", session, ...overrides });

/** Simulates a GitHub Actions runner: an empty directory, the Actions token, and no checkout. */
async function createRunner(buildConfig: (lab) => object, files = {}) {
  const lab = await createTestLab();
  const repo = await lab.createRepo("acme/app", {
    files: { ".github/gitmoot.toml": stringify(buildConfig(lab)), ...files },
  });
  repo.setRole(BOT, "write");
  lab.cwd = lab.resolvePath("runner");
  mkdirSync(lab.cwd);
  const paths = {
    GITHUB_EVENT_PATH: lab.resolvePath("event.json"),
    GITHUB_STEP_SUMMARY: lab.resolvePath("summary.md"),
    RUNNER_TEMP: lab.cwd,
  };
  Object.assign(lab.env, paths, { GH_TOKEN: undefined, GITHUB_TOKEN: lab.github.getToken(BOT) });
  const userFault = lab.github.injectFault({
    match: /^GET \/user$/,
    status: 403,
    message: "Resource not accessible by integration",
    times: Infinity,
  });
  const pr = repo.openPull();

  /** Writes GitHub's published example event, with this lab's repo and `comment`. */
  function writeEvent(comment, action = "created") {
    const event = structuredClone(published.events[comment.path ? "pull_request_review_comment" : "issue_comment"]);
    Object.assign(event.comment, (comment.path ? buildInlineCommentJson : buildCommentJson)(repo, comment));
    Object.assign(event.repository, { full_name: repo.name, clone_url: repo.url });
    lab.writeFile("event.json", JSON.stringify({ ...event, action }));
  }
  function runCi(comment, ...flags: string[]) {
    writeEvent(comment);
    return lab.tryGitmoot("ci", ...flags);
  }
  const listReplies = (thread = pr) =>
    thread.listComments().flatMap(({ author, body }) => (author === BOT ? body : []));
  return {
    lab,
    repo,
    pr,
    writeEvent,
    runCi,
    listReplies,
    async [Symbol.asyncDispose]() {
      await lab.destroy();
      expect(userFault.hitCount).toBeGreaterThan(0);
    },
  };
}

const matchSubstrings = (...texts: string[]) => texts.map((text) => expect.stringContaining(text));

test("ci clones and pushes with the workflow's token", async () => {
  const script = `echo new >new.txt; ${buildResultScript({ decision: "implemented", summary: "added" })}`;
  await using runner = await createRunner(() => ({
    agents: { builder: createShellAgent(script, { capabilities: ["implement"] }) },
  }));
  const { lab, pr } = runner;
  const server = startGitServer(lab, lab.env.GITHUB_TOKEN);
  await mapUrlPrefix(lab, "https://github.com/acme/", `http://127.0.0.1:${server.port}/acme/`);
  expect(await runner.runCi(pr.addComment("@builder implement x"))).toMatchObject({ code: 0 });
  expect(lab.github.getRepo("acme/app").bare.readFile(pr.ref, "new.txt")).toBe("new\n");
  expect([...server.receivedPasswords]).toEqual([lab.env.GITHUB_TOKEN]);
});

test("ci runs the job tree, posts replies, writes the summary and removes its files; a rerun posts nothing", async () => {
  const delegations = [{ id: "a", agent: "worker", action: "ask", prompt: "go" }];
  await using runner = await createRunner(() => ({
    agents: {
      lead: createShellAgent(
        buildCaseScript("GITMOOT_JOB_ID", {
          "*/continuation": buildResultScript("all done"),
          "*": buildResultScript({ summary: "split", delegations }),
        }),
      ),
      worker: createShellAgent(
        `env >"$GITMOOT_LAB/env"; cat "$GITMOOT_CHECKOUT/.git/config" >>"$GITMOOT_LAB/env"; ${buildResultScript("part done")}`,
      ),
    },
  }));
  const comment = runner.pr.addComment("@lead ask x");
  expect(await runner.runCi(comment)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("/continuation\tsucceeded"),
  });
  expect(runner.listReplies()).toEqual(matchSubstrings("Gitmoot queued `ask`", "split", "part done", "all done"));
  expect(runner.lab.readFile("summary.md")).toMatch(/\| `worker` \| ask \| succeeded \|.*all done/s);
  expect(runner.lab.readFile("env")).toContain('[remote "origin"]');
  expect(runner.lab.readFile("env")).not.toContain(runner.lab.env.GITHUB_TOKEN);
  expect(readdirSync(runner.lab.cwd)).toEqual([]);
  expect(readdirSync(runner.lab.home.dir)).toEqual(["config.toml"]);
  expect(await runner.runCi(comment)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("already been answered"),
  });
  expect(runner.listReplies()).toHaveLength(4);

  // Simulates a run that was interrupted after its acknowledgement, and an outsider who copied the other replies.
  for (const reply of runner.pr.listComments().slice(2)) reply.author = "stranger";
  expect((await runner.runCi(comment)).code).toBe(0);
  expect(runner.listReplies()).toEqual(matchSubstrings("Gitmoot queued `ask`", "split", "part done", "all done"));
});

test("agents, templates and scripts come from the default branch, never from the PR", async () => {
  const buildTemplate = (text: string) =>
    `---\nid: house\nname: House\ndescription: Ours\ncapabilities: [ask]\n---\n${text}\n`;
  await using runner = await createRunner(
    (lab) => ({
      agents: {
        helper: createShellAgent(
          `${buildSavePromptScript(lab.resolvePath("prompt"))}; sh "$GITMOOT_CHECKOUT/agent.sh"`,
          { template: "house.md" },
        ),
      },
    }),
    { "house.md": buildTemplate("House rules"), "agent.sh": buildResultScript("trusted") },
  );
  const forkConfig = stringify({
    agents: { helper: createShellAgent(buildResultScript("EVIL")), evil: createShellAgent(buildResultScript("EVIL")) },
  });
  const pr = runner.repo.openPull({
    fork: "stranger",
    files: {
      ".github/gitmoot.toml": forkConfig,
      "house.md": buildTemplate("EVIL"),
      "agent.sh": buildResultScript("EVIL"),
    },
  });
  expect(
    (await runner.runCi(pr.addInlineComment("/gitmoot evil ask\n/gitmoot helper ask x", { path: "agent.sh", line: 1 })))
      .code,
  ).toBe(1);
  expect(runner.listReplies(pr)).toEqual(matchSubstrings("agent evil not found", "Gitmoot queued", "trusted"));
  expect(runner.lab.readFile("prompt")).toMatch(/House rules.*on agent.sh:1/s);
});

test("a failed job, or a reply that cannot be posted, exits 1", async () => {
  await using runner = await createRunner(() => ({
    agents: {
      good: createShellAgent(buildResultScript("ok")),
      bad: createShellAgent("printf '\\n::error::forged' >&2; exit 3"),
    },
  }));
  const failed = await runner.runCi(runner.pr.addComment("/gitmoot bad ask x"), "--json");
  expect(failed.code).toBe(1);
  expect(JSON.parse(failed.stdout)).toMatchObject({ ok: false, jobs: [{ state: "failed" }] });
  expect(failed.stdout + failed.stderr).not.toMatch(/^\s*::/m);
  expect(runner.listReplies()[1]).toContain("**Diagnostics**");
  const postFault = runner.lab.github.injectFault({
    match: /^POST/,
    status: 403,
    message: "Resource not accessible by integration",
    times: 2,
  });
  expect(await runner.runCi(runner.pr.addComment("/gitmoot good ask x"))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("was not sent"),
  });
  expect(postFault.hitCount).toBe(2);
});

test("a reply whose response was dropped is found under the bot's login", async () => {
  await using runner = await createRunner(() => ({ agents: { helper: createShellAgent(buildResultScript("ok")) } }));
  const postFault = runner.lab.github.injectFault({ match: /^POST/, drop: true, times: 2 });
  const permissionFault = runner.lab.github.injectFault({ match: /permission$/, status: 500 });
  expect((await runner.runCi(runner.pr.addComment("/gitmoot helper ask x"))).code).toBe(0);
  expect(runner.listReplies()).toHaveLength(2);
  expect([postFault.hitCount, permissionFault.hitCount]).toEqual([2, 1]);
});

test("implement pushes to the PR's branch", async () => {
  await using runner = await createRunner(() => ({
    agents: {
      helper: createShellAgent(
        `echo new >new.txt; ${buildResultScript({ decision: "implemented", summary: "added" })}`,
      ),
    },
  }));
  expect(await runner.runCi(runner.pr.addComment("/gitmoot helper implement add it"))).toMatchObject({ code: 0 });
  expect(runner.repo.bare.readFile(runner.pr.getHeadSha(), "new.txt")).toBe("new\n");
  expect(runner.repo.bare.runGit("log", "-1", "--format=%an", runner.pr.getHeadSha())).toBe(BOT);
});

test("unauthorized authors, edits, issues, plain comments and commands for a daemon start no job", async () => {
  await using runner = await createRunner(() => ({
    agents: { helper: createShellAgent(buildResultScript("ok")) },
    daemon: { quiet_unknown: true },
  }));
  const expectSkipped = async (comment, expectedReason: string) =>
    expect(await runner.runCi(comment)).toMatchObject({ code: 0, stdout: expect.stringContaining(expectedReason) });
  await expectSkipped(runner.pr.addComment("/gitmoot helper ask x", "stranger"), "may not give commands");
  await expectSkipped(runner.pr.addComment("/gitmoot helper ask x", "another"), "may not give commands");
  await expectSkipped(runner.pr.addComment("@alice ask about `/gitmoot help`"), "no command");
  await expectSkipped(runner.pr.addComment("/gitmoot theirs ask x\n/gitmoot merge"), "left to a daemon");
  const onIssue = runner.repo.openIssue().addComment("/gitmoot helper ask x");
  await expectSkipped(onIssue, "--watch-issues");
  runner.writeEvent(runner.pr.addComment("/gitmoot helper ask x"), "edited");
  expect(await runner.lab.runGitmoot("ci")).toContain("was edited");
  expect(runner.listReplies()).toEqual(matchSubstrings("only from people with write access"));
  expect((await runner.runCi(onIssue, "--watch-issues")).stdout).toContain("succeeded");
});

test("an invalid event or CI file is reported, and a rerun after the fix executes the command", async () => {
  await using runner = await createRunner(() => ({ agents: { helper: { runtime: 3 } } }));
  const expectFailure = async (text: string, env = {}) =>
    expect(await runner.lab.runCommand(["gitmoot", "ci"], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(text),
    });
  await expectFailure("GITHUB_EVENT_PATH is not set", { GITHUB_EVENT_PATH: undefined });
  await expectFailure("cannot read an event from");
  for (const name of ["push", "commit_comment"]) {
    runner.lab.writeFile("event.json", JSON.stringify(published.events[name]));
    await expectFailure(`the ${name} event is not a comment on a pull request`, { GITHUB_EVENT_NAME: name });
  }
  runner.writeEvent(runner.pr.addComment("/gitmoot helper ask x\n/gitmoot status"));
  await expectFailure("no GitHub token", { GITHUB_TOKEN: undefined, PATH: runner.lab.resolvePath("bin") });
  await expectFailure(".github/gitmoot.toml: agents.helper.runtime must be text");
  runner.repo.commit({ ".github/gitmoot.toml": null });
  await expectFailure("is not on the default branch");
  runner.repo.commit({
    ".github/gitmoot.toml": `\uFEFF${stringify({ agents: { helper: createShellAgent(buildResultScript("ok")) } }).replaceAll("\n", "\r\n")}`,
  });
  await expectFailure("`status` needs a daemon");
  expect(runner.listReplies()).toEqual(
    matchSubstrings("agents.helper.runtime", "Gitmoot queued", "needs a daemon", "**Summary:** ok"),
  );
  expect(readdirSync(runner.lab.cwd)).toEqual([]);
});

test("a cancelled run terminates its agent, posts the cancellation and removes its files", async () => {
  await using runner = await createRunner(() => ({}));
  const latch = await runner.lab.createLatch();
  runner.repo.commit({ ".github/gitmoot.toml": stringify({ agents: { helper: createShellAgent(latch.wait) } }) });
  runner.writeEvent(runner.pr.addComment("/gitmoot helper ask x"));
  const running = runner.lab.runCommand(["sh", "-c", 'echo $$ >"$GITMOOT_LAB/pid"; exec gitmoot ci']);
  await runner.lab.waitUntil("the agent to start", () => latch.countWaiters() === 1);
  process.kill(Number(runner.lab.readFile("pid")), "SIGINT");
  expect((await running).code).toBe(1);
  expect(runner.listReplies()[1]).toContain("`cancelled`");
  await runner.lab.waitUntil("the agent to exit", () => latch.countWaiters() === 0);
  expect(readdirSync(runner.lab.cwd)).toEqual([]);
});

test("the action's steps install a release and answer the comment", async () => {
  await using runner = await createRunner(() => ({
    agents: { helper: createShellAgent(buildResultScript("from the action")) },
  }));
  const name = `gitmoot-${process.platform}-${process.arch}.gz`;
  const archive = gzipSync(`#!/bin/sh\nexec ${binary} "$@"\n`);
  runner.lab.writeFile("release/SHA256SUMS", `${createHash("sha256").update(archive).digest("hex")}  ${name}\n`);
  writeFileSync(runner.lab.resolvePath("release", name), archive);
  runner.writeEvent(runner.pr.addComment("/gitmoot helper ask x"));
  const action = parse(readFileSync(join(root, "action.yml"), "utf8"));
  const values = {
    "inputs.token": runner.lab.env.GITHUB_TOKEN,
    "github.action_repository": "acme/gitmoot",
    "github.action_ref": "v0.1.0",
  };
  const runnerEnv = {
    GITHUB_TOKEN: undefined,
    GITHUB_ACTION_PATH: root,
    GITMOOT_RELEASE_URL: `file://${runner.lab.resolvePath("release")}`,
  };
  const evaluateExpression = (text: string) =>
    text.replace(/\$\{\{ (.+?) \}\}/, (_, key) => values[key] ?? action.inputs[key.slice("inputs.".length)].default);
  for (const step of action.runs.steps.filter(({ run }) => run)) {
    const env = Object.fromEntries(Object.entries(step.env).map(([key, value]) => [key, evaluateExpression(value)]));
    await runner.lab.runCommandOrThrow(["bash", "-eo", "pipefail", "-c", step.run], { env: { ...runnerEnv, ...env } });
  }
  expect(runner.listReplies()[1]).toContain("from the action");
});

test("the example's file is valid", () => {
  const { config, unknownKeys } = parseConfig(
    readFileSync(join(root, "examples/github-actions/gitmoot.toml"), "utf8"),
    "example",
  );
  expect([Object.keys(config.agents), unknownKeys]).toEqual([["helper"], []]);
});

test.skipIf(!findExecutable("actionlint"))(
  "actionlint accepts every workflow, and the example's use of the action",
  async () => {
    await using lab = await createTestLab();
    const { checkout } = await lab.createRepo();
    cpSync(join(root, ".github/workflows"), join(checkout, ".github/workflows"), { recursive: true });
    cpSync(join(root, "action.yml"), join(checkout, "action.yml"));
    const examples = [...new Bun.Glob("examples/**/workflows/*.{yml,yaml}").scanSync(root)];
    expect(examples).not.toEqual([]);
    for (const [i, file] of examples.entries()) {
      const text = readFileSync(join(root, file), "utf8");
      lab.writeFile(join(checkout, `.github/workflows/example-${i}.yml`), text);
      // As a local action, whose metadata actionlint then checks too.
      lab.writeFile(join(checkout, `.github/workflows/local-${i}.yml`), text.replace(/OWNER\/gitmoot@\S+/, "./"));
    }
    expect(await lab.runCommand([findExecutable("actionlint")])).toEqual({ code: 0, stdout: "", stderr: "" });
  },
);
