import { rmSync } from "node:fs";
import { buildResultScript } from "../../src/lab/shell-agent.ts";
import { createTestLab } from "../../test/support/lab.ts";
import { type Figure, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";
import { buildTimestampScript, measureUntilTimestampMs, SUCCESS_SCRIPT, waitUntilIdle } from "../jobs.ts";

const RUN_COUNT = 7;

async function measureTasks(fileCount: number, reportFigure: (figure: Figure) => void): Promise<void> {
  await using lab = await createTestLab();
  lab.updateConfig({ daemon: { poll: "2s" }, github: { writes_per_minute: 100_000, writes_per_hour: 1_000_000 } });
  const repo = await lab.createRepo();
  for (let i = 1; i < fileCount; i++)
    lab.writeFile(`${repo.checkout}/src/m${i % 200}/f${i}.ts`, `export const n = ${i};\n`.repeat(40));
  await lab.runCommandOrThrow([
    "sh",
    "-c",
    "git add -A && git commit -qm Fill --allow-empty && git repack -adq && git push -q",
  ]);
  const editScript = `echo "$GITMOOT_JOB_ID" >>feature.txt; ${buildResultScript({ decision: "implemented", summary: "done" })}`;
  await lab.subscribeAgent("builder", editScript, { capabilities: ["implement"] });
  await lab.subscribeAgent("timed", `${buildTimestampScript(lab, "started")}; ${SUCCESS_SCRIPT}`, {
    capabilities: ["ask", "review"],
  });
  const pulls = [repo.openPull(), repo.openPull()];
  await lab.startDaemon("--workers", "8");
  const sizeLabel = fileCount === 1 ? "1 file" : `${fileCount.toLocaleString("en-US")} files`;
  const reportDuration = (name: string, value: number, label: string, baselineMs: number, max?: number): void =>
    reportFigure({
      name: `${sizeLabel}: ${name}`,
      value,
      unit: "ms",
      goal: max ? { max } : undefined,
      baseline: { label, value: baselineMs },
    });

  const newWorktreeMs = await sampleMedian(3, async (runIndex) => {
    const worktreePath = lab.resolvePath(`fresh-${runIndex}`);
    const durationMs = await measureDurationMs(() => lab.runGit("worktree", "add", "-q", "--detach", worktreePath));
    rmSync(worktreePath, { recursive: true });
    return durationMs;
  });
  const reportStartLatency = (name: string, buildArgs: (runIndex: number) => string[]) =>
    sampleMedian(RUN_COUNT, (runIndex) =>
      measureUntilTimestampMs(lab, "started", () => lab.runGitmoot("agent", ...buildArgs(runIndex), "--background")),
    ).then((value) =>
      reportDuration(name, value, "`git worktree add`", newWorktreeMs, fileCount > 1 ? newWorktreeMs / 5 : undefined),
    );
  await reportStartLatency("an ask starts, warm pool", () => ["ask", "timed", "go"]);
  await reportStartLatency("a review starts, same head", () => ["review", "timed", "go", "--pr", "1"]);
  await reportStartLatency("a review starts, another head", (runIndex) => [
    "review",
    "timed",
    "go",
    "--pr",
    String(pulls[runIndex % 2]?.number),
  ]);

  await lab.runGitmoot("agent", "remove", "timed");
  const measureImplementMs = async (jobCount: number): Promise<number> => {
    const expectedPullCount = repo.listPulls().length + jobCount;
    const durationMs = await measureDurationMs(async () => {
      await Promise.all(
        Array.from({ length: jobCount }, () => lab.runGitmoot("agent", "implement", "builder", "go", "--background")),
      );
      await lab.waitUntil("the PRs", () => repo.listPulls().length === expectedPullCount);
    });
    await waitUntilIdle(lab);
    return durationMs;
  };
  const gitOnlyMs = await sampleMedian(3, (runIndex) => {
    const script = `git worktree add -qb hand-${runIndex} "$0" && cd "$0" && echo x >f && git add -A && git commit -qm x && git push -q origin HEAD`;
    return measureDurationMs(() => lab.runCommandOrThrow(["sh", "-c", script, lab.resolvePath(`hand-${runIndex}`)]));
  });
  const singleJobMs = await sampleMedian(3, () => measureImplementMs(1));
  reportDuration("implement, until its PR is open", singleJobMs, "git alone", gitOnlyMs);
  reportDuration(
    "8 implement jobs at once, until 8 PRs are open",
    await measureImplementMs(8),
    "one after another",
    singleJobMs * 8,
  );
}

export default {
  description: "Medians through the CLI and the daemon, with shell agents and the fake GitHub.",
  async run(reportFigure) {
    for (const fileCount of [1, 20_000]) await measureTasks(fileCount, reportFigure);
  },
} satisfies Suite;
