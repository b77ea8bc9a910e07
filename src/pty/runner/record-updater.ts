// The runner's copy of its session record. Every change to the record is written to disk through this class.
import { describeError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import type { ConversationInfo, InspectionContext, TuiAdapter, TurnEnd } from "../../runtimes/tui/adapter.ts";
import { type ScreenView, stripSpinner } from "../../runtimes/tui/view.ts";
import type { HookEvent } from "../protocol.ts";
import { type SessionRecord, writeSessionRecord } from "../storage/record.ts";
import { claimSlug, formatTitle, getSessionTitle } from "../storage/title.ts";

/** The id becomes an argument of the resume command, so it must not start with a dash. */
const CONVERSATION_ID = /^\w[\w.-]{0,199}$/;

export class RecordUpdater {
  record: SessionRecord;
  private readonly home: Home;
  private readonly adapter: TuiAdapter | undefined;
  private transcript: string | undefined;
  private hookError: string | undefined;

  constructor(home: Home, record: SessionRecord, adapter: TuiAdapter | undefined) {
    this.home = home;
    this.record = record;
    this.adapter = adapter;
  }

  update(changes: Partial<SessionRecord>): void {
    const next = { ...this.record, ...changes };
    if (this.record.status === "exited" || JSON.stringify(next) === JSON.stringify(this.record)) return;
    const hasNewTitle = getSessionTitle(next) !== getSessionTitle(this.record);
    this.record = next;
    try {
      if (hasNewTitle) next.slug = claimSlug(this.home, next);
      writeSessionRecord(this.home, next);
    } catch (error) {
      // A write error, such as a full disk, must not terminate the program.
      console.error(describeError(error));
    }
  }

  observeView(view: ScreenView): void {
    const terminalTitle = formatTitle(stripSpinner(view.title));
    if (!terminalTitle || terminalTitle === this.record.terminalTitle) return;
    this.update({ terminalTitle });
    // A rename fires no hook, but it does change the terminal's title.
    this.inspectAgentFiles(view);
  }

  handleHook({ kind, conversation, transcript, text, error }: HookEvent): void {
    if (kind !== "name") this.hookError = error;
    this.transcript = transcript ?? this.transcript;
    this.applyConversationInfo({
      conversation,
      prompt: kind === "prompt" ? text : undefined,
      name: kind === "name" ? text : undefined,
    });
  }

  /** Reads, from the agent's own files, the conversation details that its hooks do not report. */
  inspectAgentFiles(view: ScreenView): void {
    try {
      this.applyConversationInfo(this.adapter?.readConversationInfo?.(this.getInspectionContext(view)) ?? {});
    } catch (error) {
      // The agent may be in the middle of writing the file.
      console.error(describeError(error));
    }
  }

  /** Reads the latest turn's end from the agent's own files. */
  readTurnEnd(view: ScreenView): TurnEnd | undefined {
    try {
      return this.adapter?.readTurnEnd?.(this.getInspectionContext(view));
    } catch (error) {
      // An unreadable file must not terminate the runner. The turn then ends when the screen stops changing.
      console.error(describeError(error));
      return undefined;
    }
  }

  /** Returns the error message of the latest turn, if it failed. */
  getTurnError(view: ScreenView): string | undefined {
    return this.hookError ?? this.adapter?.readTurnError?.(this.getInspectionContext(view));
  }

  recordExit(exitCode: number): void {
    this.update({ status: "exited", exitCode, exitedAt: Date.now() });
  }

  private getInspectionContext(view: ScreenView): InspectionContext {
    return { view, pid: this.record.pid, transcript: this.transcript };
  }

  private applyConversationInfo({ conversation, prompt, name }: ConversationInfo): void {
    const { record } = this;
    const changes: Partial<SessionRecord> = {};
    if (conversation && CONVERSATION_ID.test(conversation)) changes.conversation = conversation;
    if (name !== undefined) changes.name = formatTitle(name);
    if (prompt !== undefined) changes.firstPrompt = record.firstPrompt || formatTitle(prompt);
    if (prompt !== undefined && changes.conversation) {
      // A prompt that was given as an argument must not be sent again on resume.
      const promptIndex = record.command.findLastIndex((word) => word.trim() === prompt.trim());
      const command =
        record.resume?.command ?? (promptIndex > 0 ? record.command.toSpliced(promptIndex, 1) : record.command);
      changes.resume = { conversation: changes.conversation, command };
    }
    this.update(changes);
  }
}
