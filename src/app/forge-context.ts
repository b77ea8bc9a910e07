import { loadConfig } from "../config/load.ts";
import { openStore } from "../db/store.ts";
import type { ForgeContext } from "../forge/forge.ts";
import { createGitHubForge } from "../forge/github/forge.ts";
import type { Home } from "../platform/home.ts";

/** For a command that registers repos and changes no job. Unlike `openContext`, it loads no feature. */
export function openForgeContext(home: Home): ForgeContext {
  const base = { ...openStore(home), config: () => loadConfig(home).config };
  return { ...base, forge: createGitHubForge(base) };
}
