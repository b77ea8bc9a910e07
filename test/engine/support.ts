import { openRawStore } from "../support/store.ts";

/** Waits until every attempt has released its worktree. */
export function waitForWorktreeRelease(lab) {
  return lab.waitUntil("the worktree releases", () => {
    using db = openRawStore(lab);
    return !db.prepare("select 1 from attempts where owner is not null").get();
  });
}
