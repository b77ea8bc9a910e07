import { runStubTui } from "../lab/stub-tui.ts";
import { defineCommand } from "./define.ts";

export default defineCommand({
  description: "Imitate Claude Code's TUI, for a lab on a machine without it",
  hidden: true,
  examples: [],
  args: { args: { type: "positional", multiple: true, required: false, description: "Claude's arguments, after --" } },
  run: ({ args }) => runStubTui(args),
});
