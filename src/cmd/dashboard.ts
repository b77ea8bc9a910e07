import { startDaemon } from "../daemon/lifecycle.ts";
import { GitmootError } from "../platform/errors.ts";
import { openInBrowser } from "../web/browser.ts";
import { createLoginLink } from "../web/token.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printJson, printLines, printWarning } from "./output.ts";

export default defineCommand({
  description: "Open the dashboard in your browser, starting the daemon if need be",
  examples: ["gitmoot dashboard", "gitmoot dashboard local-ask-planner-3f2a9c1b7d40", "gitmoot dashboard --print"],
  args: {
    id: { type: "positional", required: false, description: "A run or a job to show" },
    print: { type: "boolean", description: "Only print the link" },
    json: jsonFlag,
  },
  async run(args, home) {
    const { pid, url } = await startDaemon(home);
    if (!url) throw new GitmootError("the running daemon has no dashboard", "gitmoot daemon restart");
    const link = createLoginLink(home, { pid, url }, args.id ? `/runs/${encodeURIComponent(args.id)}` : "/");
    if (args.json) return printJson({ url, link });
    if (args.print) return printLines(link);
    const wasBrowserOpened = openInBrowser(home, link);
    printWarning(
      `${wasBrowserOpened ? "Opening your browser. If no page appears, use" : "Open"} this link; it works once, for 5 minutes:`,
    );
    printLines(link);
  },
});
