// Tier 0: checks gitmoot's system requirements.
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { text } from "node:stream/consumers";
import { buildLabEnv, findHostProgram, listHostPathDirectories } from "../lab/environment.ts";
import type { Lab } from "../lab/lab.ts";
import { getLabHome } from "../lab/processes.ts";
import { startListening } from "../lab/serve.ts";
import { describeError } from "../platform/errors.ts";
import { type Env, execProcess, findExecutable } from "../platform/exec.ts";
import { tryAcquireFileLock } from "../platform/file-lock.ts";
import { getSocketPath } from "../platform/home.ts";
import { generateRandomHex } from "../platform/ids.ts";
import { collapseWhitespace } from "../platform/text.ts";
import { claudeTuiAdapter } from "../runtimes/claude/tui.ts";
import { codexTuiAdapter } from "../runtimes/codex/tui.ts";
import { piTuiAdapter } from "../runtimes/pi/tui.ts";
import type { AgentCli } from "../runtimes/registry.ts";
import type { TuiAdapter } from "../runtimes/tui/adapter.ts";
import { runInLab } from "./execute.ts";
import type { Probe, ProbeContext, ProbeOutcome } from "./probe.ts";
import type { ProviderRoute, RouteName } from "./routes.ts";

function createOutcome(hasPassed: boolean, detail: string, actual: string): ProbeOutcome {
  return hasPassed ? { verdict: "PASS", detail } : { verdict: "FAIL", detail: `expected: ${detail}\nseen: ${actual}` };
}

async function canConnect(address: number | string): Promise<boolean> {
  const word = generateRandomHex(8);
  const { port, close } = await startListening(
    createServer((socket) => socket.end(word)),
    address,
  );
  try {
    return (await text(typeof address === "string" ? connect(address) : connect(port, "127.0.0.1"))) === word;
  } finally {
    close();
  }
}

const MACHINE_CHECKS: Record<string, (context: ProbeContext) => Promise<ProbeOutcome> | ProbeOutcome> = {
  async git({ dir, timeoutMs }) {
    const { stdout, stderr } = await execProcess([findHostProgram("git"), "--version"], {
      env: buildLabEnv(dir),
      timeoutMs,
    });
    const [major = 0, minor = 0] = /(\d+)\.(\d+)/.exec(stdout)?.slice(1).map(Number) ?? [];
    if (major * 1000 + minor >= 2031) return { verdict: "PASS", detail: stdout.trim() };
    return { verdict: "FAIL", detail: `git 2.31 or newer is needed; found: ${collapseWhitespace(stdout + stderr)}` };
  },
  async sh({ dir, timeoutMs }) {
    const word = generateRandomHex(8);
    const sh = findHostProgram("sh");
    const { stdout, stderr } = await execProcess([sh, "-c", 'printf %s "$0"', word], {
      env: buildLabEnv(dir),
      timeoutMs,
    });
    return createOutcome(stdout === word, `${sh} runs a command`, stdout + stderr);
  },
  // Runs in a subprocess, because the binary extracts the PTY addon into its TMPDIR.
  pty: (context) =>
    runInLab(context, {}, async (lab) => {
      const word = generateRandomHex(8);
      const id = await lab.runGitmoot(
        "session",
        "start",
        "-d",
        "--",
        "sh",
        "-c",
        'test -t 0 && read -r w && echo "got $w"',
      );
      await lab.runGitmoot("session", "send", id, word, "--enter");
      await lab.runGitmoot("session", "wait", id, "--exit");
      const actual = await lab.runGitmoot("session", "tail", id);
      return createOutcome(actual.includes(`got ${word}`), "a terminal carries input and output", actual);
    }),
  sqlite({ dir }) {
    const db = new DatabaseSync(join(dir, "probe.db"));
    const mode = db.prepare("pragma journal_mode = wal").get()?.journal_mode;
    const version = db.prepare("select sqlite_version() as version").get()?.version;
    db.close();
    const [first, second] = [1, 2].map(() => tryAcquireFileLock(join(dir, "probe.lock")));
    for (const release of [first, second]) release?.();
    const locks = Boolean(first) && !second;
    return createOutcome(
      mode === "wal" && locks,
      `SQLite ${version}, with WAL and locks`,
      `journal ${mode}, locks ${locks}`,
    );
  },
  async sockets({ dir }) {
    const [tcp, unix] = await Promise.all([0, getSocketPath(getLabHome(dir), "probe")].map(canConnect));
    return createOutcome(Boolean(tcp && unix), "loopback and Unix sockets connect", `loopback ${tcp}, Unix ${unix}`);
  },
};

export function createMachineProbes(env: Env): Probe[] {
  const variable = ["GH_TOKEN", "GITHUB_TOKEN"].find((name) => env[name]);
  const fallback = findExecutable("gh", env) ? "gitmoot will ask `gh auth token`" : "only local jobs will work";
  const detail = variable ? `${variable} is set` : `GH_TOKEN and GITHUB_TOKEN are not set: ${fallback}`;
  return [
    ...Object.entries(MACHINE_CHECKS).map(([name, run]): Probe => ({ name, tier: "0", run })),
    { name: "github-token", tier: "0", run: () => ({ verdict: "INFO", detail }) },
  ];
}

const HOOK_ADAPTERS: Partial<Record<AgentCli, TuiAdapter>> = {
  claude: claudeTuiAdapter,
  codex: codexTuiAdapter,
  pi: piTuiAdapter,
};

async function checkHookFlags(lab: Lab, cli: AgentCli, adapter: TuiAdapter): Promise<ProbeOutcome> {
  const { args } = adapter.prepareLaunch({ args: [], hookCommand: ["true"], dir: lab.cwd });
  const flags = new Set(args.flatMap((word) => /^--?[a-z][a-z-]*/.exec(word) ?? []));
  const help = new Set((await lab.runCommandOrThrow([cli, "--help"])).split(/[^\w-]+/));
  const missing = [...flags].filter((flag) => !help.has(flag));
  if (missing.length === 0)
    return { verdict: "PASS", detail: `has the flags that carry hooks: ${[...flags].join(" ")}` };
  return { verdict: "WARN", detail: `lacks ${missing.join(" ")}, which terminal sessions need; update ${cli}` };
}

/** A CLI that cannot start is only a WARN here: gitmoot works without it, and tier R reports the FAIL. */
export function createCliProbes(cli: AgentCli): Probe[] {
  const createProbe = (name: string, check: (lab: Lab) => Promise<ProbeOutcome>): Probe => ({
    name,
    tier: "0",
    runtime: cli,
    run: (context) =>
      runInLab(context, { path: listHostPathDirectories() }, async (lab) => {
        await lab.useGateway();
        return check(lab).catch((error) => ({ verdict: "WARN", detail: describeError(error) }));
      }),
  });
  const adapter = HOOK_ADAPTERS[cli];
  return [
    createProbe("version", async (lab) => ({
      verdict: "PASS",
      detail: collapseWhitespace(await lab.runCommandOrThrow([cli, "--version"])),
    })),
    ...(adapter ? [createProbe("hooks", (lab) => checkHookFlags(lab, cli, adapter))] : []),
  ];
}

export function evaluateRoute(
  { name, origin, problems }: ProviderRoute,
  allowedRoutes: readonly RouteName[],
): ProbeOutcome {
  const detail = [origin ? `${name} at ${origin}` : name, ...problems].join("; ");
  const isMismatch = allowedRoutes.length > 0 && !allowedRoutes.includes(name as RouteName);
  if (isMismatch)
    return { verdict: "FAIL", detail: `--route asks for ${allowedRoutes.join(" or ")}, but it is ${detail}` };
  return { verdict: problems.length > 0 ? "WARN" : allowedRoutes.length > 0 ? "PASS" : "INFO", detail };
}
