import { runStubAgent } from "../lab/stub-agent.ts";
import { defineCommand } from "./define.ts";

export default defineCommand({
  description: "Fake headless Claude Code in a lab",
  examples: ["gitmoot stub-agent -- --version"],
  hidden: true,
  args: { argv: { type: "positional", multiple: true, description: "Claude Code's arguments" } },
  run: ({ argv }) => runStubAgent(argv),
});
