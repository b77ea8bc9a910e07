// A playground's lifecycle, as an ordered list of phases.
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { sendDaemonRequest } from "../../app/daemon-client.ts";
import { GitmootError } from "../../platform/errors.ts";
import { findExecutable, quoteShellWord } from "../../platform/exec.ts";
import { readText } from "../../platform/files.ts";
import { buildSelfCommand } from "../../platform/self.ts";
import { findHostProgram, initLabDirectory, writeFile } from "../environment.ts";
import { TEAMMATE } from "../github/state.ts";
import { killLabProcesses } from "../processes.ts";
import { configureFakeClients, getFakesProcess, startFakes } from "./fakes.ts";
import type { Playground, PlaygroundSettings } from "./playground.ts";
import { createWorkspace } from "./workspace.ts";

export const PREPARE_PHASES = ["create", "install", "verify"] as const;
export const RUN_PHASES = ["gateway", "workspace", "start"] as const;
export const PHASE_NAMES = [...PREPARE_PHASES, ...RUN_PHASES] as const;
export type PhaseName = (typeof PHASE_NAMES)[number];

interface Phase {
  description: string;
  run(playground: Playground): unknown;
  /** Whether the phase's effect persists. Its marker file survives a reboot, a moved gitmoot or a removed CLI. */
  isStillValid(playground: Playground): boolean | Promise<boolean>;
}

export const PHASES: Record<PhaseName, Phase> = {
  create: {
    description: "Make the lab's directories and environment",
    run(playground) {
      initLabDirectory(playground.dir, buildSelfCommand());
      const lab = playground.openLab();
      // In an empty HOME, zsh opens its set-up wizard.
      appendFileSync(join(lab.userHome, ".zshrc"), "");
      if (!existsSync(lab.home.config)) lab.updateConfig({ daemon: { port: 0, poll: "500ms" } });
      if (Object.keys(lab.github.state.tokens).length > 0) return;
      lab.github.getToken();
      lab.github.getToken(TEAMMATE);
      playground.saveGitHub(lab.github.state);
    },
    isStillValid: ({ dir }) =>
      ["sh", "git"].every((name) => existsSync(join(dir, "bin", name))) &&
      Boolean(readText(join(dir, "bin/gitmoot"))?.includes(quoteShellWord(buildSelfCommand()[0]))),
  },
  install: {
    description: "Link the host's agent CLI into the lab",
    run(playground) {
      const cli = playground.getCli();
      if (cli) playground.openLab().installProgram(cli, findHostProgram(cli));
    },
    isStillValid: (playground) => Boolean(findExecutable(join(playground.dir, "bin", playground.getCli() ?? "sh"))),
  },
  verify: {
    description: "Check that its programs start",
    async run(playground) {
      const lab = playground.openLab();
      await Promise.all(
        ["gitmoot", "git", playground.getCli()].map((name) => name && lab.runCommandOrThrow([name, "--version"])),
      );
    },
    isStillValid: () => true,
  },
  gateway: {
    description: "Start the fakes for GitHub and the model",
    async run(playground) {
      await startFakes(playground);
      configureFakeClients(playground);
    },
    isStillValid: (playground) => Boolean(getFakesProcess(playground.openLab())),
  },
  workspace: {
    description: "Make the repo, its open PR and the agents",
    async run(playground) {
      await createWorkspace(playground);
      configureFakeClients(playground);
    },
    isStillValid: (playground) => playground.openLab().github.repos.length > 0,
  },
  start: {
    description: "Start the lab's daemon",
    run: (playground) => playground.openLab().runGitmoot("daemon", "restart"),
    isStillValid: async (playground) => Boolean(await sendDaemonRequest(playground.openLab().home, { op: "status" })),
  },
};

function getMarkerPath({ dir }: Playground, phase: PhaseName): string {
  return join(dir, "phases", phase);
}

function removeMarkers(playground: Playground, phases: readonly PhaseName[]): void {
  for (const phase of phases) rmSync(getMarkerPath(playground, phase), { force: true });
}

async function isDone(playground: Playground, phase: PhaseName): Promise<boolean> {
  return existsSync(getMarkerPath(playground, phase)) && PHASES[phase].isStillValid(playground);
}

export async function listUnfinishedPhases(playground: Playground): Promise<PhaseName[]> {
  const done = await Promise.all(PHASE_NAMES.map((phase) => isDone(playground, phase)));
  return PHASE_NAMES.filter((_, index) => !done[index]);
}

export interface PhaseRequest {
  phases: readonly PhaseName[];
  /** The settings passed as flags. */
  changes: Partial<PlaygroundSettings>;
  /** This phase and the later ones run again. */
  from: PhaseName | undefined;
  dryRun: boolean;
}

export type PhaseResult = { phase: PhaseName; status: "done" | "skipped" | "would run" };

/** Returns the phases that `changes` invalidates. */
function listStalePhases(playground: Playground, changes: Partial<PlaygroundSettings>): readonly PhaseName[] {
  const before = playground.readSettings();
  const hasChanged = (key: "type" | "source" | "model"): boolean => key in changes && changes[key] !== before[key];
  if (hasChanged("source") && playground.openLab().github.repos.length > 0) {
    throw new GitmootError(
      `lab ${playground.name} already has a repo from a different --repo`,
      `gitmoot lab reset ${playground.name}`,
    );
  }
  return hasChanged("type") ? PHASE_NAMES.slice(1) : hasChanged("model") ? RUN_PHASES : [];
}

export async function runPhases(
  playground: Playground,
  request: PhaseRequest,
  report: (result: PhaseResult) => void,
): Promise<void> {
  const { phases, changes, from, dryRun } = request;
  const { dir, name } = playground;
  if (!playground.exists() && existsSync(dir) && readdirSync(dir).length > 0) {
    throw new GitmootError(`${dir} exists and is not a lab`, "choose another name");
  }
  const stale = [
    ...listStalePhases(playground, changes),
    ...(from ? PHASE_NAMES.slice(PHASE_NAMES.indexOf(from)) : []),
  ];
  const pending = new Set([...(await listUnfinishedPhases(playground)), ...stale]);
  // The daemon's environment has the ports of the fakes, which may change.
  if (pending.has("gateway")) pending.add("start");
  const missingPhase = PHASE_NAMES.slice(0, PHASE_NAMES.indexOf(phases[0] ?? "create")).find((phase) =>
    pending.has(phase),
  );
  if (missingPhase) {
    throw new GitmootError(`lab ${name} needs its ${missingPhase} phase first`, `gitmoot lab ${missingPhase} ${name}`);
  }
  if (!dryRun) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    playground.saveSettings(changes);
    removeMarkers(playground, [...pending]);
  }
  for (const phase of phases) {
    if (pending.has(phase) && !dryRun) {
      await PHASES[phase].run(playground);
      writeFile(getMarkerPath(playground, phase), "");
    }
    report({ phase, status: !pending.has(phase) ? "skipped" : dryRun ? "would run" : "done" });
  }
}

/** Kills the lab's processes. Cancels its jobs first, so that the next daemon does not treat them as crashed. */
export async function stopPlayground(playground: Playground): Promise<void> {
  try {
    await playground.openLab().runCommand(["gitmoot", "daemon", "stop", "--cancel-jobs"], { timeoutMs: 30_000 });
  } catch {
    // A corrupt lab must still be removable.
  }
  await killLabProcesses(playground.dir);
  removeMarkers(playground, ["gateway", "start"]);
}

/** Stops the lab and deletes its state, except its settings and HOME. */
export async function resetPlayground(playground: Playground): Promise<void> {
  await stopPlayground(playground);
  for (const directory of ["phases", "work", "github", "state", "tmp"]) {
    rmSync(join(playground.dir, directory), { recursive: true, force: true });
  }
}

/** Stops the lab and deletes its directory. Symlinks are removed, never followed. */
export async function removePlayground(playground: Playground): Promise<void> {
  await stopPlayground(playground);
  rmSync(playground.dir, { recursive: true, force: true });
}
