import type { Lab } from "../../src/lab/lab.ts";
import { createTestLab } from "../../test/support/lab.ts";
import { openRawStore } from "../../test/support/store.ts";
import { getResidentMiB, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";
import {
  buildTimestampScript,
  enqueueAskJobs,
  measureCommandMs,
  measureDirectRunsMs,
  measureUntilTimestampMs,
  populateStore,
  SUCCESS_SCRIPT,
  waitUntilIdle,
} from "../jobs.ts";

const QUEUED_JOB_COUNT = 10_000;

async function createLabWithJob(): Promise<{ lab: Lab; id: string }> {
  const lab = await createTestLab();
  lab.updateConfig({ daemon: { poll: "2s" } });
  await lab.createRepo();
  await lab.subscribeAgent("quick", SUCCESS_SCRIPT);
  await lab.subscribeAgent("timed", `${buildTimestampScript(lab, "started")}; ${SUCCESS_SCRIPT}`);
  return { lab, id: (await lab.runGitmootJson<{ job_id: string }>("agent", "ask", "quick", "go")).job_id };
}

export default {
  description: "A store of 100,000 jobs and 1,000,000 events beside one of a single job, and a long queue.",
  async run(reportFigure) {
    const [empty, full] = [await createLabWithJob(), await createLabWithJob()];
    await using _empty = empty.lab;
    await using _full = full.lab;
    populateStore(full.lab);
    const compareStores = async (name: string, measure: (lab: Lab, id: string) => Promise<number>): Promise<void> => {
      const emptyStoreMs = await measure(empty.lab, empty.id);
      const value = await measure(full.lab, full.id);
      reportFigure({
        name,
        value,
        unit: "ms",
        goal: { max: emptyStoreMs * 1.5 },
        baseline: { label: "empty store", value: emptyStoreMs },
      });
    };
    await compareStores("`status`", (lab) => measureCommandMs(lab, ["status"]));
    await compareStores("`job show`", (lab, id) => measureCommandMs(lab, ["job", "show", id]));
    await compareStores("Queueing: `agent ask --background`", (lab) =>
      measureCommandMs(lab, ["agent", "ask", "quick", "go", "--background"]),
    );
    await compareStores("Dispatch: from that command until the agent starts", async (lab) => {
      await lab.startDaemon();
      await waitUntilIdle(lab);
      const value = await sampleMedian(30, () =>
        measureUntilTimestampMs(lab, "started", () => lab.runGitmoot("agent", "ask", "timed", "go", "--background")),
      );
      await lab.runGitmoot("daemon", "stop");
      return value;
    });
    reportFigure({
      name: "`job list`, all 100,000",
      value: await measureCommandMs(full.lab, ["job", "list"], 3),
      unit: "ms",
    });

    const { lab } = empty;
    const ids = await enqueueAskJobs(lab, "quick", QUEUED_JOB_COUNT);
    const memorySamplesMiB: number[] = [];
    using db = openRawStore(lab);
    const elapsedMs = await measureDurationMs(async () => {
      const pid = await lab.startDaemon();
      for (const jobIndex of [QUEUED_JOB_COUNT / 4, QUEUED_JOB_COUNT - 1]) {
        const endedAtQuery = db.prepare("select ended_at from jobs where id = ?");
        await lab.waitUntil("the queue", () => endedAtQuery.get(ids[jobIndex] ?? "")?.ended_at);
        memorySamplesMiB.push(await getResidentMiB(pid));
      }
      await waitUntilIdle(lab);
    });
    const [value, directRate] = [
      QUEUED_JOB_COUNT / (elapsedMs / 1000),
      3000 / ((await measureDirectRunsMs(lab, 3000)) / 1000),
    ];
    const baseline = { label: "the same commands directly", value: directRate };
    reportFigure({
      name: "10,000 queued shell jobs on 4 workers",
      value,
      unit: "a second",
      goal: { min: 300 },
      baseline,
    });
    reportFigure({
      name: "The same, as a share of running them directly",
      value: (100 * value) / directRate,
      unit: "%",
      goal: { min: 50 },
    });
    const [earlyMiB = 0, lateMiB = 0] = memorySamplesMiB;
    reportFigure({
      name: "Daemon memory at the last job",
      value: lateMiB,
      unit: "MiB",
      baseline: { label: "at job 2,500", value: earlyMiB },
    });

    const enqueueConcurrently = (): Promise<unknown> =>
      Promise.all(Array.from({ length: 32 }, () => lab.runGitmoot("agent", "ask", "quick", "go", "--background")));
    reportFigure({
      name: "32 commands queueing at once, none with an error",
      value: await sampleMedian(5, () => measureDurationMs(enqueueConcurrently)),
      unit: "ms",
    });
  },
} satisfies Suite;
