// Applies the checkout's ignore rules and attributes that are in no commit, and that a worktree therefore lacks.
import { mkdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { writeAtomically } from "../platform/files.ts";
import type { CommitContext } from "./commit-context.ts";
import { runGit, tryGit } from "./run.ts";
import type { Worktree } from "./worktree.ts";

const SECTION_PATTERN = /^# Begin: copied from the checkout\n.*^# End: copied from the checkout\n/ms;

/** Patterns are bytes, so they are not decoded as UTF-8. Like git, this treats a missing file as an empty one. */
export function readRuleFile(path: string): string {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ? readFileSync(path, "latin1") : "";
}

/** Replaces gitmoot's section of the file `info/NAME`, and keeps the rules that were added in the worktree. */
function writeInfoSection(worktree: Worktree, name: string, rules: string[]): void {
  const path = join(worktree.gitDir, "info", name);
  const lines = rules.flatMap((text) => text.replace(/^\xEF\xBB\xBF/, "").match(/^[^#\r\n].*/gm) ?? []);
  const section = ["# Begin: copied from the checkout", ...lines, "# End: copied from the checkout\n"].join("\n");
  const currentText = readRuleFile(path);
  const text = (lines.length > 0 ? section : "") + currentText.replace(SECTION_PATTERN, "");
  if (text === currentText) return;
  mkdirSync(dirname(path), { recursive: true });
  writeAtomically(path, Buffer.from(text, "latin1"));
}

function formatLiteralPattern(path: string): string {
  return `/${path.replace(/[\\*?[ ]/g, "\\$&").replaceAll("\n", "?")}`;
}

/** Makes the worktree ignore what the checkout's exclude files do, and `extraPaths`. */
export function copyCheckoutRules(context: CommitContext, extraPaths: string[] = []): void {
  const { worktree, excludeFiles, attributesFile, generatedHookPaths } = context;
  // The rules of the last commit stay in effect if the checkout has been deleted.
  if (!attributesFile) return;
  const literalPatterns = [...generatedHookPaths, ...extraPaths].map(formatLiteralPattern).join("\n");
  writeInfoSection(worktree, "exclude", [
    ...excludeFiles.map(readRuleFile),
    Buffer.from(literalPatterns).toString("latin1"),
  ]);
  writeInfoSection(worktree, "attributes", [readRuleFile(attributesFile)]);
}

/** Returns the paths in the index that none of the commits `shas` has. */
export async function listAddedPaths(worktree: Worktree, shas: string[]): Promise<string[]> {
  const diffArgs = ["diff-index", "--cached", "--name-only", "-z", "--diff-filter=A"];
  const listings = await Promise.all(shas.map((sha) => runGit(worktree, [...diffArgs, sha, "--"])));
  const pathSets = listings.map((listing) => new Set(listing.split("\0").filter(Boolean)));
  return [...pathSets.reduce((common, paths) => common.intersection(paths))];
}

/** Returns those of `paths` that the checkout ignores by a rule that is not committed. A branch may change the others. */
async function filterLocallyIgnoredPaths(checkout: string, paths: string[]): Promise<string[]> {
  // The prefix keeps a leading colon from being read as pathspec magic.
  const input = paths.map((path) => `./${path}\0`).join("");
  const { stdout } = await tryGit(checkout, ["check-ignore", "--verbose", "-z", "--stdin"], { input });
  const committedPatterns = new Map<string, Set<string>>();
  const ignoredPaths: string[] = [];
  for (const [, source = "", pattern = "", path = ""] of stdout.matchAll(/(.*?)\0\d+\0(.*?)\0\.\/(.*?)\0/gs)) {
    if (basename(source) === ".gitignore" && !committedPatterns.has(source)) {
      const lines = (await tryGit(checkout, ["cat-file", "blob", `HEAD:${source}`])).stdout.split("\n");
      committedPatterns.set(source, new Set(lines.map((line) => line.trim())));
    }
    if (!pattern.startsWith("!") && !committedPatterns.get(source)?.has(pattern.trim())) ignoredPaths.push(path);
  }
  return ignoredPaths;
}

/** Returns those of `paths` that `patterns` ignore. `paths` must be in the index. */
async function filterMatchingPaths(worktree: Worktree, patterns: string[], paths: string[]): Promise<string[]> {
  if (patterns.length === 0) return [];
  const patternsPath = join(worktree.gitDir, "gitmoot-exclude");
  writeAtomically(patternsPath, `${patterns.join("\n")}\n`);
  const listing = await runGit(worktree, ["ls-files", "-z", "--cached", "--ignored", `--exclude-from=${patternsPath}`]);
  const matchingPaths = new Set(listing.split("\0"));
  return paths.filter((path) => matchingPaths.has(path));
}

/** Each checkout's rules are evaluated separately, so that a negation in one cannot override another. */
async function filterIgnoredPaths(context: CommitContext, paths: string[]): Promise<string[]> {
  const { clone, worktree, ignorePatternLists = [] } = context;
  let ignoredPaths = await filterLocallyIgnoredPaths(clone.source.path, paths);
  for (const patterns of ignorePatternLists)
    ignoredPaths = ignoredPaths.concat(await filterMatchingPaths(worktree, patterns, paths));
  return [...new Set(ignoredPaths)];
}

/**
 * Removes from the index the files that are new since `publishedShas`, and that a checkout ignores or `setupPaths`
 * lists, even if an agent has staged or committed them. They stay in the worktree.
 */
export async function unstageExcludedFiles(
  context: CommitContext,
  publishedShas: string[],
  setupPaths: ReadonlySet<string>,
): Promise<void> {
  const { worktree } = context;
  const addedPaths = await listAddedPaths(worktree, publishedShas);
  const ignoredPaths = addedPaths.length > 0 ? await filterIgnoredPaths(context, addedPaths) : [];
  if (ignoredPaths.length > 0) copyCheckoutRules(context, ignoredPaths);
  const input = [...ignoredPaths, ...addedPaths.filter((path) => setupPaths.has(path))]
    .map((path) => `${path}\0`)
    .join("");
  if (input) await runGit(worktree, ["update-index", "--force-remove", "-z", "--stdin"], { input });
}
