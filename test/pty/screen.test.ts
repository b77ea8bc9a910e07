import { expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { Screen } from "../../src/pty/runner/screen.ts";
import { SerializeAddon, Terminal } from "../../src/pty/runner/xterm.cjs";
import { getXtermCore, installPrintFastPath } from "../../src/pty/runner/xterm-internals.ts";
import { readScrollback, Scrollback } from "../../src/pty/storage/scrollback.ts";
import { createMemoryScreen } from "./support.ts";

const buildNumberedLines = (count: number, from = 0) =>
  Array.from({ length: count }, (_, i) => `line ${from + i}\n`).join("");
const convertToCrlf = (text: string) => text.replaceAll("\n", "\r\n");

function renderOutput(output: string) {
  const { write, getAllText } = createMemoryScreen();
  write(convertToCrlf(output));
  return getAllText();
}

test.each([
  ["an overwritten spinner", "a\n⠋ wait\r⠙ wait\r\x1b[Kdone\n", "a\ndone\n"],
  ["a cleared history", `${buildNumberedLines(500)}\x1b[2J\x1b[H\x1b[3Jafter`, `${buildNumberedLines(500)}after\n`],
  ["a full reset", "before\n\x1bcafter", "before\nafter\n"],
  ["animation by clearing", "\x1b[2J\x1b[Hjob\n⠋ 1s\x1b[2J\x1b[Hjob\n⠙ 2s\x1b[2J\x1b[Hdone", "job\ndone\n"],
  ["the alternate screen", "$ top\n\x1b[?1049hold\rnew\x1b[?1049l$ next", "$ top\n\nnew\n$ next\n"],
  ["an alternate screen blanked on leaving", "\x1b[?1049hframe\x1b[2J\x1b[?1049l", "frame\n"],
  [
    "scrolling after the alternate screen",
    `a\n\x1b[?1049h\x1b[Hb\x1b[?1049l${buildNumberedLines(9)}`,
    `a\nb\n${buildNumberedLines(9)}`,
  ],
  ["history put above an input box", `\x1b[5Hbox\x1b[1;4r${buildNumberedLines(9)}`, `${buildNumberedLines(9)}\nbox\n`],
  ["scroll up", "a\nb\nc\x1b[2S", "a\nb\nc\n"],
  [
    "a wide character at the edge",
    `${"x".repeat(19)}漢字 é 🙂\n${buildNumberedLines(9)}`,
    `${"x".repeat(19)}漢字 é 🙂\n${buildNumberedLines(9)}`,
  ],
  ["huge counts", "a\x1b[2000000000S\x1b[2000000000L\x1b[2000000000T\x1b[2000000000I\rb", "a\n\n\n\n\nb\n"],
])("%s", (_, output, expected) => expect(renderOutput(output)).toBe(expected));

const line = fc
  .array(fc.constantFrom("a", "bc", " ", "漢", "é", "e\u0301", "🙂", "─"), { maxLength: 40 })
  .map((parts) => `${parts.join("")}.`);

test("the scrollback stays within its size limit between saves", () => {
  const dir = mkdtempSync(join(tmpdir(), "gm-screen-"));
  using _ = { [Symbol.dispose]: () => rmSync(dir, { recursive: true }) };
  const scrollback = new Scrollback(dir);
  const screen = new Screen({ cols: 120, rows: 5 }, scrollback, () => {});
  const thousandLines = Buffer.from(`${"x".repeat(99)}\r\n`.repeat(1000));
  for (let i = 0; i < 350; i++) screen.write(thousandLines);
  scrollback.save(screen.getText());
  const lines = Buffer.concat([...readScrollback(dir, 0, Number.POSITIVE_INFINITY)]).length / 100;
  expect(lines).toBeWithin(100_000, 200_010);
});

test("any lines, in chunks of any size, are stored as they were printed", async () => {
  const root = mkdtempSync(join(tmpdir(), "gm-screen-"));
  using _ = { [Symbol.dispose]: () => rmSync(root, { recursive: true }) };
  await fc.assert(
    fc.property(fc.array(line, { maxLength: 30 }), fc.integer({ min: 1, max: 50 }), (lines, chunkSize) => {
      const dir = mkdtempSync(join(root, "s"));
      const scrollback = new Scrollback(dir);
      const screen = new Screen({ cols: 20, rows: 5 }, scrollback, () => {});
      const text = lines.map((item) => `${item}\n`).join("");
      const bytes = Buffer.from(convertToCrlf(text));
      for (let offset = 0; offset < bytes.length; offset += chunkSize) {
        screen.write(bytes.subarray(offset, offset + chunkSize));
        scrollback.save(screen.getText());
      }
      expect(Buffer.concat([...readScrollback(dir, 0, Number.POSITIVE_INFINITY)]).toString()).toBe(text);
    }),
    { seed: 5, numRuns: 60 },
  );
});

test("resizes neither lose nor repeat a line", async () => {
  const size = fc.record({ cols: fc.integer({ min: 2, max: 60 }), rows: fc.integer({ min: 2, max: 12 }) });
  await fc.assert(
    fc.property(fc.array(fc.tuple(fc.array(line, { maxLength: 6 }), size), { maxLength: 8 }), (steps) => {
      const { screen, write, getAllText } = createMemoryScreen();
      let printed = "";
      for (const [lines, next] of steps) {
        const text = lines.map((item) => `${item}\n`).join("");
        write(convertToCrlf(text));
        printed += text;
        screen.resize(next);
      }
      expect(getAllText()).toBe(printed);
    }),
    { seed: 5, numRuns: 200 },
  );
});

test("a snapshot at any offset, followed by the remaining bytes, reproduces the screen", () => {
  const bytes = Buffer.from("\x1b[?25l\x1b[?2004h\x1b[1;3ra\r\n\x1b[31m漢字\x1b[0m\r\nb\r\nc\r\nd\x1b[5Hend");
  const whole = createMemoryScreen();
  whole.screen.write(bytes);
  for (let splitIndex = 0; splitIndex <= bytes.length; splitIndex++) {
    const [source, viewer] = [createMemoryScreen().screen, createMemoryScreen().screen];
    source.write(bytes.subarray(0, splitIndex));
    viewer.write(source.createSnapshot());
    viewer.write(bytes.subarray(splitIndex));
    expect(Buffer.from(viewer.createSnapshot()).toString()).toBe(Buffer.from(whole.screen.createSnapshot()).toString());
  }
});

test("no bytes make the screen throw", async () => {
  const chunk = fc.oneof(
    fc.uint8Array({ maxLength: 8 }),
    fc.stringMatching(/^\[\??\d{0,4}(;\d{0,3})?[@-~]$/).map((s) => Buffer.from(`\x1b${s}`)),
  );
  await fc.assert(
    fc.property(fc.array(chunk, { maxLength: 200, size: "max" }), (chunks) => {
      const { screen, write, getAllText } = createMemoryScreen();
      for (const item of chunks) screen.write(item);
      screen.resize({ cols: 30, rows: 4 });
      screen.createSnapshot();
      write("\x18\x1bcstill here");
      expect(getAllText()).toEndWith("still here\n");
    }),
    { seed: 5, numRuns: 300 },
  );
});

test("the print fast path renders the same as xterm's own", async () => {
  const text = ["plain words", "──┤x", "q", "漢字", "\u0301", "\x7f", "\r", "\n", "\b", "\t"];
  const codes = ["[31m", "[4:3m", "[m", "[4h", "[4l", "[?7l", "[?7h", "(0", "(B", "[3D", "[2;2H", "[K", "[2b"];
  const chunks = fc.array(fc.constantFrom(...text, ...text, ...codes.map((code) => `\x1b${code}`)), {
    maxLength: 60,
    size: "max",
  });
  function serializeOutput(output: string, usesFastPath: boolean) {
    const terminal = new Terminal({ cols: 14, rows: 4, allowProposedApi: true, logLevel: "off" });
    const serializer = new SerializeAddon();
    terminal.loadAddon(serializer);
    if (usesFastPath) installPrintFastPath(getXtermCore(terminal));
    getXtermCore(terminal)._inputHandler.parse(Buffer.from(output));
    return serializer.serialize();
  }
  await fc.assert(
    fc.property(chunks, (parts) => {
      expect(serializeOutput(parts.join(""), true)).toBe(serializeOutput(parts.join(""), false));
    }),
    { seed: 5, numRuns: 1000 },
  );
});
