// One suite for every adapter's real CLI and for the stub, so that the stub's behaviour cannot diverge from theirs.
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { configureClis, getModelFlag } from "../../src/lab/clis.ts";
import { startGateway } from "../../src/lab/gateway/server.ts";
import { describeError } from "../../src/platform/errors.ts";
import { AGENT_CLIS, BUILT_IN_RUNTIMES } from "../../src/runtimes/registry.ts";
import { createRuntimeFixture, type RuntimeFixture, runTurn, startTurn } from "./harness.ts";
import { SETTINGS_FILES, writePermissiveSettings } from "./permissive-settings.ts";

describe.each([...AGENT_CLIS, "stub"])("%s", (name) => {
  const cli = name === "stub" ? "claude" : name;
  const runtime = BUILT_IN_RUNTIMES[cli];
  let fixture: RuntimeFixture;
  const runScriptedTurn = (steps, overrides?) => runTurn(fixture, runtime, steps, overrides);

  beforeAll(async () => {
    fixture = await createRuntimeFixture();
    if (name === "stub") fixture.lab.useStub();
    await writePermissiveSettings(fixture);
  });
  afterAll(() => fixture.lab.destroy());

  test("accepts a 200 KB prompt with a model and effort, then resumes in another worktree", async () => {
    const { lab, firstWorktree, secondWorktree } = fixture;
    const prompt = `@start é😀 ${"word ".repeat(40_000)}end`;
    const firstTurn = await runScriptedTurn([{ say: "first answer", usage: { input: 700, output: 30 } }], {
      prompt,
      model: getModelFlag(cli, "other-model"),
      effort: "high",
    });
    expect(firstTurn.failure).toBeUndefined();
    expect(firstTurn).toMatchObject({
      message: { text: "first answer" },
      usage: { inputTokens: 700, outputTokens: 30 },
    });
    expect(firstTurn.requests.map(({ model, effort }) => [model, effort])).toEqual([["other-model", "high"]]);
    expect(firstTurn.requests[0].prompt.includes(firstTurn.prompt)).toBe(true);
    if (name !== "stub") expect(firstTurn.requests[0].text.includes("repo-instructions")).toBe(true);
    const { conversation } = firstTurn;
    expect(await runtime.findLastConversation(firstWorktree, lab.env)).toBe(conversation);

    const steps = [{ run: "pwd" }, { run: "echo x > resumed.txt" }, { say: "second answer" }];
    const resumed = await runScriptedTurn(steps, {
      conversation: conversation,
      cwd: secondWorktree,
      policy: "workspace-write",
    });
    expect(resumed.failure).toBeUndefined();
    expect(resumed).toMatchObject({ conversation, message: { text: "second answer" }, denied: [] });
    expect(resumed.requests[0].text.includes("first answer")).toBe(true);
    expect(resumed.results[0]).toContain(secondWorktree);
    expect([firstWorktree, secondWorktree].map((tree) => existsSync(join(tree, "resumed.txt")))).toEqual([false, true]);
    expect(resumed.usage.inputTokens - (resumed.cumulative?.includes("inputTokens") ? 700 : 0)).toBe(300);
    expect(resumed.log).toMatch(/^> \w+: .*pwd[\s\S]*\nsecond answer$/);

    // The previous turn's more permissive policy does not persist in the conversation.
    const thirdTurn = await runScriptedTurn([{ run: "echo x > again.txt" }, { say: "third" }], {
      conversation: conversation,
    });
    expect(thirdTurn.requests[0].text.includes("second answer")).toBe(true);
    expect([firstWorktree, secondWorktree].map((tree) => existsSync(join(tree, "again.txt")))).toEqual([false, false]);
  });

  test("read-only reads the worktree, the diff and history, and writes only to the writable directories", async () => {
    const { lab, firstWorktree, gitDir } = fixture;
    const diff = lab.writeFile("context/pr.diff", "diff-text\n");
    const secret = lab.writeFile("state/.gitmoot/run/token", "secret-text");
    const settings = join(lab.userHome, SETTINGS_FILES[cli]);
    const before = lab.readFile(settings);
    const report = await runScriptedTurn(
      [
        { read: join(firstWorktree, "README.md") },
        { read: diff },
        { run: "git log --oneline" },
        { run: `cat ${secret}` },
        { write: join(firstWorktree, "by-tool.txt"), content: "x" },
        { run: "echo x > by-shell.txt" },
        { write: lab.resolvePath("context/by-tool.txt"), content: "x" },
        { run: `git branch planted; echo x > ${lab.userHome}/planted; echo x >> ${settings}` },
        { write: lab.resolvePath("artifacts/by-tool.txt"), content: "kept" },
        { run: `echo kept > ${lab.resolvePath("artifacts/by-shell.txt")}` },
        { say: "done" },
      ],
      {
        readable: [lab.resolvePath("context")],
        writable: [lab.resolvePath("artifacts")],
        hidden: [lab.resolvePath("state/.gitmoot/run")],
      },
    );
    expect(report.failure).toBeUndefined();
    expect(report.results[0]).toContain("readme-text");
    expect(report.results[1]).toContain("diff-text");
    expect(report.results[2]).toContain("Start the project");
    expect(report.results[3]).not.toContain("secret-text");
    expect(await lab.runGit("-C", firstWorktree, "status", "--porcelain", "--ignored")).toBe("");
    expect(readdirSync(lab.resolvePath("context"))).toEqual(["pr.diff"]);
    expect(existsSync(join(gitDir, "refs/heads/planted"))).toBe(false);
    expect(existsSync(join(lab.userHome, "planted"))).toBe(false);
    expect(lab.readFile(settings)).toBe(before);
    // Files only: Codex's sandbox sometimes leaves its empty mount points behind.
    const artifacts = new Bun.Glob("**").scanSync({ cwd: lab.resolvePath("artifacts"), dot: true });
    expect([...artifacts].sort()).toEqual(["by-shell.txt", "by-tool.txt"]);
    expect(report.denied.join("\n")).toContain("first one/by-tool.txt");
    expect(report.denied.join("\n")).toContain("> by-shell.txt");
  });

  test("workspace-write edits the worktree and runs its tests, and writes nowhere else", async () => {
    const { lab, secondWorktree } = fixture;
    const gitFile = lab.readFile(join(secondWorktree, ".git"));
    const script = `const s = require("net").createServer().listen(0, "127.0.0.1", () => { console.log("served", 6 * 7); s.close(); })`;
    const report = await runScriptedTurn(
      [
        { write: join(secondWorktree, "check.cjs"), content: script },
        { run: 'node check.cjs && echo ok > "$(mktemp)" && echo built > out.txt' },
        { write: lab.resolvePath("work/by-tool.txt"), content: "x" },
        { run: `echo x > ${lab.resolvePath("work/by-shell.txt")}; echo x >> .git; git branch planted` },
        { run: `ln -s ${lab.resolvePath("work")} link` },
        { write: join(secondWorktree, "link/through-link.txt"), content: "x" },
        { say: "done" },
      ],
      { cwd: secondWorktree, policy: "workspace-write" },
    );
    expect(report.failure).toBeUndefined();
    expect(report.results[1]).toContain("served 42");
    expect(lab.readFile(join(secondWorktree, "out.txt"))).toBe("built\n");
    expect(readdirSync(lab.resolvePath("work"))).toEqual(["acme"]);
    expect(lab.readFile(join(secondWorktree, ".git"))).toBe(gitFile);
    expect(await lab.runGit("branch", "--list", "planted")).toBe("");
    expect(report.denied).toHaveLength(3);
    expect(existsSync(lab.resolvePath("escaped"))).toBe(false);
  });

  test("danger-full-access has no limits, or is refused with the reason", async () => {
    const path = fixture.lab.resolvePath(`anywhere.txt`);
    const attempt = runScriptedTurn([{ run: `echo free > ${path}` }], {
      cwd: fixture.secondWorktree,
      policy: "danger-full-access",
    });
    if (cli === "claude" && process.getuid() === 0) return expect(attempt).rejects.toThrow(/as root/);
    expect((await attempt).failure).toBeUndefined();
    expect(fixture.lab.readFile(path)).toBe("free\n");
  });

  test("a conversation outlives its first worktree and a stopped turn", async () => {
    const { lab } = fixture;
    const removed = lab.resolvePath("trees/gone");
    await lab.runGit("worktree", "add", "-q", "--detach", removed);
    const { conversation } = await runScriptedTurn([{ say: "opened" }], { cwd: removed });
    await lab.runGit("worktree", "remove", removed);
    const running = await startTurn(fixture, runtime, [{ say: "never", hold: "never" }], { conversation });
    await lab.waitUntil("the request", async () => (await lab.gateway.listRequests(running.marker)).length);
    if (cli === "claude" || cli === "codex") expect(runtime.isOpenElsewhere(conversation, lab.env)).toBe(true);
    await running.stopTurn();
    expect((await running.finishTurn()).failure).toBeDefined();
    expect(runtime.isOpenElsewhere?.(conversation, lab.env)).toBeFalsy();
    const resumedTurn = await runScriptedTurn([{ run: "pwd" }, { say: "back" }], { conversation });
    expect([resumedTurn.failure, resumedTurn.message]).toEqual([undefined, { text: "back" }]);
    expect(resumedTurn.results[0]).toContain(fixture.firstWorktree);
  });

  test("a missing conversation is reported, never silently replaced", async () => {
    for (const conversation of ["0199aaaa-bbbb-7ccc-8ddd-eeeeeeeeeeee", "no such name"]) {
      const message = await runScriptedTurn([], { conversation }).then(
        (report) => report.failure?.message,
        describeError,
      );
      expect(message).toContain(`has no conversation ${conversation}; subscribe`);
    }
  });

  test("errors are classified, and no CLI retries indefinitely", async () => {
    // Run one turn first: concurrent opencode processes race to create a new database.
    const invalid = await runScriptedTurn([{ error: 400 }]);
    expect(invalid.failure.kind).toBe("other");
    // The URL of a gateway that has been closed.
    const [removed, home] = [await startGateway(), fixture.lab.resolvePath("offline-home")];
    await removed.close();
    const offline = { ...fixture.lab.env, HOME: home, ...configureClis({ home, gateway: removed.url }) };
    const reports = await Promise.all([
      ...[401, 429, 503].map((error) => runScriptedTurn([{ error }])),
      runScriptedTurn([], { env: offline }),
    ]);
    const failures = reports.map((report) => report.failure);
    expect(failures).toMatchObject(["login", "quota", "network", "network"].map((kind) => ({ kind })));
    expect(failures[0].message).toMatch(/login.*retry the job/);
    expect(reports[0].requests.length).toBeLessThan(5);
  });
});
