// The engine's entry file: everything that other layers may use. `sideEffects` in package.json lets the bundler
// resolve each name to its own module, so a command still loads only what it calls.
export { getCommitOptions, requireEnforceablePolicy } from "./attempt/confinement.ts";
export {
  findDelegationByFingerprint,
  formatDelegationProblem,
  listSiblingDependencies,
  MAX_WIDTH,
} from "./attempt/delegation-set.ts";
export { createOutputReader, isAttemptPruned, listOutputFiles, type OutputFile } from "./attempt/output.ts";
export { getAttemptDirectory } from "./attempt/paths.ts";
export { requireInstalled, runProbeTurn } from "./attempt/probe.ts";
export { describeResult } from "./attempt/prompt.ts";
export { createSupervisor } from "./attempt/supervisor.ts";
export { isForkWorktree, recordWorktreeCommit } from "./attempt/worktree-pool.ts";
export { engineFeature } from "./builtin-feature.ts";
export {
  type Attempt,
  type AttemptEnvironment,
  AttemptInterruptedError,
  type CommitAuthor,
  type Context,
  type DaemonSettings,
  type EngineHost,
  type Feature,
  type Job,
  type MaintenanceTask,
  type PromptSection,
  type Service,
  type WorktreeSource,
} from "./context.ts";
export { publishEvent, recordEvent } from "./event-log.ts";
export {
  cancelJob,
  escalateJob,
  killTree,
  reopenJob,
  resumeJob,
  retryJob,
  supersedeBlockedJobs,
} from "./graph/control.ts";
export {
  checkInstructions,
  createLocalJobId,
  enqueueJob,
  type JobOrigin,
  MAX_INSTRUCTIONS_LENGTH,
  type NewJob,
} from "./graph/enqueue.ts";
export { type ChildJob, fanInJobs, fanOutJob } from "./graph/fan-out.ts";
export { resolveOutcome } from "./graph/outcomes.ts";
export {
  findJob,
  getContinuationId,
  getContinuedJob,
  getJob,
  getJobLabel,
  getJobRuntime,
  getOutcomeJob,
  listAttempts,
  listDependencies,
  listTreeJobs,
} from "./graph/queries.ts";
export { getNextRetry, type RetryPolicy } from "./graph/retry-policy.ts";
export { canRetryJob, hasEnded, transitionJob, updateJob } from "./graph/transition.ts";
export { getWaitKind, getWaitReason, isJobActive, matchActiveJobs } from "./graph/wait-condition.ts";
export {
  type DeliveryPolicy,
  type EffectHandler,
  type EffectKind,
  hasEffect,
  isPending,
  listUnsentEffects,
  queueEffect,
  recordSentEffect,
} from "./outbox/outbox.ts";
export { isBlockingOwner, lockConversation } from "./scheduler/locks.ts";
export { terminateOrphanedProcesses } from "./scheduler/orphans.ts";
export { disownJobs, disownJobsOfDeadOwners, hasLiveJobs, listOwnedRootIds } from "./scheduler/ownership.ts";
export { getEffectivePolicy } from "./scheduler/resolve-agent.ts";
export { startEngine } from "./scheduler/scheduler.ts";
