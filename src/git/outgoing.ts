// Separates a worktree's history into published commits, which are immutable, and outgoing ones, which are not.
import { join } from "node:path";
import { readText } from "../platform/files.ts";
import type { CommitContext } from "./commit-context.ts";
import { listAddedPaths } from "./ignore.ts";
import { runGit, tryGit } from "./run.ts";
import type { Worktree } from "./worktree.ts";

export interface CommitContent {
  tree: string;
  parents: string[];
  message: string;
  /** The `GIT_AUTHOR_*` variables. By default the author is the user. */
  authorEnv?: Record<string, string>;
}

export interface OutgoingCommit extends CommitContent {
  sha: string;
  /** Whether gitmoot has already run the hooks on it and signed it. */
  isVerified: boolean;
}

export interface HistoryBounds {
  /** The newest commit that must stay in the history. */
  base: string;
  /** Other commits that the remote has. */
  publishedShas?: string[];
  /** Commits that `commitWorktree` has returned. */
  verifiedShas?: string[];
  /** Whether the commits on the checkout's local branches count as published. */
  includesLocalBranches?: boolean;
}

export interface History {
  /** HEAD, and the commits of a merge that is in progress. */
  tips: string[];
  /** Parents come before their children. */
  outgoingCommits: OutgoingCommit[];
  /** The newest published commits among `base` and the ancestors of `tips`. None is an ancestor of another. */
  publishedParents: string[];
}

async function readTips(worktree: Worktree, base: string): Promise<string[]> {
  const { code, stdout } = await tryGit(worktree, ["rev-parse", "--verify", "HEAD"]);
  const mergeHeads = readText(join(worktree.gitDir, "MERGE_HEAD"))?.match(/^[\da-f]{40,}$/gm) ?? [];
  return [code === 0 ? stdout.trim() : base, ...mergeHeads];
}

/** Keeps the order of `shas`. */
export async function filterIndependentCommits(worktree: Worktree, shas: string[]): Promise<string[]> {
  const uniqueShas = [...new Set(shas)];
  if (uniqueShas.length < 2) return uniqueShas;
  const independentShas = await runGit(worktree, ["merge-base", "--independent", ...uniqueShas]);
  return uniqueShas.filter((sha) => independentShas.includes(sha));
}

/** Runs `git log` on the ancestors of `tips` that no remote-tracking branch and none of `excludedShas` contains. */
function readLog(worktree: Worktree, tips: string[], excludedShas: string[], flags: string[]): Promise<string> {
  const input = [...tips, ...excludedShas.map((sha) => `^${sha}`), ""].join("\n");
  const logArgs = ["log", "--no-show-signature", "--encoding=UTF-8", "-z", "--ignore-missing", ...flags];
  return runGit(worktree, [...logArgs, "--stdin", "--not", "--remotes", "--"], { input });
}

async function listOutgoingCommits(
  { clone, worktree }: CommitContext,
  tips: string[],
  { base, publishedShas = [], verifiedShas = [], includesLocalBranches }: HistoryBounds,
): Promise<OutgoingCommit[]> {
  const refFlags = ["--remotes", ...(includesLocalBranches ? ["--branches"] : [])];
  const checkoutShas = (await tryGit(clone.source.path, ["rev-parse", ...refFlags])).stdout.match(/\w+/g) ?? [];
  const excludedShas = [base, ...publishedShas, ...checkoutShas];
  const logFlags = ["--topo-order", "--reverse", "--date=raw", "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%B"];
  const [log, unverifiedLog] = await Promise.all([
    readLog(worktree, tips, excludedShas, logFlags),
    readLog(worktree, tips, [...excludedShas, ...verifiedShas], ["--format=%H"]),
  ]);
  const unverifiedShas = new Set(unverifiedLog.split("\0"));
  return log
    .split("\0")
    .filter(Boolean)
    .map((entry) => {
      const [sha = "", tree = "", parents = "", name = "", email = "", date = "", ...lines] = entry.split("\n");
      return {
        sha,
        tree,
        parents: parents.split(" ").filter(Boolean),
        message: lines.join("\n"),
        authorEnv: { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: `@${date}` },
        isVerified: !unverifiedShas.has(sha),
      };
    });
}

export async function readHistory(context: CommitContext, bounds: HistoryBounds): Promise<History> {
  const { worktree } = context;
  const { base } = bounds;
  const tips = await readTips(worktree, base);
  const outgoingCommits = tips.every((sha) => sha === base) ? [] : await listOutgoingCommits(context, tips, bounds);
  const outgoingShas = new Set(outgoingCommits.map(({ sha }) => sha));
  const boundaryShas = [base, ...tips, ...outgoingCommits.flatMap(({ parents }) => parents)].filter(
    (sha) => !outgoingShas.has(sha),
  );
  return { tips, outgoingCommits, publishedParents: await filterIndependentCommits(worktree, boundaryShas) };
}

/** Whether one of `commits` adds a file that the index no longer has. A push would publish that file. */
export async function hasDeletedNewFile(worktree: Worktree, commits: OutgoingCommit[], base: string): Promise<boolean> {
  if (commits.length === 0) return false;
  const flags = ["--no-walk", "--no-show-signature", "--name-only", "-z", "-c", "--no-renames", "--diff-filter=A"];
  const input = commits.map(({ sha }) => `${sha}\n`).join("");
  const [log, addedPaths] = await Promise.all([
    runGit(worktree, ["log", ...flags, "--format=", "--stdin", "--"], { input }),
    listAddedPaths(worktree, [base]),
  ]);
  return !new Set(log.split("\0").filter(Boolean)).isSubsetOf(new Set(addedPaths));
}
