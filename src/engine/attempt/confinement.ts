// Confines every process that the engine starts: turns, probes, `setup`, and git's hooks and filters.
import { join } from "node:path";
import type { CommitEnvironment, SandboxPrefixBuilder } from "../../git/commit-context.ts";
import type { Worktree } from "../../git/worktree.ts";
import { GitmootError } from "../../platform/errors.ts";
import type { Env } from "../../platform/exec.ts";
import type { Policy } from "../../platform/vocabulary.ts";
import type { Runtime, Turn } from "../../runtimes/runtime.ts";
import { buildSandboxPrefix, type Command, confineCommand, findSandboxProblem } from "../../sandbox/confine.ts";
import { buildAgentEnv, listControlPaths } from "../../sandbox/environment.ts";
import { createGrants, type GrantRequest, type Grants } from "../../sandbox/grants.ts";
import { removeScratchDirectory } from "../../sandbox/scratch.ts";
import type { Context, Job } from "../context.ts";
import type { ProcessName } from "./paths.ts";
import { createSupervisor, type ProcessExit, type ProcessSpec, type SupervisionOptions } from "./supervisor.ts";
import { listUntrustedAuthors } from "./trust.ts";

/** Throws a GitmootError, which blocks a job, if `policy` cannot be enforced for `runtime`. */
export async function requireEnforceablePolicy(runtime: Runtime, policy: Policy, env: Env): Promise<void> {
  runtime.checkPolicy?.(policy, env);
  if (policy === "danger-full-access" || runtime.sandbox.mode !== "required") return;
  const sandboxProblem = await findSandboxProblem(env);
  if (!sandboxProblem) return;
  throw new GitmootError(
    `the ${policy} policy cannot be enforced for ${runtime.program}: ${sandboxProblem.problem}`,
    `${sandboxProblem.fix}, or give the agent --policy danger-full-access`,
  );
}

export type TurnRequest = Turn & Pick<GrantRequest, "readable" | "writable" | "hidden">;

async function buildTurnCommand(runtime: Runtime, turn: TurnRequest): Promise<Command> {
  const { sandbox, program } = runtime;
  const { policy } = turn;
  if (policy === "danger-full-access" || sandbox.mode === "none") return runtime.buildInvocation(turn);
  const request = { ...turn, policy };
  switch (sandbox.mode) {
    case "required": {
      const grants = createGrants(request, { ...sandbox.declareNeeds(turn), program });
      return confineCommand(grants, await runtime.buildInvocation(turn));
    }
    case "optional": {
      const grants = createGrants(request);
      const commandSandbox = (await findSandboxProblem(turn.env)) ?? { prefix: await buildSandboxPrefix(grants) };
      return runtime.buildInvocation(turn, sandbox.buildSettings(turn, grants, commandSandbox));
    }
    case "replaced":
      return runtime.buildInvocation(turn, sandbox.buildSettings(turn, createGrants(request)));
  }
}

/** Returns the process that runs `turn` under its policy, enforced as `runtime.sandbox` declares. */
export async function buildTurnProcess(runtime: Runtime, turn: TurnRequest): Promise<ProcessSpec> {
  // This check comes first, because `buildInvocation` changes the CLI's stored conversation.
  await requireEnforceablePolicy(runtime, turn.policy, turn.env);
  const { argv, env } = await buildTurnCommand(runtime, turn);
  return { argv, cwd: turn.cwd, env: { ...turn.env, ...env } };
}

type WorktreePaths = Pick<GrantRequest, "dir" | "readable" | "writable">;

/** Returns the grants of a user's command that may execute an agent's code in `worktree`. */
function createWorktreeGrants(ctx: Context, worktree: Worktree, paths: WorktreePaths): Grants {
  const hidden = listControlPaths(ctx.home);
  return createGrants({ ...paths, cwd: worktree.path, policy: "workspace-write", hidden, env: buildAgentEnv() });
}

/** Returns `command` with the permissions that an agent has in `worktree` under `workspace-write`. */
export function confineToWorktree(
  ctx: Context,
  worktree: Worktree,
  paths: WorktreePaths,
  command: Command,
): Promise<Required<Command>> {
  return confineCommand(createWorktreeGrants(ctx, worktree, paths), command);
}

/** Returns the options that confine the hooks and filters of a commit, if a confined agent wrote its files. */
export function getCommitOptions(ctx: Context, job: Job, worktree: Worktree): CommitEnvironment {
  const confine: SandboxPrefixBuilder = (dir, readable) =>
    buildSandboxPrefix(createWorktreeGrants(ctx, worktree, { dir, readable, writable: [join(dir, "git")] }));
  return {
    attemptKey: `${job.id} ${job.attempt}`,
    env: buildAgentEnv(),
    confine: listUntrustedAuthors(ctx, job).length > 0 ? confine : undefined,
  };
}

/** Runs or adopts the process `name` in `dir`, then removes its scratch directory. */
export async function runProcess(
  dir: string,
  name: ProcessName,
  buildProcessSpec: () => Promise<ProcessSpec>,
  supervision: SupervisionOptions,
): Promise<ProcessExit> {
  const exit = await createSupervisor(dir, name).run(buildProcessSpec, supervision);
  // Not in a `finally`: after an error the process may still be running, and may be adopted.
  await removeScratchDirectory(dir);
  return exit;
}
