import { expect, setDefaultTimeout, test } from "bun:test";
import { chmodSync, copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { binary, onDeno, root } from "../support/binary.ts";
import { createMachineLab, listLeakedResources, runSmoke } from "./support.ts";

setDefaultTimeout(600_000);

const SCENARIOS = `plugin one-repo two-repo delegation ephemeral template planner agent-start execution-model merge
  recovery session workflow lab`.split(/\s+/);

function listPassedScenarios(report) {
  return report.results.filter(({ tier, verdict }) => tier === "D" && verdict === "PASS").map(({ name }) => name);
}

test("the binary alone passes smoke all: not as root, offline, with only sh and git", async () => {
  await using lab = await createMachineLab();
  for (const directory of ["alone", "empty-home"]) mkdirSync(lab.resolvePath(directory));
  copyFileSync(binary, lab.resolvePath("alone/gitmoot"));
  for (const directory of ["", "bin", "tmp", "empty-home"]) chmodSync(lab.resolvePath(directory), 0o777);
  const asNobody = ["/usr/bin/setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
  const { stdout, stderr, code } = await lab.runCommand(
    [
      ...(process.getuid() === 0 ? asNobody : []),
      // Only the loopback interface is available, and an empty tmpfs hides the project directory.
      ...["/usr/bin/bwrap", "--unshare-net", "--dev-bind", "/", "/", "--tmpfs", root],
      ...["./gitmoot", "smoke", "all", "--json"],
    ],
    { cwd: lab.resolvePath("alone"), env: { HOME: lab.resolvePath("empty-home"), GITMOOT_HOME: undefined } },
  );
  expect(stderr).toMatch(/^report: /);
  const report = JSON.parse(stdout);
  expect(report.results.filter(({ verdict }) => verdict === "FAIL").map(({ detail }) => detail)).toEqual([]);
  expect([code, listPassedScenarios(report)]).toEqual([0, SCENARIOS]);
  expect(readdirSync(lab.resolvePath("empty-home"))).toEqual([]);
  expect(readdirSync(lab.resolvePath("alone"))).toEqual(["gitmoot"]);
  expect(listLeakedResources(lab)).toEqual([]);
});

test("the source passes smoke all on Deno", async () => {
  await using lab = await createMachineLab({ command: onDeno });
  const { failures, report } = await runSmoke(lab, ["all", "--timeout", "5m"]);
  expect(failures).toEqual([]);
  expect(listPassedScenarios(report)).toEqual(SCENARIOS);
  expect(listLeakedResources(lab)).toEqual([]);
});
