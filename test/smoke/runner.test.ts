import { expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import * as fc from "fast-check";
import { startListening } from "../../src/lab/serve.ts";
import { findExecutable, quoteShellWord } from "../../src/platform/exec.ts";
import { spawnPty } from "../../src/platform/pty.ts";
import { hasAll, hasInOrder, hasNone, matchesExpected } from "../../src/smoke/matchers.ts";
import { binary } from "../support/binary.ts";
import type { Lab } from "../support/lab.ts";
import { createMachineLab, listLeakedResources, runSmoke } from "./support.ts";

/**
 * Wraps git so that it first runs `code` if `condition` is true: by default on `git clone`, which every scenario runs
 * early.
 */
function installGitWrapper(lab: Lab, code: string, condition = '"$1" = clone') {
  rmSync(lab.resolvePath("bin/git"));
  lab.writeFile("bin/git", `#!/bin/sh\nif [ ${condition} ]; then ${code}; fi\nexec ${findExecutable("git")} "$@"\n`);
}

test("a run reports in every format, and a SKIP is never a pass", async () => {
  await using lab = await createMachineLab();
  const env = { ANTHROPIC_API_KEY: "", OPENAI_API_KEY: "x", GITHUB_STEP_SUMMARY: lab.resolvePath("summary.md") };
  const { code, report, verdicts } = await runSmoke(lab, ["--tiers", "0", "--runtime", "Codex"], { env });
  expect(code).toBe(0);
  expect(verdicts).toMatchObject({ "0.git": "PASS", "0.pty": "PASS", "0.version.codex": "SKIP" });
  expect(report).toMatchObject({
    overall: "PASS",
    tiers_run: ["0"],
    route: "chatgpt-subscription",
    summary: { PASS: 5, FAIL: 0, WARN: 0, SKIP: 1, INFO: 2 },
    env_fingerprint: { ANTHROPIC_API_KEY: "empty", OPENAI_API_KEY: "set", ANTHROPIC_BASE_URL: "unset" },
  });
  expect(JSON.parse(lab.readFile("report/report.json"))).toEqual(report);
  expect(lab.readFile("report/junit.xml")).toMatch(
    /tests="8" failures="0" errors="0" skipped="1".*<skipped message="codex/s,
  );
  expect(lab.readFile("summary.md")).toContain("| SKIP | 0.version.codex |");
  expect((await runSmoke(lab, ["--tiers", "R"])).report.overall).toBe("SKIP");
});

test("--require turns a SKIP into a FAIL, which the printed command repeats", async () => {
  await using lab = await createMachineLab();
  const { code, stdout } = await lab.tryGitmoot("smoke", "--tiers", "0", "--require", "claude,codex");
  expect([code, stdout.match(/^FAIL\t/gm).length]).toEqual([1, 2]);
  const rerun = await lab.runCommand(["sh", "-c", /rerun: (.*)/.exec(stdout)[1]]);
  expect([rerun.code, rerun.stdout.split("\n")[0]]).toEqual([1, expect.stringContaining("FAIL\t0\tversion\tclaude")]);
});

test("a failure shows its action and evidence, without secrets, and does not stop other probes", async () => {
  await using lab = await createMachineLab();
  const secret = "plain-looking-value";
  installGitWrapper(lab, `echo ${quoteShellWord(`<b>| ${secret} https://me:hunter2@example.invalid/`)} >&2; exit 9`);
  lab.writeFile("report/evidence/D.earlier.log", "stale");
  const env = { MY_API_KEY: secret, ANTHROPIC_BASE_URL: "https://opaque@example.invalid/v1?sig=private" };
  const { code, verdicts, failures, stdout } = await runSmoke(lab, ["one-repo", "sqlite", "route"], { env });
  expect([code, verdicts]).toEqual([1, { "0.sqlite": "PASS", "0.route.claude": "WARN", "D.one-repo": "FAIL" }]);
  expect(failures[0]).toMatch(/action: the lab is set up\nerror: `git clone .* exited with 9/);
  expect(readdirSync(lab.resolvePath("report/evidence"))).toEqual(["D.one-repo.log"]);
  const files = ["report.json", "report.md", "junit.xml", "evidence/D.one-repo.log"];
  for (const text of [stdout, ...files.map((name) => lab.readFile(`report/${name}`))]) {
    expect(text).toContain("[REDACTED]");
    expect(text).not.toMatch(/plain-looking-value|hunter2|opaque|sig=/);
  }
  expect(lab.readFile("report/junit.xml")).not.toContain("<b>");
  expect(listLeakedResources(lab)).toEqual([]);
});

test("a probe that hangs fails at --timeout, and --keep keeps its lab", async () => {
  await using lab = await createMachineLab();
  installGitWrapper(lab, "exec /bin/sleep 600");
  const { failures } = await runSmoke(lab, ["one-repo", "--timeout", "1", "--keep"]);
  expect(failures[0]).toContain("no result within 1s");
  expect(existsSync(`${/^lab: (.*)/m.exec(failures[0])[1]}/home`)).toBe(true);
  expect(listLeakedResources(lab)).toEqual([expect.stringMatching(/^gm-smoke-/)]);
});

test.each([
  ["SIGINT", 130],
  ["SIGTERM", 143],
  ["SIGKILL", null],
])("%s during a run leaves no process and no lab", async (signal, status) => {
  await using lab = await createMachineLab();
  installGitWrapper(lab, `echo >${lab.resolvePath("halfway")}; exec /bin/sleep 600`, '-n "$GITMOOT_JOB_ID"');
  const run = Bun.spawn([binary, "smoke", "delegation", "--json"], { env: lab.env, stderr: "ignore" });
  await lab.waitUntil("a daemon with a running agent", () => lab.readFile("halfway"));
  run.kill(signal);
  await run.exited;
  expect(run.exitCode).toBe(status);
  if (status) expect(await run.stdout.json()).toMatchObject({ overall: "FAIL", summary: { PASS: 0, SKIP: 1 } });
  else await lab.waitUntil("the cleanup process", () => listLeakedResources(lab).length === 0);
  expect(listLeakedResources(lab)).toEqual([]);
});

test("two runs at once pass, behind a proxy, with a HOME that cannot be written", async () => {
  await using lab = await createMachineLab();
  let proxied = 0;
  const proxy = await startListening(createServer((socket) => socket.destroy() && proxied++));
  lab.onStop(proxy.close);
  const url = `http://127.0.0.1:${proxy.port}`;
  const proxies = { HTTP_PROXY: url, http_proxy: url, HTTPS_PROXY: url, ALL_PROXY: url };
  const env = { ...proxies, HOME: `${lab.writeFile("file", "")}/home`, GITMOOT_HOME: undefined };
  const runs = await Promise.all([1, 2].map(() => runSmoke(lab, ["one-repo", "lab"], { env })));
  expect(runs.map(({ code, failures }) => [code, ...failures])).toEqual([[0], [0]]);
  expect([proxied, ...listLeakedResources(lab)]).toEqual([0]);
});

test("without git, the probes that need it fail and name it", async () => {
  await using lab = await createMachineLab();
  rmSync(lab.resolvePath("bin/git"));
  const { code, failures, verdicts } = await runSmoke(lab, ["all"]);
  expect([code, verdicts["0.git"], verdicts["0.sqlite"], verdicts["D.lab"]]).toEqual([1, "FAIL", "PASS", "FAIL"]);
  for (const failure of failures) expect(failure).toContain("git was not found; install it");
  expect(listLeakedResources(lab)).toEqual([]);
});

test("an unwritable report directory or TMPDIR is refused before anything runs", async () => {
  await using lab = await createMachineLab();
  const blocked = `${lab.writeFile("file", "")}/directory`;
  const report = await lab.tryGitmoot("smoke", "all", "--report-dir", blocked);
  expect(report).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("a writable --report-dir") });
  const temporary = await runSmoke(lab, ["all"], { env: { TMPDIR: blocked } });
  expect(temporary).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("set TMPDIR") });
});

test.each([
  [["nonsense"], 'unknown scenario "nonsense"'],
  [["constructor"], 'unknown scenario "constructor"'],
  [["one-repo", "--tiers", "0"], "one-repo does not run in tier 0"],
  [["--tiers", "3"], "not one of 0, D, R, 1, 2"],
  [["--timeout", "soon"], "not a duration"],
  [["--tiers", "D", "--require", "claude"], "nothing in this run uses it"],
  [["--tiers", "D", "--route", "gateway"], "--route is checked in"],
  [["--profiles", "work"], "--profiles is for tiers 1 and 2"],
  [["--tiers", "1", "--profiles", "work"], 'there is no profile "work"'],
])("smoke %p is bad usage", async (args, message) => {
  await using lab = await createMachineLab();
  expect(await lab.tryGitmoot("smoke", ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(readdirSync(lab.resolvePath("tmp"))).toEqual([]);
});

test("on a terminal there is live progress, then a table", async () => {
  await using lab = await createMachineLab();
  const latch = await lab.createLatch();
  installGitWrapper(lab, latch.wait);
  let screen = "";
  const onData = (bytes) => {
    screen += Buffer.from(bytes);
  };
  const pty = spawnPty([binary, "smoke", "delegation"], { cwd: lab.dir, env: lab.env, cols: 100, rows: 30, onData });
  await lab.waitUntil("progress", () => /0 of 1 done.*D\.delegation/s.test(screen));
  latch.open();
  expect(await pty.exited).toBe(0);
  expect(Bun.stripANSI(screen)).toMatch(/VERDICT +TIER +NAME.*\nPASS +D +delegation.*overall: PASS \(1 PASS\)/s);
});

test("a value matches itself, and no matcher accepts undefined", async () => {
  await fc.assert(
    fc.property(fc.jsonValue(), fc.jsonValue(), (value, other) => {
      expect(matchesExpected(value, value)).toBe(true);
      expect(matchesExpected([other, value], hasAll(value))).toBe(true);
      expect(matchesExpected([other, value], hasNone(value))).toBe(false);
      expect(matchesExpected([value, other], [value])).toBe(false);
    }),
    { seed: 1 },
  );
  for (const expected of [hasAll("a"), hasNone("a"), hasInOrder("a"), /./, {}, []])
    expect(matchesExpected(undefined, expected)).toBe(false);
  expect([
    matchesExpected(["a", "x", "b"], hasInOrder("a", "b")),
    matchesExpected(["b", "a"], hasInOrder("a", "b")),
  ]).toEqual([true, false]);
});
