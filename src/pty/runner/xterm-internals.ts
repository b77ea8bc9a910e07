// The private parts of xterm.js that the screen needs. Its version is pinned, and test/pty/screen.test.ts covers each.
import type { IFunctionIdentifier, Terminal } from "@xterm/headless";

/** A cell is three words: content, foreground, background. */
export const CELL_SIZE = 3;

export interface Row {
  _data: Uint32Array;
  length: number;
  isWrapped: boolean;
  translateToString(trimRight: boolean, startColumn?: number, endColumn?: number): string;
}

export interface Grid {
  lines: { length: number; get(index: number): Row | undefined };
  ybase: number;
  x: number;
  y: number;
  scrollTop: number;
  scrollBottom: number;
}

export interface XtermCore {
  buffers: { normal: Grid; alt: Grid; active: Grid };
  coreService: { isCursorHidden: boolean; modes: { insertMode: boolean } };
  coreMouseService: { activeEncoding: string };
  /** Unlike the public API, passes the mutable parameter array. Returning false lets xterm's handler run. */
  registerCsiHandler(
    id: IFunctionIdentifier,
    handler: (params: { params: Int32Array; length: number }) => boolean,
  ): void;
  _bufferService: { scroll(attributes: unknown, wrapped?: boolean): void; resize(cols: number, rows: number): void };
  _inputHandler: {
    /** Synchronous, where the public `write` waits for a timer. */
    parse(data: Uint8Array): void;
    print(data: Uint32Array, start: number, end: number): void;
    _curAttrData: { fg: number; bg: number };
    _charsetService: { charset: unknown };
    _parser: { currentState: number; reset(): void };
    _utf8Decoder: { interim: Uint8Array };
  };
}

export function getXtermCore(terminal: Terminal): XtermCore {
  return (terminal as unknown as { _core: XtermCore })._core;
}

const WIDTH_SHIFT = 22;
const HAS_EXTENDED_STYLE = 0x10000000;

/** ASCII and box drawing: one cell wide, and never joined to the character before. */
function isSingleWidth(code: number): boolean {
  return (code >= 0x20 && code < 0x7f) || (code >= 0x2500 && code < 0x2580);
}

/**
 * xterm spends most of its time computing character widths. This writes a run of single-width characters directly to
 * the cells. xterm still prints the run's last character and all other text, so it handles wrapping and overwritten
 * wide characters.
 */
export function installPrintFastPath({ buffers, coreService, _inputHandler: input }: XtermCore): void {
  const print = input.print.bind(input);
  input.print = (data, start, end) => {
    const grid = buffers.active;
    const { fg, bg } = input._curAttrData;
    const { _data: cells, length } = grid.lines.get(grid.ybase + grid.y) as Row;
    const needsSlowPath = input._charsetService.charset || coreService.modes.insertMode || bg & HAS_EXTENDED_STYLE;
    const isInsideWideCharacter = grid.x > 0 && (cells[(grid.x - 1) * CELL_SIZE] as number) >> WIDTH_SHIFT === 2;
    let index = start;
    if (!needsSlowPath && !isInsideWideCharacter && isSingleWidth(data[index] as number)) {
      const lastIndex = Math.min(end, start + length - grid.x) - 1;
      for (
        let cell = grid.x * CELL_SIZE;
        index < lastIndex && isSingleWidth(data[index + 1] as number);
        cell += CELL_SIZE
      ) {
        cells[cell] = (data[index++] as number) | (1 << WIDTH_SHIFT);
        cells[cell + 1] = fg;
        cells[cell + 2] = bg;
      }
      grid.x += index - start;
    }
    print(data, index, end);
  };
}

/** A row's text with its line break, or with its trailing spaces if the line continues on the next row. */
export function getRowText(row: Row, continues: boolean): string {
  const text = row.translateToString(true);
  return continues ? text : `${text.trimEnd()}\n`;
}
