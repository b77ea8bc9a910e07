// Which host the environment's GitHub settings belong to, and each host's token. The API client and git share these.
import { GitmootError } from "../platform/errors.ts";
import { type Env, execProcess, findExecutable } from "../platform/exec.ts";

export const PUBLIC_HOST = "github.com";
const GH_TIMEOUT_MS = 15_000;
const TOKEN_VARIABLES = ["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE_TOKEN_VARIABLES = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

export function omitTokenVariables(env: Env): Env {
  const names = [...TOKEN_VARIABLES, ...ENTERPRISE_TOKEN_VARIABLES];
  return Object.fromEntries(Object.entries(env).filter(([name]) => !names.includes(name)));
}

export function stripPort(host: string): string {
  return host.replace(/:\d+$/, "");
}

/** Ignores the port, as `gh` does: one server has different ports for SSH and HTTPS. */
function isSameHost(host: string, otherHost: string): boolean {
  return stripPort(host).toLowerCase() === stripPort(otherHost).toLowerCase();
}

function readGhHost(): string | undefined {
  const host = process.env.GH_HOST?.trim().toLowerCase();
  return host?.replace(/^https?:\/\/|\/+$/g, "") || undefined;
}

/** Returns `GH_HOST`, or else github.com. */
export function getDefaultHost(): string {
  return readGhHost() ?? PUBLIC_HOST;
}

/** Returns the host that the API at `apiUrl` belongs to: github.com for `https://api.github.com`. */
export function getWebHost(apiUrl: string): string {
  return URL.parse(apiUrl)?.host.replace(/^api\./, "") ?? "";
}

/** Whether `GITHUB_API_URL` and `GH_TOKEN` apply to `host`. */
export function isDefaultHost(host: string): boolean {
  if (host === "") return false;
  if (isSameHost(host, getDefaultHost())) return true;
  return !readGhHost() && isSameHost(host, getWebHost(process.env.GITHUB_API_URL?.trim() ?? ""));
}

/** Whether both hosts are served by one API. */
export function isSameForge(host: string, otherHost: string): boolean {
  return isSameHost(host, otherHost) || (isDefaultHost(host) && isDefaultHost(otherHost));
}

function isCloudHost(host: string): boolean {
  return host === PUBLIC_HOST || host.endsWith(".ghe.com");
}

/** Whether `host` is known to run GitHub. Any other host may do so too, if `gh` has a login for it. */
export function isKnownGitHubHost(host: string): boolean {
  return isCloudHost(host) || isDefaultHost(host);
}

/** Returns the base URL of the REST API of `host`, without a trailing slash. */
export function getApiUrl(host: string): string {
  const isDefault = isDefaultHost(host);
  const configuredUrl = isDefault && process.env.GITHUB_API_URL?.trim();
  if (configuredUrl) {
    if (/^https?:\/\//i.test(configuredUrl) && URL.canParse(configuredUrl)) return configuredUrl.replace(/\/+$/, "");
    throw new GitmootError(
      `GITHUB_API_URL "${configuredUrl}" is not a URL`,
      "set it like https://HOST/api/v3, or unset it",
    );
  }
  const webHost = isDefault ? getDefaultHost() : host;
  return isCloudHost(webHost) ? `https://api.${webHost}` : `https://${webHost}/api/v3`;
}

function readEnvToken(host: string, loginHost: string): string | undefined {
  if (!isDefaultHost(host)) return undefined;
  const isEnterpriseServer = !isCloudHost(loginHost) && readGhHost() !== PUBLIC_HOST;
  const names = [...(isEnterpriseServer ? ENTERPRISE_TOKEN_VARIABLES : []), ...TOKEN_VARIABLES];
  return names.map((name) => process.env[name]?.trim()).find(Boolean);
}

async function readGhToken(host: string): Promise<string | undefined> {
  if (!findExecutable("gh")) return undefined;
  // gh prints a token from these variables whichever host it is asked about.
  const env = omitTokenVariables(process.env);
  const argv = ["gh", "auth", "token", "--hostname", host];
  const { code, stdout } = await execProcess(argv, { env, timeoutMs: GH_TIMEOUT_MS });
  return (code === 0 && stdout.trim()) || undefined;
}

const ghTokensByHost = new Map<string, Promise<string | undefined>>();

/** Returns the environment's token if it applies to `host`, or else the token that `gh` has stored for `loginHost`. */
export async function findToken(host: string, loginHost = host): Promise<string | undefined> {
  const envToken = readEnvToken(host, loginHost);
  if (envToken) return envToken;
  let token: string | undefined;
  try {
    token = await ghTokensByHost.getOrInsertComputed(loginHost, readGhToken);
    return token;
  } finally {
    if (!token) clearTokenCache(loginHost);
  }
}

/** Called when a token is rejected, so that a new `gh auth login` takes effect without a restart. */
export function clearTokenCache(host: string): void {
  ghTokensByHost.delete(host);
}
