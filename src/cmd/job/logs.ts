import { openContext } from "../../app/context.ts";
import { createOutputReader, getJob, hasEnded, isAttemptPruned, listAttempts } from "../../engine/index.ts";
import { GitmootError } from "../../platform/errors.ts";
import { exitWhenOutputCloses, writeOutput } from "../../platform/stdout.ts";
import { stripControlCharacters } from "../../platform/text.ts";
import { pollUntil, sleepMs } from "../../platform/wait.ts";
import { parseIntegerFlag } from "../args.ts";
import { defineCommand } from "../define.ts";
import { followFlag, jobIdArg } from "../flags.ts";
import { isStdoutTerminal, printWarning } from "../output.ts";

export default defineCommand({
  description: "Print what the agent has printed",
  examples: ["gitmoot job logs local-ask-helper-3f9a1c07be52 -f"],
  args: {
    id: jobIdArg,
    follow: followFlag,
    attempt: { type: "string", valueHint: "n", description: "An earlier attempt" },
  },
  async run({ id, follow, ...args }, home) {
    const ctx = openContext(home);
    exitWhenOutputCloses();
    if (follow) await (await import("./watch.ts")).monitorJobDaemon(ctx, id);
    if (follow) await pollUntil(() => getJob(ctx, id).state !== "queued");
    const job = getJob(ctx, id);
    if (job.attempt === 0) return printWarning(`job ${id} ${hasEnded(job) ? "never started" : "has not started"}`);
    const attemptNumber =
      args.attempt === undefined ? job.attempt : parseIntegerFlag("attempt", args.attempt, 1, job.attempt);
    const attempt = listAttempts(ctx, job)[attemptNumber - 1];
    if (!attempt || isAttemptPruned(ctx, attempt))
      throw new GitmootError(`the output of ${id} has been pruned`, `gitmoot job show ${id} has its result`);
    const readOutput = createOutputReader(ctx, attempt);
    for (; ; await sleepMs(50)) {
      const isLastRead = !follow || listAttempts(ctx, job)[attemptNumber - 1]?.endedAt !== null;
      for (const text of readOutput()) writeOutput(isStdoutTerminal ? stripControlCharacters(text) : text);
      if (isLastRead) return;
    }
  },
});
