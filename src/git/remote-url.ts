// Parses remote URLs and repo names, and resolves the host that a URL really connects to.
import { createUsageError } from "../platform/errors.ts";
import { execProcess } from "../platform/exec.ts";
import { isKnownGitHubHost, PUBLIC_HOST } from "./hosts.ts";
import { getInheritedEnv, tryGit } from "./run.ts";

/** A repo as a URL or an argument names it. `slug` is `owner/repo`. */
export interface RepoAddress {
  /** In lower case, with the port of an HTTP URL. */
  host: string | undefined;
  slug: string;
}

const SLUG_PATTERN = /^(?!\.+\/)[\w.-]{1,100}\/(?!\.+$)[\w.-]{1,100}$/;
const HOST_PATTERN = /^(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?$/;
const SSH_CONFIG_TIMEOUT_MS = 10_000;

export function isLocalUrl(url: string): boolean {
  return url.startsWith("file://") || !/^[^/]+:/.test(url);
}

function isSshUrl(url: string): boolean {
  return !url.includes("://") || /^(git\+)?ssh(\+git)?:/i.test(url);
}

function normalizeHost(host: string): string {
  return host.toLowerCase().replace(/^(?:ssh|www)\.(?=github\.com$)/, "");
}

function splitUrl(url: string): { host: string; path: string } | undefined {
  if (isLocalUrl(url)) return undefined;
  if (!url.includes("://")) {
    const [, host = "", path = ""] = /^(?:[^:]*@)?(\[.*?\]|[^:]*):(.*)$/s.exec(url) ?? [];
    return { host: normalizeHost(host), path };
  }
  const parts = URL.parse(url);
  if (!parts) return undefined;
  return { host: normalizeHost(/^https?:$/.test(parts.protocol) ? parts.host : parts.hostname), path: parts.pathname };
}

/** Returns the host as it is written in `url`, which may be an alias. Undefined for a local path. */
export function parseUrlHost(url: string): string | undefined {
  return splitUrl(url)?.host;
}

/** `owner/repo` from a URL in https, ssh or scp form, on any host. */
export function parseRepoUrl(url: string): string | undefined {
  const segments = (splitUrl(url)?.path ?? "").split("/").filter(Boolean);
  const slug = segments
    .slice(-2)
    .join("/")
    .replace(/\.git$/i, "");
  return SLUG_PATTERN.test(slug) ? slug : undefined;
}

/** Parses `owner/repo`, `host/owner/repo` or a remote's URL. */
export function parseRepoAddress(text: string): RepoAddress {
  const trimmedText = text.trim();
  const urlSlug = /^[^/]+:\d+\/[^/]+\/[^/]+$/.test(trimmedText) ? undefined : parseRepoUrl(trimmedText);
  if (urlSlug) return { host: parseUrlHost(trimmedText), slug: urlSlug };
  const segments = trimmedText.replace(/(\.git)?\/?$/i, "").split("/");
  const host = segments.length === 3 ? normalizeHost(segments.shift() ?? "") : undefined;
  const slug = segments.join("/");
  if (SLUG_PATTERN.test(slug) && (host === undefined || HOST_PATTERN.test(host))) return { host, slug };
  throw createUsageError(`"${text}" is not a repo`, "write it as owner/repo, or host/owner/repo");
}

/** Asks the ssh that git would run in `dir` for the `HostName` of `alias`. `ssh -G` opens no connection. */
async function resolveSshAlias(dir: string, alias: string): Promise<string> {
  const env = getInheritedEnv();
  const command = env.GIT_SSH_COMMAND || (await tryGit(dir, ["config", "core.sshCommand"])).stdout.trim();
  const argv = command ? ["sh", "-c", `${command} "$@"`, "ssh"] : [env.GIT_SSH || "ssh"];
  const result = await execProcess([...argv, "-G", alias], { env, timeoutMs: SSH_CONFIG_TIMEOUT_MS }).catch(() => {});
  return normalizeHost(/^hostname (\S+)$/m.exec(result?.stdout ?? "")?.[1] ?? alias);
}

/** Returns the host of `url`, a remote of the repository at `dir`, with `insteadOf` and SSH aliases resolved. */
export async function resolveUrlHost(dir: string, url: string): Promise<string | undefined> {
  const writtenHost = parseUrlHost(url);
  if (writtenHost === undefined || isKnownGitHubHost(writtenHost)) return writtenHost;
  // The URL may hold a password, so it is passed as config, not in argv.
  const config = [["remote.gitmoot-probe.url", url]] as const;
  const expandedUrl = (await tryGit(dir, ["ls-remote", "--get-url", "gitmoot-probe"], { config })).stdout.trim();
  const expandedHost = parseUrlHost(expandedUrl) ?? "";
  // `insteadOf` either expands a shorthand such as `gh:`, or redirects a real host to a mirror, which is not the forge.
  const isShorthand = expandedHost === PUBLIC_HOST || (expandedHost !== "" && !writtenHost.includes("."));
  const [host, effectiveUrl] = isShorthand ? [expandedHost, expandedUrl] : [writtenHost, url];
  const mayBeAlias = isSshUrl(effectiveUrl) && !isKnownGitHubHost(host) && HOST_PATTERN.test(host);
  return mayBeAlias ? resolveSshAlias(dir, host) : host;
}
