// Reads the CI file, which defines the agents for GitHub Actions, from a repo's default branch.

import { parse } from "smol-toml";
import type { Forge } from "../../forge/forge.ts";

export const CI_FILE = ".github/gitmoot.toml";

/** If the token cannot read the repo's contents, this machine is assumed not to share the repo with CI. */
export function readCiFile(forge: Forge, repo: string): Promise<string | undefined> {
  return forge.readDefaultBranchFile(repo, CI_FILE);
}

/** Lists the CI file's agent names in lower case. An invalid file yields none; `gitmoot ci` reports the error. */
export async function listCiAgentNames(forge: Forge, repo: string): Promise<string[]> {
  const text = await readCiFile(forge, repo);
  try {
    return Object.keys(parse(text ?? "").agents ?? {}).map((name) => name.toLowerCase());
  } catch {
    return [];
  }
}
