import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { buildTurnProcess, type TurnRequest } from "../../src/engine/attempt/confinement.ts";
import type { ModelAction } from "../../src/lab/gateway/script.ts";
import { Lab } from "../../src/lab/lab.ts";
import { getProcessId, terminateProcessGroup } from "../../src/platform/identity.ts";
import { generateRandomHex } from "../../src/platform/ids.ts";
import { pollUntil } from "../../src/platform/wait.ts";
import type { Runtime } from "../../src/runtimes/runtime.ts";
import { readFileLines } from "../../src/runtimes/state.ts";
import { binary } from "../support/binary.ts";
import { getCliSearchPath } from "../support/clis.ts";

/** A lab with the real CLIs, and two worktrees of one repo, as jobs get them. */
export async function createRuntimeFixture(path = [getCliSearchPath()]) {
  const lab = await Lab.create({ command: [binary], path, timeoutMs: 90_000 });
  await lab.useGateway({ models: ["other-model"] });
  const files = {
    "README.md": "readme-text\n",
    "AGENTS.md": "repo-instructions\n",
    "CLAUDE.md": "repo-instructions\n",
  };
  const { checkout } = await lab.createRepo("acme/app", { files });
  const [firstWorktree, secondWorktree] = [lab.resolvePath("trees/first one"), lab.resolvePath("trees/second")];
  for (const tree of [firstWorktree, secondWorktree]) await lab.runGit("worktree", "add", "-q", "--detach", tree);
  return { lab, firstWorktree, secondWorktree, gitDir: join(checkout, ".git") };
}

export type RuntimeFixture = Awaited<ReturnType<typeof createRuntimeFixture>>;

/** Starts one turn as the engine does: its own process group, the prompt on stdin, output in files. */
export async function startTurn(
  { lab, firstWorktree, gitDir }: RuntimeFixture,
  runtime: Runtime,
  steps: ModelAction[],
  overrides: Partial<TurnRequest> = {},
) {
  const marker = `turn-${generateRandomHex(8)}`;
  await lab.gateway.addRules({ when: marker, steps });
  const dir = lab.resolvePath("attempts", marker);
  mkdirSync(dir, { recursive: true });
  const prompt = `${overrides.prompt ?? "Do the work."} ${marker}`;
  const turn: TurnRequest = {
    cwd: firstWorktree,
    dir,
    conversation: undefined,
    model: undefined,
    effort: undefined,
    policy: "read-only",
    writable: [],
    hidden: [],
    env: lab.env,
    ...overrides,
    readable: [gitDir, ...(overrides.readable ?? [])],
    prompt,
    promptFile: lab.writeFile(join(dir, "prompt"), prompt),
  };
  const { argv, env } = await buildTurnProcess(runtime, turn);
  const [stdout, stderr] = [join(dir, "stdout"), join(dir, "stderr")];
  const child = Bun.spawn(argv, {
    cwd: turn.cwd,
    env: Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined)),
    stdio: [Bun.file(turn.promptFile), Bun.file(stdout), Bun.file(stderr)],
    detached: true,
  });
  const leader = getProcessId(child.pid);
  const stopTurn = () => leader && terminateProcessGroup(leader);
  const readOutputLines = () => [...readFileLines(stdout), ...readFileLines(stderr)];
  const findFatalFailure = () => readOutputLines().map(runtime.createFailureDetector()).find(Boolean);

  async function finishTurn() {
    await pollUntil(() => child.exitCode !== null || child.signalCode || findFatalFailure());
    await stopTurn();
    const exitCode = await child.exited;
    const report = await runtime.buildReport({
      stdout,
      stderr,
      exitCode,
      dir,
      conversation: turn.conversation,
      env: turn.env,
    });
    const requests = await lab.gateway.listRequests(marker);
    const log = [...readFileLines(stdout)].flatMap((line) => runtime.renderLine?.(line) ?? []).join("\n");
    const results = requests.at(-1)?.toolResults ?? [];
    return { ...report, failure: findFatalFailure() ?? report.failure, prompt, requests, results, log };
  }
  return { marker, stopTurn, finishTurn };
}

export async function runTurn(...args: Parameters<typeof startTurn>) {
  return (await startTurn(...args)).finishTurn();
}
