// The `doctor` checks of a checkout's submodules and Git LFS files. They fetch only what the checkout itself lacks.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { openStore } from "../db/store.ts";
import { findCheckout, readCheckoutHead } from "../git/checkout.ts";
import { type Clone, ensureCommit, openClone } from "../git/clone.ts";
import { describeMissingContent, getCloneContentSource, type MissingContent } from "../git/content-source.ts";
import {
  fetchLfsObjects,
  findLfsDirectory,
  findLfsProblem,
  getLfsObjectPath,
  listLfsFiles,
  listLfsPaths,
} from "../git/lfs.ts";
import { tryGit } from "../git/run.ts";
import {
  fetchSubmoduleCommit,
  listSubmodules,
  openSubmoduleSource,
  type Submodule,
  UNTRUSTED_URL_REASON,
} from "../git/submodule-source.ts";
import { GitmootError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { getRepoSource, listRepos } from "../repos/registry.ts";
import { type DoctorCheck, runCheck } from "./checks.ts";

function openCheckoutClone(home: Home, checkout: string): Promise<Clone> {
  const store = openStore(home);
  const name = listRepos(store).find(({ path }) => path === checkout)?.name ?? checkout;
  const source = getRepoSource(store, name);
  store.close();
  return openClone(home, source);
}

function requireNoneMissing(missingContent: MissingContent[], next: string): void {
  if (missingContent.length > 0)
    throw new GitmootError(`jobs will lack the ${describeMissingContent(missingContent).join("; ")}`, next);
}

async function findSubmoduleProblem(home: Home, checkout: string, submodule: Submodule): Promise<string | undefined> {
  const gitDir = join(checkout, submodule.path, ".git");
  if (existsSync(gitDir) && (await tryGit({ gitDir }, ["cat-file", "-e", submodule.sha])).code === 0) return undefined;
  const clone = await openCheckoutClone(home, checkout);
  const source = await openSubmoduleSource(clone, getCloneContentSource(clone), submodule);
  return source ? fetchSubmoduleCommit(source, submodule.sha) : UNTRUSTED_URL_REASON;
}

async function checkSubmodules(home: Home, checkout: string, submodules: Submodule[]): Promise<string> {
  const missingContent: MissingContent[] = [];
  for (const submodule of submodules) {
    const reason = await findSubmoduleProblem(home, checkout, submodule);
    if (reason) missingContent.push({ kind: "submodule", path: submodule.path, reason });
  }
  requireNoneMissing(missingContent, `make git submodule update --init --recursive work in ${checkout}`);
  return `${submodules.length} available`;
}

async function checkLfsFiles(home: Home, checkout: string, paths: string[]): Promise<string> {
  const reason = await findLfsProblem(checkout);
  const unusableFiles = reason ? paths.map((path) => ({ kind: "Git LFS file", path, reason }) as const) : [];
  requireNoneMissing(unusableFiles, "install git-lfs, and run git lfs install --force");
  const [{ sha }, directory] = await Promise.all([readCheckoutHead(checkout), findLfsDirectory(checkout)]);
  const files = (await listLfsFiles(checkout, sha)).filter(({ oid }) => !existsSync(getLfsObjectPath(directory, oid)));
  if (files.length > 0) {
    const clone = await openCheckoutClone(home, checkout);
    await ensureCommit(clone, sha);
    const missingFiles = await fetchLfsObjects(getCloneContentSource(clone), sha, files);
    requireNoneMissing(missingFiles, `make git lfs pull work in ${checkout}`);
  }
  return `${paths.length} available`;
}

/** Runs each check only if the checkout that contains `dir` has such content. */
export async function runContentChecks(home: Home, dir: string): Promise<DoctorCheck[]> {
  const checkout = await findCheckout(dir).catch(() => undefined);
  if (!checkout) return [];
  const [submodules, lfsPaths] = await Promise.all([listSubmodules(checkout), listLfsPaths(checkout)]);
  return Promise.all([
    ...(submodules.length > 0
      ? [runCheck("submodules", false, () => checkSubmodules(home, checkout, submodules))]
      : []),
    ...(lfsPaths.length > 0 ? [runCheck("git lfs files", false, () => checkLfsFiles(home, checkout, lfsPaths))] : []),
  ]);
}
