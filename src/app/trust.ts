import { realpathSync } from "node:fs";
import type { Store } from "../db/store.ts";
import { isForkWorktree } from "../engine/index.ts";
import { getClonesDirectory } from "../git/clone.ts";
import { ensureStateDirectory } from "../platform/home.ts";
import { listRepos } from "../repos/registry.ts";

/** Returns whether `dir` is in a worktree of code that is not a fork's, or undefined if it is not in a private clone. */
export function getWorktreeTrust(store: Store, dir: string): boolean | undefined {
  const path = `${realpathSync(dir)}/`;
  ensureStateDirectory(store.home, "clones");
  const clonesPrefix = `${realpathSync(getClonesDirectory(store.home))}/`;
  if (!path.startsWith(clonesPrefix)) return undefined;
  const [, subdirectory, worktree] = path.slice(clonesPrefix.length).split("/");
  return subdirectory === "trees" && Boolean(worktree) && !isForkWorktree(worktree ?? "");
}

/** Whether `dir` is in a registered repo's checkout, or in a worktree of code that is not a fork's. */
export function isTrustedDirectory(store: Store, dir: string): boolean {
  const path = `${realpathSync(dir)}/`;
  // The worktrees are checked first, because the state directory may itself be inside a checkout.
  return getWorktreeTrust(store, dir) ?? listRepos(store).some((repo) => path.startsWith(`${repo.path}/`));
}
