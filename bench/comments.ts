// What the suites that answer comments share.
import { sleepMs } from "../src/platform/wait.ts";
import { measureDurationMs } from "./harness.ts";

export const DEFAULT_CONFIG = {
  daemon: { poll: "2s" },
  github: { polls_per_minute: 300, writes_per_minute: 80, writes_per_hour: 500 },
};

/** `runIndex` sets the offset into the poll interval, so that the `runCount` runs are evenly distributed over it. */
export async function measureCommentToResultMs(lab, pr, runIndex: number, runCount: number): Promise<number> {
  const countPolls = () => lab.github.listRequests(new RegExp(`${pr.repo.name}/issues/comments$`)).length;
  const initialPollCount = countPolls();
  await lab.waitUntil("a poll", () => countPolls() > initialPollCount);
  await sleepMs((2000 * ((runIndex % runCount) + 0.5)) / runCount);
  const expectedReplyCount = pr.listReplies().length + 2;
  return measureDurationMs(() => {
    pr.addComment("/gitmoot helper ask why?");
    return lab.waitUntil("the result", () => pr.listReplies().length === expectedReplyCount);
  });
}
