import { expect, test } from "bun:test";
import { spawnPty } from "../../src/platform/pty.ts";
import { findDetachKey } from "../../src/pty/keys.ts";
import { createTestLab } from "../support/lab.ts";
import { createMemoryScreen, spawnTerminal, startTestSession } from "./support.ts";

test("Ctrl-] detaches under the kitty keyboard protocol with Num Lock on", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, ["sh", "-c", "echo ready; cat"]);
  const user = spawnTerminal(lab, `gitmoot session attach ${session.id}`);
  await user.waitForText("ready");
  user.pty.write("\x1b[93;133u");
  await user.waitForText("detached");
});

test("attach restores the keyboard protocols of both screens", async () => {
  await using lab = await createTestLab();
  const script = String.raw`printf '\033[>4;2m\033[>1u\033[?1049h\033[>7uready'; cat`;
  const session = await startTestSession(lab, ["sh", "-c", script]);
  await session.run("wait", "--for-text", "ready");
  let output = "";
  const onData = (bytes) => {
    output += Buffer.from(bytes);
  };
  spawnPty(["sh", "-c", `gitmoot session attach ${session.id}`], {
    cwd: lab.cwd,
    env: lab.env,
    cols: 80,
    rows: 24,
    onData,
  });
  await lab.waitUntil("the snapshot", () => output.includes("ready"));
  expect(output.match(/\[(>[\d;]+[um]|\?1049h)/g)).toEqual(["[>4;2m", "[>1u", "[?1049h", "[>7u"]);
});

test.each([
  ["[>1u [>3u [<u", ["[>1u"]],
  ["[>1u [=2;2u [=1;3u", ["[>2u"]],
  ["[=5u", ["[=5u"]],
  ["[=5u [>1u [<9u", null],
  ["[>4;2m [>4m", null],
  ["[>1u [>4;2m c", null],
  ["[?1049h [>1u [?1049l", null],
])("after %s, a snapshot sets %j", (sequences, expected) => {
  const { screen, write } = createMemoryScreen();
  for (const sequence of sequences.split(" ")) write(`\x1b${sequence}`);
  expect(
    Buffer.from(screen.createSnapshot())
      .toString()
      .match(/\[[>=][\d;]+[um]/g),
  ).toEqual(expected);
});

test("the detach key ignores lock modifiers, but no other modifier and no release", () => {
  const findIndex = (sequence) => findDetachKey(Buffer.from(`ab\x1b[${sequence}`));
  for (const sequence of ["93;5u", "93;69u", "93;197:1u", "93:125;133u", "1098::93;5u", "27;5;93~"])
    expect(findIndex(sequence)).toBe(2);
  for (const sequence of ["93;129u", "93;7u", "93;5:3u", "193;5u"]) expect(findIndex(sequence)).toBeUndefined();
});
