import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { AGENT_CLIS } from "../../src/runtimes/registry.ts";
import { root } from "./binary.ts";

/** Returns the directory of the pinned agent CLIs and their Node, for a lab's PATH. Throws if a CLI is missing. */
export function getCliDirectory(): string {
  const directory = join(root, "test/clis/node_modules/.bin");
  const missing = AGENT_CLIS.filter((name) => !existsSync(join(directory, name)));
  if (missing.length > 0) throw new Error(`${missing.join(", ")} not installed; run: node scripts/deps.mjs test/clis`);
  // Kimi and pi need node. Its own directory stays off PATH, because it may contain the user's global packages.
  if (!existsSync(join(directory, "node"))) symlinkSync(Bun.which("node"), join(directory, "node"));
  return directory;
}

/** Returns a PATH with the pinned CLIs and the system's programs, and nothing that the user installed. */
export function getCliSearchPath(): string {
  return `${getCliDirectory()}:/usr/bin:/bin`;
}
