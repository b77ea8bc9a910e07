// A headless terminal that stores only the visible rows. Rows that leave the screen are appended to the scrollback.

import { isSpinner, type ScreenView } from "../../runtimes/tui/view.ts";
import type { TerminalSize } from "../storage/record.ts";
import type { Scrollback } from "../storage/scrollback.ts";
import { KeyboardModes } from "./keyboard-modes.ts";
import { SerializeAddon, Terminal, Unicode11Addon } from "./xterm.cjs";
import {
  type Grid,
  getRowText,
  getXtermCore,
  installPrintFastPath,
  type Row,
  type XtermCore,
} from "./xterm-internals.ts";

export type ScrollbackSink = Pick<Scrollback, "addRow" | "addText">;

const ALTERNATE_MODES = [47, 1047, 1049];
/**
 * xterm loops over the count parameter of these sequences, so a count of two billion in binary output would hang it.
 */
const REPEATED_CSI_FINALS = ["S", "T", "L", "M", "b", "I", "Z"];
const MAX_REPEAT_COUNT = 1000;
const ESC = 0x1b;

function listRowTexts(grid: Grid, count: number): string[] {
  return Array.from({ length: count }, (_, y) =>
    getRowText(grid.lines.get(y) as Row, y + 1 < grid.lines.length && (grid.lines.get(y + 1) as Row).isWrapped),
  );
}

function trimTrailingBlankLines(text: string): string {
  const trimmed = text.trimEnd();
  return trimmed && `${trimmed}\n`;
}

export class Screen implements TerminalSize {
  private readonly terminal: InstanceType<typeof Terminal>;
  private readonly core: XtermCore;
  private readonly serializer = new SerializeAddon();
  private readonly history: ScrollbackSink;
  private readonly keyboardModes: KeyboardModes;
  private title = "";
  private hasProgress = false;
  /** Rows still on the normal screen that were saved early, so that they precede the alternate screen's last frame. */
  private savedRows: string[] = [];
  /** The lines of the screen that was last cleared, if nothing has scrolled since. */
  private lastCleared: Set<string> | undefined;
  /** Saved because some programs clear the alternate screen before they leave it. */
  private lastFrame = "";
  private lastChunk: Uint8Array = new Uint8Array();

  /** `onQueryResponse` receives the terminal's responses to the program's queries. */
  constructor(size: TerminalSize, history: ScrollbackSink, onQueryResponse: (data: string) => void) {
    this.history = history;
    this.terminal = new Terminal({ ...size, scrollback: 0, allowProposedApi: true, logLevel: "off" });
    this.core = getXtermCore(this.terminal);
    const { terminal } = this;
    terminal.loadAddon(this.serializer as never);
    terminal.loadAddon(new Unicode11Addon() as never);
    terminal.unicode.activeVersion = "11";
    terminal.onData(onQueryResponse);
    terminal.onTitleChange((title) => {
      this.title = title.slice(0, 500);
    });
    // Ignore hyperlinks (OSC 8): xterm retains each until its row scrolls off, which a redrawn row never does.
    terminal.parser.registerOscHandler(8, () => true);
    terminal.parser.registerOscHandler(9, (data) => {
      if (data.startsWith("4;")) this.hasProgress = !data.startsWith("4;0");
      return true;
    });
    this.keyboardModes = new KeyboardModes(terminal);
    installPrintFastPath(this.core);
    this.installScrollbackHooks();
  }

  get cols(): number {
    return this.terminal.cols;
  }

  get rows(): number {
    return this.terminal.rows;
  }

  get modes(): { bracketedPasteMode: boolean; applicationCursorKeysMode: boolean } {
    return this.terminal.modes;
  }

  private get isAlternate(): boolean {
    return this.core.buffers.active === this.core.buffers.alt;
  }

  write(bytes: Uint8Array): void {
    try {
      this.core._inputHandler.parse(bytes);
    } catch {
      // An emulator exception discards the rest of `bytes`, but must not terminate the program.
      this.core._inputHandler._parser.reset();
    }
    this.lastChunk = bytes;
  }

  resize({ cols, rows }: TerminalSize): void {
    // With a temporary scrollback, xterm moves the rows that no longer fit into it instead of discarding them.
    this.terminal.options.scrollback = this.rows * Math.ceil(this.cols / Math.max(1, cols - 1));
    try {
      this.terminal.resize(cols, rows);
    } catch {
      // xterm's reflow can throw on a partly erased wide character. Clearing `isWrapped` leaves it no rows to join.
      const { lines } = this.core.buffers.normal;
      for (let y = 0; y < lines.length; y++) (lines.get(y) as Row).isWrapped = false;
      this.core._bufferService.resize(cols, rows);
    }
    for (let y = 0; y < this.core.buffers.normal.ybase; y++) this.saveRow(y);
    this.terminal.options.scrollback = 0;
  }

  /** Returns the text that follows the scrollback: the screen as plain text, with wrapped lines joined. */
  getText(): string {
    return trimTrailingBlankLines(this.listUnsavedRows(this.rows).join(""));
  }

  /** Returns the number of lines of `getText()` that end above `row`. */
  countLinesAbove(row: number): number {
    return this.listUnsavedRows(row).filter((text) => text.endsWith("\n")).length;
  }

  /** Returns the part of `getText()` before the cursor, and the part below the cursor's row. */
  splitTextAtCursor(): { beforeCursor: string; belowCursor: string } {
    const { x, y, lines } = this.core.buffers.active;
    return {
      beforeCursor: this.listUnsavedRows(y).join("") + (lines.get(y)?.translateToString(true, 0, x) ?? ""),
      belowCursor: this.listUnsavedRows(this.rows)
        .slice(this.listUnsavedRows(y + 1).length)
        .join(""),
    };
  }

  getView(): ScreenView {
    const grid = this.core.buffers.active;
    const rows = Array.from(
      { length: this.rows },
      (_, y) => grid.lines.get(y)?.translateToString(true).trimEnd() ?? "",
    );
    return { rows, cursorRow: grid.y, title: this.title, hasProgress: this.hasProgress };
  }

  /** Returns the bytes that reproduce this terminal's state in a blank terminal, so that later output applies to it. */
  createSnapshot(): Uint8Array {
    const { buffers, coreService, coreMouseService, _inputHandler: input } = this.core;
    const { scrollTop, scrollBottom, x, y } = buffers.active;
    const hasScrollRegion = scrollTop > 0 || scrollBottom < this.rows - 1;
    const state = [
      this.keyboardModes.wrapSnapshot(this.serializer.serialize()),
      // The serializer omits the scroll region, the cursor visibility and the mouse encoding.
      hasScrollRegion ? `\x1b[${scrollTop + 1};${scrollBottom + 1}r\x1b[${y + 1};${x + 1}H` : "",
      coreService.isCursorHidden ? "\x1b[?25l" : "",
      coreMouseService.activeEncoding === "SGR" ? "\x1b[?1006h" : "",
    ];
    // The last chunk may have ended inside an escape sequence or a UTF-8 character.
    const escapeIndex = input._parser.currentState === 0 ? -1 : this.lastChunk.lastIndexOf(ESC);
    const unfinished =
      escapeIndex < 0 ? input._utf8Decoder.interim.filter(Boolean) : this.lastChunk.subarray(escapeIndex);
    return Buffer.concat([Buffer.from(state.join("")), unfinished]);
  }

  private listUnsavedRows(count: number): string[] {
    const rows = listRowTexts(this.core.buffers.active, count);
    return this.isAlternate ? rows : rows.filter((text, y) => text !== this.savedRows[y]);
  }

  private saveRow(y: number): void {
    const { lines } = this.core.buffers.normal;
    const row = lines.get(y) as Row;
    const continues = y + 1 < lines.length && (lines.get(y + 1) as Row).isWrapped;
    this.lastCleared = undefined;
    if (this.savedRows.length > 0 && this.savedRows.shift() === getRowText(row, continues)) return;
    this.history.addRow(row, continues);
  }

  /** Skips spinner lines and the lines in `lastCleared`, so that an animation that clears the screen is saved once. */
  private saveBeforeClear(): void {
    if (this.isAlternate) {
      this.lastFrame = this.getText() || this.lastFrame;
      return;
    }
    const lines = this.getText().split(/(?<=\n)/);
    const newLines = lines.filter((line) => !this.lastCleared?.has(line) && !isSpinner(line));
    this.history.addText(newLines.join(""));
    this.lastCleared = new Set(lines);
    this.savedRows = [];
  }

  private saveBeforeSwitch(toAlternate: boolean): void {
    if (toAlternate === this.isAlternate) return;
    if (toAlternate) {
      const { normal } = this.core.buffers;
      const count = normal.y + Math.min(normal.x, 1);
      this.history.addText(this.listUnsavedRows(count).join(""));
      this.savedRows = listRowTexts(normal, count);
    } else this.history.addText(this.getText() || this.lastFrame);
    this.lastFrame = "";
  }

  /** Intercepts each operation that removes text from the screen: scroll, clear, reset and buffer switch. */
  private installScrollbackHooks(): void {
    const { core } = this;
    const { buffers, _bufferService: service } = core;
    const isScrollingOffScreen = (): boolean => buffers.active === buffers.normal && buffers.normal.scrollTop === 0;
    const registerCsiHook = (
      id: { prefix?: string; final: string },
      callback: (params: Int32Array, count: number) => void,
    ): void =>
      core.registerCsiHandler(id, ({ params, length }) => {
        callback(params, length);
        return false;
      });

    const scroll = service.scroll.bind(service);
    service.scroll = (attributes, wrapped) => {
      if (isScrollingOffScreen()) this.saveRow(0);
      scroll(attributes, wrapped);
    };
    registerCsiHook({ final: "S" }, ([count]) => {
      if (!isScrollingOffScreen()) return;
      for (let y = 0; y < (count || 1) && y <= buffers.normal.scrollBottom; y++) this.saveRow(y);
    });
    registerCsiHook({ final: "J" }, (params) => params[0] === 2 && this.saveBeforeClear());
    this.terminal.parser.registerEscHandler({ final: "c" }, () => {
      if (this.isAlternate) this.saveBeforeSwitch(false);
      else this.saveBeforeClear();
      this.savedRows = [];
      return false;
    });
    for (const final of ["h", "l"]) {
      registerCsiHook({ prefix: "?", final }, (params, count) => {
        for (let i = 0; i < count; i++)
          if (ALTERNATE_MODES.includes(params[i] ?? 0)) this.saveBeforeSwitch(final === "h");
      });
    }
    for (const final of REPEATED_CSI_FINALS) {
      registerCsiHook({ final }, (params) => {
        params[0] = Math.min(params[0] ?? 0, MAX_REPEAT_COUNT);
      });
    }
  }
}
