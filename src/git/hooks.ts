// Runs the user's hooks and filters. They often execute code in the worktree that an agent has just changed.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { type ExecResult, findExecutable, quoteShellWord } from "../platform/exec.ts";
import { redactSecrets } from "../platform/redact.ts";
import { type ConfigEntry, parseConfigList } from "./checkout.ts";
import type { CommitContext } from "./commit-context.ts";
import { getHookTempDirectory, removeHookTempDirectory, withTemporaryRepository } from "./hook-repository.ts";
import type { CommitContent } from "./outgoing.ts";
import { type GitOptions, runGit, tryGit } from "./run.ts";
import type { Worktree } from "./worktree.ts";

/** A hook exited with a non-zero code. */
export class HookFailedError extends GitmootError {}

/** The hooks that can modify or reject a commit, and those that can modify or reject a merge without conflicts. */
const COMMIT_HOOK_NAMES = ["pre-commit", "prepare-commit-msg", "commit-msg"];
const MERGE_HOOK_NAMES = ["pre-merge-commit", "prepare-commit-msg", "commit-msg"];

async function buildSandboxPrefix(context: CommitContext, ...readablePaths: string[]): Promise<string[]> {
  const { confine, clone, worktree } = context;
  return (await confine?.(getHookTempDirectory(worktree), [clone.gitDir, clone.source.path, ...readablePaths])) ?? [];
}

/**
 * Returns config that sandboxes each filter, except Git LFS, which runs no worktree code and must write to the
 * clone.
 */
export async function buildConfinedFilterConfig(context: CommitContext): Promise<ConfigEntry[]> {
  const { worktree, config, env, confine } = context;
  if (!confine) return [];
  const listArgs = ["config", "-z", "--get-regexp", String.raw`^filter\..*\.(clean|process)$`];
  // The worktree's own config has the filters that `setup` installed.
  const { stdout } = await tryGit(worktree, listArgs, { config, env, filters: true });
  const filters = [...new Map(parseConfigList(stdout))].filter(
    ([, command]) => command && !/^git[- ]lfs /.test(command),
  );
  const prefix = filters.length > 0 ? await buildSandboxPrefix(context) : [];
  return filters.flatMap(([key, command]): ConfigEntry[] => {
    const wrapped = [...prefix, "sh", "-c", command.replaceAll("%f", '"$1"'), "filter"].map(quoteShellWord).join(" ");
    // Without `required`, git would commit the file unfiltered if the sandbox failed.
    return [
      [key, key.endsWith(".clean") ? `${wrapped} %f` : wrapped],
      [key.replace(/\w+$/, "required"), "true"],
    ];
  });
}

/** Returns the path of the hook `name`, if the user has one. */
function findHook(
  { hooksDirectory, generatedHookPaths, clone, worktree }: CommitContext,
  name: string,
): string | undefined {
  if (!hooksDirectory) return undefined;
  const path = join(hooksDirectory, name);
  const generatedPath = generatedHookPaths.find((relativePath) => join(worktree.path, relativePath) === path);
  return findExecutable(generatedPath ? join(clone.source.path, generatedPath) : path) && path;
}

/**
 * Calls `operation` with a temporary repository at `commit`, because write access to the real one would let a hook make
 * gitmoot execute arbitrary commands. Of the hooks' changes, only those to the worktree's files persist.
 */
function withHookRepository<T>(
  context: CommitContext,
  commit: CommitContent,
  operation: (repository: Worktree, options: GitOptions) => Promise<T>,
): Promise<T> {
  const { hooksDirectory = "" } = context;
  return withTemporaryRepository(context, commit, async (repository) =>
    operation(repository, {
      config: [...context.config, ["core.hooksPath", hooksDirectory]],
      // `pushCommit` uploads the Git LFS files. The hook has no credentials to do so.
      env: { ...context.env, ...commit.authorEnv, GIT_LFS_SKIP_PUSH: "1" },
      prefix: await buildSandboxPrefix(context, hooksDirectory),
    }),
  );
}

function requireHookSuccess(hookDescription: string, { code, stdout, stderr }: ExecResult): void {
  if (code === 0) return;
  const output = redactSecrets(`${stdout}${stderr}`).trim().slice(-2000) || `exit code ${code}, no output`;
  throw new HookFailedError(`${hookDescription} failed: ${output}`);
}

/** An alias runs in the directory and environment of a hook. `git hook run` needs git 2.36, and `--to-stdin` 2.40. */
function executeHook(repository: Worktree, argv: string[], options: GitOptions): Promise<ExecResult> {
  return tryGit(repository, ["-c", "alias.gitmoot-hook=!: && exec", "gitmoot-hook", ...argv], {
    ...options,
    hooks: true,
  });
}

/** Returns a hooks directory with which `git commit` runs the hooks of `git merge`. */
function createMergeHooksDirectory(context: CommitContext, repository: Worktree): string {
  const directory = join(repository.gitDir, "merge-hooks");
  mkdirSync(directory);
  for (const [index, name] of COMMIT_HOOK_NAMES.entries()) {
    const hook = findHook(context, MERGE_HOOK_NAMES[index] ?? name);
    if (hook) writeFileSync(join(directory, name), `#!/bin/sh\nexec ${quoteShellWord(hook)} "$@"\n`, { mode: 0o755 });
  }
  return directory;
}

/**
 * Runs the hooks that `git commit` or `git merge` would run for `commit`. Returns its tree and message as the hooks left
 * them, or undefined if there are no hooks. Throws `HookFailedError`.
 */
export async function runCommitHooks(
  context: CommitContext,
  commit: CommitContent,
  command: "commit" | "merge",
): Promise<Pick<CommitContent, "tree" | "message"> | undefined> {
  if (!(command === "merge" ? MERGE_HOOK_NAMES : COMMIT_HOOK_NAMES).some((name) => findHook(context, name)))
    return undefined;
  return withHookRepository(context, commit, async (repository, options) => {
    const configFlags =
      command === "merge" ? ["-c", `core.hooksPath=${createMergeHooksDirectory(context, repository)}`] : [];
    const commitFlags = ["--quiet", "--allow-empty", "--no-gpg-sign", "--cleanup=whitespace", "--file=-"];
    const commitOptions = { ...options, hooks: true, input: commit.message };
    requireHookSuccess(
      "a commit hook",
      await tryGit(repository, [...configFlags, "commit", ...commitFlags], commitOptions),
    );
    const log = await runGit(repository, ["log", "-1", "--no-show-signature", "--format=%T%n%B"], options);
    const [tree = "", ...lines] = log.split("\n");
    return { tree, message: redactSecrets(lines.join("\n")) };
  });
}

/**
 * Runs the `pre-push` hook for a push of `sha` to `branch`. `remoteSha` is the branch's commit on the remote, if the
 * branch exists there. Throws `HookFailedError`.
 */
export async function runPrePushHook(
  context: CommitContext,
  branch: string,
  sha: string,
  remoteSha = "0".repeat(sha.length),
): Promise<void> {
  const hook = findHook(context, "pre-push");
  if (!hook) return;
  const url = (await tryGit(context.clone, ["config", "remote.origin.url"])).stdout.trim();
  const input = `refs/heads/${branch} ${sha} refs/heads/${branch} ${remoteSha}\n`;
  await withHookRepository(context, { tree: sha, parents: [sha], message: "" }, async (repository, options) =>
    requireHookSuccess(
      "the pre-push hook",
      await executeHook(repository, [hook, "origin", url], { ...options, input }),
    ),
  ).finally(() => removeHookTempDirectory(context.worktree));
}
