// Tries a checkout's remote and the API of its host, for `doctor`.
import type { ForgeContext } from "../forge/forge.ts";
import { findCheckout, findRepoRemote } from "../git/checkout.ts";
import { parseRepoUrl, resolveUrlHost } from "../git/remote-url.ts";
import { tryGit } from "../git/run.ts";
import { GitmootError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { redactSecrets } from "../platform/redact.ts";
import { collapseWhitespace } from "../platform/text.ts";
import { resolveRepoAtDirectory } from "../repos/registration.ts";
import { findRepo, getRepoSource } from "../repos/registry.ts";
import { openForgeContext } from "./forge-context.ts";

const REMOTE_TIMEOUT_MS = 20_000;

/** The outcome of a check that has not failed. A `limitation` is a feature that the repo cannot use. */
export type RemoteCheckResult = { detail: string } | { limitation: Error };

interface CheckedRepo {
  /** The registered name, or else `host/owner/repo`. */
  name: string;
  remote: string;
  /** Undefined if the checkout has no remote. */
  url: string | undefined;
}

async function findCheckedRepo(ctx: ForgeContext, dir: string): Promise<CheckedRepo | undefined> {
  const path = await findCheckout(dir);
  if (!path) return undefined;
  const name = await resolveRepoAtDirectory(ctx, path);
  const isRegistered = findRepo(ctx, name) !== undefined;
  const { remote, url } = await findRepoRemote({ ...(isRegistered ? getRepoSource(ctx, name) : { name: path }), path });
  const slug = !isRegistered && url && parseRepoUrl(url);
  return {
    name: slug ? `${await resolveUrlHost(path, url)}/${slug}` : name,
    remote,
    url: url === path ? undefined : url,
  };
}

async function withCheckedRepo<T>(
  home: Home,
  dir: string,
  check: (repo: CheckedRepo | undefined, ctx: ForgeContext) => Promise<T>,
): Promise<T> {
  const ctx = openForgeContext(home);
  try {
    return await check(await findCheckedRepo(ctx, dir), ctx);
  } finally {
    ctx.close();
  }
}

/** Outside a checkout, it checks the default host. */
export function checkForgeLogin(home: Home, dir: string): Promise<RemoteCheckResult> {
  return withCheckedRepo(home, dir, async (repo, { forge }) => {
    const name = repo?.name ?? "";
    const limitation = await forge.findSupportError(name);
    if (limitation) return { limitation };
    return { detail: `${(await forge.getOwnLogin(name)) ?? "an app's token"} at ${forge.getApiHost(name)}` };
  });
}

async function findRemoteError(dir: string, action: string, args: string[]): Promise<GitmootError | undefined> {
  const { code, stderr } = await tryGit(dir, args, { timeoutMs: REMOTE_TIMEOUT_MS });
  if (code === 0) return undefined;
  const cause = code < 0 ? "the request timed out" : collapseWhitespace(redactSecrets(stderr).slice(-500));
  return new GitmootError(`git cannot ${action}: ${cause}`, "check the remote's URL, and its token or SSH key");
}

export function checkRemoteAccess(home: Home, dir: string): Promise<RemoteCheckResult> {
  return withCheckedRepo(home, dir, async (repo) => {
    if (!repo) throw new GitmootError(`${dir} is not in a git checkout`, "run this in one, or pass --repo DIR");
    const { remote, url } = repo;
    if (!url) {
      const cause = "remote origin is missing, so tasks end as branches of the checkout";
      return { limitation: new GitmootError(cause, "add it with git remote add origin URL") };
    }
    const fetchError = await findRemoteError(dir, `read ${remote}`, ["ls-remote", "--", remote, "HEAD"]);
    if (fetchError) throw fetchError;
    // Anyone can read a public repo. A dry run authenticates as a push does, and sends no update.
    const pushArgs = ["push", "--dry-run", "--recurse-submodules=no", "--", remote, ":refs/gitmoot/doctor"];
    const limitation = await findRemoteError(dir, `push to ${remote}`, pushArgs);
    return limitation ? { limitation } : { detail: parseRepoUrl(url) ?? redactSecrets(url) };
  });
}
