// Snapshots a checkout's uncommitted ignore rules, so that they still apply after that checkout has been deleted.
import { basename, dirname, join } from "node:path";
import { readCheckoutRules } from "./commit-context.ts";
import { readRuleFile } from "./ignore.ts";
import { runGit, tryGit } from "./run.ts";

const GITIGNORE_PATHSPEC = ":(glob)**/.gitignore";

function readPatterns(path: string): string[] {
  const text = Buffer.from(readRuleFile(path), "latin1").toString();
  return text.replace(/^\uFEFF/, "").match(/^(?!#| *$).+/gm) ?? [];
}

/** Rewrites `pattern`, from the `.gitignore` in `directory`, to match the same paths from the checkout's root. */
function rebasePattern(directory: string, pattern: string): string {
  if (directory === ".") return pattern;
  const negation = pattern.startsWith("!") ? "!" : "";
  const glob = pattern.slice(negation.length);
  const isAnchored = glob.trimEnd().slice(0, -1).includes("/");
  const escapedDirectory = directory.replace(/[\\*?[]/g, "\\$&").replaceAll("\n", "?");
  return `${negation}/${escapedDirectory}/${isAnchored ? glob.replace(/^\//, "") : `**/${glob}`}`;
}

/** Lists the `.gitignore` files, including those that ignore themselves, parent directories first. */
async function listGitignorePaths(checkout: string): Promise<string[]> {
  const flags = ["-z", "--cached", "--others", "--exclude-standard", "--exclude=!.gitignore"];
  const listing = await runGit(checkout, ["ls-files", ...flags, "--", GITIGNORE_PATHSPEC]);
  const paths = listing.split("\0").filter((path) => basename(path) === ".gitignore");
  return paths.sort((left, right) => left.length - right.length);
}

/** Returns `HEAD:PATH\0LINE` for each line of each committed `.gitignore`. */
async function readCommittedLines(checkout: string): Promise<Set<string>> {
  const flags = ["-z", "--text", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules"];
  const { stdout } = await tryGit(checkout, ["grep", ...flags, "-e", "", "HEAD", "--", GITIGNORE_PATHSPEC]);
  return new Set(stdout.split(/\r?\n/));
}

/**
 * Returns the ignore patterns of `checkout` that are not in its HEAD, relative to its root and lowest precedence first.
 * Committed negations are included, because they override the earlier patterns.
 */
export async function readLocalIgnorePatterns(checkout: string): Promise<string[]> {
  const [{ excludeFiles }, gitignorePaths, committedLines] = await Promise.all([
    readCheckoutRules(checkout, checkout),
    listGitignorePaths(checkout),
    readCommittedLines(checkout),
  ]);
  const gitignorePatterns = gitignorePaths.flatMap((path) =>
    readPatterns(join(checkout, path))
      .filter((pattern) => pattern.startsWith("!") || !committedLines.has(`HEAD:${path}\0${pattern}`))
      .map((pattern) => rebasePattern(dirname(path), pattern)),
  );
  return [...excludeFiles.flatMap(readPatterns), ...gitignorePatterns];
}
