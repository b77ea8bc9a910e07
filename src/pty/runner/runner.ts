// The process that runs one session. It owns the PTY, the screen and the socket, and exits with the program.
import { rmSync } from "node:fs";
import { describeError, GitmootError } from "../../platform/errors.ts";
import type { Home } from "../../platform/home.ts";
import { getOwnProcessId, getProcessId, hangUpSession } from "../../platform/identity.ts";
import { type Pty, spawnPty } from "../../platform/pty.ts";
import { listenUnix } from "../../platform/pty-socket.ts";
import { Recording } from "../../platform/recording/frames.ts";
import { pollUntil } from "../../platform/wait.ts";
import { KILL_GRACE_MS, prepareLaunch } from "../command.ts";
import { parseTypedInput } from "../keys.ts";
import {
  createFramedListener,
  MAX_TEXT_BYTES,
  type RunnerRequest,
  type RunnerResponse,
  type TextState,
} from "../protocol.ts";
import {
  clampSize,
  getSessionDirectory,
  getSessionSocketPath,
  readSessionRecord,
  type SessionRecord,
  type TerminalSize,
  writeSessionRecord,
} from "../storage/record.ts";
import { readScrollback, Scrollback } from "../storage/scrollback.ts";
import { findResponseOffset } from "../submission.ts";
import { AgentMonitor } from "./agent-monitor.ts";
import type { RunnerContext } from "./context.ts";
import { RecordUpdater } from "./record-updater.ts";
import { Screen } from "./screen.ts";
import { RunnerServer } from "./server.ts";

/** The maximum delay between output and the next `refresh`. No timer runs while there is no output. */
const REFRESH_DELAY_MS = 20;
/** Of a burst of resizes, only the first and the last reach the program, because it redraws for each. */
const RESIZE_DEBOUNCE_MS = 50;

/** Limits on the input that is buffered until the program reads it. */
const MAX_UNREAD_BYTES = { queryResponses: 1 << 16, input: 8 << 20 };

export class Runner implements RunnerContext {
  readonly screen: Screen;
  readonly pty: Pty;
  readonly recordUpdater: RecordUpdater;
  readonly agent: AgentMonitor | undefined;
  readonly server: RunnerServer;
  private readonly scrollback: Scrollback;
  private readonly recording: Recording;
  private readonly dir: string;
  /** What was typed since the last submitted line. */
  private typedText = "";
  private refreshTimer: ReturnType<typeof setTimeout> | undefined;
  private resizeTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(home: Home, record: SessionRecord) {
    const dir = getSessionDirectory(home, record.id);
    this.dir = dir;
    const { argv, env, adapter } = prepareLaunch(home, record);
    const size = { cols: record.cols, rows: record.rows };
    this.recordUpdater = new RecordUpdater(home, record, adapter);
    this.scrollback = new Scrollback(dir);
    this.screen = new Screen(size, this.scrollback, (response) => {
      if (this.pty.getBacklogBytes() < MAX_UNREAD_BYTES.queryResponses) this.pty.write(response);
    });
    this.recording = new Recording(dir, this.screen);
    this.agent = adapter && new AgentMonitor(adapter, this);
    this.server = new RunnerServer(this, this.agent);
    this.pty = spawnPty(argv, { ...size, cwd: record.cwd, env, onData: (bytes) => this.handleOutput(bytes) });
  }

  refresh(): TextState {
    clearTimeout(this.refreshTimer);
    this.refreshTimer = undefined;
    const { screen, agent } = this;
    const view = screen.getView();
    const text = screen.getText();
    this.scrollback.save(text);
    this.recording.save();
    this.recordUpdater.observeView(view);
    agent?.observeView(view);
    const settled = screen.countLinesAbove(agent ? agent.completeRowCount : view.cursorRow);
    const state = { offset: this.scrollback.offset, screen: text, settled };
    this.server.publishText(state);
    return state;
  }

  writeInput(input: string | Uint8Array): void {
    if (this.pty.getBacklogBytes() > MAX_UNREAD_BYTES.input) {
      throw new GitmootError(
        "the program is not reading its input",
        `gitmoot session restart ${this.recordUpdater.record.id}`,
      );
    }
    this.pty.write(input);
  }

  observeInput(input: string): void {
    const { text, hasEnter } = parseTypedInput(input);
    this.typedText = (this.typedText + text).slice(0, MAX_TEXT_BYTES);
    if (!hasEnter) return;
    const submission = { offset: this.scrollback.offset, ...this.screen.splitTextAtCursor(), input: this.typedText };
    this.typedText = "";
    this.server.publishSubmission(submission);
  }

  /** Saves the screen and the position of the last response, which clients need once this process is gone. */
  saveFinalText(): void {
    this.refresh();
    const { submission } = this.server;
    if (!submission) return;
    const chunks = [...readScrollback(this.dir, submission.offset, submission.offset + MAX_TEXT_BYTES)];
    this.recordUpdater.update({ responseStart: findResponseOffset(submission, Buffer.concat(chunks).toString()) });
  }

  resize(requestedSize: TerminalSize): void {
    const applySize = (): void => {
      const size = clampSize(requestedSize);
      if (size.cols === this.screen.cols && size.rows === this.screen.rows) return;
      this.screen.resize(size);
      this.pty.resize(size.cols, size.rows);
      this.recording.recordResize();
      this.recordUpdater.update(size);
      this.server.viewers.broadcast({ type: "size", ...size });
      this.refresh();
    };
    if (!this.resizeTimer) applySize();
    clearTimeout(this.resizeTimer);
    this.resizeTimer = setTimeout(() => {
      this.resizeTimer = undefined;
      applySize();
    }, RESIZE_DEBOUNCE_MS);
  }

  private handleOutput(bytes: Uint8Array): void {
    this.server.viewers.broadcast(bytes);
    this.screen.write(bytes);
    this.recording.recordOutput(bytes);
    this.refreshTimer ??= setTimeout(() => this.refresh(), REFRESH_DELAY_MS);
  }
}

async function startRunner(home: Home, record: SessionRecord): Promise<Runner> {
  // Clients connect only after the record has the program's pid, and `runner` is initialized by then.
  await listenUnix(
    getSessionSocketPath(home, record.id),
    createFramedListener<RunnerRequest, RunnerResponse>((channel) => runner.server.acceptClient(channel)),
  );
  const runner: Runner = new Runner(home, record);
  const { pid } = runner.pty;
  // `program` is undefined if the process has already exited.
  runner.recordUpdater.update({ pid, program: getProcessId(pid), status: runner.agent ? "starting" : "idle" });
  return runner;
}

/** Runs session `id`, once the parent process has written this process's id to the record's `runner` field. */
export async function runSession(home: Home, id: string): Promise<number> {
  const readAssignedRecord = (): SessionRecord | undefined => {
    const record = readSessionRecord(home, id);
    return record?.runner === getOwnProcessId() ? record : undefined;
  };
  const record = await pollUntil(readAssignedRecord, { timeoutMs: 30_000 });
  if (!record) return 1;
  const socket = getSessionSocketPath(home, id);

  const runner = await startRunner(home, record).catch((error) => {
    rmSync(socket, { force: true });
    writeSessionRecord(home, { ...record, status: "exited", exitedAt: Date.now(), failure: describeError(error) });
  });
  if (!runner) return 1;
  const { program } = runner.recordUpdater.record;
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"])
    process.on(signal, () => program && hangUpSession(program, KILL_GRACE_MS));

  const code = await runner.pty.exited;
  runner.saveFinalText();
  // Remove the socket before recording the exit: after that, the next runner may listen on the same path.
  rmSync(socket, { force: true });
  runner.recordUpdater.recordExit(code);
  await runner.server.close(code);
  return 0;
}
