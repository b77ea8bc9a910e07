import { openContext } from "../../app/context.ts";
import type { Home } from "../../platform/home.ts";
import { defineCommand } from "../define.ts";
import { type JobRequestArgs, jobRequestArgs, runAndReportJob, startRequestedJob } from "./request.ts";

async function submitAskJob(args: JobRequestArgs, home: Home, template?: string): Promise<number> {
  const ctx = openContext(home);
  return runAndReportJob(ctx, await startRequestedJob(ctx, args, { action: "ask", template }), args);
}

export const askCommand = defineCommand({
  description: "Ask an agent, in this checkout or in the background",
  examples: [
    'gitmoot agent ask helper "where is the retry logic?"',
    'gitmoot agent ask planner "plan the move to Postgres" --background',
    'gitmoot agent ask helper "is this change safe?" --pr 12',
    "git diff | gitmoot agent ask helper -",
  ],
  args: jobRequestArgs,
  run: (args, home) => submitAskJob(args, home),
});

const { background: _, ...orchestrateArgs } = jobRequestArgs;

export const orchestrateCommand = defineCommand({
  description: "Give a coordinator a goal to split among other agents",
  examples: [
    'gitmoot orchestrate lead "find out why the build is slow"',
    'gitmoot orchestrate lead "add CSV export" --recipe decompose-and-verify',
  ],
  args: {
    ...orchestrateArgs,
    recipe: {
      type: "enum",
      options: ["review-panel", "decompose-and-verify", "verifier"],
      description: "A built-in coordinator template, in place of the agent's own",
    },
  },
  run: (args, home) => submitAskJob({ ...args, background: true }, home, args.recipe),
});
