import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");

/** Compiles the binary to `outfile`. `flags` are passed to `bun build`, for example a `--target`. */
export function compileBinary(outfile: string, flags: string[] = []): void {
  const commit = spawnSync("git", ["rev-parse", "--short", "HEAD"], { cwd: root, encoding: "utf8" }).stdout?.trim();
  execFileSync(process.execPath, ["scripts/bundle.ts"], { cwd: root, stdio: ["ignore", "ignore", "inherit"] });
  execFileSync(
    process.execPath,
    [
      ...["build", "--compile", "--bytecode", "--trim-locales=en", "--minify", "--format=esm", "--splitting"],
      // Not --aot: without a JIT, terminal sessions run at less than half the speed.
      // Otherwise the binary would load the .env and run the bunfig.toml of whatever repo it is started in.
      ...["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig"],
      `--define=GITMOOT_COMMIT=${JSON.stringify(commit || "unknown")}`,
      ...flags,
      ...["src/main.ts", "--outfile", outfile],
    ],
    { cwd: root, stdio: ["ignore", "ignore", "inherit"] },
  );
}

if (import.meta.main) compileBinary(process.argv[2] ?? "dist/gitmoot");
