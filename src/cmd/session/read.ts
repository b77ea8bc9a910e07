import { createUsageError } from "../../platform/errors.ts";
import { findSession } from "../../pty/client/sessions.ts";
import { exportSession, followText, tailText } from "../../pty/client/text.ts";
import { parseIntegerFlag } from "../args.ts";
import { defineCommand } from "../define.ts";
import { printWarning } from "../output.ts";
import { sessionIdArg, streamToStdout } from "./shared.ts";

export const tailSessionCommand = defineCommand({
  description: "Print a session's text, whether it is running or not",
  examples: ["gitmoot session tail 3fa9", "gitmoot session tail 3fa9 --all", "gitmoot session tail 3fa9 -n 10 -f"],
  args: {
    id: sessionIdArg,
    lines: { type: "string", alias: "n", valueHint: "N", description: "How many lines from the end (100 by default)" },
    all: { type: "boolean", description: "All that is kept" },
    follow: { type: "boolean", alias: "f", description: "Go on printing new lines until the session ends" },
  },
  async run({ id, lines, all, follow }, home) {
    if (all && lines !== undefined) throw createUsageError("-n and --all are mutually exclusive");
    const lineCount = all ? Number.POSITIVE_INFINITY : parseIntegerFlag("lines", lines ?? "100", 0);
    const session = await findSession(home, id);
    const onSkip = (): void =>
      printWarning("lines were skipped: they were evicted from the scrollback before they could be printed");
    await streamToStdout(
      follow ? followText(home, session.id, lineCount, onSkip) : tailText(home, session.id, lineCount),
    );
  },
});

export const exportSessionCommand = defineCommand({
  description: "Print a session's recording as an asciicast",
  examples: ["gitmoot session export 3fa9 > demo.cast"],
  args: { id: sessionIdArg },
  run: async ({ id }, home) => streamToStdout(exportSession(home, await findSession(home, id))),
});
