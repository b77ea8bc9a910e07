// Checks out the submodules and Git LFS files of a worktree, before a job starts in it.
import { existsSync, lstatSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { GitmootError, getErrorCode } from "../platform/errors.ts";
import { readText } from "../platform/files.ts";
import type { Clone } from "./clone.ts";
import { type ContentSource, getCloneContentSource, type MissingContent, summarizeGitError } from "./content-source.ts";
import { populateLfsFiles } from "./lfs.ts";
import {
  formatGitFile,
  linkSharedDirectory,
  readInheritedConfig,
  replaceRefs,
  restoreSettings,
  saveConfig,
  writeLooseRef,
} from "./repository.ts";
import { type GitRepository, runGit } from "./run.ts";
import { writeShallowCommits } from "./shallow.ts";
import {
  fetchSubmoduleCommit,
  listSubmodules,
  openSubmoduleSource,
  type Submodule,
  type SubmoduleSource,
  UNTRUSTED_URL_REASON,
} from "./submodule-source.ts";
import { getSubmoduleMarkerPath } from "./submodules.ts";
import { readHeadSha } from "./task-worktree.ts";
import { getLfsMarkerPath, isRealPathInside, SKIP_LFS_DOWNLOAD_CONFIG, type Worktree } from "./worktree.ts";

/** `task` keeps an agent's work in a submodule, `pooled` has none to keep, and `fork` gets no submodules. */
export type WorktreeKind = "task" | "pooled" | "fork";

interface PopulateContext {
  clone: Clone;
  kind: WorktreeKind;
}

/** Marks the recorded commit's history as published: `commitWorktree` refuses a submodule commit that is only local. */
const RECORDED_COMMIT_REF = "refs/remotes/superproject/HEAD";

/** Returns the text of a regular file. A worktree can have a FIFO or a symlink under any name. */
function readRegularFile(path: string): string | undefined {
  return lstatSync(path, { throwIfNoEntry: false })?.isFile() ? readText(path) : undefined;
}

/** The filter creates `lfs/tmp` whenever it runs, which reveals a `.gitattributes` in a subdirectory too. */
function mayUseLfs({ path, gitDir }: GitRepository): boolean {
  return existsSync(join(gitDir, "lfs/tmp")) || /filter=lfs/.test(readRegularFile(join(path, ".gitattributes")) ?? "");
}

/** Creates the repository of a submodule, which borrows the objects of `source`. */
async function createSubmoduleRepository(source: SubmoduleSource, repository: GitRepository): Promise<void> {
  const { gitDir, path } = repository;
  for (const name of ["objects/info", "refs"]) mkdirSync(join(gitDir, name), { recursive: true });
  const alternate = relative(join(gitDir, "objects"), join(source.gitDir, "objects"));
  writeFileSync(join(gitDir, "objects/info/alternates"), `${alternate}\n`);
  linkSharedDirectory(gitDir, source.gitDir, "lfs");
  const fetchConfig = '[remote "origin"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n';
  writeFileSync(join(gitDir, "config"), `${readInheritedConfig(source.gitDir)}${fetchConfig}`);
  writeFileSync(join(gitDir, "HEAD"), "ref: refs/heads/none\n");
  rmSync(join(gitDir, "index"), { force: true });
  await runGit("/", ["config", "--file", join(gitDir, "config"), "core.worktree", relative(gitDir, path)]);
  saveConfig(repository);
  // An empty marker means that the first checkout has not finished.
  writeFileSync(getSubmoduleMarkerPath(gitDir), "");
  writeFileSync(join(path, ".git"), formatGitFile(repository));
}

async function checkOutSubmodule(source: SubmoduleSource, repository: GitRepository, sha: string): Promise<void> {
  const failureReason = await fetchSubmoduleCommit(source, sha);
  if (failureReason) throw new GitmootError(failureReason);
  if (!existsSync(join(repository.path, ".git"))) await createSubmoduleRepository(source, repository);
  await writeShallowCommits(repository.gitDir, source.gitDir, [repository.gitDir]);
  const markerPath = getSubmoduleMarkerPath(repository.gitDir);
  const flags = ["--quiet", "--detach", "--no-recurse-submodules", ...(readText(markerPath) ? [] : ["--force"])];
  await runGit(repository, ["checkout", ...flags, sha], { config: SKIP_LFS_DOWNLOAD_CONFIG });
  rmSync(getLfsMarkerPath(repository), { force: true });
  writeFileSync(markerPath, sha);
}

/** Whether gitmoot may write to the submodule's directory: it is empty, or has what gitmoot checked out there. */
function isManagedSubmodule(parent: GitRepository, { path }: Submodule, repository: GitRepository): boolean {
  if (!isRealPathInside(parent.path, path) || !lstatSync(repository.path).isDirectory()) return false;
  if (readdirSync(repository.path).length === 0) return true;
  const isLinked = readRegularFile(join(repository.path, ".git")) === formatGitFile(repository);
  return isLinked && existsSync(getSubmoduleMarkerPath(repository.gitDir));
}

/** Discards the refs, stash and settings that the previous job left in a submodule of a pooled worktree. */
async function resetSubmoduleRepository(repository: GitRepository): Promise<void> {
  const sha = await readHeadSha(repository);
  writeFileSync(join(repository.gitDir, "HEAD"), `${sha}\n`);
  replaceRefs(repository.gitDir, new Map([[RECORDED_COMMIT_REF, sha]]));
  if (restoreSettings(repository)) writeFileSync(getSubmoduleMarkerPath(repository.gitDir), "");
}

async function needsCheckout({ kind }: PopulateContext, repository: GitRepository, sha: string): Promise<boolean> {
  const previousSha = existsSync(join(repository.path, ".git")) && readText(getSubmoduleMarkerPath(repository.gitDir));
  if (!previousSha) return true;
  const headSha = await readHeadSha(repository);
  if (kind === "task" && headSha !== previousSha && headSha !== sha) return false;
  return headSha !== sha || previousSha !== sha;
}

async function populateSubmodule(
  context: PopulateContext,
  parentSource: ContentSource,
  parent: GitRepository,
  submodule: Submodule,
): Promise<MissingContent[]> {
  const { name, path, sha } = submodule;
  const repository = { path: join(parent.path, path), gitDir: join(parent.gitDir, "modules", name) };
  // The fork chooses the commit, and with it symlinks and agents' configuration files.
  if (context.kind === "fork") throw new GitmootError("submodules are not checked out for a fork's pull request");
  if (!isManagedSubmodule(parent, submodule, repository)) return [];
  if (context.kind === "pooled" && existsSync(join(repository.path, ".git")))
    await resetSubmoduleRepository(repository);
  const isStale = await needsCheckout(context, repository, sha);
  if (!isStale && !mayUseLfs(repository) && !existsSync(join(repository.path, ".gitmodules"))) return [];
  const source = await openSubmoduleSource(context.clone, parentSource, submodule);
  if (!source) throw new GitmootError(UNTRUSTED_URL_REASON);
  if (isStale) {
    await checkOutSubmodule(source, repository, sha);
    writeLooseRef(repository, RECORDED_COMMIT_REF, sha);
    await runGit(parent, ["config", `submodule.${name}.url`, source.url]);
    saveConfig(parent);
  }
  const missingContent = await populateRepository(context, source, repository);
  return missingContent.map((entry) => ({ ...entry, path: join(path, entry.path) }));
}

/** Reports a git failure as missing content, so that the job goes on. A full disk still defers the job. */
function catchAsMissing(
  operation: Promise<MissingContent[]>,
  kind: MissingContent["kind"],
  path: string,
): Promise<MissingContent[]> {
  return operation.catch((error) => {
    if (!(error instanceof GitmootError) || getErrorCode(error) === "ENOSPC") throw error;
    return [{ kind, path, reason: summarizeGitError(error.message) }];
  });
}

async function populateRepository(
  context: PopulateContext,
  source: ContentSource,
  repository: GitRepository,
): Promise<MissingContent[]> {
  const missingContent: MissingContent[] = [];
  const sha = mayUseLfs(repository) && (await readHeadSha(repository));
  if (sha && readText(getLfsMarkerPath(repository)) !== sha)
    missingContent.push(...(await catchAsMissing(populateLfsFiles(source, repository, sha), "Git LFS file", "*")));
  for (const submodule of existsSync(join(repository.path, ".gitmodules")) ? await listSubmodules(repository) : []) {
    const operation = populateSubmodule(context, source, repository, submodule);
    missingContent.push(...(await catchAsMissing(operation, "submodule", submodule.path)));
  }
  return missingContent;
}

/** Returns what could not be fetched. Runs no git in a repo that has neither submodules nor Git LFS files. */
export function populateWorktree(clone: Clone, worktree: Worktree, kind: WorktreeKind): Promise<MissingContent[]> {
  return populateRepository({ clone, kind }, getCloneContentSource(clone), worktree);
}
