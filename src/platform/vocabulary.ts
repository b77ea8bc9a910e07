// Enumerations and name rules that every layer shares. It has no imports, so it adds no start-up time.

export const ACTIONS = ["ask", "review", "implement"] as const;
export type Action = (typeof ACTIONS)[number];

/** Ordered from least to most permissive. */
export const POLICIES = ["read-only", "workspace-write", "danger-full-access"] as const;
export type Policy = (typeof POLICIES)[number];

export const POLICY_SETTINGS = ["auto", ...POLICIES] as const;
export type PolicySetting = (typeof POLICY_SETTINGS)[number];

export const JOB_STATES = ["queued", "running", "succeeded", "failed", "blocked", "cancelled", "skipped"] as const;
export type JobState = (typeof JOB_STATES)[number];
export type EndState = Exclude<JobState, "queued" | "running">;

export const DECISIONS = ["approved", "changes_requested", "implemented", "skipped", "blocked", "failed"] as const;
export type Decision = (typeof DECISIONS)[number];

export const RESUME_CHOICES = ["retry", "continue", "abort", "answer"] as const;
export type ResumeChoice = (typeof RESUME_CHOICES)[number];

export const TASK_STATES = [
  "planned",
  "implementing",
  "branch_pushed",
  "pr_open",
  "reviewing",
  "changes_requested",
  "checks_failed",
  "conflicting",
  "ready_to_merge",
  "merged",
  "blocked",
  "awaiting_human",
  "awaiting_human_merge",
  "awaiting_push",
  "dismissed",
] as const;
export type TaskState = (typeof TASK_STATES)[number];

/** Safe in a path, a branch name, a job id and a comment. */
export const NAME_PATTERN = /^[A-Za-z0-9](?:[\w-]|\.(?!\.|lock$|$)){0,63}$/;
export const NAME_HINT = "up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit";

/** A job's repo is `owner/repo`, or the absolute path of a repository that only a workflow names. */
export function isUnregisteredRepo(repo: string): boolean {
  return repo.startsWith("/");
}
