// The engine's own hooks: outcomes and pruning.

import type { Feature } from "./context.ts";
import { resolveOutcomeIfEnded } from "./graph/outcomes.ts";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

const importPruneModule = (): Promise<typeof import("./attempt/prune.ts")> => import("./attempt/prune.ts");

/** Must be last in `Context.features`, so that the others observe a job's end before its dependents change state. */
export const engineFeature: Feature = {
  onEvent(ctx, event) {
    if (event.type === "job_transitioned") resolveOutcomeIfEnded(ctx, event.job);
  },

  maintenance: [
    { intervalMs: MINUTE_MS, run: async (ctx) => (await importPruneModule()).pruneAttempts(ctx) },
    { intervalMs: HOUR_MS, run: async (ctx) => (await importPruneModule()).pruneWorktrees(ctx) },
    { intervalMs: HOUR_MS, run: async (ctx) => (await importPruneModule()).pruneClones(ctx) },
  ],
};
