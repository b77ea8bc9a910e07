// Checkout data for the dashboard's form that starts a run.
import { desc } from "drizzle-orm";
import { listRepoAgents } from "../../agents/route.ts";
import { openedCheckouts, type RunState, type Scalar } from "../../db/schema/runs.ts";
import type { Context } from "../../engine/index.ts";
import { findAgentProfile, listAgentRuntimes, type RuntimeStatus } from "../../features/workflows/assign.ts";
import { type CatalogEntry, loadCatalog } from "../../features/workflows/catalog.ts";
import { listUncommittedFiles, recordCheckoutUse, requireCheckout } from "../../features/workflows/checkout.ts";
import type { Param } from "../../features/workflows/definition.ts";
import { getCheckoutRepoName } from "../../features/workflows/start.ts";
import { readCheckoutHead } from "../../git/checkout.ts";
import { listRepos } from "../../repos/registry.ts";
import { listRuns } from "./runs.ts";

const MAX_REPOS = 30;
const RUNS_PER_REPO = 20;

export interface DefinitionSummary extends Pick<CatalogEntry, "name" | "description" | "source" | "file"> {
  /** False for a flat definition. */
  workflow: boolean;
  params: (Omit<Param, "default"> & { default: Scalar | null; required: boolean })[];
  steps: { id: string; needs: string[] }[];
  /** The agents and runtimes that its steps name. */
  agents: string[];
  /**
   * The entries of `agents` that are unavailable here. If there are any, a run needs a `runtime` or `agent` override.
   */
  missing: string[];
}

export function summarizeDefinition(ctx: Context, entry: CatalogEntry, runtimes: RuntimeStatus[]): DefinitionSummary {
  const { name, description, source, file, flat, steps } = entry;
  const usableRuntimes = new Set([
    "shell",
    ...runtimes.flatMap((runtime) => (runtime.installed ? runtime.name.toLowerCase() : [])),
  ]);
  const runtimeByWorker = new Map<string, string | undefined>();
  for (const { agent, runtime } of steps) {
    if (agent) runtimeByWorker.getOrInsertComputed(agent, () => findAgentProfile(ctx, agent)?.runtime);
    else if (runtime) runtimeByWorker.set(runtime, runtime);
  }
  return {
    name,
    description,
    workflow: !flat,
    params: entry.params.map((param) => ({
      ...param,
      default: param.default ?? null,
      required: param.default === undefined,
    })),
    agents: [...runtimeByWorker.keys()],
    missing: [...runtimeByWorker].flatMap(([worker, runtime = ""]) =>
      usableRuntimes.has(runtime.toLowerCase()) ? [] : worker,
    ),
    steps: steps.map(({ id, needs }) => ({ id, needs })),
    source,
    file,
  };
}

export interface OpenedRepo {
  /** The checkout's real path. */
  repo: string;
  branch: string | null;
  clean: boolean;
  defs: DefinitionSummary[];
  /** Definitions that were skipped, each with all its errors. */
  warnings: string[];
  /** The valid values for `runtime` and `agent` in a start request. */
  runtimes: RuntimeStatus[];
  agents: string[];
}

export async function openRepo(ctx: Context, dir: string): Promise<OpenedRepo> {
  const repo = await requireCheckout(dir);
  const [{ branch }, changes] = await Promise.all([readCheckoutHead(repo), listUncommittedFiles(ctx.home, repo)]);
  const { definitions, warnings } = await loadCatalog(ctx.home, repo);
  const runtimes = listAgentRuntimes(ctx.config());
  const defs = definitions.map((entry) => summarizeDefinition(ctx, entry, runtimes));
  const agents = listRepoAgents(ctx, ctx.config(), getCheckoutRepoName(ctx, repo)).map(({ name }) => name);
  ctx.write(() => recordCheckoutUse(ctx, repo));
  return { repo, branch, clean: changes.length === 0, defs, warnings, runtimes, agents };
}

export interface RecentRepo {
  path: string;
  clean: boolean;
  /** Its latest runs, newest first. */
  jobs: { session: string; def: string; status: RunState; started_at: string | null }[];
}

/** Returns the recently used checkouts, then the registered ones. Omits those that no longer exist. */
export async function listRecentRepos(ctx: Context): Promise<RecentRepo[]> {
  const recent = ctx.db.select().from(openedCheckouts).orderBy(desc(openedCheckouts.usedAt)).limit(MAX_REPOS).all();
  const paths = new Set([...recent, ...listRepos(ctx)].map(({ path }) => path));
  const pendingRepos = [...paths].slice(0, MAX_REPOS).map(async (path) => {
    const changes = await listUncommittedFiles(ctx.home, path).catch(() => undefined);
    const latestRuns = listRuns(ctx, { checkout: path, limit: RUNS_PER_REPO });
    const jobs = latestRuns.map(({ id, def, state, started_at }) => ({ session: id, def, status: state, started_at }));
    return changes ? [{ path, clean: changes.length === 0, jobs }] : [];
  });
  return (await Promise.all(pendingRepos)).flat();
}
