// The fixture of a fault run: agents that log their turns to the file `ledger`, and a restartable daemon.
import { appendFileSync, closeSync, cpSync, openSync } from "node:fs";
import { quoteShellWord } from "../../src/platform/exec.ts";
import { buildCaseScript, buildResultScript, createTestLab } from "../support/lab.ts";

const FAKETIME = [...new Bun.Glob("*/faketime/libfaketimeMT.so.1").scanSync({ cwd: "/usr/lib", absolute: true })][0];

/** The disk-full fault needs root to mount a tmpfs, and the clock-jump fault needs libfaketime. */
export const canFillDisk = process.getuid() === 0;
export const canMoveClock = FAKETIME !== undefined;

export const AGENTS = ["quick", "slow", "sloppy", "messy", "lead", "talker"];

async function addAgents(lab) {
  // The prompt's path identifies the attempt and the turn.
  const logTurnScript = `echo "$PPID $GITMOOT_PROMPT_FILE" >>${lab.resolvePath("ledger")}`;
  const buildDelegation = (id, deps) => ({
    id,
    deps,
    agent: "slow",
    action: "ask",
    prompt: id,
    failure_policy: "continue",
  });
  const scripts = {
    quick: buildResultScript("quick"),
    slow: `sleep 0.2; ${buildResultScript("slow")}`,
    sloppy: buildCaseScript("GITMOOT_PROMPT_FILE", {
      "*turn-0*": "echo no result",
      "*": buildResultScript("repaired"),
    }),
    messy: `echo changed >README.md; echo new >"file-$$"; sleep 0.05; ${buildResultScript("messy")}`,
    lead: buildCaseScript("GITMOOT_JOB_ID", {
      "*/continuation": buildResultScript("joined"),
      "*": buildResultScript({ summary: "split", delegations: [buildDelegation("x"), buildDelegation("y", ["x"])] }),
    }),
  };
  for (const [name, script] of Object.entries(scripts)) await lab.subscribeAgent(name, `${logTurnScript}; ${script}`);

  // `talker` has one conversation per PR. The kernel releases a flock however its holder exits.
  await lab.useGateway();
  const stub = [...lab.command, "stub-agent", "--"].map(quoteShellWord).join(" ");
  const lock = `${lab.resolvePath("tmp")}/\${GITMOOT_REPO#*/}-$GITMOOT_PR.lock`;
  lab.writeFile(
    "bin/claude",
    `#!/bin/sh\n${logTurnScript}\nexec 9>"${lock}"\nflock -n 9 || echo "$GITMOOT_JOB_ID" >>${lab.resolvePath("overlaps")}\nexec ${stub} "$@"\n`,
  );
  const repos = lab.github.repos.flatMap(({ name }) => ["--repo", name]);
  await lab.runGitmoot("agent", "subscribe", "talker", "--runtime", "claude", ...repos);
}

export async function createFaultFixture() {
  const lab = await createTestLab({ timeoutMs: 300_000 });
  if (canFillDisk) {
    cpSync(lab.home.base, lab.resolvePath("tmp/state"), { recursive: true });
    await lab.runCommandOrThrow(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", lab.home.base]);
    lab.onStop(() => Bun.spawnSync(["umount", "--lazy", lab.home.base]));
    cpSync(lab.resolvePath("tmp/state"), lab.home.base, { recursive: true });
  }
  const unthrottled = { writes_per_minute: 1_000_000, writes_per_hour: 60_000_000, polls_per_minute: 1_000_000 };
  lab.updateConfig({ github: { ...unthrottled, timeout: "2s", resend_after: "300ms" } });
  Object.assign(lab.github.quota, { limit: 1e9, remaining: 1e9 });
  const repos = [await lab.createRepo("acme/app"), await lab.createRepo("acme/lib")];
  const pulls = repos.flatMap((repo) => [1, 2, 3, 4].map(() => repo.openPull()));
  await addAgents(lab);

  const clock = lab.writeFile("clock", "+0");
  const fakeTimeEnv = {
    LD_PRELOAD: FAKETIME,
    FAKETIME_TIMESTAMP_FILE: clock,
    FAKETIME_NO_CACHE: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
    NO_FAKE_STAT: "1",
  };
  const env = { ...lab.env, ...(canMoveClock && fakeTimeEnv) };
  const fixture = {
    lab,
    pulls,
    daemon: undefined,
    /** Does not wait for readiness, so that the next kill may occur during startup. */
    startDaemon() {
      appendFileSync(lab.resolvePath("daemon.log"), "--- start\n");
      const log = openSync(lab.resolvePath("daemon.log"), "a");
      fixture.daemon = Bun.spawn([...lab.command, "daemon", "run"], { env, stdout: log, stderr: log });
      closeSync(log);
    },
    [Symbol.asyncDispose]: () => lab.destroy(),
  };
  lab.readDaemonLog = () =>
    lab
      .readFile("daemon.log")
      .split("\n")
      .filter((line) => !/ info |^---/.test(line))
      .slice(-30)
      .join("\n");
  return fixture;
}
