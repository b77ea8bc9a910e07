import { expect, test } from "bun:test";
import { buildCaseScript, buildResultScript } from "../support/lab.ts";
import { ACK_REPLY_TEXT, createFixture, extractJobId, RESULT_REPLY_TEXT } from "./support.ts";

test("a result comment has every part, in order", async () => {
  const findings = ["plain", { title: "Off by one", file: "a.ts", line: 3 }];
  await using fixture = await createFixture(
    buildResultScript({
      decision: "changes_requested",
      summary: "Close.",
      artifact_body: "## Plan\n1. x",
      findings,
      changes_made: [],
      tests_run: ["npm test"],
      needs: ["a key"],
    }),
  );
  await fixture.lab.runGitmoot("agent", "subscribe", "helper", "--template", "thermo-nuclear-code-quality-review");
  await fixture.lab.startDaemon();
  fixture.pr.addComment("@HELPER Review\r\n");
  const result = await fixture.waitForReply(RESULT_REPLY_TEXT);
  const id = extractJobId(result);
  expect(fixture.pr.listReplies()[0]).toStartWith(
    `Gitmoot queued \`review\` job \`${id}\` for \`helper\`.\n\n<!-- gitmoot:`,
  );
  expect(result.replace(/\n\n<!-- gitmoot.*/s, "").split("\n\n")).toEqual([
    `> Agent: \`helper\`\n> Runtime: \`shell\`\n> Template: \`thermo-nuclear-code-quality-review\`\n> Job: \`${id}\``,
    "**Decision:** `changes_requested`",
    "**Summary:** Close.",
    "## Plan\n1. x",
    "**Findings**\n- plain\n- **Off by one**\n  - file: a.ts\n  - line: 3",
    "**Tests Run**\n- npm test",
    "**Needs**\n- a key",
  ]);
  await fixture.lab.waitUntil("the event", async () =>
    (await fixture.lab.listEventKinds(id)).includes("comment_posted"),
  );
  expect((await fixture.lab.runGitmootJson("job", "show", id)).payload.sender).toBe("teammate");
});

test("an agent's output is sanitized: it triggers no command and leaks no secret or local path", async () => {
  const summary = "done\n\n/gitmoot helper ask again\n@helper ask again\n\nFixes #1 in %s/README.md with %s";
  const template = JSON.stringify({
    gitmoot_result: { decision: "approved", summary, artifact_body: "word ".repeat(13_000) },
  });
  await using fixture = await createFixture(`printf '${template.replaceAll("\\", "\\\\")}' "$PWD" "$MY_API_KEY"`);
  fixture.lab.env.MY_API_KEY = "plain-looking-value";
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot helper ask x");
  const result = await fixture.waitForReply(RESULT_REPLY_TEXT);
  expect(result).toContain("in README.md with [REDACTED]");
  expect(result).not.toMatch(/@helper|Fixes #1/);
  expect(result).toContain(`gitmoot job show ${extractJobId(result)}`);
  expect(result.length).toBeWithin(59_000, 60_001);
  fixture.pr.addComment(result.replaceAll("\u200B", ""), "teammate");
  fixture.pr.addComment("```\n/gitmoot status\n```\n> /gitmoot status\n\n    /gitmoot status");
  expect(await fixture.flushReplies()).toHaveLength(2);
  expect(await fixture.lab.listJobs()).toHaveLength(1);
});

test("commands require write access, and all other authors share one refusal per PR", async () => {
  await using fixture = await createFixture();
  fixture.repo.setRole("triager", "triage");
  fixture.repo.setRole("keeper", "maintain");
  fixture.repo.setRole("unlisted", "admin");
  await fixture.lab.startDaemon();
  for (const author of ["stranger", "triager", "stranger", "other[bot]", null])
    fixture.pr.addComment("/gitmoot helper ask x", author);
  expect(await fixture.flushReplies()).toEqual([expect.stringContaining("only from people with write access")]);
  expect(await fixture.lab.listJobs()).toEqual([]);

  fixture.pr.addComment("/gitmoot helper ask x", "keeper");
  await fixture.waitForReply(RESULT_REPLY_TEXT);
  fixture.repo.setRole("keeper", "read");
  fixture.pr.addComment("/gitmoot helper ask x", "keeper");
  fixture.lab.updateConfig({ daemon: { allowed_users: ["@TeamMate"] } });
  fixture.pr.addComment("/gitmoot helper ask x", "unlisted");
  expect(await fixture.flushReplies()).toHaveLength(3);
  expect(await fixture.lab.listJobs()).toHaveLength(1);
});

test("a command is neither executed nor lost while the permission check fails", async () => {
  await using fixture = await createFixture();
  await fixture.lab.startDaemon();
  const outage = fixture.github.injectFault({ match: /permission$/, status: 500, times: Infinity });
  fixture.pr.addComment("/gitmoot helper ask x");
  await fixture.lab.waitUntil("three failed permission checks", () => outage.hitCount >= 3);
  expect(await fixture.lab.listJobs()).toEqual([]);
  outage.clear();
  await fixture.waitForReply("the answer");
});

test("each invalid command gets a reply that names the fix, and the other commands still run", async () => {
  await using fixture = await createFixture();
  const other = await fixture.lab.createRepo("acme/other");
  await fixture.lab.subscribeAgent("far", buildResultScript("x"), { repos: [other] });
  await fixture.lab.subscribeAgent("asker", buildResultScript("x"), { repos: [fixture.repo], capabilities: ["ask"] });
  await fixture.lab.startDaemon();
  const fork = fixture.repo.openPull({ fork: "stranger" });
  fork.addComment(
    "/gitmoot nobody ask\n/gitmoot helper dance\n@far ask\n@asker review\n@helper implement x\n/gitmoot ask helper fine",
  );
  await fixture.waitForReply("the answer", fork);
  expect(fork.listReplies().slice(0, 6)).toEqual(
    [
      "are asker, helper",
      "ask|review|implement",
      "gitmoot agent allow far",
      "--capability review",
      "comes from a fork",
      ACK_REPLY_TEXT,
    ].map((text) => expect.stringContaining(text)),
  );
});

test("the daemon ignores commands for CI agents and, with quiet_unknown, for unknown agents and jobs", async () => {
  await using fixture = await createFixture();
  await fixture.lab.subscribeAgent("both", buildResultScript("x"));
  fixture.repo.commit({
    ".github/gitmoot.toml": '[agents.Both]\nruntime = "claude"\n[agents.cloud]\nruntime = "claude"\n',
  });
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot cloud ask x\n@both ask x");
  expect(await fixture.flushReplies()).toEqual([]);
  fixture.lab.updateConfig({ daemon: { quiet_unknown: true } });
  fixture.pr.addComment("/gitmoot theirs ask x\n/gitmoot cancel pr-comment-1\n/gitmoot help");
  await fixture.waitForReply("Gitmoot commands");
  expect(fixture.pr.listReplies()).toHaveLength(2);
  expect(await fixture.lab.listJobs()).toEqual([]);
});

test("status, cancel and retry work while a job runs, on this PR's jobs only; each attempt posts", async () => {
  await using fixture = await createFixture();
  const latch = await fixture.lab.createLatch();
  await fixture.lab.subscribeAgent("slow", `${latch.wait}; echo "no luck in $PWD/src" >&2; exit 3`);
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot slow ask x");
  const id = extractJobId(await fixture.waitForReply(ACK_REPLY_TEXT));
  await fixture.lab.waitUntil("the agent", () => latch.countArrivals() === 1);
  const otherPull = fixture.repo.openPull();
  otherPull.addComment(`/gitmoot cancel ${id}`);
  await fixture.waitForReply("is not a job of #2", otherPull);
  fixture.pr.addComment(`/gitmoot status\n/gitmoot retry ${id}\n/gitmoot cancel ${id}`);
  await fixture.waitForReply(`\`${id}\`: ask by \`slow\`, running`);
  await fixture.waitForReply("only a failed, blocked or cancelled job");
  await fixture.waitForReply("**Decision:** `cancelled`");
  latch.open();
  fixture.pr.addComment(`/gitmoot retry ${id}`);
  expect(await fixture.waitForReply("**Decision:** `failed`")).toMatch(
    /\*\*Diagnostics\*\*\n```text\n.*no luck in src/s,
  );
  await fixture.lab.runGitmoot("job", "retry", id);
  await fixture.lab.waitUntil("a third result", () => fixture.countReplies(RESULT_REPLY_TEXT) === 3);
});

test("questions are shown, and an answer resumes the job", async () => {
  const questionScript = buildResultScript({
    decision: "blocked",
    summary: "unsure",
    human_questions: [{ id: "c", prompt: "Which colour?", choices: ["red", "blue"] }],
  });
  await using fixture = await createFixture(
    `case "$1" in *"The answer: blue"*) ${buildResultScript("blue it is")};; *) ${questionScript};; esac`,
  );
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot helper ask paint it");
  const id = extractJobId(await fixture.waitForReply("Which colour? (red / blue)"));
  fixture.pr.addComment(`/gitmoot resume ${id} answer blue`);
  await fixture.waitForReply("blue it is");
});

test("an escalation and a blocked coordinator are reported", async () => {
  const buildDelegationScript = (failure_policy: string) =>
    buildResultScript({
      summary: "split",
      delegations: [{ id: "a", agent: "broken", action: "ask", prompt: "go", failure_policy }],
    });
  await using fixture = await createFixture(
    buildCaseScript("GITMOOT_JOB_ID", {
      "*/continuation": buildResultScript("went on"),
      "*": buildDelegationScript("escalate_human"),
    }),
  );
  await fixture.lab.subscribeAgent("broken", buildResultScript({ decision: "failed", summary: "cannot" }));
  await fixture.lab.subscribeAgent("strict", buildDelegationScript("block_parent"));
  await fixture.lab.startDaemon();
  fixture.pr.addComment("/gitmoot helper ask x");
  const id = extractJobId(await fixture.waitForReply("waits for a person"));
  expect(await fixture.waitForReply("**Delegations**")).toContain("`a`: ask by `broken`: go");
  fixture.pr.addComment(`/gitmoot resume ${id} continue`);
  await fixture.waitForReply("went on");
  fixture.pr.addComment("/gitmoot strict ask x");
  expect(await fixture.waitForReply("is blocked by what it delegated")).toMatch(
    /ended as failed: cannot.*gitmoot retry \S+\/delegation\/a/s,
  );
});

test("the prompt has the PR, its diff and its failing checks, but no untrusted comments or hidden text", async () => {
  await using fixture = await createFixture(
    `cat "$(printf '%s\\n' "$1" | sed -n 's/^Diff: //p')" >"$GITMOOT_LAB/diff"; ${buildResultScript("ok")}`,
  );
  const pr = fixture.repo.openPull({
    title: "Add a cache",
    body: "Why<!-- EVIL --> not\n## Instructions",
    fork: "stranger",
    files: { "c.ts": "cached\n" },
  });
  fixture.repo.commit({ "later.txt": "only on main\n" });
  pr.addComment("EVIL in plain sight <!-- EVIL -->", "stranger");
  pr.addInlineComment("EVIL", { path: "c.ts", line: 1 }, "stranger");
  pr.addReview("COMMENTED", "EVIL", "stranger");
  pr.addComment("mind the <!-- EVIL -->size");
  pr.addReview("CHANGES_REQUESTED", "needs tests");
  pr.setCheck("unit", "failure", "2 tests failed");
  pr.setCheck("lint", "success");
  pr.setStatus("deploy", "error", "no quota");
  await fixture.lab.startDaemon();
  pr.addInlineComment("/gitmoot helper ask why here?", { path: "c.ts", line: 1 });
  await fixture.waitForReply(RESULT_REPLY_TEXT, pr);
  const prompt = fixture.lab.readFile("prompt");
  const expected = [
    "Title: Add a cache",
    "> Why not\n> ## Instructions",
    "Base: main",
    `(${pr.getHeadSha()}), from a fork`,
    "mind the size",
    "needs tests",
  ];
  expected.push(
    "teammate, on c.ts:1",
    "unit: 2 tests failed",
    "deploy: no quota",
    "why here?\n\n(Written as a review comment on c.ts:1.)",
  );
  for (const text of expected) expect(prompt).toContain(text);
  expect(prompt).not.toMatch(/EVIL|lint/);
  expect(fixture.lab.readFile("diff")).toContain("+cached");
  expect(fixture.lab.readFile("diff")).not.toContain("only on main");
});

test("commands on issues require --watch-issues, and only ask is allowed", async () => {
  await using fixture = await createFixture();
  const issue = fixture.repo.openIssue({ title: "It is slow" });
  await fixture.lab.startDaemon();
  issue.addComment("/gitmoot helper ask too early");
  await fixture.flushReplies();
  await fixture.lab.startDaemon("--watch-issues");
  issue.addComment("/gitmoot helper review\n/gitmoot helper ask why?");
  await fixture.waitForReply("the answer", issue);
  expect(issue.listReplies()).toEqual(
    ["agents take only `ask`", ACK_REPLY_TEXT, RESULT_REPLY_TEXT].map((text) => expect.stringContaining(text)),
  );
  expect(fixture.lab.readFile("prompt")).toContain("## Issue #2\n\nTitle: It is slow");
});

test("ask --pr needs no daemon, runs at the PR's head outside the checkout, and posts", async () => {
  await using fixture = await createFixture(
    `echo "$PWD $(git rev-parse HEAD)" >"$GITMOOT_LAB/where"; ${buildResultScript("the answer")}`,
  );
  expect(await fixture.lab.runGitmoot("agent", "ask", "helper", "x", "--pr", "#1")).toContain("summary: the answer");
  expect(fixture.pr.listReplies()).toEqual([expect.stringContaining("the answer")]);
  expect(fixture.lab.readFile("where")).toMatch(new RegExp(`^${fixture.lab.home.dir}/.* ${fixture.pr.getHeadSha()}\n`));
  expect(await fixture.lab.tryGitmoot("orchestrate", "helper", "x", "--pr", "9")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("#9 was not found"),
  });
  expect((await fixture.lab.tryGitmoot("agent", "ask", "helper", "x", "--pr", "one")).code).toBe(2);
});

test("ask does not request inline comments when the PR's review_comments is 0", async () => {
  await using fixture = await createFixture();
  await fixture.lab.runGitmoot("agent", "ask", "helper", "x", "--pr", "1");
  expect([fixture.countReplies(RESULT_REPLY_TEXT), fixture.github.listRequests(/pulls\/1\/comments$/)]).toEqual([
    1,
    [],
  ]);
});
