// Queues the steps of a publication, and reports how those of one job went.

import type { OutboxRow } from "../../../db/schema/forge.ts";
import type { Task } from "../../../db/schema/tasks.ts";
import { type EffectKind, type Job, listUnsentEffects, queueEffect } from "../../../engine/index.ts";
import { GitmootError } from "../../../platform/errors.ts";
import { generateRandomHex } from "../../../platform/ids.ts";
import type { FeatureContext } from "../../context.ts";
import type { Publication } from "../effect-kinds.ts";
import { getTaskOrderingKey } from "../records.ts";

/** A step found the task's PR closed or merged. */
export class PullClosedError extends GitmootError {}

const getKeyPrefix = (jobId: string): string => `publish:${jobId}:`;

/** Without `owner`, the step is sent by this process if it runs a foreground engine, else by the daemon. */
export function queuePublicationEffect(
  ctx: FeatureContext,
  task: Task,
  kind: EffectKind<Publication>,
  payload: Publication,
  owner?: string | null,
): void {
  const key = `${getKeyPrefix(payload.jobId)}${generateRandomHex(16)}`;
  queueEffect(ctx, kind, { key, orderingKey: getTaskOrderingKey(task), payload, owner });
}

/** Returns the latest step of the publication of `root` that is pending or has failed. */
export function findUnsentPublicationStep(ctx: FeatureContext, root: Job): OutboxRow | undefined {
  return listUnsentEffects(ctx).findLast(({ key }) => key.startsWith(getKeyPrefix(root.id)));
}
