// Runs the tests. Files that require a missing program are skipped and listed; in CI a missing program fails the run.
import { spawnSync } from "node:child_process";

const TEST_FILES_BY_REQUIRED_PROGRAM: Record<string, string[]> = {
  bwrap: [
    ...["test/runtimes/conformance.test.ts", "test/runtimes/jobs.test.ts", "test/tasks/real-clis.test.ts"],
    ...["test/smoke/bare-machine.test.ts", "test/smoke/real-clis.test.ts", "test/smoke/live.test.ts"],
    ...["test/pty/agent-attach.test.ts", "test/lab/playground.test.ts"],
    ...[
      "test/runtimes/conversation-restore.test.ts",
      "test/runtimes/code-injection.test.ts",
      "test/tasks/confinement.test.ts",
    ],
    "test/tasks/confined-setup.test.ts",
  ],
  curl: ["test/release/install.test.ts"],
  fish: ["test/cli/shell-integration.test.ts", "test/pty/shell.test.ts"],
  gh: ["test/lab/playground.test.ts"],
  python3: ["test/cli/shell-integration.test.ts"],
  "ssh-keygen": ["test/tasks/git-settings.test.ts"],
  zsh: ["test/cli/shell-integration.test.ts"],
};

const missing = Object.entries(TEST_FILES_BY_REQUIRED_PROGRAM).filter(([program]) => !Bun.which(program));
const skipped = new Set(missing.flatMap(([, files]) => files));
const files = [...new Bun.Glob("test/{*,*/*}.test.ts").scanSync()].sort().filter((file) => !skipped.has(file));
// Tests wait on conditions, so the timeout only bounds a hang on a busy machine.
// CI services may keep only the end of a log, so the output of passing tests could displace a failure.
const flags = ["--timeout", "180000", ...(process.env.CI ? ["--only-failures"] : [])];
const { status } = spawnSync(process.execPath, ["test", ...flags, ...files.map((file) => `./${file}`)], {
  stdio: "inherit",
});
for (const [program, files] of missing)
  console.error(`SKIPPED, because ${program} is not installed: ${files.join(", ")}`);
process.exit(status === 0 && !(process.env.CI && missing.length > 0) ? 0 : 1);
