// GitHub as a `Forge`. Every command that changes jobs creates one, so the API client loads on the first request.

import { getApiUrl, getWebHost } from "../../git/hosts.ts";
import type { Forge, ForgeLimits } from "../forge.ts";
import { findLocation, getLocationHost } from "../locations.ts";
import type { GitHubApi } from "./api.ts";
import { type BaseContext, type GitHubContext, getHostContext } from "./context.ts";
import { getPollDelayMs, waitForPollSlot, waitForSparePollSlots } from "./poll-budget.ts";
import { acquireWriteToken, getRateLimitPauseMs } from "./rate-limit.ts";

/** These skip the identity check: they do not read the repo, or must cost no quota while nothing changes. */
const UNCHECKED_METHODS = ["hasCredentials", "getOwnLogin", "pollPulls"];

const importRouting = (): Promise<typeof import("./routing.ts")> => import("./routing.ts");

function createLimits(ctx: GitHubContext): ForgeLimits {
  return {
    getPauseMs: () => getRateLimitPauseMs(ctx),
    takeWriteToken: () => acquireWriteToken(ctx, ctx.config().github),
    takeSpareWriteToken: () => acquireWriteToken(ctx, ctx.config().github, true),
    getPollDelayMs: () => getPollDelayMs(ctx),
    waitForPollSlot: () => waitForPollSlot(ctx),
    waitForSparePollSlots: (requestCount) => waitForSparePollSlots(ctx, requestCount),
  };
}

export function createGitHubForge(base: BaseContext): Forge {
  const limitsByHost = new WeakMap<GitHubContext, ForgeLimits>();
  /** The poller asks for every repo's limits on every pass. A repo's host never changes once it has a slug. */
  const contextsByRepo = new Map<string, GitHubContext>();

  function getRepoContext(repo: string): GitHubContext {
    const cachedContext = contextsByRepo.get(repo);
    if (cachedContext) return cachedContext;
    const location = findLocation(base, repo);
    // A repo that is on no forge must not share the limits of any host.
    const ctx = getHostContext(base, location?.slug === null ? "" : getLocationHost(location, repo));
    if (location?.slug) contextsByRepo.set(repo, ctx);
    return ctx;
  }

  /** For a method whose first parameter is the repo. */
  function bindLazily<Name extends keyof GitHubApi>(name: Name): GitHubApi[Name] {
    return (async (repo: string, ...args: unknown[]) => {
      const { api, slug } = await (await importRouting()).routeRequest(base, repo, !UNCHECKED_METHODS.includes(name));
      return Reflect.apply(api[name], undefined, [slug, ...args]);
    }) as GitHubApi[Name];
  }

  return {
    getApiHost: (repo) => new URL(getApiUrl(getRepoContext(repo).host)).host,
    getPullUrl(repo, number) {
      const apiUrl = getApiUrl(getRepoContext(repo).host);
      const slug = findLocation(base, repo)?.slug ?? repo;
      return `${new URL(apiUrl).protocol}//${getWebHost(apiUrl)}/${slug}/pull/${number}`;
    },
    getLimits: (repo) => limitsByHost.getOrInsertComputed(getRepoContext(repo), createLimits),
    findSupportError: async (repo) => (await importRouting()).findSupportError(base, repo),
    refreshLocation: async (repo) => (await importRouting()).refreshLocation(base, repo),
    hasCredentials: bindLazily("hasCredentials"),
    getOwnLogin: bindLazily("getOwnLogin"),
    hasWriteAccess: bindLazily("hasWriteAccess"),
    readDefaultBranchFile: bindLazily("readDefaultBranchFile"),
    getIssue: bindLazily("getIssue"),
    getPull: bindLazily("getPull"),
    listPullsByBranch: bindLazily("listPullsByBranch"),
    isBaseOfOpenPull: bindLazily("isBaseOfOpenPull"),
    listComments: bindLazily("listComments"),
    listReviewComments: bindLazily("listReviewComments"),
    listCommentEditors: bindLazily("listCommentEditors"),
    listReviews: bindLazily("listReviews"),
    listMergeMethods: bindLazily("listMergeMethods"),
    createComment: bindLazily("createComment"),
    createPull: bindLazily("createPull"),
    markPullReady: bindLazily("markPullReady"),
    mergePull: bindLazily("mergePull"),
    getCheckReport: bindLazily("getCheckReport"),
    getBranchRules: bindLazily("getBranchRules"),
    findReadyEvent: bindLazily("findReadyEvent"),
    listDownstackPulls: bindLazily("listDownstackPulls"),
    startAsyncMerge: bindLazily("startAsyncMerge"),
    getAsyncMergeStatus: bindLazily("getAsyncMergeStatus"),
    pollComments: async (feed, onComments) => (await importRouting()).pollRepoComments(base, feed, onComments),
    pollPulls: bindLazily("pollPulls"),
  };
}
