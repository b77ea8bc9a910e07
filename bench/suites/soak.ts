import { DISK_BUDGET } from "../../src/engine/attempt/prune.ts";
import { buildCaseScript, buildResultScript } from "../../src/lab/shell-agent.ts";
import { sleepMs } from "../../src/platform/wait.ts";
import { createTestLab } from "../../test/support/lab.ts";
import { getMedian, getResidentMiB, type Suite } from "../harness.ts";
import { countFileDescriptors, SUCCESS_SCRIPT, waitUntilIdle } from "../jobs.ts";

const DURATION_MINUTES = Number(process.env.MINUTES ?? 20);

export default {
  description: `${DURATION_MINUTES} minutes of delegation trees, PR comments, sessions and viewers. Medians of the last quarter, beside the second.`,
  isLongRunning: true,
  async run(reportFigure) {
    await using lab = await createTestLab();
    lab.updateConfig({ daemon: { poll: "2s" } });
    const pull = (await lab.createRepo()).openPull();
    const delegations = Array.from({ length: 12 }, (_, i) => ({
      id: `c${i}`,
      agent: "quick",
      action: "ask",
      prompt: "go",
    }));
    await lab.subscribeAgent("quick", SUCCESS_SCRIPT);
    await lab.subscribeAgent(
      "lead",
      buildCaseScript("GITMOOT_JOB_ID", {
        "*/continuation": SUCCESS_SCRIPT,
        "*": buildResultScript({ summary: "split", delegations }),
      }),
    );
    const pid = await lab.startDaemon();
    const api = `${(await lab.runGitmootJson("daemon", "status")).url}/api/v1`;
    const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
    const startShellSession = (script: string): Promise<string> =>
      lab.runGitmoot("session", "start", "-d", "--", "sh", "-c", script);
    const verboseSessionId = await startShellSession("while :; do seq 200; sleep 0.1; done");

    const deadlineMs = performance.now() + DURATION_MINUTES * 60_000;
    const repeatUntilDeadline = async (intervalMs: number, operation: () => unknown): Promise<void> => {
      while (performance.now() < deadlineMs) await Promise.all([operation(), sleepMs(intervalMs)]);
    };
    const metrics = {
      "Daemon memory": { unit: "MiB", readValue: () => getResidentMiB(pid) },
      "Daemon descriptors": { unit: "", readValue: () => countFileDescriptors(pid) },
      "Attempts on disk": {
        unit: "",
        readValue: async () =>
          Number(await lab.runCommandOrThrow(["sh", "-c", `ls ${lab.home.dir}/attempts/* | wc -l`])),
      },
      "Disk, without the store": {
        unit: "MiB",
        readValue: async () =>
          Number.parseInt((await lab.runCommand(["du", "-sm", "--exclude=state.db*", lab.home.dir])).stdout, 10),
      },
    };
    const samples: number[][] = [];
    await Promise.all([
      repeatUntilDeadline(700, async () =>
        lab.waitForJob((await lab.runGitmootJson<{ job_id: string }>("orchestrate", "lead", "go")).job_id),
      ),
      repeatUntilDeadline(20_000, () => pull.addComment("/gitmoot quick ask again")),
      repeatUntilDeadline(5000, async () => {
        const id = await startShellSession("seq 1000");
        await lab.runGitmoot("session", "wait", id, "--exit");
        await lab.runGitmoot("session", "dismiss", id);
      }),
      // Each iteration connects a viewer for 3 s, then disconnects it.
      repeatUntilDeadline(0, async () => {
        const terminal = new WebSocket(`${api.replace("http", "ws")}/sessions/${verboseSessionId}/ws`, {
          headers,
        } as never);
        const stream = await fetch(`${api}/stream`, { headers, signal: AbortSignal.timeout(3000) });
        for (const path of ["activity", "totals", "jobs"]) {
          const response = await fetch(`${api}/${path}`, { headers });
          if (!response.ok || !stream.ok)
            throw new Error(`GET ${path} returned HTTP ${response.status}, and GET stream HTTP ${stream.status}`);
          await response.text();
        }
        await stream.text().catch(() => {});
        terminal.close();
      }),
      repeatUntilDeadline(5000, async () =>
        samples.push(await Promise.all(Object.values(metrics).map(({ readValue }) => readValue()))),
      ),
    ]);
    await waitUntilIdle(lab);

    const { jobs_by_state: jobs } = await lab.runGitmootJson<{ jobs_by_state: Record<string, number> }>("status");
    reportFigure({ name: "Jobs that succeeded", value: jobs.succeeded ?? 0, unit: "" });
    reportFigure({
      name: "Jobs that did not",
      value: (await lab.runGitmootJson<{ jobs: number }>("status")).jobs - (jobs.succeeded ?? 0),
      unit: "",
      goal: { max: 0 },
    });
    const getQuarterMedian = (quarterNumber: number, metricIndex: number): number =>
      getMedian(
        samples
          .slice((samples.length * (quarterNumber - 1)) / 4, (samples.length * quarterNumber) / 4)
          .map((sample) => sample[metricIndex] ?? 0),
      );
    for (const [i, [name, { unit }]] of Object.entries(metrics).entries()) {
      // Pruning runs once a minute, so the count can exceed the limit by one minute's attempts.
      const max =
        name === "Attempts on disk"
          ? DISK_BUDGET.attempts + (jobs.succeeded ?? 0) / DURATION_MINUTES
          : getQuarterMedian(2, i) * 1.2;
      reportFigure({
        name,
        value: getQuarterMedian(4, i),
        unit,
        goal: { max },
        baseline: { label: "second quarter", value: getQuarterMedian(2, i) },
      });
    }
  },
} satisfies Suite;
