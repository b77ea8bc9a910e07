import { runFaultInjection } from "../../test/faults/run.ts";
import type { Suite } from "../harness.ts";

const runOptions = {
  seed: Number(process.env.SEED ?? 1),
  commands: Number(process.env.COMMANDS ?? 1000),
  kills: Number(process.env.KILLS ?? 200),
};

export default {
  description: `${runOptions.commands} PR commands and ${runOptions.kills} kills of the daemon, with a fault before each; seed ${runOptions.seed}.`,
  isLongRunning: true,
  async run(reportFigure) {
    const { violations, jobs, succeeded, faultCounts } = await runFaultInjection(runOptions);
    for (const [name, value] of Object.entries<number>(faultCounts)) reportFigure({ name, value, unit: "times" });
    reportFigure({ name: "Jobs", value: jobs, unit: "", baseline: { label: "succeeded", value: succeeded } });
    reportFigure({ name: "Broken guarantees", value: violations.length, unit: "", goal: { max: 0 } });
    if (violations.length > 0) throw new Error(violations.join("\n"));
  },
} satisfies Suite;
