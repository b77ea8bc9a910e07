// The commands of a playground's shell agents.
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import { readText } from "../../platform/files.ts";
import { buildSampleResult } from "../sample-result.ts";
import { buildCaseScript, buildResultScript, formatResultJson } from "../shell-agent.ts";

const SCRIPTED_NOTICE = "This is a scripted lab agent; no model was asked.";

/** Each `%s` in the result consumes the next word of `printfArgs`. A value of exactly `%d` becomes a number. */
function buildPrintfScript(summary: string, outputs: object, printfArgs: string): string {
  return `printf '${formatResultJson({ summary, outputs }).replaceAll('"%d"', "%d")}\\n' ${printfArgs}`;
}

const ADD_SCRIPT = buildPrintfScript("%s + %s = %s", { sum: "%d" }, "$A $B $((A + B)) $((A + B))");

/** Computes correct outputs for the `arith` and `add` workflows. Any other step gets sample values. */
const STEP_SCRIPT = buildCaseScript("GITMOOT_JOB_ID", {
  "run-arith-??????????/add": ADD_SCRIPT,
  "run-arith-??????????/multiply": buildPrintfScript("%s × %s = %s", { product: "%d" }, "$X $Y $((X * Y)) $((X * Y))"),
  "run-arith-??????????/summarize": `text="The sum is $SUM, and the product is $PRODUCT."; echo "$text" >"$GITMOOT_ARTIFACTS/summary.txt"; ${buildPrintfScript("%s", { summary: "%s" }, '"$text" "$text"')}`,
  "run-add-??????????/*": ADD_SCRIPT,
  "*": "gitmoot lab improvise",
});

const ACTION_SCRIPT = buildCaseScript("GITMOOT_ACTION", {
  implement: `echo "$GITMOOT_JOB_ID" >>NOTES.md; ${buildResultScript({ decision: "implemented", summary: `Added a line to NOTES.md. ${SCRIPTED_NOTICE}` })}`,
  review: buildResultScript({
    summary: `The change looks fine. ${SCRIPTED_NOTICE}`,
    findings: ["Nothing tests the new behaviour."],
  }),
  "*": buildResultScript(`Hello from the lab. ${SCRIPTED_NOTICE}`),
});

export const HELPER_SCRIPT = buildCaseScript("GITMOOT_JOB_ID", { "run-*": STEP_SCRIPT, "*": ACTION_SCRIPT });

export const LEAD_SCRIPT = buildCaseScript("GITMOOT_JOB_ID", {
  "run-*": STEP_SCRIPT,
  "*/continuation": buildResultScript(`All three helpers have answered. ${SCRIPTED_NOTICE}`),
  "*": buildResultScript({
    summary: "Splitting the work in three.",
    delegations: [
      { id: "code", agent: "helper", action: "ask", prompt: "Read the code." },
      { id: "tests", agent: "helper", action: "ask", prompt: "Read the tests." },
      { id: "verdict", agent: "helper", action: "ask", prompt: "Weigh both reports.", deps: ["code", "tests"] },
    ],
  }),
});

/** Writes sample artifacts for the workflow step that this process runs in, and returns a sample result. */
export function runSampleStep(): string {
  const { GITMOOT_PROMPT_FILE: file, GITMOOT_ARTIFACTS: artifactsDirectory } = process.env;
  if (!file || !artifactsDirectory)
    throw new GitmootError(
      "GITMOOT_PROMPT_FILE or GITMOOT_ARTIFACTS is not set, so this is not a workflow step",
      "only a lab's agents run this command",
    );
  const { result, artifacts } = buildSampleResult(readText(file) ?? "", `A sample answer. ${SCRIPTED_NOTICE}`);
  for (const path of artifacts) writeFileSync(join(artifactsDirectory, basename(path)), `${SCRIPTED_NOTICE}\n`);
  return formatResultJson(result);
}
