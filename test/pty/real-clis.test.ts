import { expect, test } from "bun:test";
import { getCliSearchPath } from "../support/clis.ts";
import { createTestLab } from "../support/lab.ts";
import { startTestSession } from "./support.ts";

/** Set SESSION_ROUNDS=20 for the full count. */
const ROUND_COUNT = Number(process.env.SESSION_ROUNDS ?? 3);

async function createRealCliLab() {
  const lab = await createTestLab({ path: [getCliSearchPath()] });
  await lab.createRepo();
  await lab.useGateway();
  return lab;
}

test.each(["claude", "codex"])(
  "%s: start, send and tail show the answer, from a fresh HOME every time",
  async (cli) => {
    for (let round = 0; round < ROUND_COUNT; round++) {
      await using lab = await createRealCliLab();
      await lab.gateway.addRules({ when: "question", steps: [{ say: `answer-${round}` }] });
      const session = await startTestSession(lab, [cli], ["--trust"]);
      await session.run("send", "a question", "--enter", "--wait");
      expect(await session.run("tail")).toContain(`answer-${round}`);
    }
  },
  ROUND_COUNT * 60_000,
);

test.each(["claude", "codex", "kimi", "pi"])("%s: a quoted dialog, a long answer and an interrupt", async (cli) => {
  await using lab = await createRealCliLab();
  const quoted = "Trust this folder? Trust this project?\n\n❯ No, exit\n\n› 1. Trust and continue\n\nenter to confirm";
  const items = Array.from({ length: 150 }, (_, i) => `item ${i} end`);
  await lab.gateway.addRules(
    { when: "quote", steps: [{ say: `- ${items.join("\n- ")}\n\n${quoted}` }] },
    { when: "stall", steps: [{ say: "never", hold: "stall" }] },
  );
  const session = await startTestSession(lab, [cli], ["--trust"]);
  await session.run("send", "quote it", "--enter", "--wait");
  expect([...new Set((await session.run("tail", "--all")).match(/item \d+ end/g))]).toEqual(items);
  await session.run("send", "stall now", "--enter");
  await lab.waitUntil("the request", async () => (await lab.gateway.listRequests("stall")).length);
  await session.run("send", "--key", "Esc", "--wait");
  expect(await session.getInfo()).toMatchObject({ status: "idle", title: "quote it" });
});

test("claude: --trust accepts the theme and notice dialogs, but not a permission dialog", async () => {
  await using lab = await createRealCliLab();
  lab.writeFile("home/.claude.json", "{}");
  await lab.gateway.addRules({
    when: "write",
    steps: [{ run: `echo made > ${lab.resolvePath("made")}` }, { say: "written" }],
  });
  const session = await startTestSession(lab, ["claude", "--permission-mode", "default"], ["--trust"]);
  const result = await session.attempt("send", "write it", "--enter", "--wait");
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("asking for permission") });
  expect(lab.readFile("made")).toBe("");
  await session.run("send", "--key", "Enter", "--wait");
  expect(lab.readFile("made")).toBe("made\n");
  expect(lab.readFile("home/.claude/settings.json")).not.toContain("hook");
});

test.each([
  [
    "claude",
    "whether to use an API key",
    { ANTHROPIC_API_KEY: "made-up-key-of-some-length", ANTHROPIC_AUTH_TOKEN: undefined },
    "",
  ],
  ["codex", "you to review hooks", {}, '[[hooks.Stop]]\nhooks = [{ type = "command", command = "true" }]\n'],
])("%s: --trust does not answer the dialog that asks %s", async (cli, description, env, config) => {
  await using lab = await createRealCliLab();
  Object.assign(lab.env, env);
  lab.writeFile("home/.codex/config.toml", `${lab.readFile("home/.codex/config.toml")}\n${config}`);
  const session = await startTestSession(lab, [cli], ["--trust"]);
  expect(await session.attempt("send", "hello", "--enter")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(description),
  });
});

test.each(["claude", "codex", "pi"])("%s: a prompt given as an argument is not sent again on resume", async (cli) => {
  await using lab = await createRealCliLab();
  await lab.gateway.addRules({ when: "opening", steps: [{ say: "opened" }] });
  const session = await startTestSession(lab, [cli, "the opening prompt"], ["--trust"]);
  await session.run("wait");
  expect(await session.run("tail")).toContain("opened");
  await session.run("restart", "-d");
  await session.run("send", "the next one", "--enter", "--wait");
  expect(await lab.gateway.listRequests("opening")).toHaveLength(1);
  expect(await session.getInfo()).toMatchObject({ title: "the opening prompt" });
});

test.each(["claude", "codex", "kimi", "pi"])("%s: a turn that ends in an API error fails the wait", async (cli) => {
  await using lab = await createRealCliLab();
  await lab.gateway.addRules(
    { when: "doomed", steps: [{ error: 400, message: "no such model" }] },
    { when: "sound", steps: [{ say: "fine" }] },
  );
  const session = await startTestSession(lab, [cli], ["--trust"]);
  const failed = { code: 1, stderr: expect.stringMatching(/turn ended in an error: .*no such model/) };
  expect(await session.attempt("send", "a doomed one", "--enter", "--wait")).toMatchObject(failed);
  expect(await session.attempt("wait")).toMatchObject(failed);
  await session.run("send", "a sound one", "--enter", "--wait");
  await session.run("wait");
});
