import { expect, test } from "bun:test";
import { binary, onDeno } from "../support/binary.ts";
import { createTestLab } from "../support/lab.ts";
import { startTestSession } from "./support.ts";

async function createStubLab(quirks = "", command = [binary]) {
  const lab = await createTestLab({ command, env: { STUB_TUI_QUIRKS: quirks } });
  lab.installProgram("claude", [...lab.command, "stub-tui", "--"]);
  await (await lab.useGateway()).addRules(
    { when: "slow", steps: [{ say: "late", hold: "slow" }] },
    { when: "question", steps: [{ say: "the answer" }] },
  );
  return lab;
}

test.each([
  ["yes-first", [binary]],
  ["slow-enter", [binary]],
  ["", onDeno],
])("a prompt is delivered once and answered (quirk: %p)", async (quirks, command) => {
  await using lab = await createStubLab(quirks, command);
  const session = await startTestSession(lab, ["claude"], ["--trust"]);
  await lab.runCommandOrThrow(["gitmoot", "session", "send", session.id, "-", "--enter", "--wait"], {
    input: "\ufeffa question\r\nin two lines\r\n",
  });
  expect(await session.run("tail")).toContain("the answer");
  expect(await lab.gateway.listRequests()).toMatchObject([{ prompt: "a question\nin two lines" }]);
  expect(await session.getInfo()).toMatchObject({ title: "a question in two lines", status: "idle" });
});

test("an unknown dialog rejects text, even with --trust, and accepts keys", async () => {
  await using lab = await createStubLab("survey");
  const session = await startTestSession(lab, ["claude"], ["--trust"]);
  const refused = await session.attempt("send", "question", "--enter");
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/needs input[\s\S]*❯ Share everything[\s\S]*--key/),
  });
  await session.run("send", "--key", "Down", "--key", "Enter");
  await session.run("send", "question", "--enter", "--wait");
  expect(await session.run("tail")).toContain("the answer");
});

test("a timeout cancels its prompt and kills no process; an interrupt ends the turn", async () => {
  await using lab = await createStubLab();
  const session = await startTestSession(lab, ["claude"], ["--trust"]);
  await session.run("send", "slow one", "--enter");
  const timedOut = await session.attempt("send", "withdrawn", "--enter", "--timeout", "200ms");
  expect(timedOut).toMatchObject({ code: 1, stderr: expect.stringMatching(/timed out.*working[\s\S]*slow one/) });
  await session.run("send", "--key", "Esc", "--wait");
  await session.run("send", "question", "--enter", "--wait");
  expect(await session.run("tail")).toMatch(/Interrupted[\s\S]*the answer/);
  expect(await lab.gateway.listRequests("withdrawn")).toEqual([]);
});

test("concurrent prompts each get their own turn", async () => {
  await using lab = await createStubLab();
  const session = await startTestSession(lab, ["claude"], ["--trust"]);
  const prompts = ["question a", "question b", "question c"];
  await Promise.all(prompts.map((prompt) => session.run("send", prompt, "--enter", "--wait")));
  expect((await lab.gateway.listRequests()).map(({ prompt }) => prompt).sort()).toEqual(prompts);
  await session.run("send", "/exit", "--enter");
  expect(await session.run("wait", "--exit")).toBe("exit_code: 0");
});

test("an agent that dies mid-turn fails the wait", async () => {
  await using lab = await createStubLab();
  const session = await startTestSession(lab, ["claude"], ["--trust"]);
  const waiting = session.attempt("send", "slow one", "--enter", "--wait");
  await lab.waitUntil("the request", async () => (await lab.gateway.listRequests("slow")).length);
  await session.run("kill");
  expect(await waiting).toMatchObject({ code: 1, stderr: expect.stringContaining("has ended (exit status 129)") });
});

test("a hook prints nothing and exits with 0 for any input", async () => {
  await using lab = await createTestLab();
  for (const input of ["", "{", "null", '{"hook_event_name":"Stop"}']) {
    const result = await lab.runCommand(["gitmoot", "session", "hook", lab.resolvePath("gone.sock")], { input });
    expect(result).toEqual({ code: 0, stdout: "", stderr: "" });
  }
});

test("a registered repo's checkout needs no --trust, and a sibling directory does", async () => {
  await using lab = await createStubLab();
  const [registered, other] = [await lab.createRepo("acme/app"), await lab.createRepo("acme/app-other")];
  await lab.subscribeAgent("helper", "true", { repos: [registered] });
  const untrustedSession = await startTestSession(lab, ["claude"], ["--cwd", other.checkout]);
  expect((await untrustedSession.attempt("wait")).stderr).toContain("whether to trust this folder");
  const session = await startTestSession(lab, ["claude"], ["--cwd", registered.checkout]);
  await session.run("wait");
  expect(await session.getInfo()).toMatchObject({ status: "idle" });
  expect((await lab.tryGitmoot("agent", "attach", "helper")).stderr).toContain("has no TUI");
});
