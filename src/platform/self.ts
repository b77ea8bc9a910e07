import { join } from "node:path";
import manifest from "../../package.json" with { type: "json" };

declare const GITMOOT_COMMIT: string | undefined;

export const version: string = manifest.version;
/** Defined when the binary is compiled. */
export const commit: string = typeof GITMOOT_COMMIT === "undefined" ? "source" : GITMOOT_COMMIT;
export const engine: string = process.versions.deno ? `deno ${process.versions.deno}` : `bun ${process.versions.bun}`;

/** Returns the argv that runs this gitmoot with `args`, whether it is the binary or the source on Bun or Deno. */
export function buildSelfCommand(...args: string[]): [string, ...string[]] {
  if (typeof GITMOOT_COMMIT !== "undefined") return [process.execPath, ...args];
  const main = join(import.meta.dirname, "../main.ts");
  const config = join(import.meta.dirname, "../../deno.json");
  const flags = process.versions.deno ? ["run", "-A", "--config", config] : ["--no-env-file", "--config=/dev/null"];
  return [process.execPath, ...flags, main, ...args];
}
