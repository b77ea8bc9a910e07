// Fetches Git LFS files after a checkout. The smudge filter would use neither the files in the user's checkout nor its
// credentials, and one missing file would fail the whole checkout.
import {
  copyFileSync,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  renameSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { readText } from "../platform/files.ts";
import { generateRandomHex } from "../platform/ids.ts";
import type { Clone } from "./clone.ts";
import { type ContentSource, type MissingContent, summarizeGitError } from "./content-source.ts";
import { type GitRepository, type GitTarget, runGit, tryGit } from "./run.ts";
import { getLfsMarkerPath, isRealPathInside } from "./worktree.ts";

export interface LfsFile {
  path: string;
  oid: string;
}

const MAX_POINTER_BYTES = 1024;

export function getLfsObjectPath(lfsDirectory: string, oid: string): string {
  return join(lfsDirectory, "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
}

export async function findLfsDirectory(checkout: string): Promise<string> {
  const [gitDir, storage] = await Promise.all([
    tryGit(checkout, ["rev-parse", "--git-common-dir"]),
    tryGit(checkout, ["config", "--default=lfs", "lfs.storage"]),
  ]);
  return resolve(checkout, gitDir.stdout.trim(), storage.stdout.trim());
}

/** Returns why git cannot turn pointers into files in `target`, or undefined if it can. */
export async function findLfsProblem(target: GitTarget): Promise<string | undefined> {
  const [version, filter] = await Promise.all([
    tryGit(target, ["lfs", "version"]),
    tryGit(target, ["config", "--get-regexp", String.raw`^filter\.lfs\.(smudge|process)$`]),
  ]);
  if (version.code !== 0) return "git-lfs is not installed";
  if (filter.code !== 0) return "git lfs install has not been run";
  const isSkipped = filter.stdout.includes("--skip") || /^(1|true)$/.test(process.env.GIT_LFS_SKIP_SMUDGE ?? "");
  return isSkipped ? "Git LFS is configured to skip downloads" : undefined;
}

/** Lists the files that `.gitattributes` assigns to Git LFS. Does not need git-lfs. */
export async function listLfsPaths(target: GitTarget): Promise<string[]> {
  const { stdout } = await tryGit(target, ["ls-files", "-z", "--", ":(attr:filter=lfs)"]);
  return stdout.split("\0").filter(Boolean);
}

export async function listLfsFiles(target: GitTarget, sha: string): Promise<LfsFile[]> {
  const listing = await runGit(target, ["lfs", "ls-files", "--long", sha]);
  return [...listing.matchAll(/^([0-9a-f]{64}) [-*] (.+)$/gm)].map(([, oid = "", path = ""]) => ({ path, oid }));
}

/** Copies the objects of `files` that `fromDirectory` has and `toDirectory` lacks. */
function copyLfsObjects(files: LfsFile[], fromDirectory: string, toDirectory: string): void {
  for (const { oid } of files) {
    const [from, to] = [getLfsObjectPath(fromDirectory, oid), getLfsObjectPath(toDirectory, oid)];
    if (existsSync(to) || !existsSync(from)) continue;
    mkdirSync(dirname(to), { recursive: true });
    const temporaryPath = `${to}.${generateRandomHex(8)}.tmp`;
    try {
      linkSync(from, temporaryPath);
    } catch {
      copyFileSync(from, temporaryPath);
    }
    renameSync(temporaryPath, to);
  }
}

/** The server named by the checkout's `.lfsconfig`. A worktree's copy of that file may be an agent's or a fork's. */
async function buildServerFlags({ checkout }: ContentSource): Promise<string[]> {
  if (!checkout || !existsSync(join(checkout, ".lfsconfig"))) return [];
  const readUrl = async (...flags: string[]): Promise<string> =>
    (await tryGit(checkout, ["config", ...flags, "lfs.url"])).stdout.trim();
  const url = (await readUrl()) ? "" : await readUrl("--blob=refs/remotes/origin/HEAD:.lfsconfig");
  return url ? ["-c", `lfs.url=${url}`] : [];
}

/** Stores the objects of `files`, which belong to commit `sha`, in `source`. Returns the ones that it could not get. */
export async function fetchLfsObjects(source: ContentSource, sha: string, files: LfsFile[]): Promise<MissingContent[]> {
  const directory = join(source.gitDir, "lfs");
  const isMissing = ({ oid }: LfsFile): boolean => !existsSync(getLfsObjectPath(directory, oid));
  if (source.checkout && files.some(isMissing))
    copyLfsObjects(files, await findLfsDirectory(source.checkout), directory);
  if (!files.some(isMissing)) return [];
  const flags = await buildServerFlags(source);
  const { code, stderr } = await source.runWithRemote((remote) => [...flags, "lfs", "fetch", remote, sha]);
  const reason = code === 0 ? "the Git LFS settings exclude it" : `the download failed: ${summarizeGitError(stderr)}`;
  return files.filter(isMissing).map(({ path }) => ({ kind: "Git LFS file", path, reason }));
}

function isPointerFile(repository: GitRepository, { path, oid }: LfsFile): boolean {
  const file = join(repository.path, path);
  if (!isRealPathInside(repository.path, path)) return false;
  const stats = lstatSync(file);
  return stats.isFile() && stats.size < MAX_POINTER_BYTES && Boolean(readText(file)?.includes(`\noid sha256:${oid}\n`));
}

/** Not `git lfs checkout`, which follows symlinks that an agent may have put in the worktree. */
async function replacePointers(repository: GitRepository, files: LfsFile[]): Promise<void> {
  if (files.length === 0) return;
  // Git rewrites only a file whose stat data differs from the index.
  for (const { path } of files) utimesSync(join(repository.path, path), 1, 1);
  const input = files.map(({ path }) => `${path}\0`).join("");
  await runGit(repository, ["checkout-index", "--force", "--index", "-z", "--stdin"], { input });
}

/** Replaces the pointer files of `repository`, whose HEAD is `sha`, with their content. Returns those that remain. */
export async function populateLfsFiles(
  source: ContentSource,
  repository: GitRepository,
  sha: string,
): Promise<MissingContent[]> {
  const problem = await findLfsProblem(repository);
  if (problem) return (await listLfsPaths(repository)).map((path) => ({ kind: "Git LFS file", path, reason: problem }));
  const pointers = (await listLfsFiles(repository, sha)).filter((file) => isPointerFile(repository, file));
  const missingFiles = await fetchLfsObjects(source, sha, pointers);
  const missingPaths = new Set(missingFiles.map(({ path }) => path));
  await replacePointers(
    repository,
    pointers.filter(({ path }) => !missingPaths.has(path)),
  );
  if (missingFiles.length === 0) writeFileSync(getLfsMarkerPath(repository), sha);
  return missingFiles;
}

/** Copies the objects of commit `sha` to `checkout`, whose smudge filter cannot download what was never uploaded. */
export async function copyLfsObjectsToCheckout({ gitDir }: Clone, checkout: string, sha: string): Promise<void> {
  const directory = join(gitDir, "lfs");
  if (!existsSync(join(directory, "objects")) || (await tryGit(checkout, ["lfs", "version"])).code !== 0) return;
  copyLfsObjects(await listLfsFiles(checkout, sha), directory, await findLfsDirectory(checkout));
}
