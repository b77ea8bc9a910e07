// Starts an ask from a worktree or clone other than the repo's registered checkout.
import type { Store } from "../db/store.ts";
import { type CheckoutHead, readCheckoutHead } from "../git/checkout.ts";
import { ensureCommit, openClone } from "../git/clone.ts";
import { GitmootError } from "../platform/errors.ts";
import { getRepoSource } from "../repos/registry.ts";
import { getWorktreeTrust } from "./trust.ts";

/** Returns the HEAD of `checkout`. `shouldFetch` copies it to the private clone, as `checkout` may be gone by the job's start. */
export async function pinOtherCheckout(
  store: Store,
  repo: string,
  checkout: string,
  shouldFetch: boolean,
): Promise<CheckoutHead> {
  if (getWorktreeTrust(store, checkout) === false)
    throw new GitmootError(
      `${checkout} holds a fork's code`,
      "pass --pr, which runs the agent without trusting that code",
    );
  const head = await readCheckoutHead(checkout);
  if (shouldFetch) {
    const clone = await openClone(store.home, getRepoSource(store, repo));
    await ensureCommit({ ...clone, source: { ...clone.source, path: checkout } }, head.sha);
  }
  return head;
}
