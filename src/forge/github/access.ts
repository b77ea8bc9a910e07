// The token for a host's API.
import { clearTokenCache, findToken, getApiUrl, getWebHost } from "../../git/hosts.ts";
import type { GitHubContext } from "./context.ts";

/** `gh` is asked about the host that receives the token, which `GITHUB_API_URL` may set. */
const getLoginHost = ({ host }: GitHubContext): string => getWebHost(getApiUrl(host));

export function findApiToken(ctx: GitHubContext): Promise<string | undefined> {
  return findToken(ctx.host, getLoginHost(ctx));
}

export function clearApiToken(ctx: GitHubContext): void {
  clearTokenCache(getLoginHost(ctx));
}
