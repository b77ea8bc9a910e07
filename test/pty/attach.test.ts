import { describe, expect, test } from "bun:test";
import { binary, onDeno } from "../support/binary.ts";
import { createTestLab } from "../support/lab.ts";
import { spawnTerminal, startTestSession } from "./support.ts";

const DETACH_KEY = "\x1d";
/** Returns a script that runs `command`, then prints "restored" if the terminal's settings are unchanged. */
const wrapWithTerminalCheck = (command: string) =>
  `before=$(stty -g); ${command}; echo "status $?"; [ "$before" = "$(stty -g)" ] && echo restored`;
const FULL_SCREEN = "printf '\\033[?1049h\\033[?25l\\033[?1002h\\033[?1006h\\033[?2004h\\033[2;9rfull screen'; cat";

function expectPlainTerminal(user: ReturnType<typeof spawnTerminal>) {
  expect(Buffer.from(user.screen.createSnapshot()).toString()).not.toMatch(/\[\?\d+[hl]|\d;\d+r/);
}

describe.each([
  ["the binary", [binary]],
  ["Deno", onDeno],
])("on %s", (_, command) => {
  test("attach shows the screen, forwards input and resizes, and detaches", async () => {
    await using lab = await createTestLab({ command });
    const session = await startTestSession(lab, ["sh"]);
    await session.run("send", "echo earlier-$((1+1))", "--enter");
    await session.run("wait", "--for-text", "earlier-2");

    const user = spawnTerminal(lab, `echo mine; ${wrapWithTerminalCheck(`gitmoot session attach ${session.id}`)}`);
    await user.waitForText("earlier-2");
    user.pty.write("stty size\r");
    await user.waitForText("24 80");
    for (let cols = 30; cols <= 100; cols++) user.pty.resize(cols, 30);
    await lab.waitUntil("the last size", async () => (await session.getInfo()).cols === 100);
    user.pty.write("stty size\r");
    await user.waitForText("30 100");
    user.pty.write(DETACH_KEY);
    await user.pty.exited;
    expect(user.getAllText()).toMatch(/^mine\n[\s\S]*detached[\s\S]*status 0\nrestored/);
    expect(await session.getInfo()).toMatchObject({ alive: true });
    expect((await session.run("tail")).match(/earlier-2/g)).toHaveLength(1);
  });

  test("the terminal is restored when the runner is killed", async () => {
    await using lab = await createTestLab({ command });
    const session = await startTestSession(lab, ["sh", "-c", FULL_SCREEN]);
    const user = spawnTerminal(lab, wrapWithTerminalCheck(`gitmoot session attach ${session.id}`));
    await user.waitForText("full screen");
    process.kill(session.getRunnerPid(), "SIGKILL");
    await user.pty.exited;
    expect(user.getAllText()).toMatch(/was killed[\s\S]*status 1\nrestored/);
    expectPlainTerminal(user);
  });

  test("a stalled viewer blocks no other viewer, and is resynchronized", async () => {
    await using lab = await createTestLab({ command });
    const session = await startTestSession(lab, [
      "sh",
      "-c",
      "echo ready; read x; seq -f %079.0f 1 200000; echo flood over; cat",
    ]);
    const [stalled, other] = [1, 2].map(() => spawnTerminal(lab, `exec gitmoot session attach ${session.id}`));
    await Promise.all([stalled.waitForText("ready"), other.waitForText("ready")]);
    process.kill(stalled.pty.pid, "SIGSTOP");
    other.pty.write("\r");
    await other.waitForText("flood over");
    process.kill(stalled.pty.pid, "SIGCONT");
    await stalled.waitForText("flood over");
    expect(stalled.screen.getText()).toBe(other.screen.getText());
  });
});

test("start attaches on a terminal, and exits with the program's exit code", async () => {
  await using lab = await createTestLab();
  const quick = spawnTerminal(
    lab,
    wrapWithTerminalCheck("gitmoot session start -- sh -c 'echo quick-$((1+1)); exit 3'"),
  );
  await quick.pty.exited;
  expect(quick.getAllText()).toMatch(/quick-2[\s\S]*status 3\nrestored/);
});

test.each([
  ["the detach key under the kitty protocol", (user) => user.pty.write("\x1b[93;5u")],
  ["SIGTERM", (user) => process.kill(user.pty.pid, "SIGTERM")],
])("%s resets the terminal's modes", async (_, detach) => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, ["sh", "-c", FULL_SCREEN]);
  const user = spawnTerminal(lab, `exec gitmoot session attach ${session.id}`);
  await user.waitForText("full screen");
  detach(user);
  expect(await user.pty.exited).toBe(0);
  expectPlainTerminal(user);
});

test("a terminal query gets one response, regardless of attached terminals", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, [
    "sh",
    "-c",
    "stty -echo; echo ready; read x; printf '\\033[casked\\n'; head -1 | cat -v",
  ]);
  const user = spawnTerminal(lab, `gitmoot session attach ${session.id}`);
  await user.waitForText("ready");
  user.pty.write("\r");
  await user.waitForText("asked");
  user.pty.write("\r");
  await user.pty.exited;
  expect(await session.run("tail", "-n", "1")).toBe("^[[?1;2c");
});

test("a session cannot attach to itself", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, ["sh", "-c", "gitmoot session attach $GITMOOT_SESSION"]);
  expect(await session.run("wait", "--exit")).toBe("exit_code: 1");
  expect(await session.run("tail")).toContain("already inside");
});
