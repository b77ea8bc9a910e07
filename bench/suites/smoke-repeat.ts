import { availableParallelism } from "node:os";
import { Lab } from "../../src/lab/lab.ts";
import { binary } from "../../test/support/binary.ts";
import type { Suite } from "../harness.ts";

const RUN_COUNT = 50;

export default {
  description: `smoke all ${RUN_COUNT} times in a row, on idle cores and then on busy ones`,
  isLongRunning: true,
  async run(reportFigure) {
    await using lab = await Lab.create({ command: [binary], timeoutMs: 600_000 });
    for (const cores of ["idle", "busy"]) {
      // Disposing of the lab kills these busy loops.
      const busyLoopScript = "(while :; do :; done) >/dev/null 2>&1 &";
      if (cores === "busy") await lab.runCommandOrThrow(["sh", "-c", busyLoopScript.repeat(availableParallelism())]);
      let passCount = 0;
      for (let runIndex = 0; runIndex < RUN_COUNT; runIndex++) {
        const { code, stdout } = await lab.tryGitmoot("smoke", "all");
        if (code === 0) passCount++;
        else console.error(stdout);
      }
      reportFigure({
        name: `\`smoke all\` passes of ${RUN_COUNT}, ${cores} cores`,
        value: passCount,
        unit: "",
        goal: { min: RUN_COUNT },
      });
    }
  },
} satisfies Suite;
