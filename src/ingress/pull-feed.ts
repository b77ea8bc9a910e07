// Polls a repo's pull requests with one conditional request, and stores changes to those of tasks and pending merges.
import { eq } from "drizzle-orm";
import { pullLists } from "../db/schema/tasks.ts";
import type { FeatureContext } from "../features/context.ts";
import { listWatchedPulls } from "../features/tasks/merge/records.ts";
import { isRefusal } from "../forge/errors.ts";
import type { Pull } from "../forge/forge.ts";
import { isSameName } from "../platform/text.ts";
import type { PullEvent } from "./events.ts";
import type { PollTarget } from "./poller.ts";

/** The same as an active repo's comments. */
const PULL_POLL_WEIGHT = 100;

function getRevision({ updatedAt, state, isDraft, head, base }: Pull): string {
  return [updatedAt, state, isDraft, head.sha, base.ref, base.sha].join();
}

export function createPullTarget(
  ctx: FeatureContext,
  repo: string,
  storeEvents: (events: PullEvent[]) => void,
): PollTarget {
  let lastSeen = new Map<number, { revision: string; sha: string }>();
  const listWatchedNumbers = (): number[] =>
    listWatchedPulls(ctx).flatMap((key) => (isSameName(key.repo, repo) ? key.pr : []));

  async function findPull(listed: Pull[], number: number): Promise<Pull | undefined> {
    try {
      return listed.find((pull) => pull.number === number) ?? (await ctx.forge.getPull(repo, number));
    } catch (error) {
      if (isRefusal(error, 404)) return undefined;
      throw error;
    }
  }

  function createEvent(pull: Pull): PullEvent {
    const previousSha = lastSeen.get(pull.number)?.sha ?? pull.head.sha;
    const type = previousSha === pull.head.sha ? "pull_updated" : "pull_pushed";
    return { type, key: `pull/${repo.toLowerCase()}#${pull.number}`, repo, pr: pull.number, pull };
  }

  function storeChanges(pulls: Pull[]): void {
    const changedPulls = pulls.filter((pull) => lastSeen.get(pull.number)?.revision !== getRevision(pull));
    if (changedPulls.length > 0) storeEvents(changedPulls.map(createEvent));
    lastSeen = new Map(pulls.map((pull) => [pull.number, { revision: getRevision(pull), sha: pull.head.sha }]));
  }

  return {
    repo,
    description: `the pull requests of ${repo}`,
    getWeight: () => PULL_POLL_WEIGHT,
    async poll() {
      const numbers = listWatchedNumbers();
      const stored = ctx.db.select().from(pullLists).where(eq(pullLists.repo, repo)).get();
      const page = await ctx.forge.pollPulls(repo, stored?.etag ?? null);
      if (!page) return 0;
      const pulls: Pull[] = [];
      try {
        for (const number of numbers) {
          const pull = await findPull(page.pulls, number);
          if (pull) pulls.push(pull);
        }
      } finally {
        // One pull request that cannot be read must not hide the changes to those before it.
        storeChanges(pulls);
      }
      ctx.write(() => {
        // A pull request that became watched during the poll has not been read, so the next poll must not get a 304.
        if (listWatchedNumbers().some((number) => !numbers.includes(number))) return;
        const set = { etag: page.etag };
        ctx.db
          .insert(pullLists)
          .values({ repo, ...set })
          .onConflictDoUpdate({ target: pullLists.repo, set })
          .run();
      });
      return 0;
    },
  };
}
