import { loadConfig } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { openStore } from "../db/store.ts";
import { type Context, engineFeature, type Feature } from "../engine/index.ts";
import type { FeatureContext, FeatureServices } from "../features/context.ts";
import { delegationFeature } from "../features/delegation/feature.ts";
import { getDelegationRestriction } from "../features/delegation/prompt.ts";
import { tasksFeature } from "../features/tasks/pipeline.ts";
import { formatVerdictTrailer } from "../features/tasks/review/verdicts.ts";
import { threadsFeature } from "../features/threads/feature.ts";
import { workflowsFeature } from "../features/workflows/feature.ts";
import { createGitHubForge } from "../forge/github/forge.ts";
import { describeError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { getLogger } from "../platform/logger.ts";

/** Every process that changes jobs uses this list, so the same hooks run whichever process makes a change. */
const FEATURES: readonly Feature<FeatureContext>[] = [
  threadsFeature,
  tasksFeature,
  workflowsFeature,
  delegationFeature,
  engineFeature,
];

const SERVICES: FeatureServices = {
  canDelegate: (job) => !getDelegationRestriction(job),
  getReplyTrailer: formatVerdictTrailer,
};

export interface ContextOptions extends Partial<Pick<Context, "log">> {
  busyTimeoutMs?: number;
}

/** An invalid edit must not stop running jobs: the loader returns the last valid config, and logs each error once. */
function createConfigLoader(home: Home, log: Context["log"]): () => Config {
  let lastValidConfig: Config | undefined;
  let lastErrorMessage: string | undefined;
  return () => {
    try {
      lastValidConfig = loadConfig(home).config;
      lastErrorMessage = undefined;
    } catch (error) {
      if (!lastValidConfig) throw error;
      if (lastErrorMessage !== describeError(error))
        log("warn", `keeping the last good config: ${describeError(error)}`);
      lastErrorMessage = describeError(error);
    }
    return lastValidConfig;
  };
}

const logToStderr: Context["log"] = (level, message) => getLogger()[level](message);

export function openContext(home: Home, { busyTimeoutMs, log = logToStderr }: ContextOptions = {}): FeatureContext {
  const base = { ...openStore(home, busyTimeoutMs), config: createConfigLoader(home, log) };
  return { ...base, log, forge: createGitHubForge(base), features: FEATURES, services: SERVICES };
}
