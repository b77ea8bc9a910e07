import { Lab } from "../../src/lab/lab.ts";
import { binary } from "../../test/support/binary.ts";
import { measureDurationMs, type Suite, sampleMedian } from "../harness.ts";

export default {
  description: "smoke all with no agent CLI, and a newcomer's first lab",
  async run(reportFigure) {
    await using lab = await Lab.create({ command: [binary], timeoutMs: 600_000 });
    const smokeDurationMs = await sampleMedian(5, () => measureDurationMs(() => lab.runGitmoot("smoke", "all")));
    reportFigure({ name: "`smoke all`", value: smokeDurationMs / 1000, unit: "s", goal: { max: 10 } });

    const firstReplyMs = await sampleMedian(5, async () => {
      const durationMs = await measureDurationMs(async () => {
        await lab.runGitmoot("lab", "up", "demo");
        await lab.runGitmoot("lab", "comment", "demo", "1", "/gitmoot helper ask hello");
        await lab.waitUntil("the answer", async () =>
          (await lab.runGitmoot("lab", "pr", "demo", "1")).includes("Summary"),
        );
      });
      await lab.runGitmoot("lab", "rm", "demo");
      return durationMs;
    });
    reportFigure({
      name: "`lab up` until a comment is answered",
      value: firstReplyMs,
      unit: "ms",
      goal: { max: 60_000 },
    });
  },
} satisfies Suite;
