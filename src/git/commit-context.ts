// Reads what the user's own git would ignore, run and sign, so that a worktree's commits follow the same rules.
import { isAbsolute, join, normalize, resolve } from "node:path";
import type { Env } from "../platform/exec.ts";
import { type ConfigEntry, parseConfigList } from "./checkout.ts";
import { type Clone, readCommitConfig } from "./clone.ts";
import { tryGit } from "./run.ts";
import type { Worktree } from "./worktree.ts";

/** Returns the argv prefix that lets a command write only to the worktree and `directory`. */
export type SandboxPrefixBuilder = (directory: string, readablePaths: string[]) => Promise<string[]>;

export interface CommitEnvironment {
  /** Identifies the attempt that commits. It is the same when that attempt is recovered after a crash. */
  attemptKey: string;
  /** Must not contain the GitHub token. */
  env: Env;
  /** Undefined if no confined agent wrote the files. */
  confine?: SandboxPrefixBuilder;
  /** The current branch, as hooks see it. Without it, HEAD is detached. */
  branch?: string;
  /** The ignore patterns of each checkout, other than the registered one, in which the work was requested. */
  ignorePatternLists?: string[][];
}

interface CheckoutRules {
  /** Undefined if the checkout no longer exists. */
  hooksDirectory?: string;
  /**
   * The untracked files in a `core.hooksPath` inside the checkout, relative to its root. Husky generates these, so a
   * worktree lacks them.
   */
  generatedHookPaths: string[];
  /** The checkout's ignore files other than `.gitignore`, lowest precedence first. */
  excludeFiles: string[];
  attributesFile?: string;
}

export interface CommitContext extends CommitEnvironment, CheckoutRules {
  clone: Clone;
  worktree: Worktree;
  /** The checkout's identity, signing and filter settings. */
  config: ConfigEntry[];
}

/** Whether the relative path `hooksPath` is part of the work tree, and so differs between worktrees. */
function isInWorkTree(hooksPath: string): boolean {
  return !isAbsolute(hooksPath) && !/^(\.\.?|\.git)(\/|$)/.test(normalize(hooksPath));
}

export async function readCheckoutRules(checkout: string, worktreePath: string): Promise<CheckoutRules> {
  const pathKeysPattern = String.raw`^core\.(hookspath|excludesfile)$`;
  const [gitPaths, pathConfig] = await Promise.all([
    tryGit(checkout, ["rev-parse", "--git-path", "hooks", "--git-path", "info"], { hooks: true }),
    tryGit(checkout, ["config", "-z", "--type=path", "--get-regexp", pathKeysPattern], { hooks: true }),
  ]);
  if (gitPaths.code !== 0) return { generatedHookPaths: [], excludeFiles: [] };
  const [hooksPath = "", infoPath = ""] = gitPaths.stdout.split("\n");
  const paths = new Map(parseConfigList(pathConfig.stdout));
  const excludePaths = [paths.get("core.excludesfile"), join(infoPath, "exclude")];
  const hasWorktreeHooks = paths.has("core.hookspath") && isInWorkTree(hooksPath);
  const untrackedPaths = hasWorktreeHooks
    ? (await tryGit(checkout, ["ls-files", "-z", "--others", "--", `:(literal)${hooksPath}`])).stdout.split("\0")
    : [];
  return {
    hooksDirectory: resolve(hasWorktreeHooks ? worktreePath : checkout, hooksPath),
    generatedHookPaths: untrackedPaths.filter((path) => path && !path.endsWith("/")),
    excludeFiles: excludePaths.flatMap((path) => (path ? resolve(checkout, path) : [])),
    attributesFile: resolve(checkout, infoPath, "attributes"),
  };
}

export async function readCommitContext(
  clone: Clone,
  worktree: Worktree,
  environment: CommitEnvironment,
): Promise<CommitContext> {
  const [config, rules] = await Promise.all([
    readCommitConfig(clone),
    readCheckoutRules(clone.source.path, worktree.path),
  ]);
  return { ...environment, ...rules, clone, worktree, config };
}
