// Loads the dashboard's browser bundle, which scripts/bundle.ts builds.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { execProcess } from "../platform/exec.ts";
import { commit } from "../platform/self.ts";

interface BuildOutput {
  script: string;
  style: string;
  /** File contents by file name. Each name includes a content hash. */
  files: Record<string, string>;
}

export interface Bundle {
  page: BuildOutput;
  /** Only the run page, for exports. */
  offline: BuildOutput;
}

const PROJECT_ROOT = join(import.meta.dirname ?? "", "../..");
export const BUNDLE_PATH = join(PROJECT_ROOT, "dist/dashboard.txt");

function isBundleUpToDate(): boolean {
  const uiDirectory = join(PROJECT_ROOT, "src/web/ui");
  const builtAtMs = statSync(BUNDLE_PATH, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return readdirSync(uiDirectory, { recursive: true }).every(
    (file) => statSync(join(uiDirectory, String(file))).mtimeMs <= builtAtMs,
  );
}

async function loadBundleFromSource(): Promise<string> {
  if (!isBundleUpToDate()) {
    const bun = join(PROJECT_ROOT, "node_modules/.bin/bun");
    const { code, stderr } = await execProcess([bun, "scripts/bundle.ts"], { cwd: PROJECT_ROOT });
    if (code !== 0) throw new GitmootError(`cannot bundle the dashboard: ${stderr.trim()}`, "run npm run compile");
  }
  return readFileSync(BUNDLE_PATH, "utf8");
}

let bundlePromise: Promise<Bundle> | undefined;

export function loadBundle(): Promise<Bundle> {
  bundlePromise ??= (commit === "source" ? loadBundleFromSource() : import("./embedded.ts").then(({ text }) => text))
    .then(JSON.parse)
    .catch((error) => {
      bundlePromise = undefined;
      throw error;
    });
  return bundlePromise;
}
