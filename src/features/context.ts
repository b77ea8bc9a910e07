// What features share. They never import each other: `app` injects whatever one needs from another.
import { eq } from "drizzle-orm";
import type { Job } from "../db/schema/jobs.ts";
import { tasks } from "../db/schema/tasks.ts";
import type { Store } from "../db/store.ts";
import type { Context, DeliveryPolicy } from "../engine/index.ts";
import { isForgeError, isTransientError } from "../forge/errors.ts";
import type { ForgeContext, ForgeLimits } from "../forge/forge.ts";

/** What one feature provides and another uses. */
export interface FeatureServices {
  /** Whether the delegations in the result of `job` will be run. */
  canDelegate(job: Job): boolean;
  /** Returns the hidden last line of the reply to `job`, if it has one. */
  getReplyTrailer(store: Store, job: Job): string | undefined;
}

export interface FeatureContext extends Context, Pick<ForgeContext, "forge"> {
  readonly services: FeatureServices;
  /** Set if the home is deleted when this process exits, so that a task cannot be retried. */
  readonly isHomeTemporary?: boolean;
}

/** For a write over git, which needs no write token and ignores the API's rate-limit pause. */
export const GIT_DELIVERY: DeliveryPolicy<FeatureContext> = {
  isTransientError,
  isAmbiguousError: (error) => isForgeError(error, "indeterminate"),
  needsUserAction: (error) => isForgeError(error, "unauthenticated"),
};

type RateLimiter = ReturnType<NonNullable<DeliveryPolicy<FeatureContext>["getRateLimiter"]>>;

/** The part of an effect's payload that determines its repo, and so its host. */
type RepoPayload = { repo: string } | { taskId: string };

function getPayloadRepo(store: Store, payload: RepoPayload): string {
  if ("repo" in payload) return payload.repo;
  return store.db.select({ repo: tasks.repo }).from(tasks).where(eq(tasks.id, payload.taskId)).get()?.repo ?? "";
}

function createApiDelivery(takeToken: (limits: ForgeLimits) => number): DeliveryPolicy<FeatureContext, RepoPayload> {
  const limitersByHost = new WeakMap<ForgeLimits, RateLimiter>();
  return {
    ...GIT_DELIVERY,
    getRateLimiter: (ctx, payload) =>
      limitersByHost.getOrInsertComputed(ctx.forge.getLimits(getPayloadRepo(ctx, payload)), (limits) => ({
        getPauseMs: limits.getPauseMs,
        takeToken: () => takeToken(limits),
      })),
  };
}

/** For a write through the forge's API. */
export const API_DELIVERY = createApiDelivery((limits) => limits.takeWriteToken());

/** For an API write that must not delay the others when write tokens are scarce. */
export const LOW_PRIORITY_API_DELIVERY = createApiDelivery((limits) => limits.takeSpareWriteToken());

/** Returns the ordering key of the writes to one pull request or issue. */
export function getThreadOrderingKey(repo: string, pr: number): string {
  return `${repo}#${pr}`;
}
