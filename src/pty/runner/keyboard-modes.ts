// Tracks the keyboard protocols that a program has requested. xterm.js ignores them, but a viewer's terminal may not.
import type { Terminal } from "@xterm/headless";

/** The kitty keyboard protocol lets a terminal evict the oldest entries of a stack. */
const MAX_STACK_DEPTH = 16;
const MODIFY_OTHER_KEYS = 4;

/** The first entry holds the flags that were set without a push. */
type FlagStack = number[];

function encodeStack([baseFlags, ...pushedFlags]: FlagStack): string {
  return (baseFlags ? `\x1b[=${baseFlags}u` : "") + pushedFlags.map((flags) => `\x1b[>${flags}u`).join("");
}

export class KeyboardModes {
  /** The kitty keyboard protocol keeps one stack for each screen. */
  private stacks: Record<"normal" | "alternate", FlagStack> = { normal: [0], alternate: [0] };
  private modifyOtherKeysLevel = 0;
  private readonly terminal: Terminal;

  constructor(terminal: Terminal) {
    this.terminal = terminal;
    const registerHandler = (
      prefix: string,
      final: string,
      handle: (stack: FlagStack, params: number[]) => void,
    ): void =>
      void terminal.parser.registerCsiHandler({ prefix, final }, (params) => {
        handle(this.stacks[terminal.buffer.active.type], params.flat());
        return true;
      });
    registerHandler(">", "u", (stack, [flags = 0]) => {
      if (stack.push(flags) > MAX_STACK_DEPTH) stack.splice(1, 1);
    });
    registerHandler("<", "u", (stack, [count]) => {
      stack.splice(-(count || 1));
      if (stack.length === 0) stack.push(0);
    });
    registerHandler("=", "u", (stack, [flags = 0, mode]) => {
      const currentFlags = stack.pop() ?? 0;
      stack.push(mode === 2 ? currentFlags | flags : mode === 3 ? currentFlags & ~flags : flags);
    });
    registerHandler(">", "m", (_, [resource, level = 0]) => {
      if (!resource || resource === MODIFY_OTHER_KEYS) this.modifyOtherKeysLevel = resource ? level : 0;
    });
    terminal.parser.registerEscHandler({ final: "c" }, () => {
      this.stacks = { normal: [0], alternate: [0] };
      this.modifyOtherKeysLevel = 0;
      return false;
    });
  }

  /** Surrounds `screenContent`, which switches to the alternate screen if that is active, with the protocols' state. */
  wrapSnapshot(screenContent: string): string {
    return [
      this.modifyOtherKeysLevel ? `\x1b[>${MODIFY_OTHER_KEYS};${this.modifyOtherKeysLevel}m` : "",
      encodeStack(this.stacks.normal),
      screenContent,
      this.terminal.buffer.active.type === "alternate" ? encodeStack(this.stacks.alternate) : "",
    ].join("");
  }
}
