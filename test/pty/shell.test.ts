import { describe, expect, test } from "bun:test";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { listLabPids } from "../../src/lab/processes.ts";
import { resolveHome } from "../../src/platform/home.ts";
import { getSessionSocketPath } from "../../src/pty/storage/record.ts";
import { binary, onDeno } from "../support/binary.ts";
import { createTestLab, type Lab } from "../support/lab.ts";
import { startTestSession } from "./support.ts";

const buildShellCommand = (script: string) => ["sh", "-c", script];
const buildNumberLines = (from: number, to: number) =>
  Array.from({ length: to - from + 1 }, (_, i) => from + i).join("\n");

async function expectNoProcessesOrSockets(lab: Lab) {
  await lab.waitUntil("every process to end", () => listLabPids(lab.dir).length === 0);
  expect(readdirSync(`${lab.home.dir}/run`).filter((name) => name.endsWith(".sock"))).toEqual([]);
}

describe.each([
  ["the binary", [binary]],
  ["Deno", onDeno],
])("on %s", (_, command) => {
  test("a shell accepts input, is killed with its jobs, and restarts with its scrollback", async () => {
    await using lab = await createTestLab({ command });
    const shell = await startTestSession(lab, ["sh"]);
    await shell.run("send", "(trap '' HUP; echo job-$((6*7)); sleep 600) &", "--enter");
    await shell.run("wait", "--for-regex", "job-\\d+$");
    expect(await shell.getInfo()).toMatchObject({
      adapter: "shell",
      alive: true,
      status: "idle",
      slug: "sh",
      cols: 120,
      rows: 40,
    });
    await shell.run("kill");
    await expectNoProcessesOrSockets(lab);
    expect(await shell.getInfo()).toMatchObject({ alive: false, pid: null, exit_code: 129, resumable: true });

    await shell.run("restart", "-d");
    expect((await shell.attempt("wait", "--for-text", "job-42", "--timeout", "0")).code).toBe(1);
    await shell.run("send", "echo $GITMOOT_SESSION in $PWD; exit 7", "--enter");
    expect(await shell.run("wait", "--exit")).toBe("exit_code: 7");
    expect(await shell.run("tail")).toMatch(new RegExp(`job-42[^]*${shell.id} in ${lab.cwd}`));
  });

  test("a 1 MiB paste arrives whole, and a larger one is refused", async () => {
    await using lab = await createTestLab({ command });
    const input = "pasted é, 16 by".repeat(1 << 16);
    const session = await startTestSession(
      lab,
      buildShellCommand("stty raw -echo; echo go; head -c 1048576 | sha256sum"),
    );
    await session.run("wait", "--for-text", "go");
    const oversizedResult = await lab.runCommand(["gitmoot", "session", "send", session.id, "-"], {
      input: `${input}x`,
    });
    expect(oversizedResult).toMatchObject({ code: 1, stderr: expect.stringContaining("over 1 MiB") });
    await lab.runCommandOrThrow(["gitmoot", "session", "send", session.id, "-"], { input });
    await session.run("wait", "--exit");
    expect(await session.run("tail")).toContain(createHash("sha256").update(input).digest("hex"));
  });

  test("a killed runner loses no text and leaves no process or socket", async () => {
    await using lab = await createTestLab({ command });
    const session = await startTestSession(lab, buildShellCommand("trap '' HUP; seq 1 500; sleep 600"));
    await session.run("wait", "--for-regex", "^500$");
    process.kill(session.getRunnerPid(), "SIGKILL");
    expect(await session.run("tail", "--all")).toBe(buildNumberLines(1, 500));
    expect(await session.getInfo()).toMatchObject({ alive: false, exit_code: null, resumable: true });
    await expectNoProcessesOrSockets(lab);
    expect((await session.attempt("send", "x")).stderr).toContain("its runner was killed");
    await session.run("resume", "-d");
    await session.run("wait", "--for-regex", "^500$");
    expect(await session.run("tail", "--all")).toBe(`${buildNumberLines(1, 500)}\n${buildNumberLines(1, 500)}`);
  });

  test("the runner stays responsive under continuous output", async () => {
    await using lab = await createTestLab({ command });
    const session = await startTestSession(lab, ["yes"]);
    await session.run("wait", "--for-text", "y\ny");
    await session.run("send", "--key", "Ctrl-C");
    expect(await session.run("wait", "--exit")).toBe("exit_code: 130");
  });
});

test("fish accepts input and is killed", async () => {
  await using lab = await createTestLab();
  const fish = await startTestSession(lab, ["fish"]);
  await fish.run("send", "echo fish-(math 6 x 7)", "--enter");
  await fish.run("wait", "--for-text", "fish-42");
  await fish.run("kill");
  expect(await fish.getInfo()).toMatchObject({ status: "exited" });
  expect(await fish.run("tail")).toMatch(/^fish-42$/m);
});

test("50 programs that print and exit at once lose nothing and get their own slugs", async () => {
  await using lab = await createTestLab();
  const sessions = await Promise.all(Array.from({ length: 50 }, () => startTestSession(lab, ["seq", "1", "3000"])));
  for (const session of sessions) {
    await session.run("wait", "--exit");
    expect(await session.run("tail", "--all")).toBe(buildNumberLines(1, 3000));
  }
  expect(new Set((await lab.runGitmootJson("session", "list")).map(({ slug }) => slug)).size).toBe(50);
  await expectNoProcessesOrSockets(lab);
});

test("a long run keeps its last 100,000 lines within the stated size, and still exports", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, ["seq", "-f", "%079.0f", "1", "700000"]);
  await session.run("wait", "--exit");
  const lines = (await session.run("tail", "--all")).split("\n").map(Number);
  expect(lines.length).toBeGreaterThanOrEqual(100_000);
  expect(lines.length).toBeLessThan(300_000);
  expect(lines.every((value, i) => value === 700_001 - lines.length + i)).toBe(true);
  expect((await session.run("tail", "-n", "150")).split("\n").map(Number)).toEqual(lines.slice(-150));
  expect(
    await lab.runCommandOrThrow(buildShellCommand(`gitmoot session tail ${session.id} --all | head -1 | wc -l`)),
  ).toBe("1");

  const dir = `${lab.home.dir}/sessions/${session.id}`;
  const recorded = readdirSync(dir).filter((name) => name.startsWith("recording"));
  expect(recorded.reduce((sum, name) => sum + statSync(`${dir}/${name}`).size, 0)).toBeLessThan(48 << 20);
  expect(await lab.runCommandOrThrow(buildShellCommand(`gitmoot session export ${session.id} | tail -2`))).toContain(
    "700000",
  );
});

test.each([
  ["--all", false],
  ["--all -f", true],
])("tail %s gives a slow reader whole lines, and reports any gap", async (flags, expectsGap) => {
  await using lab = await createTestLab();
  const buildSeqCommand = (from, to) => `seq -f %079.0f ${from} ${to}`;
  const session = await startTestSession(
    lab,
    buildShellCommand(`stty -echo; ${buildSeqCommand(1, 50_000)}; read x; ${buildSeqCommand(50_001, 500_000)}`),
  );
  await session.run("wait", "--for-text", "050000");
  const latch = await lab.createLatch();
  const slowReader = `{ read first; echo $first; ${latch.wait}; cat; }`;
  const reading = lab.runCommand(buildShellCommand(`gitmoot session tail ${session.id} ${flags} | ${slowReader}`));
  await lab.waitUntil("the reader to stall", latch.countWaiters);
  await session.run("send", "--key", "Enter");
  await session.run("wait", "--exit");
  latch.open();
  const { stdout, stderr } = await reading;
  const lines = stdout.trimEnd().split("\n");
  expect(lines.filter((line) => line.length !== 79)).toEqual([]);
  expect(lines.filter((line, i) => Number(line) !== Number(lines[i - 1] ?? 0) + 1)).toHaveLength(expectsGap ? 1 : 0);
  expect(Number(lines.at(-1))).toBe(expectsGap ? 500_000 : 50_000);
  expect(stderr.includes("lines were skipped")).toBe(expectsGap);
});

test("export is an asciicast of what was printed", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(
    lab,
    buildShellCommand("printf '\\346\\274'; read x; printf '\\242 end'; read x"),
    ["--cols", "50", "--rows", "9"],
  );
  await session.run("send", "--key", "Ctrl-D");
  await session.run("wait", "--for-text", "漢 end");
  const [header, ...events] = (await session.run("export")).split("\n").map((line) => JSON.parse(line));
  expect(header).toMatchObject({ version: 2, width: 50, height: 9 });
  expect(events.map(([, , data]) => data).join("")).toBe("漢 end");
});

test("tail -f prints each line once, and ends with the session", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(
    lab,
    buildShellCommand("stty -echo; seq 1 5; read x; seq 6 20; read x; seq 21 200; printf last"),
  );
  await session.run("wait", "--for-text", "5");
  const follower = lab.runCommandOrThrow(
    buildShellCommand(`gitmoot session tail ${session.id} -n 2 -f > ${lab.resolvePath("out")}`),
  );
  for (const last of [5, 20]) {
    await lab.waitUntil(`line ${last}`, () => lab.readFile("out").endsWith(`${last}\n`));
    await session.run("send", "--enter");
  }
  await follower;
  expect(lab.readFile("out")).toBe(`${buildNumberLines(4, 200)}\nlast\n`);
});

test("binary output neither hangs the runner nor puts control characters in the text", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(
    lab,
    buildShellCommand(`stty -echo; tail -c 3000000 ${binary}; head -c 3000000 ${binary}; printf '\\030\\033cthe end'`),
  );
  await session.run("wait", "--exit");
  const text = await session.run("tail", "--all");
  expect(text).toEndWith("the end");
  expect(text).not.toMatch(/[^\P{Cc}\n]/u);
});

test("a very long home path works", async () => {
  await using lab = await createTestLab();
  lab.env.GITMOOT_HOME = lab.resolvePath("a long home ".repeat(15));
  const session = await startTestSession(lab, ["cat"]);
  await session.run("send", "hello", "--enter");
  await session.run("wait", "--for-text", "hello\nhello", "--all");
  await session.run("kill");
  expect(existsSync(getSessionSocketPath(resolveHome(lab.env.GITMOOT_HOME), session.id))).toBe(false);
});

test("of several concurrent resumes, exactly one starts the program", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, ["cat"]);
  await session.run("kill");
  const results = await Promise.all([1, 2, 3, 4].map(() => session.attempt("resume", "-d")));
  expect(results.map(({ code }) => code).sort()).toEqual([0, 1, 1, 1]);
  await session.run("kill");
  await expectNoProcessesOrSockets(lab);
});

test("invalid requests report their cause, and leave the session unchanged", async () => {
  await using lab = await createTestLab();
  mkdirSync(lab.resolvePath("gone"));
  const { id, run, getInfo } = await startTestSession(
    lab,
    buildShellCommand("printf '\\033]0;My Title\\007on screen'; cat"),
    ["--cwd", lab.resolvePath("gone")],
  );
  await run("wait", "--for-text", "on screen");
  rmSync(lab.resolvePath("gone"), { recursive: true });
  const cases: [string[], number, RegExp][] = [
    [["start", "-d", "--", "no-such-program"], 1, /"no-such-program" was not found/],
    [["start", "-d", "--", "ls -l"], 1, /separate words/],
    [["start", "-d", "--cwd", "/no/where", "--", "sh"], 1, /\/no\/where is not a directory/],
    [["start", "-d", "--cols", "0", "--", "sh"], 2, /--cols "0"/],
    [["tail", "../../config"], 1, /no session matches/],
    [["kill", ""], 2, /ID is empty/],
    [["wait", id], 2, /no turns[\s\S]*--for-text/],
    [["send", id, "x", "--enter", "--wait"], 2, /--for-text/],
    [["send", id, "--key", "Hyper"], 2, /unknown key/],
    [["wait", id, "--for-regex", "("], 2, /--for-regex/],
    [["wait", id.slice(0, 3), "--for-text", "never", "--timeout", "50ms"], 1, /timed out[\s\S]*on screen/],
    [["wait", "MY-TITLE", "--exit", "--timeout", "50ms"], 1, /timed out/],
    [["attach", id], 1, /needs a terminal/],
    [["resume", id], 1, /still running/],
    [["dismiss", id], 1, /still running/],
    [["restart", id], 1, /gone is not a directory/],
  ];
  for (const [args, code, stderr] of cases) {
    expect(await lab.tryGitmoot("session", ...args)).toMatchObject({
      code,
      stdout: "",
      stderr: expect.stringMatching(stderr),
    });
  }
  const corruptRecord = lab.writeFile(`${lab.home.dir}/sessions/00000000.json`, "\0\0");
  expect(await lab.runGitmootJson("session", "list")).toHaveLength(1);
  rmSync(corruptRecord);
  expect(await getInfo()).toMatchObject({ alive: true, title: "My Title" });
  await run("kill");
  expect(await getInfo()).toMatchObject({ resumable: false });
  await run("dismiss");
  expect(readdirSync(`${lab.home.dir}/sessions`, { recursive: true })).toEqual(["slugs"]);
});

test("input is rejected when too much of it is unread", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, buildShellCommand("stty raw -echo; echo go; sleep 600"));
  await session.run("wait", "--for-text", "go");
  const results = [];
  for (let i = 0; i < 10; i++)
    results.push(await lab.runCommand(["gitmoot", "session", "send", session.id, "-"], { input: "x".repeat(1 << 20) }));
  expect(results[0].code).toBe(0);
  expect(results[9]).toMatchObject({ code: 1, stderr: expect.stringContaining("not reading its input") });
});

test("a daemon started in a session outlives it, without its variables", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, buildShellCommand("gitmoot daemon start; cat"));
  await session.run("wait", "--for-text", "pid");
  await session.run("kill");
  const { pid } = await lab.runGitmootJson("daemon", "status");
  expect(lab.readFile(`/proc/${pid}/environ`)).toContain("GITMOOT_HOME");
  expect(lab.readFile(`/proc/${pid}/environ`)).not.toMatch(/GITMOOT_SESSION|BUN_GC/);
});
