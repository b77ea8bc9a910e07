// Reads, pushes and deletes branches on the repo's remote. No push here can overwrite someone else's commit.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import type { ExecResult } from "../platform/exec.ts";
import { redactSecrets } from "../platform/redact.ts";
import { collapseWhitespace } from "../platform/text.ts";
import { type Clone, ensureCommit, runGitWithOrigin } from "./clone.ts";
import { isAncestor } from "./commit.ts";

/** The remote could not be reached, so the same call may succeed later. */
export class RemoteUnreachableError extends GitmootError {}

const NETWORK_ERROR_PATTERN =
  /could not resolve host|timed out|connection (reset|refused|closed)|failed to connect|network is unreachable|returned error: (5|429)|hung up unexpectedly/i;
const REJECTION_PATTERN = /\[(remote )?rejected\]|denied|authentication failed|returned error: 4(?!29)|HTTP 4\d\d/i;

function requireSuccess(operationName: string, { code, stdout, stderr }: ExecResult): string {
  if (code === 0) return stdout;
  const errorText = collapseWhitespace(stderr.replace(/^hint:.*$/gm, "").slice(-2000));
  const isTransient = code < 0 || (NETWORK_ERROR_PATTERN.test(errorText) && !REJECTION_PATTERN.test(errorText));
  throw new (isTransient ? RemoteUnreachableError : GitmootError)(
    `${operationName} failed: ${errorText || `exit code ${code}, no error output`}`,
  );
}

export interface RemoteBranches {
  defaultBranch: string | undefined;
  /** The commit of the default branch, and of each branch that matches one of the given names or globs. */
  tips: Map<string, string>;
}

export async function readRemoteBranches(clone: Clone, branches: string[]): Promise<RemoteBranches> {
  const refs = ["HEAD", ...branches.map((branch) => `refs/heads/${branch}`)];
  const listing = await runGitWithOrigin(clone, (remote) => ["ls-remote", "--symref", "--", remote, ...refs]);
  const text = requireSuccess("reading the remote's branches", listing);
  const defaultBranch = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(text)?.[1];
  const tips = new Map<string, string>();
  for (const [, sha = "", branch = defaultBranch] of text.matchAll(/^(\w+)\t(?:HEAD|refs\/heads\/(.+))$/gm)) {
    if (branch) tips.set(branch, sha);
  }
  return { defaultBranch, tips };
}

/** Returns the names and the glob of the branches beside which git cannot store `branch`, such as `a` for `a/b`. */
export function listConflictingPatterns(branch: string): string[] {
  return [...branch.matchAll(/\//g).map(({ index }) => branch.slice(0, index)), `${branch}/*`];
}

/** `tips` must have been read with `listConflictingPatterns(branch)`. */
export function findConflictingBranch(tips: ReadonlyMap<string, string>, branch: string): string | undefined {
  return tips.keys().find((name) => branch.startsWith(`${name}/`) || name.startsWith(`${branch}/`));
}

export async function readRemoteTip(clone: Clone, branch: string): Promise<string | undefined> {
  return (await readRemoteBranches(clone, [branch])).tips.get(branch);
}

export async function isOnRemote(clone: Clone, branch: string, sha: string): Promise<boolean> {
  const tip = await readRemoteTip(clone, branch);
  if (tip) await ensureCommit(clone, tip);
  return tip !== undefined && isAncestor(clone, sha, tip);
}

/** Throws if `branch` was reset to an ancestor of `previousSha`. A fast-forward would restore the dropped commits. */
export async function requireBranchNotRewound(clone: Clone, branch: string, previousSha: string): Promise<void> {
  const tip = await readRemoteTip(clone, branch);
  if (tip && tip !== previousSha && (await isAncestor(clone, tip, previousSha)))
    throw new GitmootError(`${branch} was rewritten on the remote, and the push would restore its dropped commits`);
}

const PUSH_ARGS = ["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no"];

/** GitHub's refusal of a change to `.github/workflows`. The same words are used for every kind of token. */
const WORKFLOW_REFUSAL_PATTERN = /refusing to allow an? [\w ]+ to create or update workflow `?([^`\s]+)/;

async function sendCommit(clone: Clone, branch: string, sha: string, remoteSha: string): Promise<void> {
  const ref = `refs/heads/${branch}`;
  // Git LFS uploads from its pre-push hook, and hooks are disabled. `git lfs push` would query the whole history.
  if (existsSync(join(clone.gitDir, "lfs", "objects"))) {
    const update = `${ref} ${sha} ${ref} ${remoteSha}\n`;
    const result = await runGitWithOrigin(clone, (remote) => ["lfs", "pre-push", remote, remote], update);
    requireSuccess("the Git LFS upload", { ...result, stderr: result.stderr || redactSecrets(result.stdout) });
  }
  const result = await runGitWithOrigin(clone, (remote) => [...PUSH_ARGS, "--", remote, `${sha}:${ref}`]);
  const workflowPath = result.code !== 0 && WORKFLOW_REFUSAL_PATTERN.exec(result.stderr)?.[1];
  if (workflowPath) {
    throw new GitmootError(
      `GitHub refused the push, because it changes the workflow file ${workflowPath} and the token may not do that`,
      "use a token with the workflow scope or the Workflows permission, which the GITHUB_TOKEN of Actions never has",
    );
  }
  requireSuccess("the push", result);
}

/**
 * Resolves if the remote's `branch` then contains `sha`, whatever git reports: an earlier push of `sha` that lands
 * during this one makes this one fail. `remoteSha` is a commit that the remote already has.
 */
export async function pushCommit(clone: Clone, branch: string, sha: string, remoteSha: string): Promise<void> {
  try {
    await sendCommit(clone, branch, sha, remoteSha);
  } catch (pushError) {
    if (pushError instanceof RemoteUnreachableError) throw pushError;
    const isPushed = await isOnRemote(clone, branch, sha).catch((readError) => {
      if (readError instanceof RemoteUnreachableError) throw readError;
      return false;
    });
    if (!isPushed) throw pushError;
  }
}

/** Deletes `branch` only if it still points to `sha`. */
export async function deleteRemoteBranch(clone: Clone, branch: string, sha: string): Promise<void> {
  const ref = `refs/heads/${branch}`;
  const buildArgs = (remote: string): string[] => [
    ...PUSH_ARGS,
    `--force-with-lease=${ref}:${sha}`,
    "--",
    remote,
    `:${ref}`,
  ];
  if ((await readRemoteTip(clone, branch)) === sha)
    requireSuccess(`deleting ${branch}`, await runGitWithOrigin(clone, buildArgs));
}
