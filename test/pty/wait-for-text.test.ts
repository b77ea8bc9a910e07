import { expect, test } from "bun:test";
import { createResponseFilter, filterResponse } from "../../src/pty/submission.ts";
import { createTestLab } from "../support/lab.ts";
import { startTestSession } from "./support.ts";

const hasMatch = async (session, text, ...flags) =>
  (await session.attempt("wait", "--for-text", text, "--timeout", "0", ...flags)).code === 0;

test.each([[["sh"]], [["bash", "--norc"]]])("%j: neither old output nor the echo matches", async (command) => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, command);
  await session.run("send", "echo READY", "--enter");
  await session.run("wait", "--for-regex", "READY$");
  await session.run(
    "send",
    `echo started; until [ -e ${lab.resolvePath("go")} ]; do sleep 0.01; done; echo READY`,
    "--enter",
  );
  await lab.waitUntil("the command", async () => /started$/m.test(await session.run("tail")));
  expect(await hasMatch(session, "READY")).toBe(false);
  expect(await hasMatch(session, "READY", "--all")).toBe(true);
  lab.writeFile("go", "");
  await session.run("wait", "--for-text", "started\nREADY");
});

test("an exited session is searched after its last line, and input without an echo is not stored", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, ["sh", "-c", "stty -echo; echo old; read x; echo accepted"]);
  await session.run("wait", "--for-text", "old");
  await session.run("send", "madeuppassword", "--enter");
  await session.run("wait", "--exit");
  expect([await hasMatch(session, "old"), await hasMatch(session, "accepted")]).toEqual([false, true]);
  expect(await hasMatch(session, "old", "--all")).toBe(true);
  expect((await lab.runCommand(["grep", "-r", "madeuppassword", `${lab.home.dir}/sessions`])).code).toBe(1);
});

test.each([
  ["a prompt", "old\n$ ", "echo a", "old\n$ echo a\na\n$\n", "a\n$\n"],
  ["a repeated command", "$ echo a\na\n$ ", "echo a", "$ echo a\na\n$ echo a\na\n", "a\n"],
  ["input before the first prompt", "", "echo a", "echo a\nhost:~$ echo a\na\n", "a\n"],
  ["a partial echo", "$ ", "echo a; sleep 9", "$ echo a; sl\n", ""],
  ["input that was typed key by key", "$ echo a", "echo a", "$ echo a\na\n", "a\n"],
  ["a prompt at the right margin", "% ", "echo a", "% echo a        12:00\na\n", "a\n"],
  ["a program that repeats its input", "", "hello", "hello\nhello\n", "hello\n"],
  ["a response without an echo", "", "hello", "got hello\n", "got hello\n"],
  ["a prompt that a TUI wraps", "● old\n──\n❯ ", "say it now", "● old\n❯ say it\n  now\n● now\n", "● now\n"],
])("the response filter handles %s", (_, beforeCursor, input, text, expected) => {
  const filter = createResponseFilter({ offset: 0, beforeCursor, belowCursor: "", input });
  expect(filterResponse(filter, text)).toBe(expected);
});
