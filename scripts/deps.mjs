// Runs `npm ci` in a directory (default: the project) unless its lockfile is already installed. Needs only Node.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

const dir = resolve(process.argv[2] ?? ".");
const stamp = join(dir, "node_modules/.lockfile-hash");
const hash = createHash("sha256")
  .update(readFileSync(join(dir, "package-lock.json")))
  .digest("hex");

if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== hash) {
  execFileSync("npm", ["ci", "--include=dev"], { cwd: dir, stdio: "inherit" });
  writeFileSync(stamp, hash);
}
