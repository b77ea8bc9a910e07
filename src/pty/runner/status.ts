// Derives an agent's status from its screen and hook events. It does no I/O: the caller passes the time, reads the
// agent's files and sends the keys.
import type { InputBox, TuiAdapter, TurnEnd } from "../../runtimes/tui/adapter.ts";
import { chooseNextKey, type Dialog, findDialog } from "../../runtimes/tui/dialogs.ts";
import type { ScreenView } from "../../runtimes/tui/view.ts";
import type { HookEvent } from "../protocol.ts";
import type { SessionStatus } from "../storage/record.ts";
import { keepAlphanumerics } from "../submission.ts";

/** Debounce interval in ms for each status signal. */
export const STATUS_DEBOUNCE_MS = {
  /** A frame can arrive in several reads. */
  frame: 40,
  /** Claude Code reverts a key sent just after a menu is drawn, so that Enter would select "No, exit". */
  menu: 400,
  /** The agent has reported the end of the turn, but the answer is not on the screen yet. */
  answer: 700,
  /** An interrupt fires no hook, so an unchanged screen with an input box ends the turn. */
  interrupt: 2000,
  /** A prompt in the arguments is submitted shortly after the input box appears. */
  initialPrompt: 4000,
  /** A TUI drops keys that arrive before it reads input, so a key without effect is sent again. */
  key: 2500,
  /** An unchanged screen that matches no pattern probably needs input. */
  unknown: 8000,
};
const MAX_KEY_PRESSES = 24;
/** No output announces a write to the agent's files, so `readTurnEnd` is polled. */
const TURN_END_POLL_INTERVAL_MS = 25;

interface StatusOptions {
  /** Whether to accept the first-run dialogs. */
  canAcceptDialogs: boolean;
  /** Whether the agent will submit a prompt from its arguments as soon as it is ready. */
  expectsInitialPrompt: boolean;
  /** Replaces the stop hook, for an agent that records the end of a turn in its files. */
  readTurnEnd?: (view: ScreenView) => TurnEnd | undefined;
}

export interface StatusAction {
  key?: "up" | "down" | "enter";
  /** The delay before `observeView` must be called again, even without new output. */
  recheckDelayMs?: number;
}

export class StatusMachine {
  status: Exclude<SessionStatus, "exited"> = "starting";
  statusSince = 0;
  /** The open dialog, while `status` is `needs_input`. */
  dialog: Dialog | undefined;
  input: InputBox | undefined;
  /** The number of prompts that the agent has accepted. */
  promptCount = 0;
  /** How many times the screen's text has changed. */
  frameCount = 0;
  private readonly adapter: TuiAdapter;
  private readonly options: StatusOptions;
  private hasHookFired = false;
  private hasStarted = false;
  private turn: { stopped: boolean; answer: string } | undefined;
  /** The `timestampMs` of the last result of `readTurnEnd`. */
  private lastTurnEndMs: number | undefined;
  private text = "";
  private changedAt = 0;
  private candidate = { status: this.status, since: 0 };
  private lastKey = { frame: -1, at: 0, count: 0 };

  constructor(adapter: TuiAdapter, options: StatusOptions) {
    this.adapter = adapter;
    this.options = options;
  }

  handleHook({ kind, text = "" }: HookEvent, now: number): void {
    this.hasHookFired = true;
    this.changedAt = now;
    if (kind === "prompt") this.beginTurn();
    if (kind === "stop") this.stopTurn(text, now);
  }

  observeView(view: ScreenView, now: number): StatusAction {
    const text = view.rows.join("\n");
    if (text !== this.text) {
      this.text = text;
      this.frameCount++;
      this.changedAt = now;
    }
    const { adapter } = this;
    this.input = adapter.findInputBox(view);
    this.dialog = this.input ? undefined : findDialog(view, adapter.dialogs);

    // `canAcceptDialogs` covers first-run dialogs only: once the agent has been ready, no dialog is answered.
    if (this.dialog?.acceptOption && this.options.canAcceptDialogs && !this.hasStarted) {
      const action = this.answerDialog(view, this.dialog.acceptOption, now);
      if (action) return action;
    }
    if (this.dialog) return this.debounceStatus("needs_input", now, STATUS_DEBOUNCE_MS.frame);
    if (adapter.isBusy(view)) {
      // Detect the turn from the screen if the agent has no hooks, or the user has disabled them.
      if (this.hasStarted && !this.turn && !this.hasHookFired) {
        this.beginTurn();
        // The files can still end with the previous turn, whose end must not stop this one.
        this.lastTurnEndMs = this.options.readTurnEnd?.(view)?.timestampMs;
      }
      // A queued prompt starts its turn without an idle status in between, so the recorded end no longer applies.
      if (this.turn && this.options.readTurnEnd) this.turn.stopped = false;
      return this.debounceStatus(this.hasStarted ? "working" : "starting", now);
    }
    if (this.turn && this.input) this.pollTurnEnd(view, now);
    const unchangedMs = now - this.changedAt;
    if (!this.input) {
      if (text.trim() && unchangedMs >= STATUS_DEBOUNCE_MS.unknown) return this.debounceStatus("needs_input", now);
      // The input box can be absent between two frames, so leaving `idle` is debounced by one frame.
      const action = this.debounceStatus(
        this.hasStarted ? "working" : "starting",
        now,
        this.status === "idle" ? STATUS_DEBOUNCE_MS.frame : 0,
      );
      return text.trim()
        ? { recheckDelayMs: action.recheckDelayMs ?? STATUS_DEBOUNCE_MS.unknown - unchangedMs }
        : action;
    }
    if (!this.hasStarted && this.options.expectsInitialPrompt && unchangedMs < STATUS_DEBOUNCE_MS.initialPrompt) {
      return {
        ...this.debounceStatus("starting", now),
        recheckDelayMs: STATUS_DEBOUNCE_MS.initialPrompt - unchangedMs,
      };
    }
    // User settings can hide the readiness indicator, so an unchanged screen with an input box also counts as ready.
    if (!this.hasStarted && !adapter.isReady(view, this.hasHookFired) && unchangedMs < STATUS_DEBOUNCE_MS.unknown) {
      return { ...this.debounceStatus("starting", now), recheckDelayMs: STATUS_DEBOUNCE_MS.unknown - unchangedMs };
    }

    const remainingMs = this.getTurnEndDebounceMs() - unchangedMs;
    if (remainingMs > 0) {
      const recheckDelayMs = this.options.readTurnEnd ? Math.min(remainingMs, TURN_END_POLL_INTERVAL_MS) : remainingMs;
      return { ...this.debounceStatus("working", now), recheckDelayMs };
    }
    return this.debounceStatus("idle", now, STATUS_DEBOUNCE_MS.frame);
  }

  private beginTurn(): void {
    this.promptCount++;
    this.hasStarted = true;
    this.turn = { stopped: false, answer: "" };
    this.status = "working";
  }

  private stopTurn(text: string, now: number): void {
    this.changedAt = now;
    if (this.turn) this.turn = { stopped: true, answer: keepAlphanumerics(text.slice(-200)).slice(-24) };
  }

  private pollTurnEnd(view: ScreenView, now: number): void {
    const turnEnd = this.options.readTurnEnd?.(view);
    if (!turnEnd || turnEnd.timestampMs === this.lastTurnEndMs) return;
    this.lastTurnEndMs = turnEnd.timestampMs;
    this.stopTurn(turnEnd.text, now);
  }

  /** Returns how long the screen must be unchanged before the current turn counts as ended. */
  private getTurnEndDebounceMs(): number {
    if (!this.turn) return 0;
    if (!this.turn.stopped) return STATUS_DEBOUNCE_MS.interrupt;
    return keepAlphanumerics(this.text).includes(this.turn.answer) ? 0 : STATUS_DEBOUNCE_MS.answer;
  }

  /** Changes to `status` once it has been the candidate for `debounceMs`. */
  private debounceStatus(status: StatusMachine["status"], now: number, debounceMs = 0): StatusAction {
    if (this.candidate.status !== status) this.candidate = { status, since: now };
    const remainingMs = this.candidate.since + debounceMs - now;
    if (status !== this.status && remainingMs > 0) return { recheckDelayMs: remainingMs };
    if (status !== this.status) this.statusSince = now;
    this.status = status;
    if (status === "idle") {
      this.hasStarted = true;
      this.turn = undefined;
    }
    return {};
  }

  /** Returns at most one key, chosen from a complete frame, or undefined if the dialog cannot be answered. */
  private answerDialog(view: ScreenView, acceptOption: RegExp, now: number): StatusAction | undefined {
    const { lastKey } = this;
    const readyAt =
      lastKey.frame === this.frameCount
        ? lastKey.at + STATUS_DEBOUNCE_MS.key
        : this.changedAt + STATUS_DEBOUNCE_MS.menu;
    const key = chooseNextKey(view, acceptOption);
    if (lastKey.count >= MAX_KEY_PRESSES || (!key && now - this.changedAt >= STATUS_DEBOUNCE_MS.key)) return undefined;
    this.debounceStatus("starting", now);
    if (!key) return { recheckDelayMs: this.changedAt + STATUS_DEBOUNCE_MS.key - now };
    if (now < readyAt) return { recheckDelayMs: readyAt - now };
    this.lastKey = { frame: this.frameCount, at: now, count: lastKey.count + 1 };
    return { key, recheckDelayMs: STATUS_DEBOUNCE_MS.key };
  }
}
