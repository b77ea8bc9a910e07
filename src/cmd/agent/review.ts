import { openContext } from "../../app/context.ts";
import { defineCommand } from "../define.ts";
import { jobRequestArgs, startRequestedJob } from "./request.ts";
import { runAndReportTaskJob } from "./task-request.ts";

export default defineCommand({
  description: "Have an agent review a pull request's head",
  examples: ['gitmoot agent review critic "look at the error handling" --pr 42'],
  args: { ...jobRequestArgs, pr: { type: "string", required: true, valueHint: "n", description: "The pull request" } },
  async run(args, home) {
    const ctx = openContext(home);
    return runAndReportTaskJob(ctx, await startRequestedJob(ctx, args, { action: "review" }), args);
  },
});
