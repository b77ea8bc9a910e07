import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { AGENT_CLIS, type AgentCli } from "../../src/runtimes/registry.ts";
import { getCliSearchPath } from "../../test/support/clis.ts";
import { createTestLab } from "../../test/support/lab.ts";
import { openRawStore } from "../../test/support/store.ts";
import { getMedian, measureDurationMs, type Suite } from "../harness.ts";
import { getEventSubjectColumn, waitUntilIdle } from "../jobs.ts";

/** The minimal command for a read-only turn of each CLI. Kimi and opencode have no read-only mode. */
const DIRECT_COMMANDS: Record<AgentCli, string> = {
  claude: "claude -p --output-format=stream-json --verbose --permission-mode=dontAsk",
  codex: "codex exec --json --sandbox=read-only -",
  kimi: "kimi --output-format=stream-json -p --stdin",
  pi: "pi -p --mode json",
  opencode: "opencode run --format=json --title=direct",
};
/** `CLIS=claude,pi RUNS=5` makes a short run. */
const SELECTED_CLIS = process.env.CLIS?.split(",");
const RUN_COUNT = Number(process.env.RUNS ?? 15);

export default {
  description: "What gitmoot adds to a turn, sandbox included, over calling the same CLI. The model answers at once.",
  async run(reportFigure) {
    await using lab = await createTestLab({ path: [getCliSearchPath()] });
    await lab.createRepo();
    const gateway = await lab.useGateway();
    await gateway.addRules({ when: "question", steps: [buildResultAction({ decision: "approved", summary: "done" })] });
    await lab.startDaemon();

    /** Measures the whole command, including gitmoot's startup. */
    const measureForegroundMs = (agent: string): Promise<number> =>
      measureDurationMs(() => lab.runGitmoot("agent", "ask", agent, "question"));

    /** Measures from the `queued` event to the `succeeded` event, as for a PR comment. */
    async function measureInDaemonMs(agent: string): Promise<number> {
      const { job_id: id } = await lab.runGitmootJson<{ job_id: string }>(
        "agent",
        "ask",
        agent,
        "question",
        "--background",
      );
      await waitUntilIdle(lab, true, 100);
      using db = openRawStore(lab);
      const getEventTimeMs = (kind: string): number =>
        Number(
          db.prepare(`select at from events where ${getEventSubjectColumn(db)} = ? and kind = ?`).get(id, kind).at,
        );
      return getEventTimeMs("succeeded") - getEventTimeMs("queued");
    }

    async function reportOverhead(label: string, cli: AgentCli, runCount: number): Promise<void> {
      await lab.runGitmoot("agent", "subscribe", cli, "--runtime", cli);
      const rounds: Record<"direct" | "daemon" | "foreground", number>[] = [];
      // Interleaved, so that machine load affects all three modes equally. Round 0 is a warm-up.
      for (let runIndex = 0; runIndex <= runCount; runIndex++) {
        const direct = await measureDurationMs(() =>
          lab.runCommandOrThrow(DIRECT_COMMANDS[cli].split(" "), { input: "question" }),
        );
        const round = { direct, daemon: await measureInDaemonMs(cli), foreground: await measureForegroundMs(cli) };
        if (runIndex > 0) rounds.push(round);
      }
      for (const mode of ["daemon", "foreground"] as const) {
        reportFigure({
          name: `Added to a turn of ${label}, in the ${mode}`,
          value: getMedian(rounds.map((round) => round[mode] - round.direct)),
          unit: "ms",
          goal: { max: 30 },
          baseline: { label: "the turn, called directly", value: getMedian(rounds.map(({ direct }) => direct)) },
        });
      }
    }

    for (const cli of AGENT_CLIS.filter((name) => SELECTED_CLIS?.includes(name) ?? true))
      await reportOverhead(cli, cli, RUN_COUNT);
    // The real CLIs' variance exceeds gitmoot's overhead. The stub's variance is negligible.
    lab.useStub();
    await reportOverhead("the agent stub", "claude", RUN_COUNT * 3);
  },
} satisfies Suite;
