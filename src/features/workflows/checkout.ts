// Resolves and inspects the checkouts in which runs start.
import { realpathSync } from "node:fs";
import { relative, resolve } from "node:path";
import { openedCheckouts } from "../../db/schema/runs.ts";
import type { Store } from "../../db/store.ts";
import { findCheckout } from "../../git/checkout.ts";
import { runGit } from "../../git/run.ts";
import { GitmootError } from "../../platform/errors.ts";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";

/** Returns the canonical path of the checkout that contains `dir`, so equivalent paths compare equal. */
export async function requireCheckout(dir: string): Promise<string> {
  const checkout = await findCheckout(dir);
  if (!checkout)
    throw new GitmootError(`${resolve(dir)} is not a git repository`, "choose a directory inside a git repository");
  return checkout;
}

/**
 * Returns the uncommitted paths, which steps cannot see. Definition files are excluded: they are read from the working
 * tree, so that they can be tested before they are committed.
 */
export async function listUncommittedFiles(home: Home, checkout: string): Promise<string[]> {
  const stateDirectory = relative(checkout, realpathSync(ensureStateDirectory(home)));
  const excludePathspecs = [
    ":(exclude,glob,icase).gitmoot/workflows/*.yaml",
    ":(exclude,glob,icase).gitmoot/workflows/*.yml",
  ];
  if (stateDirectory && !stateDirectory.startsWith("../")) excludePathspecs.push(`:(exclude,literal)${stateDirectory}`);
  const statusArgs = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--",
    ...excludePathspecs,
  ];
  // Without --no-optional-locks, status locks the user's index, which can make their own git commands fail.
  const lines = (await runGit(checkout, ["--no-optional-locks", ...statusArgs])).split("\0");
  return lines.filter(Boolean).map((line) => line.slice(3));
}

export function recordCheckoutUse({ db }: Store, path: string): void {
  const set = { usedAt: Date.now() };
  db.insert(openedCheckouts)
    .values({ path, ...set })
    .onConflictDoUpdate({ target: openedCheckouts.path, set })
    .run();
}
