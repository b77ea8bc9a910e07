// Passes the runner's screen, hook events and clock to the status machine, and lets requests wait for a status.
import type { TuiAdapter } from "../../runtimes/tui/adapter.ts";
import type { ScreenView } from "../../runtimes/tui/view.ts";
import { hasInitialPrompt } from "../command.ts";
import { encodeKey } from "../keys.ts";
import type { HookEvent } from "../protocol.ts";
import type { RunnerContext } from "./context.ts";
import { StatusMachine } from "./status.ts";

export class AgentMonitor {
  readonly state: StatusMachine;
  /** Serializes prompts, so that one is typed at a time. */
  promptQueue: Promise<unknown> = Promise.resolve();
  private readonly runner: RunnerContext;
  private readonly waiters = new Set<() => void>();
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(adapter: TuiAdapter, runner: RunnerContext) {
    this.runner = runner;
    const { record } = runner.recordUpdater;
    this.state = new StatusMachine(adapter, {
      canAcceptDialogs: record.trust,
      expectsInitialPrompt: hasInitialPrompt(record),
      readTurnEnd: adapter.readTurnEnd && ((view) => runner.recordUpdater.readTurnEnd(view)),
    });
  }

  /** The number of rows of complete output. It is 0 while the agent may still redraw them. */
  get completeRowCount(): number {
    return this.state.status === "idle" ? (this.state.input?.top ?? 0) : 0;
  }

  observeView(view: ScreenView): void {
    const { runner, state } = this;
    const { key, recheckDelayMs } = state.observeView(view, performance.now());
    if (key) runner.pty.write(encodeKey(key, runner.screen.modes.applicationCursorKeysMode));
    if (state.status !== runner.recordUpdater.record.status) runner.recordUpdater.inspectAgentFiles(view);
    runner.recordUpdater.update({ status: state.status });
    clearTimeout(this.timer);
    if (recheckDelayMs !== undefined) this.timer = setTimeout(() => runner.refresh(), recheckDelayMs);
    for (const checkCondition of this.waiters) checkCondition();
  }

  handleHook(event: HookEvent): void {
    this.state.handleHook(event, performance.now());
    this.runner.refresh();
  }

  /** Resolves to true as soon as `predicate` returns true, or to false when `signal` aborts. */
  waitUntil(predicate: () => boolean, signal: AbortSignal): Promise<boolean> {
    return new Promise((resolve) => {
      const checkCondition = (): void => {
        if (!signal.aborted && !predicate()) return;
        this.waiters.delete(checkCondition);
        signal.removeEventListener("abort", checkCondition);
        resolve(!signal.aborted);
      };
      this.waiters.add(checkCondition);
      signal.addEventListener("abort", checkCondition);
      checkCondition();
    });
  }
}
