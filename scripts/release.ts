// npm run release [-- TARGET…]: writes the binaries, their checksums and the install script to dist/release.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { compileBinary } from "./compile.ts";
import { signMachO } from "./sign-macho.ts";

const TARGETS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];

const root = join(import.meta.dirname, "..");
const outputDirectory = process.env.RELEASE_DIR ?? join(root, "dist/release");
const targets = process.argv.length > 2 ? process.argv.slice(2) : TARGETS;
rmSync(outputDirectory, { recursive: true, force: true });
mkdirSync(outputDirectory, { recursive: true });

const checksumLines = [];
for (const target of targets) {
  const name = `gitmoot-${target}`;
  compileBinary(join(outputDirectory, name), [`--target=bun-${target}`]);
  const compiled = readFileSync(join(outputDirectory, name));
  // Bun signs its darwin-arm64 output itself.
  const binary = target === "darwin-x64" ? signMachO(compiled, "gitmoot") : compiled;
  const compressed = gzipSync(binary);
  writeFileSync(join(outputDirectory, `${name}.gz`), compressed);
  rmSync(join(outputDirectory, name));
  checksumLines.push(`${createHash("sha256").update(compressed).digest("hex")}  ${name}.gz\n`);
  console.log(
    `${name}: ${(binary.length / 1e6).toFixed(0)} MB, ${(compressed.length / 1e6).toFixed(0)} MB to download`,
  );
}
writeFileSync(join(outputDirectory, "SHA256SUMS"), checksumLines.join(""));

// Sets the published script's default repository to GITHUB_REPOSITORY.
const script = readFileSync(join(root, "install.sh"), "utf8");
writeFileSync(
  join(outputDirectory, "install.sh"),
  script.replace("published=\n", `published=${process.env.GITHUB_REPOSITORY ?? ""}\n`),
  { mode: 0o755 },
);
