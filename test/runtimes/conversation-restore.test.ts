// The user can still resume a conversation that a job has used, however the job ended.
import { expect, test } from "bun:test";
import { appendFileSync, globSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildTurnProcess } from "../../src/engine/attempt/confinement.ts";
import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { BUILT_IN_RUNTIMES } from "../../src/runtimes/registry.ts";
import { getCliSearchPath } from "../support/clis.ts";
import { killAndWait } from "../support/jobs.ts";
import { createTestLab } from "../support/lab.ts";
import { createRuntimeFixture, runTurn, startTurn } from "./harness.ts";

/** The command with which a user resumes a conversation. */
const RESUME_COMMANDS = {
  codex: (id) => ["codex", "exec", "resume", id, "by-hand"],
  kimi: (id) => ["kimi", "--session", id, "-p", "by-hand"],
  pi: (id) => ["pi", "--session", id, "-p", "by-hand"],
  opencode: (id) => ["opencode", "run", "--auto", "--session", id, "by-hand"],
};

/**
 * Resumes conversation `id` in `cwd`. Returns the directory of its commands, the model's input and the CLI's stderr.
 */
async function resumeManually(lab, cli, id, cwd = lab.cwd) {
  await lab.gateway.addRules({ when: "by-hand", steps: [{ run: "pwd" }, { say: "back" }] });
  const { code, stderr } = await lab.runCommand(RESUME_COMMANDS[cli](id), { input: "", cwd });
  expect([code, stderr]).toEqual([0, expect.any(String)]);
  const { toolResults, text } = (await lab.gateway.listRequests("by-hand")).at(-1);
  return { directory: toolResults[0], text, stderr };
}

const findStateFile = (lab, pattern) =>
  globSync(pattern, { cwd: lab.userHome }).map((path) => join(lab.userHome, path))[0];

test.each(Object.keys(RESUME_COMMANDS))(
  "%s: the user can resume after the job's owner process was killed and the job cancelled",
  async (cli) => {
    await using lab = await createTestLab({ path: [getCliSearchPath()] });
    await lab.useGateway();
    const pr = (await lab.createRepo()).openPull();
    await lab.runGitmoot("agent", "start", "a", "--runtime", cli);
    const [{ session }] = await lab.runGitmootJson("agent", "list");
    await lab.gateway.addRules({ when: "the-job", steps: [{ ...buildResultAction({}), hold: "never" }] });
    const daemon = await lab.startDaemon();
    pr.addComment("/gitmoot a ask the-job");
    await lab.waitUntil("the request", async () => (await lab.gateway.listRequests("the-job")).length);
    await killAndWait(lab, daemon);
    await lab.runGitmoot("job", "cancel", (await lab.listJobs())[0].id);
    expect((await resumeManually(lab, cli, session)).directory).toContain(lab.cwd);
  },
);

test("codex: a user's thread keeps its permissions and directory, and one that gitmoot created becomes read-only", async () => {
  const fixture = await createRuntimeFixture();
  await using lab = fixture.lab;
  const { stderr } = await lab.runCommand(["codex", "exec", "-c", 'default_permissions=":workspace"', "mine"], {
    input: "",
  });
  const session = /session id: (\S+)/.exec(stderr)[1];
  for (const policy of ["read-only", "danger-full-access"]) {
    await runTurn(fixture, BUILT_IN_RUNTIMES.codex, [{ say: `said-under-${policy}` }], {
      conversation: session,
      policy,
    });
    const resumed = await resumeManually(lab, "codex", session);
    expect(resumed.stderr).toContain("sandbox: workspace-write");
    expect([resumed.directory.includes(lab.cwd), resumed.text.includes(`said-under-${policy}`)]).toEqual([true, true]);
  }
  const { conversation } = await runTurn(fixture, BUILT_IN_RUNTIMES.codex, [{ say: "x" }], {
    policy: "danger-full-access",
  });
  expect((await resumeManually(lab, "codex", conversation)).stderr).toContain("sandbox: read-only");
});

test.each([
  ["codex", ".codex/sessions/*/*/*/*.jsonl"],
  ["kimi", ".kimi-code/sessions/*/*/agents/main/wire.jsonl"],
])("%s: the user can resume after a kill left an incomplete line", async (cli, log) => {
  const fixture = await createRuntimeFixture();
  await using lab = fixture.lab;
  const { conversation } = await runTurn(fixture, BUILT_IN_RUNTIMES[cli], [{ say: "opened" }], { cwd: lab.cwd });
  const running = await startTurn(fixture, BUILT_IN_RUNTIMES[cli], [{ say: "never", hold: "never" }], { conversation });
  await lab.waitUntil("the request", async () => (await lab.gateway.listRequests(running.marker)).length);
  await running.stopTurn();
  appendFileSync(findStateFile(lab, log), '{"type":"cut sh');
  await running.finishTurn();
  const { directory, text } = await resumeManually(lab, cli, conversation);
  expect([directory, text.includes("opened")]).toEqual([expect.stringContaining(lab.cwd), true]);
});

test("kimi: an interrupted directory change is reverted, and no write follows a symlink in the state directory", async () => {
  const fixture = await createRuntimeFixture();
  await using lab = fixture.lab;
  const { kimi } = BUILT_IN_RUNTIMES;
  const { conversation } = await runTurn(fixture, kimi, [{ say: "opened" }], { cwd: lab.cwd });
  const state = findStateFile(lab, ".kimi-code/sessions/*/*/state.json");
  const wireLogPath = join(dirname(state), "agents/main/wire.jsonl");
  const [history, outside] = [lab.readFile(wireLogPath), lab.writeFile("outside", "untouched\n")];
  rmSync(wireLogPath);
  for (const link of [wireLogPath, `${state}.${process.pid}.tmp`]) symlinkSync(outside, link);

  const dir = lab.resolvePath("attempt");
  mkdirSync(dir);
  const turn = {
    conversation,
    dir,
    cwd: fixture.firstWorktree,
    env: lab.env,
    policy: "read-only",
    readable: [],
    writable: [],
    hidden: [],
  };
  const refused = await buildTurnProcess(kimi, turn).catch(() => "refused");
  expect([refused, lab.readFile(outside)]).toEqual(["refused", "untouched\n"]);

  rmSync(wireLogPath);
  lab.writeFile(wireLogPath, history);
  await kimi.buildReport({ ...turn, stdout: join(dir, "out"), stderr: join(dir, "err"), exitCode: -1 });
  expect(lab.readFile(outside)).toBe("untouched\n");
  expect((await resumeManually(lab, "kimi", conversation)).directory).toContain(lab.cwd);
});
