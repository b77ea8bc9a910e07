import { readCiEvent } from "../app/ci-event.ts";
import { runCi } from "../ingress/ci/run.ts";
import { redactSecrets } from "../platform/redact.ts";
import { collapseWhitespace } from "../platform/text.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printJson, printLines, printWarning } from "./output.ts";

export default defineCommand({
  description: "Answer the comment that started a GitHub Actions run",
  examples: ["gitmoot ci", "GITHUB_EVENT_PATH=event.json gitmoot ci --json"],
  args: {
    "watch-issues": { type: "boolean", description: "Take ask commands on issues too" },
    json: jsonFlag,
  },
  async run(args) {
    // The Actions runner executes lines that start with "::" as commands, so `message` must never start a line.
    const logMessage = (level: string, message: string): void =>
      printWarning(`${level}: ${collapseWhitespace(redactSecrets(message))}`);
    const report = await runCi(readCiEvent(), args["watch-issues"], logMessage);
    if (args.json) {
      printJson(report);
    } else {
      if (report.skipped) printLines(`nothing to do: ${report.skipped}`);
      for (const { id, state, action, agent } of report.jobs) printLines([id, state, action, agent].join("\t"));
      for (const problem of report.problems) printWarning(`error: ${problem}`);
    }
    return report.ok ? 0 : 1;
  },
});
