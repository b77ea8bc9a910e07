import { buildCaseScript, buildResultScript } from "../../src/lab/shell-agent.ts";
import { sleepMs } from "../../src/platform/wait.ts";
import { createTestLab } from "../../test/support/lab.ts";
import { getResidentMiB, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";
import {
  buildTimestampScript,
  enqueueAskJobs,
  measureCommandMs,
  measureDirectRunsMs,
  measureUntilTimestampMs,
  SUCCESS_SCRIPT,
  waitUntilIdle,
} from "../jobs.ts";

export default {
  description: "Medians through the CLI, with a shell agent on a one-file repo.",
  async run(reportFigure) {
    await using lab = await createTestLab();
    lab.updateConfig({ daemon: { poll: "2s" } });
    await lab.createRepo();
    const delegations = Array.from({ length: 8 }, (_, i) => ({
      id: `c${i}`,
      agent: "quick",
      action: "ask",
      prompt: "go",
    }));
    const continuationScript = `${buildTimestampScript(lab, "joined")}; ${SUCCESS_SCRIPT}`;
    await lab.subscribeAgent("quick", SUCCESS_SCRIPT);
    await lab.subscribeAgent("timed", `${buildTimestampScript(lab, "started")}; ${SUCCESS_SCRIPT}`);
    await lab.subscribeAgent(
      "lead",
      buildCaseScript("GITMOOT_JOB_ID", {
        "*/continuation": continuationScript,
        "*": buildResultScript({ summary: "split", delegations }),
      }),
    );
    const reportDuration = (name: string, value: number, max?: number, label?: string, baselineMs = 0): void =>
      reportFigure({
        name,
        value,
        unit: "ms",
        goal: max ? { max } : undefined,
        baseline: label ? { label, value: baselineMs } : undefined,
      });

    await enqueueAskJobs(lab, "quick", 300);
    await lab.startDaemon();
    await waitUntilIdle(lab);
    const versionCommandMs = await measureCommandMs(lab, ["version"]);
    reportDuration(
      "`job list`, 300 jobs",
      await measureCommandMs(lab, ["job", "list"]),
      20,
      "`version`",
      versionCommandMs,
    );

    const createAskAction = (agent: string) => () => lab.runGitmoot("agent", "ask", agent, "go", "--background");
    reportDuration(
      "`agent ask --background` until the agent starts",
      await sampleMedian(30, () => measureUntilTimestampMs(lab, "started", createAskAction("timed"))),
      60,
    );
    reportDuration(
      "Ask, 8 children on 4 workers, until the continuation starts",
      await sampleMedian(20, () => measureUntilTimestampMs(lab, "joined", createAskAction("lead"))),
      150,
    );
    reportDuration(
      "Foreground `agent ask`, start to exit",
      await measureCommandMs(lab, ["agent", "ask", "quick", "go"], 20),
    );

    const burstDurationMs = await sampleMedian(10, async () => {
      await lab.runGitmoot("daemon", "stop");
      await enqueueAskJobs(lab, "quick", 40);
      return measureDurationMs(() => lab.startDaemon().then(() => waitUntilIdle(lab, false)));
    });
    reportDuration(
      "Daemon start, then 40 queued jobs on 4 workers",
      burstDurationMs,
      365,
      "the same commands directly",
      await sampleMedian(10, () => measureDirectRunsMs(lab, 40)),
    );

    await lab.runGitmoot("daemon", "stop");
    const pid = await lab.startDaemon();
    // Long enough for several polls of GitHub.
    await sleepMs(10_000);
    reportFigure({
      name: "Idle daemon, polling one repo",
      value: await getResidentMiB(pid),
      unit: "MiB",
      goal: { max: 50 },
    });
  },
} satisfies Suite;
