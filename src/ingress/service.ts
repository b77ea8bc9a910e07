// The daemon's input from the forge: the poller stores events in the inbox, and the inbox handles them.
import type { Repo } from "../db/schema/agents.ts";
import type { DaemonSettings } from "../engine/index.ts";
import type { FeatureContext } from "../features/context.ts";
import { listWatchedPulls } from "../features/tasks/merge/records.ts";
import { findRepo, isRepoServed, listRepos } from "../repos/registry.ts";
import { createCommentTargets } from "./comment-feed.ts";
import type { ForgeEvent } from "./events.ts";
import { startInbox, storeEvent } from "./inbox.ts";
import { type PollTarget, startPoller } from "./poller.ts";
import { createPullTarget } from "./pull-feed.ts";

/** Returns the function that stops it. */
export function startIngress(ctx: FeatureContext, getSettings: () => DaemonSettings): () => void {
  const inbox = startInbox(ctx, (repo) => isRepoServed(findRepo(ctx, repo), getSettings().repo));
  /** By repo name and registration time. */
  let repoTargets = new Map<string, { comments: PollTarget[]; pulls: PollTarget }>();

  function storeEvents(events: ForgeEvent[]): void {
    const isIgnored = (event: ForgeEvent): boolean =>
      event.type === "comment" && event.onIssue && !getSettings().watchIssues;
    ctx.write(() => {
      for (const event of events) storeEvent(ctx, event, isIgnored(event));
    });
    inbox.wake();
  }

  function listTargets(): PollTarget[] {
    const onlyRepo = getSettings().repo;
    const reposWithPulls = new Set(listWatchedPulls(ctx).map(({ repo }) => repo.toLowerCase()));
    const previousTargets = repoTargets;
    repoTargets = new Map();
    const listRepoTargets = (repo: Repo): PollTarget[] => {
      const key = `${repo.name} ${repo.registeredAt}`;
      const targets = previousTargets.get(key) ?? {
        comments: createCommentTargets(ctx, repo, storeEvents),
        pulls: createPullTarget(ctx, repo.name, storeEvents),
      };
      repoTargets.set(key, targets);
      return reposWithPulls.has(repo.name.toLowerCase()) ? [...targets.comments, targets.pulls] : targets.comments;
    };
    return listRepos(ctx)
      .filter((repo) => isRepoServed(repo, onlyRepo))
      .flatMap(listRepoTargets);
  }

  const poller = startPoller(ctx, listTargets, () => getSettings().pollIntervalMs);
  return () => {
    poller.stop();
    inbox.stop();
  };
}
