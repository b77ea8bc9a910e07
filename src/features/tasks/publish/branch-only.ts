// Ends a publication after its push if the repo is on another forge or on none, and so cannot have a pull request.
import { type EffectHandler, getJob, recordEvent } from "../../../engine/index.ts";
import { describeError } from "../../../platform/errors.ts";
import type { FeatureContext } from "../../context.ts";
import type { Publication } from "../effect-kinds.ts";
import { reconcileTask } from "../reconcile.ts";
import { getTask, updateTask } from "../records.ts";

type PublicationHandler<Outcome> = EffectHandler<FeatureContext, Publication, Outcome>;

function findSupportError(ctx: FeatureContext, { taskId }: Publication): Promise<Error | undefined> {
  return ctx.forge.findSupportError(getTask(ctx, taskId).repo);
}

function completeWithoutPull(ctx: FeatureContext, { taskId, sha, jobId }: Publication, cause: Error): void {
  if (getTask(ctx, taskId).publishingSha !== sha) return;
  updateTask(ctx, taskId, { publishingSha: null });
  recordEvent(ctx, getJob(ctx, jobId), "pull_request_skipped", describeError(cause));
  reconcileTask(ctx, taskId);
}

/** Wraps `handler`, which opens a task's pull request, so that it runs only for a repo that can have one. */
export function skipUnsupportedPulls<Outcome>(
  handler: PublicationHandler<Outcome>,
): PublicationHandler<Outcome | Error> {
  return {
    ...handler,
    send: async (ctx, publication, key) =>
      (await findSupportError(ctx, publication)) ?? handler.send(ctx, publication, key),
    reconcile: async (ctx, publication, key) =>
      (await findSupportError(ctx, publication)) ?? handler.reconcile(ctx, publication, key),
    onSent(ctx, publication, outcome) {
      if (outcome instanceof Error) completeWithoutPull(ctx, publication, outcome);
      else handler.onSent?.(ctx, publication, outcome);
    },
  };
}
