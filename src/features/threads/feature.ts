// Connects jobs to PRs and issues: a job's prompt describes its subject, and its result is posted to its reply target.
// Every command that changes jobs loads this module, so the prompt and the sanitizer are imported lazily.

import { type EffectHandler, type Feature, findJob, hasEnded, recordEvent } from "../../engine/index.ts";
import type { Comment } from "../../forge/forge.ts";
import { describeError } from "../../platform/errors.ts";
import type { FeatureContext } from "../context.ts";
import { API_DELIVERY, LOW_PRIORITY_API_DELIVERY } from "../context.ts";
import type { Reply } from "../replies.ts";
import { COMMENT_EFFECT, fetchPostedReplies, LOW_PRIORITY_COMMENT_EFFECT } from "../replies.ts";
import { reportEscalation, reportIfBlockedByChild, reportIfUsageLimited, reportJobEnd } from "./results.ts";

function recordReplyEvent(ctx: FeatureContext, { jobId }: Reply, kind: string, message: string): void {
  const job = jobId ? findJob(ctx, jobId) : undefined;
  if (job) recordEvent(ctx, job, kind, message);
}

const commentHandler: EffectHandler<FeatureContext, Reply, Comment> = {
  ...API_DELIVERY,
  kind: COMMENT_EFFECT,
  getResendDelayMs: (ctx) => ctx.config().github.resend_after,
  async send(ctx, reply, marker) {
    const { renderReply } = await import("./render.ts");
    return ctx.forge.createComment(reply.repo, reply.pr, `${await renderReply(ctx, reply)}\n\n${marker}`);
  },
  reconcile: async (ctx, { repo, pr }, marker) => (await fetchPostedReplies(ctx, repo, pr)).get(marker),
  onSent: (ctx, reply, comment) => recordReplyEvent(ctx, reply, "comment_posted", comment.url),
  onFailed: (ctx, reply, error) => recordReplyEvent(ctx, reply, "comment_failed", describeError(error)),
};

export const threadsFeature: Feature<FeatureContext> = {
  effects: [commentHandler, { ...commentHandler, ...LOW_PRIORITY_API_DELIVERY, kind: LOW_PRIORITY_COMMENT_EFFECT }],

  onEvent(ctx, event) {
    if (event.type === "job_transitioned" && hasEnded(event.job)) reportJobEnd(ctx, event.job, event.from);
    else if (event.type === "job_escalated") reportEscalation(ctx, event.job);
    else if (event.type === "job_settled") reportIfBlockedByChild(ctx, event.job);
    else if ("job" in event && "kind" in event && event.kind === "deferred") reportIfUsageLimited(ctx, event.job.id);
  },

  buildPromptSections(ctx, job, environment) {
    if (!job.pr) return undefined;
    return import("./prompt.ts").then(({ buildThreadSections }) => buildThreadSections(ctx, job, environment));
  },
};
