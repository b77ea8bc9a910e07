// Reads the branches and tags of the user's checkout, for the pooled worktree of a job that starts from it.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type ChangeTimeSnapshot, isSnapshotCurrent, snapshotChangeTimes } from "../platform/change-times.ts";
import { type Clone, fetchFromCheckout, withCloneLock } from "./clone.ts";
import type { RefMap } from "./repository.ts";
import { tryGit } from "./run.ts";
import { listMissingObjects } from "./shallow.ts";

export interface CheckoutRefs {
  refs: RefMap;
  defaultBranch: string | undefined;
}

/** Far shorter than the two weeks for which `git gc` keeps an unreachable object, so a cached ref never dangles. */
const MAX_CACHE_AGE_MS = 86_400_000;

/** By clone directory. While the checkout's refs are unchanged, a job starts without running git. */
const cache = new Map<string, CheckoutRefs & { snapshot: ChangeTimeSnapshot; readAt: number }>();

/** Fetches the objects that the clone lacks, and returns those that it still lacks afterwards. */
async function fetchMissingObjects(clone: Clone, shas: string[]): Promise<Set<string>> {
  const missingShas = [...(await listMissingObjects(clone.gitDir, shas))];
  const refspecs = missingShas.map((sha, index) => `+${sha}:refs/fetched/tips/${index}`);
  if (refspecs.length > 0) await withCloneLock(clone, () => fetchFromCheckout(clone, refspecs));
  return listMissingObjects(clone.gitDir, missingShas);
}

async function readCheckoutRefs(clone: Clone): Promise<CheckoutRefs> {
  const patterns = ["refs/heads", "refs/remotes/origin", "refs/tags"];
  const format = "--format=%(objectname) %(refname) %(symref)";
  const { stdout } = await tryGit(clone.source.path, ["for-each-ref", format, ...patterns]);
  const entries = [...stdout.matchAll(/^(\w+) (\S+) $/gm)].map(([, sha = "", ref = ""]) => [ref, sha] as const);
  const missingShas = await fetchMissingObjects(clone, [...new Map(entries).values()]);
  return {
    refs: new Map(entries.filter(([, sha]) => !missingShas.has(sha))),
    defaultBranch: / refs\/remotes\/origin\/HEAD refs\/remotes\/origin\/(.+)$/m.exec(stdout)?.[1],
  };
}

export async function getCheckoutRefs(clone: Clone): Promise<CheckoutRefs> {
  const cached = cache.get(clone.dir);
  if (cached && Date.now() - cached.readAt < MAX_CACHE_AGE_MS && isSnapshotCurrent(cached.snapshot)) return cached;
  const getPath = (name: string): string => join(clone.source.path, ".git", name);
  const snapshot = snapshotChangeTimes([
    getPath("refs"),
    ...["packed-refs", "reftable"].map(getPath).filter(existsSync),
  ]);
  const checkoutRefs = await readCheckoutRefs(clone);
  if (typeof snapshot === "object") cache.set(clone.dir, { ...checkoutRefs, snapshot, readAt: Date.now() });
  return checkoutRefs;
}
