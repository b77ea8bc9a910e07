// The temporary repository in which hooks run. It shares the worktree's files, and nothing else that is writable.
import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import type { CommitContext } from "./commit-context.ts";
import type { CommitContent } from "./outgoing.ts";
import { formatGitFile, readInheritedConfig } from "./repository.ts";
import { runGit } from "./run.ts";
import type { Worktree } from "./worktree.ts";

export function getHookTempDirectory(worktree: Worktree): string {
  return join(worktree.gitDir, "gitmoot-hooks");
}

export function removeHookTempDirectory(worktree: Worktree): void {
  rmSync(getHookTempDirectory(worktree), { recursive: true, force: true });
}

/** Writes the worktree's tags and remote-tracking branches, and a HEAD and MERGE_HEAD for `parents`, to `gitDir`. */
async function writeRefs({ worktree, branch }: CommitContext, gitDir: string, parents: string[]): Promise<void> {
  const [head, ...mergeHeads] = parents;
  const headRef = `refs/heads/${branch ?? "gitmoot"}`;
  const refs = await runGit(worktree, ["for-each-ref", "--format=%(objectname) %(refname)"]);
  const otherRefs = refs.split("\n").filter((line) => {
    const ref = line.split(" ")[1] ?? "";
    return (
      /^refs\/(heads|remotes|tags)\//.test(ref) &&
      !`${ref}/`.startsWith(`${headRef}/`) &&
      !headRef.startsWith(`${ref}/`)
    );
  });
  writeFileSync(join(gitDir, "packed-refs"), [...otherRefs, ...(head ? [`${head} ${headRef}`] : []), ""].join("\n"));
  writeFileSync(join(gitDir, "HEAD"), `${branch || !head ? `ref: ${headRef}` : head}\n`);
  if (mergeHeads.length > 0) writeFileSync(join(gitDir, "MERGE_HEAD"), `${mergeHeads.join("\n")}\n`);
}

/** Creates a repository in which `commit` is staged, with the worktree's objects as an alternate. */
async function createTemporaryRepository(context: CommitContext, commit: CommitContent): Promise<Worktree> {
  const { clone, worktree } = context;
  const gitDir = join(getHookTempDirectory(worktree), "git");
  rmSync(gitDir, { recursive: true, force: true });
  for (const directory of ["objects/info", "refs"]) mkdirSync(join(gitDir, directory), { recursive: true });
  writeFileSync(join(gitDir, "objects/info/alternates"), `${join(clone.gitDir, "objects")}\n`);
  const indexNames = readdirSync(worktree.gitDir).filter((name) => /^(index$|sharedindex\.)/.test(name));
  for (const name of [...indexNames, "shallow", "info/exclude", "info/attributes"]) {
    const path = join(worktree.gitDir, name);
    if (existsSync(path)) cpSync(path, join(gitDir, name), { preserveTimestamps: true });
  }
  writeFileSync(join(gitDir, "config"), `${readInheritedConfig(clone.gitDir)}[core]\n\tbare = false\n`);
  await writeRefs(context, gitDir, commit.parents);
  const repository = { gitDir, path: worktree.path };
  await runGit(repository, ["read-tree", "--reset", commit.tree]);
  return repository;
}

/** Throws if a symlink, which an agent may have created, would redirect a write to `path` out of the worktree. */
function requireNoSymlinkedParent(worktree: Worktree, path: string): void {
  for (let directory = dirname(path); directory !== "."; directory = dirname(directory)) {
    if (lstatSync(join(worktree.path, directory), { throwIfNoEntry: false })?.isSymbolicLink())
      throw new GitmootError(`the hooks directory ${directory} is a symlink`, `remove it in ${worktree.path}`);
  }
}

/** Copies the checkout's generated hook files into the worktree. Returns the paths of those that it did not have. */
async function copyGeneratedHooks({
  clone,
  worktree,
  generatedHookPaths,
  hooksDirectory = "",
}: CommitContext): Promise<string[]> {
  if (generatedHookPaths.length === 0) return [];
  const listing = await runGit(worktree, ["ls-files", "-z", "--", `:(literal)${hooksDirectory}`]);
  const paths = [...new Set(generatedHookPaths).difference(new Set(listing.split("\0")))];
  const createdPaths = paths.filter((path) => !existsSync(join(worktree.path, path)));
  for (const path of paths) {
    requireNoSymlinkedParent(worktree, path);
    rmSync(join(worktree.path, path), { recursive: true, force: true });
    cpSync(join(clone.source.path, path), join(worktree.path, path), { verbatimSymlinks: true });
  }
  return createdPaths;
}

/** Some hooks, such as lint-staged, unset GIT_DIR and find the repository through the `.git` file. */
export function writeGitFile(repository: Worktree): void {
  const gitFile = join(repository.path, ".git");
  if (lstatSync(gitFile, { throwIfNoEntry: false })?.isFile()) writeFileSync(gitFile, formatGitFile(repository));
}

export async function withTemporaryRepository<T>(
  context: CommitContext,
  commit: CommitContent,
  operation: (repository: Worktree) => Promise<T>,
): Promise<T> {
  const { worktree } = context;
  const repository = await createTemporaryRepository(context, commit);
  const createdPaths = await copyGeneratedHooks(context);
  writeGitFile(repository);
  try {
    return await operation(repository);
  } finally {
    writeGitFile(worktree);
    for (const path of createdPaths) {
      requireNoSymlinkedParent(worktree, path);
      rmSync(join(worktree.path, path), { force: true });
    }
  }
}
