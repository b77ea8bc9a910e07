// Commits a worktree as the user's own git would. Safe to repeat after a crash: HEAD moves only in the last step.
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import type { Env } from "../platform/exec.ts";
import { readText } from "../platform/files.ts";
import { redactSecrets } from "../platform/redact.ts";
import { stageChanges } from "./changes.ts";
import type { ConfigEntry } from "./checkout.ts";
import type { Clone } from "./clone.ts";
import type { CommitContext } from "./commit-context.ts";
import { getHookTempDirectory, removeHookTempDirectory, writeGitFile } from "./hook-repository.ts";
import { buildConfinedFilterConfig, HookFailedError, runCommitHooks } from "./hooks.ts";
import { copyCheckoutRules, unstageExcludedFiles } from "./ignore.ts";
import {
  type CommitContent,
  filterIndependentCommits,
  type History,
  type HistoryBounds,
  hasDeletedNewFile,
  readHistory,
} from "./outgoing.ts";
import { type GitTarget, runGit, tryGit } from "./run.ts";
import { listSetupFiles, mayContainSetupChanges, undoSetupEdits } from "./setup-files.ts";
import type { Worktree } from "./worktree.ts";

export async function requireCommitIdentity(clone: Clone, settings: ConfigEntry[], env?: Env): Promise<ConfigEntry[]> {
  // Without `user.useConfigOnly`, git derives an email address from the hostname.
  const config: ConfigEntry[] = [...settings, ["user.useConfigOnly", "true"]];
  if ((await tryGit(clone, ["var", "GIT_COMMITTER_IDENT"], { config, env })).code === 0) return config;
  throw new GitmootError("git has no identity to commit with", "set user.name and user.email with git config");
}

export async function isAncestor(target: GitTarget, ancestor: string, descendant: string): Promise<boolean> {
  return (
    ancestor === descendant || (await tryGit(target, ["merge-base", "--is-ancestor", ancestor, descendant])).code === 0
  );
}

export interface CommitOptions extends HistoryBounds {
  message: string;
  /** If HEAD is this commit and is not published, uncommitted changes amend it. */
  amendableSha?: string;
  /** Whether the messages of the agent's own commits are safe to push. If not, the commits are squashed. */
  isPublishable?(messages: string): boolean;
  /** Applied to `message`, and to the messages of the agent's own commits. */
  sanitizeMessage?(message: string): string;
  /** Called before HEAD moves to `sha`, with the commits whose changes it has but that are not its ancestors. */
  onSquash?(squashedShas: string[], sha: string): void;
}

/** The files of a merge, cherry-pick or revert in progress, which `git commit` would remove. */
const OPERATION_FILES = ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/** Unlike `git commit`, `git commit-tree` does not read `commit.gpgsign` itself. */
export async function readSigningFlags({ clone, config, env }: CommitContext): Promise<string[]> {
  const { stdout } = await tryGit(clone, ["config", "--bool", "commit.gpgsign"], { config, env });
  return stdout.trim() === "true" ? ["-S"] : [];
}

export function writeCommit(context: CommitContext, commit: CommitContent, signingFlags: string[]): Promise<string> {
  const parentFlags = commit.parents.flatMap((sha) => ["-p", sha]);
  return runGit(context.worktree, ["commit-tree", ...signingFlags, ...parentFlags, commit.tree], {
    config: context.config,
    env: { ...context.env, ...commit.authorEnv },
    input: `${commit.message.replace(/[ \t]+$/gm, "").trim()}\n`,
  });
}

/** Whether the outgoing commits drop `base` from the history, or could leak private data. */
async function shouldSquash(worktree: Worktree, history: History, options: CommitOptions): Promise<boolean> {
  const { base, isPublishable } = options;
  const { tips, outgoingCommits } = history;
  const [head = base] = tips;
  const unverifiedCommits = outgoingCommits.filter(({ isVerified }) => !isVerified);
  if (isPublishable?.(unverifiedCommits.map(({ message }) => message).join("\n")) === false) return true;
  return (
    !(await isAncestor(worktree, base, head)) ||
    (unverifiedCommits.length > 0 && (await mayContainSetupChanges(worktree, `${base}..${head}`))) ||
    hasDeletedNewFile(worktree, outgoingCommits, base)
  );
}

/** Contains the attempt's key while all of its changes are in the index, and hooks may be changing the files. */
function getStagedMarkerPath(worktree: Worktree): string {
  return join(getHookTempDirectory(worktree), "staged");
}

/** Hooks such as lint-staged hide unstaged changes while they run, and do not restore them if they are killed. */
async function restoreStagedFiles(worktree: Worktree): Promise<void> {
  await runGit(worktree, ["checkout-index", "--all", "--force"]);
}

/** Undoes what an interrupted call left. */
export async function recoverWorktree({ worktree, attemptKey }: CommitContext): Promise<void> {
  // Any lock is stale: an attempt finishes only after its processes have exited.
  for (const name of ["index.lock", "HEAD.lock"]) rmSync(join(worktree.gitDir, name), { force: true });
  if (existsSync(getHookTempDirectory(worktree))) writeGitFile(worktree);
  // After another attempt's crash, the files may have been edited since.
  if (readText(getStagedMarkerPath(worktree)) === attemptKey) await restoreStagedFiles(worktree);
  removeHookTempDirectory(worktree);
}

/**
 * Recreates the unverified commits with the user's hooks and signature, and returns the new tips. Returns undefined if
 * a hook rejects a commit or changes its files.
 */
async function replayCommits(
  context: CommitContext,
  { tips, outgoingCommits }: History,
  sanitizeMessage: (message: string) => string,
  signingFlags: string[],
): Promise<string[] | undefined> {
  const replacements = new Map<string, string>();
  const getReplacement = (sha: string): string => replacements.get(sha) ?? sha;
  try {
    for (const original of outgoingCommits.filter(({ isVerified }) => !isVerified)) {
      const commit = {
        ...original,
        parents: original.parents.map(getReplacement),
        message: sanitizeMessage(original.message),
      };
      const { tree, message } =
        (await runCommitHooks(context, commit, commit.parents.length > 1 ? "merge" : "commit")) ?? commit;
      if (tree !== original.tree) return undefined;
      const isUnchanged =
        message.trim() === original.message.trim() && !original.parents.some((sha) => replacements.has(sha));
      if (!isUnchanged || signingFlags.length > 0)
        replacements.set(original.sha, await writeCommit(context, { ...commit, message }, signingFlags));
    }
    return tips.map(getReplacement);
  } catch (error) {
    await restoreStagedFiles(context.worktree);
    if (error instanceof HookFailedError) return undefined;
    throw error;
  }
}

/** The commit to create, and the outgoing commits that it replaces. */
interface CommitPlan extends Omit<CommitContent, "tree"> {
  squashedShas: string[];
}

function planCommit(history: History, tips: string[] | undefined, tree: string, options: CommitOptions): CommitPlan {
  const { outgoingCommits, publishedParents } = history;
  const { amendableSha, sanitizeMessage = String } = options;
  const message = sanitizeMessage(redactSecrets(options.message)).replaceAll("\0", "");
  if (!tips) return { parents: publishedParents, message, squashedShas: outgoingCommits.map(({ sha }) => sha) };
  const head = outgoingCommits.find(({ sha }) => sha === amendableSha && sha === tips[0]);
  const shouldAmend = head && head.tree !== tree && head.parents.length === 1 && tips.length === 1;
  return shouldAmend ? { ...head, squashedShas: [head.sha] } : { parents: tips, message, squashedShas: [] };
}

/** Returns the new commit, or its only parent if it would be empty. `stageTree` returns the tree of the worktree's files. */
async function createCommit(
  context: CommitContext,
  commit: CommitContent,
  stageTree: () => Promise<string>,
  signingFlags: string[],
): Promise<string> {
  const { worktree } = context;
  // After a crash, MERGE_HEAD may already be an ancestor of HEAD.
  const parents = await filterIndependentCommits(worktree, commit.parents);
  const parentTree = parents.length === 1 && (await runGit(worktree, ["rev-parse", `${parents[0]}^{tree}`]));
  if (commit.tree === parentTree) return parents.join();
  await requireCommitIdentity(context.clone, context.config, context.env);
  const hookResult = await runCommitHooks(context, { ...commit, parents }, "commit");
  const { tree, message } = hookResult ? { ...hookResult, tree: await stageTree() } : commit;
  return tree === parentTree
    ? parents.join()
    : writeCommit(context, { ...commit, parents, tree, message }, signingFlags);
}

/**
 * Commits all of the agent's changes and none of the `setup` command's. Returns the new, detached HEAD, which is
 * `base` or a descendant of it. Every outgoing commit has then passed the user's hooks, and is signed if the user's
 * commits are. On failure the worktree's files and HEAD are preserved.
 */
export async function commitWorktree(context: CommitContext, options: CommitOptions): Promise<string> {
  const { worktree, config, env } = context;
  await recoverWorktree(context);
  copyCheckoutRules(context);
  await undoSetupEdits(worktree);
  const [history, signingFlags] = await Promise.all([readHistory(context, options), readSigningFlags(context)]);
  try {
    const stageOptions = { config: [...config, ...(await buildConfinedFilterConfig(context))], env, filters: true };
    const setupPaths = listSetupFiles(worktree);
    const stageTree = async (): Promise<string> => {
      await stageChanges(worktree, setupPaths, stageOptions);
      await unstageExcludedFiles(context, history.publishedParents, setupPaths);
      return runGit(worktree, ["write-tree"], stageOptions);
    };
    let tree = await stageTree();
    mkdirSync(getHookTempDirectory(worktree), { recursive: true });
    writeFileSync(getStagedMarkerPath(worktree), context.attemptKey);
    let tips = (await shouldSquash(worktree, history, options)) ? undefined : history.tips;
    if (tips && history.outgoingCommits.some(({ isVerified }) => !isVerified)) {
      tips = await replayCommits(context, history, options.sanitizeMessage ?? String, signingFlags);
      tree = await stageTree();
    }
    const { squashedShas, ...commit } = planCommit(history, tips, tree, options);
    const sha = await createCommit(context, { ...commit, tree }, stageTree, signingFlags);
    if (squashedShas.length > 0) options.onSquash?.(squashedShas, sha);
    await runGit(worktree, ["update-ref", "--no-deref", "HEAD", sha]);
    for (const name of OPERATION_FILES) rmSync(join(worktree.gitDir, name), { force: true });
    return sha;
  } finally {
    removeHookTempDirectory(worktree);
  }
}
