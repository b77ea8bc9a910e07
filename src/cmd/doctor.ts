import { resolve } from "node:path";
import { type DoctorCheck, runChecks } from "../daemon/checks.ts";
import { runContentChecks } from "../daemon/content-checks.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printJson, printTable } from "./output.ts";

export function printChecks(checks: readonly Pick<DoctorCheck, "name" | "status" | "detail">[]): void {
  printTable(checks, [
    { header: "CHECK", getCell: ({ name }) => name },
    { header: "STATUS", getCell: ({ status }) => status },
    { header: "DETAIL", getCell: ({ detail }) => detail },
  ]);
}

export default defineCommand({
  description: "Check git, GitHub, the checkout, the config and the agent CLIs",
  examples: ["gitmoot doctor", "gitmoot doctor --repo ~/src/app --json"],
  args: {
    repo: { type: "string", valueHint: "dir", default: ".", description: "The checkout's directory" },
    json: jsonFlag,
  },
  async run({ repo, json }, home) {
    const checks = [...(await runChecks(home, resolve(repo))), ...(await runContentChecks(home, resolve(repo)))];
    if (json) printJson(checks);
    else printChecks(checks);
    return checks.some(({ status }) => status === "fail") ? 1 : 0;
  },
});
