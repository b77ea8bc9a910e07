import { runGit } from "./run.ts";
import { addWorktree, type Worktree } from "./worktree.ts";

/** Some file systems ignore case and invisible characters in names. */
function normalizeFileName(name: string): string {
  return name
    .normalize("NFKC")
    .replace(/\p{Default_Ignorable_Code_Point}|\/$/gu, "")
    .toLowerCase();
}

async function listPathsWithNames(worktree: Worktree, sha: string, names: ReadonlySet<string>): Promise<string[]> {
  const paths = (await runGit(worktree, ["ls-tree", "-r", "-z", "--name-only", sha])).split("\0");
  return paths.filter((path) => path.split("/").some((segment) => names.has(normalizeFileName(segment))));
}

/**
 * Creates a worktree of the untrusted commit `sha`. Files and directories in `protectedNames` are taken from
 * `base`.
 */
export async function addForkWorktree(
  worktree: Worktree,
  sha: string,
  base: string,
  protectedNames: readonly string[],
): Promise<void> {
  // A symlink could expose the user's own files to a read-only agent.
  const config = [["core.symlinks", "false"]] as const;
  await addWorktree(worktree, sha, config);
  const names = new Set(protectedNames.map(normalizeFileName));
  const forkPaths = await listPathsWithNames(worktree, sha, names);
  const basePaths = await listPathsWithNames(worktree, base, names);
  const stdinFlags = ["--pathspec-from-file=-", "--pathspec-file-nul"];
  const formatLiteralPathspecs = (paths: string[]): string => paths.map((path) => `:(literal)${path}\0`).join("");
  if (forkPaths.length > 0)
    await runGit(worktree, ["rm", "--quiet", "-rf", ...stdinFlags], {
      config,
      input: formatLiteralPathspecs(forkPaths),
    });
  if (basePaths.length > 0)
    await runGit(worktree, ["checkout", "--quiet", base, ...stdinFlags], {
      config,
      input: formatLiteralPathspecs(basePaths),
    });
}
