import { readdirSync } from "node:fs";
import { listLabPids } from "../../src/lab/processes.ts";
import { createTestLab, type Lab } from "../support/lab.ts";

/** Creates a lab that simulates the user's machine: only sh and git on PATH, and no GitHub. */
export async function createMachineLab(options = {}) {
  const lab = await createTestLab({ path: [], timeoutMs: 600_000, ...options });
  delete lab.env.GH_TOKEN;
  delete lab.env.GITHUB_API_URL;
  return lab;
}

export async function runSmoke(lab: Lab, args: string[], options = {}) {
  const run = await lab.runCommand(
    ["gitmoot", "smoke", "--json", "--report-dir", lab.resolvePath("report"), ...args],
    options,
  );
  const report = run.stdout ? JSON.parse(run.stdout) : undefined;
  const results = report?.results ?? [];
  return {
    ...run,
    report,
    verdicts: Object.fromEntries(results.map(({ probe_id, verdict }) => [probe_id, verdict])),
    failures: results
      .filter(({ verdict }) => verdict === "FAIL")
      .map(({ probe_id, detail }) => `${probe_id}\n${detail}`),
  };
}

/** Returns the processes and temporary files that remain after a smoke run, except for its report. */
export function listLeakedResources(lab: Lab) {
  return [
    ...listLabPids(lab.dir),
    ...readdirSync(lab.resolvePath("tmp")).filter((name) => !name.startsWith("gitmoot-report-")),
  ];
}
