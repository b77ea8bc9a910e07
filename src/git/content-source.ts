// Submodules and Git LFS files are not in a repo's own objects, so they are fetched separately.
import type { ExecResult } from "../platform/exec.ts";
import { collapseWhitespace, truncateText } from "../platform/text.ts";
import { type Clone, runGitWithOrigin } from "./clone.ts";

/** Where the content of a repo, or of one of its submodules, is fetched from and stored. */
export interface ContentSource {
  /** The bare repository that stores it for every worktree. */
  gitDir: string;
  /** The user's copy, which is tried first: it may have unpushed content. Undefined if it is not checked out. */
  checkout: string | undefined;
  /** Runs git in `gitDir` with the user's credentials. `buildArgs` receives the remote's name. */
  runWithRemote(buildArgs: (remote: string) => string[]): Promise<ExecResult>;
}

/** A submodule or a Git LFS file that a worktree lacks. */
export interface MissingContent {
  kind: "submodule" | "Git LFS file";
  path: string;
  reason: string;
}

const MAX_LISTED_PATHS = 20;

export function getCloneContentSource(clone: Clone): ContentSource {
  return {
    gitDir: clone.gitDir,
    checkout: clone.source.path,
    runWithRemote: (buildArgs) => runGitWithOrigin(clone, buildArgs),
  };
}

export function summarizeGitError(text: string): string {
  return truncateText(collapseWhitespace(text), 300);
}

/** Returns one line for each reason. Paths are quoted, because anyone who can commit chooses them. */
export function describeMissingContent(entries: MissingContent[]): string[] {
  return [...Map.groupBy(entries, ({ kind, reason }) => `${kind} ${reason}`).values()].map((group) => {
    const paths = group.slice(0, MAX_LISTED_PATHS).map(({ path }) => JSON.stringify(path));
    const omittedSuffix = group.length > paths.length ? ` and ${group.length - paths.length} more` : "";
    return `${group[0]?.kind} ${paths.join(", ")}${omittedSuffix}: ${group[0]?.reason}`;
  });
}
