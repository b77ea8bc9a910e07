// The external writes of tasks. `publish/effects.ts` and `merge/effects.ts` handle them.
import type { MergeRequest } from "../../db/schema/tasks.ts";
import type { EffectKind } from "../../engine/index.ts";

export type PullKey = Pick<MergeRequest, "repo" | "pr">;

/** Publishes commit `sha`. Its events are recorded on job `jobId`. */
export interface Publication {
  taskId: string;
  sha: string;
  jobId: string;
}

export interface MergedBranch {
  repo: string;
  branch: string;
  sha: string;
}

export const PUSH_EFFECT: EffectKind<Publication> = { name: "push" };
export const OPEN_PULL_EFFECT: EffectKind<Publication> = { name: "open_pull" };
export const MARK_READY_EFFECT: EffectKind<PullKey> = { name: "mark_ready" };
export const MERGE_EFFECT: EffectKind<PullKey> = { name: "merge" };
export const DELETE_BRANCH_EFFECT: EffectKind<MergedBranch> = { name: "delete_branch" };
