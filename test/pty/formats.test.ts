import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { buildResumeCommand, detectAdapterName, hasInitialPrompt } from "../../src/pty/command.ts";
import { encodeKey, encodePaste, stripQueryResponses } from "../../src/pty/keys.ts";
import { createFrameDecoder, encodeFrame } from "../../src/pty/protocol.ts";
import { createSlug, formatTitle } from "../../src/pty/storage/title.ts";
import { omitSessionVariables } from "../../src/runtimes/tui/variables.ts";

test("frames are decoded at any chunk size", async () => {
  const content = fc.oneof(
    fc.uint8Array(),
    fc.string({ unit: "grapheme" }).map((key) => ({ type: "keys", keys: [key] })),
  );
  await fc.assert(
    fc.property(fc.array(content), fc.integer({ min: 1, max: 40 }), (sent, chunkSize) => {
      const received = [];
      const decode = createFrameDecoder({
        onMessage: (message) => received.push(message),
        onBytes: (bytes) => received.push(new Uint8Array(bytes)),
      });
      const stream = Buffer.concat(sent.map(encodeFrame));
      for (let offset = 0; offset < stream.length; offset += chunkSize)
        decode(stream.subarray(offset, offset + chunkSize));
      expect(received).toEqual(sent);
    }),
    { seed: 5 },
  );
});

test("a slug is short and safe in a path, and createSlug is idempotent", async () => {
  expect(createSlug("Fix  the Build, now!")).toBe("fix-the-build-now");
  expect(createSlug("../..")).toBe("session");
  expect(createSlug("修复 构建", 2)).toBe("修复-构建-2");
  await fc.assert(
    fc.property(
      fc.string({ unit: "binary", maxLength: 90, size: "max" }),
      fc.integer({ min: 1, max: 500 }),
      (title, ordinal) => {
        const slug = createSlug(title, ordinal);
        expect(slug).toMatch(/^[^-./\s][^./\s]{0,39}$/);
        expect(createSlug(slug)).toBe(slug);
      },
    ),
    { seed: 5, numRuns: 500 },
  );
});

test("a title is one plain line of at most 80 characters", () => {
  expect(formatTitle(" a\r\n\tb \x1b[31mc\x07")).toBe("a b c");
  expect(formatTitle("x".repeat(500))).toHaveLength(80);
});

test("encodeKey accepts the common spellings of key names", () => {
  const keys = ["ENTER", "C-c", "Ctrl+D", "^z", "Alt-B", "shift+tab", "F5", "Y", "+", "up"];
  expect(keys.map((key) => encodeKey(key))).toEqual([
    "\r",
    "\x03",
    "\x04",
    "\x1a",
    "\x1bB",
    "\x1b[Z",
    "\x1b[15~",
    "Y",
    "+",
    "\x1b[A",
  ]);
  expect(encodeKey("Up", true)).toBe("\x1bOA");
  expect(() => encodeKey("constructor")).toThrow("unknown key");
});

test("pasted text cannot terminate a bracketed paste", () => {
  expect(encodePaste("a\r\nb\x1b[201~\nrm", true)).toBe("\x1b[200~a\rb[201~\rrm\x1b[201~");
});

test("a viewer's query responses are removed, and its keys are preserved", () => {
  const input = "é\x1b[?62;4c\x1b[A\x1b[12;40R\x1b]11;rgb:0000/0000/0000\x1b\\\x1b[97;5u\x1b";
  expect(stripQueryResponses(Buffer.from(input)).toString()).toBe("é\x1b[A\x1b[97;5u\x1b");
});

test.each([
  ["/opt/bin/claude --model opus", "claude", "/opt/bin/claude --resume NEW --model opus"],
  ["claude -c --session-id=1 -r old --verbose", "claude", "claude --resume NEW --verbose"],
  ["codex resume --last -m x", "codex", "codex resume NEW -m x"],
  ["kimi -S old --yolo", "kimi", "kimi -S NEW --yolo"],
  ["pi --continue", "pi", "pi --session-id NEW"],
  ["claude -p hello", "shell", "claude -p hello"],
  ["codex exec hello", "shell", "codex exec hello"],
  ["constructor", "shell", "constructor"],
])("%s is a %s session", (line, adapter, resumed) => {
  const command = line.split(" ");
  expect(detectAdapterName(command)).toBe(adapter);
  expect(buildResumeCommand({ adapter, command, resume: { command, conversation: "NEW" } }).join(" ")).toBe(resumed);
});

test("a session's variables are dropped only inside a session", () => {
  expect(omitSessionVariables({ GITMOOT_SESSION: "1", ConEmuANSI: "ON", A: "b" })).toEqual({ A: "b" });
  expect(omitSessionVariables({ ConEmuANSI: "ON" })).toEqual({ ConEmuANSI: "ON" });
});

test("a prompt argument is distinguished from a flag's value", () => {
  const hasPrompt = (...args: string[]) => hasInitialPrompt({ command: ["agent", ...args] });
  expect([hasPrompt("hello"), hasPrompt("--verbose", "fix it"), hasPrompt("--model", "x", "go")]).toEqual([
    true,
    true,
    true,
  ]);
  expect([
    hasPrompt(),
    hasPrompt("--model", "x"),
    hasPrompt("resume", "id"),
    hasPrompt("--settings", '{"a": 1}'),
  ]).not.toContain(true);
});
