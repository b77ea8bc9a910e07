import { buildResultScript, createTestLab } from "../../test/support/lab.ts";
import { openPullsWithRunningCheck } from "../../test/support/pulls.ts";
import { DEFAULT_CONFIG, measureCommentToResultMs } from "../comments.ts";
import { type Suite, sampleMedian } from "../harness.ts";

const PULL_COUNT = 100;
const RUN_COUNT = 9;
const MAX_SLOWDOWN = 1.5;

/** Starts as soon as `mergeCount` merges wait, while their replies still compete for write tokens. */
async function measureAnswerMs(mergeCount: number): Promise<number> {
  await using lab = await createTestLab({ timeoutMs: 300_000 });
  lab.updateConfig(DEFAULT_CONFIG);
  const repo = await lab.createRepo();
  await lab.subscribeAgent("helper", buildResultScript("done"));
  const pulls = openPullsWithRunningCheck(repo, PULL_COUNT);
  const pr = repo.openPull();
  await lab.startDaemon();
  for (const pull of pulls.slice(0, mergeCount)) pull.addComment("/gitmoot merge");
  await lab.waitUntil(
    "each merge's evaluation",
    () => new Set(lab.github.listRequests(/reviews$/).map(({ path }) => path)).size === mergeCount,
  );
  return await sampleMedian(RUN_COUNT, (runIndex) => measureCommentToResultMs(lab, pr, runIndex, RUN_COUNT));
}

export default {
  description: "With default settings, and `/gitmoot merge` on pull requests whose checks are running.",
  async run(reportFigure) {
    const idleMs = await measureAnswerMs(0);
    reportFigure({
      name: `Comment to result comment, ${PULL_COUNT} waiting merges`,
      value: await measureAnswerMs(PULL_COUNT),
      unit: "ms",
      goal: { max: idleMs * MAX_SLOWDOWN },
      baseline: { label: "with none", value: idleMs },
    });
  },
} satisfies Suite;
