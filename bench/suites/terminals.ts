import { readFileSync } from "node:fs";
import { spawnPty } from "../../src/platform/pty.ts";
import { sleepMs } from "../../src/platform/wait.ts";
import { type createSessionHandle, startTestSession } from "../../test/pty/support.ts";
import { createTestLab, type Lab } from "../../test/support/lab.ts";
import { type Figure, getMedian, getResidentMiB, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";

type ReportFigure = (figure: Figure) => void;
type Session = ReturnType<typeof createSessionHandle>;

const isLinux = process.platform === "linux";
const TERMINAL_SIZE = { cols: 120, rows: 40 };

function generatePlainText(lineCount: number): string {
  const formatLine = (_: unknown, i: number) =>
    `${String(i).padStart(8)} the quick brown fox jumps over the lazy dog while the build goes on and on\n`;
  return Array.from({ length: lineCount }, formatLine).join("");
}

/** Simulates an agent TUI: each frame redraws a spinner and an input box, and every 20th appends a line. */
function generateSpinnerFrames(frameCount: number): string {
  const separatorLine = `\x1b[38;5;244m${"─".repeat(TERMINAL_SIZE.cols - 2)}\x1b[39m\n`;
  const formatFrame = (_: unknown, i: number) =>
    [
      `\x1b[?2026h${"\x1b[2K\x1b[1A".repeat(4)}\x1b[2K\x1b[G`,
      i % 20 === 0 ? `\x1b[1m●\x1b[22m Read src/file${i}.ts and found what the test expects\n` : "",
      `\x1b[38;2;215;119;87m${"✢✳✶✻✽"[i % 5]} Working…\x1b[39m \x1b[2m(↓ ${i} tokens · esc to interrupt)\x1b[22m\n`,
      `${separatorLine}❯ \x1b[7m \x1b[27m\n${separatorLine}  \x1b[2m? for shortcuts\x1b[22m\x1b[?2026l`,
    ].join("");
  return Array.from({ length: frameCount }, formatFrame).join("");
}

let tmuxServerCount = 0;

/** Returns the argv for a new, isolated tmux server with the same scrollback limit as a session. */
function createTmuxArgv(lab: Lab): string[] {
  const config = lab.writeFile("tmux.conf", "set -g history-limit 100000\nset -g status off\n");
  return ["tmux", "-u", "-S", lab.resolvePath(`tmux${tmuxServerCount++}`), "-f", config];
}

const buildTmuxStartArgs = (script: string) => [
  "new",
  "-d",
  "-x",
  `${TERMINAL_SIZE.cols}`,
  "-y",
  `${TERMINAL_SIZE.rows}`,
  script,
];

async function measureThroughput(
  lab: Lab,
  reportFigure: ReportFigure,
  name: string,
  content: string,
  minRatio: number,
): Promise<void> {
  const file = lab.writeFile("output", content);
  const toMegabytesPerSecond = (durationMs: number) => Buffer.byteLength(content) / 1000 / durationMs;
  const gitmootDurationsMs: number[] = [];
  const tmuxDurationsMs: number[] = [];
  for (let runIndex = 0; runIndex < 5; runIndex++) {
    gitmootDurationsMs.push(
      await measureDurationMs(async () => (await startTestSession(lab, ["cat", file])).run("wait", "--exit")),
    );
    const script = `cat ${file}; tmux wait -S done`;
    tmuxDurationsMs.push(
      await measureDurationMs(() =>
        lab.runCommandOrThrow([...createTmuxArgv(lab), ...buildTmuxStartArgs(script), ";", "wait", "done"]),
      ),
    );
  }
  const baseline = { label: "tmux", value: toMegabytesPerSecond(getMedian(tmuxDurationsMs)) };
  reportFigure({
    name,
    value: toMegabytesPerSecond(getMedian(gitmootDurationsMs)),
    unit: "MB/s",
    goal: { min: minRatio * baseline.value },
    baseline,
  });
}

/** Spawns `argv` in a PTY. `waitForOutput(text)` resolves when the process next prints `text`. */
function spawnViewer(lab: Lab, argv: string[]) {
  let pendingWait = { text: "", output: "", resolve() {} };
  const decoder = new TextDecoder();
  const onData = (bytes: Uint8Array) => {
    pendingWait.output += decoder.decode(bytes, { stream: true });
    if (pendingWait.output.includes(pendingWait.text)) pendingWait.resolve();
  };
  const pty = spawnPty(argv, { ...TERMINAL_SIZE, cwd: lab.cwd, env: lab.env, onData });
  const waitForOutput = (text: string) =>
    new Promise<void>((resolve) => {
      pendingWait = { text, output: "", resolve };
    });
  const closeViewer = () => process.kill(pty.pid, "SIGTERM") && pty.exited;
  return { pty, waitForOutput, closeViewer };
}

async function measureAttachedSession(lab: Lab, reportFigure: ReportFigure): Promise<void> {
  const script = `cat ${lab.writeFile("output", generatePlainText(100_000))}; echo THE-END; exec cat`;
  const session = await startTestSession(lab, ["sh", "-c", script]);
  await session.run("wait", "--for-text", "THE-END");
  const tmux = createTmuxArgv(lab);
  await lab.runCommandOrThrow([...tmux, ...buildTmuxStartArgs(script)]);
  await lab.waitUntil("tmux", async () =>
    (await lab.runCommandOrThrow([...tmux, "capture-pane", "-p"])).includes("THE-END"),
  );
  const attachArgv = [...lab.command, "session", "attach", session.id];

  const measureAttachMs = (argv: string[]) =>
    sampleMedian(15, async () => {
      const startedAtMs = performance.now();
      const { waitForOutput, closeViewer } = spawnViewer(lab, argv);
      await waitForOutput("THE-END");
      const durationMs = performance.now() - startedAtMs;
      await closeViewer();
      return durationMs;
    });
  const measureEchoMs = async (argv: string[]) => {
    const { pty, waitForOutput, closeViewer } = spawnViewer(lab, argv);
    await waitForOutput("THE-END");
    const durationMs = await sampleMedian(500, (runIndex) => {
      const key = "äöü"[runIndex % 3] as string;
      return measureDurationMs(() => Promise.all([waitForOutput(key), pty.write(key)]));
    });
    await closeViewer();
    return durationMs;
  };
  for (const [name, measure, max] of [
    ["Attach, with 100,000 lines", measureAttachMs, 100],
    ["Key echo through attach", measureEchoMs, 2],
  ] as const) {
    const baseline = { label: "tmux", value: await measure([...tmux, "attach"]) };
    reportFigure({ name, value: await measure(attachArgv), unit: "ms", goal: { max }, baseline });
  }
  const measureReadMs = (argv: string[]) =>
    sampleMedian(5, () =>
      measureDurationMs(() => lab.runCommandOrThrow(["sh", "-c", '"$@" >/dev/null', "sh", ...argv])),
    );
  const baseline = { label: "tmux", value: await measureReadMs([...tmux, "capture-pane", "-p", "-J", "-S", "-"]) };
  reportFigure({
    name: "Read all 100,000 lines",
    value: await measureReadMs([...lab.command, "session", "tail", session.id, "--all"]),
    unit: "ms",
    baseline,
  });
  await session.run("kill");
  await lab.runCommandOrThrow([...tmux, "kill-server"]);
}

function getCpuTimeMs(pid: number): number {
  const [user = 0, system = 0] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15).map(Number);
  return (user + system) * 10;
}

function readProcStatusMiB(pid: number, field: string): number {
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

async function measureIdleSessions(lab: Lab, reportFigure: ReportFigure): Promise<void> {
  const sessions: Session[] = [];
  const durationMs = await measureDurationMs(async () =>
    sessions.push(...(await Promise.all(Array.from({ length: 50 }, () => startTestSession(lab, ["sh"]))))),
  );
  reportFigure({ name: "Start 50 sessions at once", value: durationMs, unit: "ms" });
  await Promise.all(sessions.map((session) => session.run("send", "ls /", "--enter")));
  reportFigure({
    name: "List them",
    value: await sampleMedian(9, () => measureDurationMs(() => lab.runGitmoot("session", "list"))),
    unit: "ms",
  });
  const pids = sessions.map((session) => session.getRunnerPid());
  await sleepMs(3000);
  reportFigure({
    name: "An idle runner, resident",
    value: getMedian(await Promise.all(pids.map(getResidentMiB))),
    unit: "MiB",
    goal: { max: 40 },
  });
  if (isLinux) {
    reportFigure({
      name: "The same, not counting the binary's shared pages",
      value: getMedian(pids.map((pid) => readProcStatusMiB(pid, "RssAnon"))),
      unit: "MiB",
    });
    const getTotalCpuMs = () => pids.reduce((sum, pid) => sum + getCpuTimeMs(pid), 0);
    const initialCpuMs = getTotalCpuMs();
    await sleepMs(5000);
    reportFigure({
      name: "An idle runner's CPU",
      value: ((getTotalCpuMs() - initialCpuMs) / pids.length / 5000) * 100,
      unit: "%",
      goal: { max: 0.1 },
    });
  }
  await Promise.all(sessions.map((session) => session.run("kill")));
}

async function measureMemoryAfterGigabyte(lab: Lab, reportFigure: ReportFigure): Promise<void> {
  const file = lab.writeFile("output", generatePlainText(60_000) + generateSpinnerFrames(5500));
  const partScript = `for i in 1 2 3 4 5 6 7 8 9 10; do cat ${file}; done`;
  const session = await startTestSession(lab, [
    "sh",
    "-c",
    `for n in 1 2 3 4 5 6 7 8 9 10; do ${partScript}; echo part-$n.; read x; done`,
  ]);
  const residentSamplesMiB: number[] = [];
  for (let part = 1; part <= 10; part++) {
    await session.run("wait", "--for-text", `part-${part}.`);
    residentSamplesMiB.push(await getResidentMiB(session.getRunnerPid()));
    if (part < 10) await session.run("send", "--enter");
  }
  const baseline = { label: "after 100 MB", value: residentSamplesMiB[0] as number };
  reportFigure({
    name: "A runner after 1 GB of output",
    value: residentSamplesMiB[9] as number,
    unit: "MiB",
    goal: { max: baseline.value * 1.2 },
    baseline,
  });
  await sleepMs(5000);
  const pid = session.getRunnerPid();
  const anonymousMemory = isLinux
    ? { label: "not counting the binary's shared pages", value: readProcStatusMiB(pid, "RssAnon") }
    : undefined;
  reportFigure({
    name: "The same, idle 5 s later",
    value: await getResidentMiB(pid),
    unit: "MiB",
    goal: { max: 40 },
    baseline: anonymousMemory,
  });
}

export default {
  description: "PTY sessions at 120×40, beside tmux with the same 100,000 lines of history.",
  async run(reportFigure) {
    await using lab = await createTestLab({ env: { LANG: "C.UTF-8" }, timeoutMs: 300_000 });
    await measureThroughput(lab, reportFigure, "Spinner-heavy output, 45 MB", generateSpinnerFrames(48_000), 2);
    await measureThroughput(lab, reportFigure, "Plain text, 50 MB", generatePlainText(600_000), 1);
    await measureAttachedSession(lab, reportFigure);
    await measureIdleSessions(lab, reportFigure);
    await measureMemoryAfterGigabyte(lab, reportFigure);
  },
} satisfies Suite;
