import { createUsageError } from "../platform/errors.ts";
import { stripControlCharacters } from "../platform/text.ts";

const CURSOR_KEYS = new Map(Object.entries({ up: "A", down: "B", right: "C", left: "D", home: "H", end: "F" }));
const FUNCTION_KEYS = ["OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~"];
const NAMED_KEYS = new Map([
  ...Object.entries({ enter: "\r", return: "\r", tab: "\t", space: " ", backspace: "\x7f" }),
  ...Object.entries({ esc: "\x1b", escape: "\x1b", "shift-tab": "\x1b[Z", insert: "\x1b[2~", delete: "\x1b[3~" }),
  ...Object.entries({ pageup: "\x1b[5~", pagedown: "\x1b[6~" }),
  ...FUNCTION_KEYS.map((code, index) => [`f${index + 1}`, `\x1b${code}`] as const),
]);

export const KEY_HINT =
  "one character, Enter, Esc, Tab, Shift-Tab, Space, Backspace, Delete, Insert, Up, Down, Left, Right, " +
  "Home, End, PageUp, PageDown, F1 to F12, Ctrl-X or Alt-X";

/** The bytes that a terminal sends for a key. */
export function encodeKey(key: string, applicationCursor = false): string {
  if ([...key].length === 1) return key;
  const name = key.toLowerCase().replace(/(?<=.)\+(?=.)/, "-");
  const cursor = CURSOR_KEYS.get(name);
  if (cursor) return `\x1b${applicationCursor ? "O" : "["}${cursor}`;
  const control = /^(?:c-|ctrl-|\^)([a-z@[\\\]^_])$/.exec(name)?.[1];
  if (control) return String.fromCharCode(control.charCodeAt(0) & 0x1f);
  const alt = /^(?:m|alt)[-+](?!(?:m|alt)[-+])(.+)$/i.exec(key)?.[1];
  if (alt) return `\x1b${encodeKey(alt, applicationCursor)}`;
  const named = NAMED_KEYS.get(name);
  if (!named) throw createUsageError(`unknown key "${key}"`, `use ${KEY_HINT}`);
  return named;
}

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";

/** Encodes `text` as a terminal paste. If `bracketed`, removes ESC characters, so that `text` cannot end the paste. */
export function encodePaste(text: string, bracketed: boolean): string {
  const normalized = text.replace(/\r?\n/g, "\r");
  return bracketed && normalized ? PASTE_START + normalized.replaceAll("\x1b", "") + PASTE_END : normalized;
}

/** Splits `input`, as written to a terminal, into the text that it types and whether it presses Enter. */
export function parseTypedInput(input: string): { text: string; hasEnter: boolean } {
  const keys = input
    .split(PASTE_START)
    .map((part, index) => (index === 0 ? part : (part.split(PASTE_END)[1] ?? "")))
    .join("");
  return { text: stripControlCharacters(input), hasEnter: /[\r\n]/.test(keys) || KITTY_ENTER.test(keys) };
}

const KITTY_ENTER = new RegExp(String.raw`${"\x1b"}\[13(?:;(?:1|65|129|193)(?::1)?)?u`);

const DETACH_KEY_PATTERNS = [
  String.raw`\x1d`, // the legacy encoding
  // The kitty keyboard protocol: `]` as the key or as its base layout key, pressed or repeated.
  String.raw`\x1b\[(?:93(?::\d*){0,2}|\d+:\d*:93);(\d+)(?::[12])?(?:;[\d:]*)?u`,
  String.raw`\x1b\[27;(\d+);93~`, // xterm's modifyOtherKeys
];
const DETACH_KEYS = new RegExp(DETACH_KEY_PATTERNS.join("|"), "g");
const MODIFIER_BITS = { ctrl: 4, capsLock: 64, numLock: 128 };

/** Returns the index of the first Ctrl-] in `input`, whatever the state of Caps Lock and Num Lock. */
export function findDetachKey(input: Buffer): number | undefined {
  const { ctrl, capsLock, numLock } = MODIFIER_BITS;
  return input
    .toString("latin1")
    .matchAll(DETACH_KEYS)
    .find(([, kittyModifiers, xtermModifiers]) => {
      // Both protocols add 1 to the modifier bits.
      const modifiers = kittyModifiers ?? xtermModifiers;
      return modifiers === undefined || ((Number(modifiers) - 1) & ~(capsLock | numLock)) === ctrl;
    })?.index;
}

const QUERY_RESPONSE_PATTERNS = [
  String.raw`\[[?>][\d;]*c`, // device attributes
  String.raw`\[\??\d+;\d+(?:;\d+)?R`, // cursor position
  String.raw`\[0n`, // status
  String.raw`\[\??\d+;\d+\$y`, // a mode's setting
  String.raw`\[\?\d+u`, // keyboard protocol
  String.raw`\](?:4;\d+|1\d);rgb:[\da-f/]+(?:\x07|\x1b\\)`, // colours
  String.raw`P(?:>\||[01][$+]r)[^\x1b]*\x1b\\`, // version and capabilities
];
const QUERY_RESPONSES = new RegExp(String.raw`\x1b(?:${QUERY_RESPONSE_PATTERNS.join("|")})`, "g");

/**
 * Removes responses to terminal queries from `input`. The runner already responds to the program's queries, so each
 * viewer's own response would arrive as keyboard input.
 */
export function stripQueryResponses(input: Buffer): Buffer {
  return input.includes(0x1b) ? Buffer.from(input.toString("latin1").replace(QUERY_RESPONSES, ""), "latin1") : input;
}
