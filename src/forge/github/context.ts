import { getDefaultHost, isDefaultHost, stripPort } from "../../git/hosts.ts";
import type { ForgeContext } from "../forge.ts";

/** The store, for the rate limits that processes share, and the config. */
export type BaseContext = Omit<ForgeContext, "forge">;

/** One GitHub host. There is one such object for each host, so it is the key of any state that is kept per host. */
export interface GitHubContext extends BaseContext {
  readonly host: string;
}

const contextsByBase = new WeakMap<BaseContext, Map<string, GitHubContext>>();

export function getHostContext(base: BaseContext, repoHost: string): GitHubContext {
  const host = isDefaultHost(repoHost) ? getDefaultHost() : repoHost;
  const contextsByHost = contextsByBase.getOrInsertComputed(base, () => new Map());
  return contextsByHost.getOrInsertComputed(stripPort(host), () => ({ ...base, host }));
}
