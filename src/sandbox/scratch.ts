// The private temporary directory of a confined process.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { ensureRealDirectory } from "./paths.ts";

const getScratchPath = (dir: string): string => join(dir, "tmp");

export function ensureScratchDirectory(dir: string): string {
  return ensureRealDirectory(getScratchPath(dir));
}

/** Ignores errors: files that a build made undeletable are removed when the attempt is pruned. */
export async function removeScratchDirectory(dir: string): Promise<void> {
  // An unconfined process has none, and should not pay for a round trip to the thread pool.
  if (!existsSync(getScratchPath(dir))) return;
  await process
    .getBuiltinModule("node:fs/promises")
    .rm(getScratchPath(dir), { recursive: true, force: true })
    .catch(() => {});
}

/** Returns variables that redirect temporary files and required build caches to the writable `directory`. */
export function buildScratchEnv(directory: string): Record<string, string> {
  return {
    TMPDIR: directory,
    GOCACHE: join(directory, "go-build"),
    npm_config_cache: join(directory, "npm-cache"),
    UV_CACHE_DIR: join(directory, "uv-cache"),
  };
}
