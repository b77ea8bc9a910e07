import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { formatDuration } from "../platform/duration.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { type Env, quoteShellWord } from "../platform/exec.ts";
import { writeAtomically } from "../platform/files.ts";
import { commit, version } from "../platform/self.ts";
import { stripControlCharacters } from "../platform/text.ts";
import type { SmokePlan } from "./plan.ts";
import { isPaidTier, PROBE_STATUSES, type ProbeResult, type ProbeStatus, type Tier } from "./probe.ts";
import { getEnvFingerprint } from "./routes.ts";

export interface SmokeReport {
  version: string;
  commit: string;
  generated_utc: string;
  route: string;
  env_fingerprint: Record<string, string>;
  tiers_run: Tier[];
  summary: Record<ProbeStatus, number>;
  /** `SKIP` when nothing failed but nothing passed either. */
  overall: "PASS" | "FAIL" | "SKIP";
  results: ProbeResult[];
}

export function buildReport(plan: SmokePlan, results: ProbeResult[], env: Env, interrupted: boolean): SmokeReport {
  const counts = PROBE_STATUSES.map((verdict) => [
    verdict,
    results.filter((result) => result.verdict === verdict).length,
  ]);
  const summary: SmokeReport["summary"] = Object.fromEntries(counts);
  return {
    version,
    commit,
    generated_utc: new Date().toISOString(),
    route: plan.route,
    env_fingerprint: getEnvFingerprint(env),
    tiers_run: plan.tiers,
    summary,
    overall: summary.FAIL > 0 || interrupted ? "FAIL" : summary.PASS > 0 ? "PASS" : "SKIP",
    results,
  };
}

export function formatStatusCounts({ overall, summary }: SmokeReport): string {
  const counts = PROBE_STATUSES.filter((verdict) => summary[verdict] > 0).map(
    (verdict) => `${summary[verdict]} ${verdict}`,
  );
  return `overall: ${overall} (${counts.join(", ")})`;
}

/** Returns the failed assertion's name or the error from `detail`, or else its first line. */
export function getResultHeadline({ detail }: ProbeResult): string {
  return /^(?:guarantee|error): (.*)/m.exec(detail)?.[1] ?? detail.split("\n")[0] ?? "";
}

/** `flags` are the original run's flags that affect a probe's status: `--route` and `--require`. */
export function formatRerunCommand({ name, tier, runtime, profile }: ProbeResult, flags: string[]): string {
  const needsAllScenarios = name === "agent-cli" || (name === "route" && isPaidTier(tier));
  const args = ["gitmoot", "smoke", needsAllScenarios ? "all" : name, "--tiers", tier];
  if (runtime) args.push("--runtime", runtime);
  if (profile) args.push("--profiles", profile);
  return [...args, ...flags].map(quoteShellWord).join(" ");
}

function escapeMarkup(text: string, extraCharacters = ""): string {
  const special = new RegExp(`[&<>"${extraCharacters}]`, "g");
  return stripControlCharacters(text.toWellFormed())
    .replace(/[\ufffe\uffff]/g, "")
    .replace(special, (character) => `&#${character.charCodeAt(0)};`);
}

function renderMarkdown(report: SmokeReport, getRerunCommand: (result: ProbeResult) => string): string {
  const escapeCell = (text: string): string => escapeMarkup(text, "|`*_[\\]\\\\");
  const rows = report.results.map((result) => {
    const { verdict, probe_id, duration_ms } = result;
    return `| ${verdict} | ${escapeCell(probe_id)} | ${formatDuration(duration_ms)} | ${escapeCell(getResultHeadline(result))} |`;
  });
  const failures = report.results
    .filter(({ verdict }) => verdict === "FAIL")
    .map((result) => {
      const text = stripControlCharacters(`${result.detail}\nrerun: ${getRerunCommand(result)}`);
      return `\n## ${escapeCell(result.probe_id)}\n\n${text.replace(/^/gm, "    ")}`;
    });
  const metadata = `gitmoot ${report.version} (${report.commit}), ${report.generated_utc}, route ${report.route}`;
  const head = ["# gitmoot smoke", "", `**${formatStatusCounts(report)}**`, "", metadata, ""];
  return [...head, "| Verdict | Probe | Time | Detail |", "|---|---|---|---|", ...rows, ...failures, ""].join("\n");
}

function renderJunit({ results, summary, generated_utc }: SmokeReport): string {
  const cases = results.map((result) => {
    const { verdict, tier, probe_id, detail, duration_ms } = result;
    const message = `message="${escapeMarkup(getResultHeadline(result))}"`;
    let inner = `<system-out>${verdict}: ${escapeMarkup(detail)}</system-out>`;
    if (verdict === "FAIL") inner = `<failure ${message}>${escapeMarkup(detail)}</failure>`;
    if (verdict === "SKIP") inner = `<skipped ${message}/>`;
    return `  <testcase classname="tier-${tier}" name="${escapeMarkup(probe_id)}" time="${duration_ms / 1000}">${inner}</testcase>\n`;
  });
  const counts = `tests="${results.length}" failures="${summary.FAIL}" errors="0" skipped="${summary.SKIP}"`;
  const suite = `<testsuite name="gitmoot smoke" ${counts} timestamp="${generated_utc.slice(0, 19)}">`;
  return `<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n${suite}\n${cases.join("")}</testsuite>\n</testsuites>\n`;
}

/** Called before the run, so that an unwritable directory fails before any slow or paid probe starts. */
export function prepareReportDir(requestedDir: string | undefined): string {
  try {
    const dir = requestedDir ? resolve(requestedDir) : mkdtempSync(join(tmpdir(), "gitmoot-report-"));
    mkdirSync(join(dir, "evidence"), { recursive: true });
    rmSync(mkdtempSync(join(dir, ".write-test-")), { recursive: true });
    return dir;
  } catch (error) {
    const next = requestedDir ? "pass a writable --report-dir" : "set TMPDIR to a writable directory";
    throw new GitmootError(`cannot write a report in ${requestedDir ?? tmpdir()}: ${describeError(error)}`, next);
  }
}

export function writeReport(
  dir: string,
  report: SmokeReport,
  getRerunCommand: (result: ProbeResult) => string,
  env: Env,
): void {
  const evidenceDirectory = join(dir, "evidence");
  // Deletes the evidence files of a previous run, which would be mistaken for this run's.
  for (const name of readdirSync(evidenceDirectory))
    if (/^[0DR12]\..+\.log$/.test(name)) rmSync(join(evidenceDirectory, name), { force: true });
  for (const { probe_id, verdict, detail, evidence } of report.results) {
    if (verdict !== "FAIL" && evidence.length === 0) continue;
    const text = [detail, ...evidence.map(({ command, output }) => `$ ${command}\n${output}`)].join("\n\n");
    writeAtomically(join(evidenceDirectory, `${encodeURIComponent(probe_id)}.log`), text);
  }
  const markdownText = renderMarkdown(report, getRerunCommand);
  writeAtomically(join(dir, "report.md"), markdownText);
  writeAtomically(join(dir, "junit.xml"), renderJunit(report));
  writeAtomically(join(dir, "report.json"), `${JSON.stringify(report, null, 2)}\n`);
  if (env.GITHUB_STEP_SUMMARY) appendFileSync(env.GITHUB_STEP_SUMMARY, markdownText);
}
