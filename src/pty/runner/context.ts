import type { Pty } from "../../platform/pty.ts";
import type { TextState } from "../protocol.ts";
import type { TerminalSize } from "../storage/record.ts";
import type { RecordUpdater } from "./record-updater.ts";
import type { Screen } from "./screen.ts";

/** The part of `Runner` that its socket server and its agent monitor use. */
export interface RunnerContext {
  readonly screen: Screen;
  readonly pty: Pty;
  readonly recordUpdater: RecordUpdater;
  /** Saves the screen, updates the title and the status from it, and publishes the text to followers. */
  refresh(): TextState;
  /** Writes `input` to the PTY. Throws if the program has too much unread input. */
  writeInput(input: string | Uint8Array): void;
  /** Call it before `input` is written. If it submits a line, later searches for text start after that line. */
  observeInput(input: string): void;
  resize(size: TerminalSize): void;
}
