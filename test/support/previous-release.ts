// Builds the previous release from this repo's git history, for the upgrade tests and the benchmark's baseline.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "./binary.ts";

const PREVIOUS_RELEASE_COMMIT = "481fdfb7172eb23cde01d4888276912451b422cd";

/** Returns the path of the previous release's binary. The first call compiles it into node_modules/.cache. */
export function buildPreviousRelease(): string {
  const binaryPath = join(root, "node_modules/.cache/gitmoot", PREVIOUS_RELEASE_COMMIT, "gitmoot");
  if (existsSync(binaryPath)) return binaryPath;
  if (spawnSync("git", ["cat-file", "-e", `${PREVIOUS_RELEASE_COMMIT}^{commit}`], { cwd: root }).status !== 0) {
    throw new Error(
      `cannot build the previous release: commit ${PREVIOUS_RELEASE_COMMIT} is not in the git history of ${root}. ` +
        "In a shallow clone, run `git fetch --unshallow`; with actions/checkout, set `fetch-depth: 0`.",
    );
  }
  mkdirSync(dirname(binaryPath), { recursive: true });
  const buildDirectory = mkdtempSync(join(dirname(binaryPath), "build-"));
  // Without the ceiling, the compile script would embed this repo's HEAD as the binary's commit.
  const env = { ...process.env, GIT_CEILING_DIRECTORIES: dirname(buildDirectory) };
  const runBuildCommand = (program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd: buildDirectory, env, stdio: "pipe" });
  try {
    runBuildCommand("git", "-C", root, "archive", `--output=${buildDirectory}/source.tar`, PREVIOUS_RELEASE_COMMIT);
    runBuildCommand("tar", "-xf", "source.tar");
    runBuildCommand("npm", "ci", "--omit=dev");
    runBuildCommand(join(buildDirectory, "node_modules/.bin/bun"), "scripts/compile.ts");
    // The rename is atomic, so an interrupted or concurrent build never leaves a partial binary in the cache.
    renameSync(join(buildDirectory, "dist/gitmoot"), binaryPath);
  } finally {
    rmSync(buildDirectory, { recursive: true, force: true });
  }
  return binaryPath;
}
