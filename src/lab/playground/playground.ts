// A named, persistent lab in `<home>/.gitmoot/labs/NAME`.
import { existsSync, lstatSync, readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { createUsageError, GitmootError } from "../../platform/errors.ts";
import { withFileLock } from "../../platform/file-lock.ts";
import { readText, writeAtomically } from "../../platform/files.ts";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";
import { NAME_HINT, NAME_PATTERN } from "../../platform/vocabulary.ts";
import type { AgentCli } from "../../runtimes/registry.ts";
import { listHostPathDirectories } from "../environment.ts";
import type { GitHubState } from "../github/state.ts";
import { Lab } from "../lab.ts";

export const LAB_TYPES = ["shell", "claude-code", "codex", "kimi", "pi", "opencode"] as const;
export type LabType = (typeof LAB_TYPES)[number];

/** The content of `lab.json`, which marks the directory as a lab and survives `down` and `reset`. */
export interface PlaygroundSettings {
  type: LabType;
  /** The value of `--repo`; if absent, the lab uses the sample project. */
  source?: string;
  model?: string;
  /** Reused on the next start, if they are free. */
  ports?: { github: number; gateway: number };
  /** The variables that point gitmoot, gh and the agent CLIs at the fakes. */
  env?: Record<string, string>;
}

const SETTINGS_FILE = "lab.json";

function readJson<T>(path: string, nextCommand: string): T | undefined {
  const text = readText(path);
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    throw new GitmootError(`${path} is not valid JSON`, nextCommand);
  }
}

export class Playground {
  readonly dir: string;

  constructor(
    readonly home: Home,
    readonly name: string,
  ) {
    if (!NAME_PATTERN.test(name)) throw createUsageError(`"${name}" is not a name for a lab`, `use ${NAME_HINT}`);
    // Symlinks are resolved, because the lab's processes are identified by this path.
    this.dir = join(existsSync(home.dir) ? realpathSync(home.dir) : home.dir, "labs", name);
  }

  static listAll(home: Home): Playground[] {
    const dir = join(home.dir, "labs");
    const names = existsSync(dir) ? readdirSync(dir).filter((name) => NAME_PATTERN.test(name)) : [];
    return names.sort().flatMap((name) => [new Playground(home, name)].filter((lab) => lab.exists()));
  }

  static getExisting(home: Home, name: string): Playground {
    const playground = new Playground(home, name);
    if (!playground.exists()) throw new GitmootError(`there is no lab ${name}`, `gitmoot lab up ${name}`);
    return playground;
  }

  exists(): boolean {
    return (
      Boolean(lstatSync(this.dir, { throwIfNoEntry: false })?.isDirectory()) &&
      existsSync(join(this.dir, SETTINGS_FILE))
    );
  }

  /** Runs `callback` under the lock that serializes changes to the labs of `home`. */
  withLock<T>(callback: () => Promise<T>): Promise<T> {
    return withFileLock(join(ensureStateDirectory(this.home, "run"), "labs.lock"), callback);
  }

  readSettings(): PlaygroundSettings {
    return readJson(join(this.dir, SETTINGS_FILE), `gitmoot lab rm ${this.name}`) ?? { type: "shell" };
  }

  saveSettings(changes: Partial<PlaygroundSettings>): void {
    writeAtomically(
      join(this.dir, SETTINGS_FILE),
      `${JSON.stringify({ ...this.readSettings(), ...changes }, null, 2)}\n`,
    );
  }

  getCli(): AgentCli | undefined {
    const { type } = this.readSettings();
    return type === "shell" ? undefined : type === "claude-code" ? "claude" : type;
  }

  saveGitHub(state: GitHubState): void {
    writeAtomically(join(this.dir, "github/state.json"), JSON.stringify(state));
  }

  /** Loads the lab from disk. Its `github` is a snapshot: the live state is in the `lab serve` process. */
  openLab(): Lab {
    const github = readJson<GitHubState>(join(this.dir, "github/state.json"), `gitmoot lab reset ${this.name}`);
    const repo = github?.repos[0]?.name;
    const env = { ...this.readSettings().env, ...(repo && { GH_REPO: repo }) };
    const lab = new Lab(this.dir, { path: listHostPathDirectories(), env, github, timeoutMs: 600_000 });
    if (repo && existsSync(lab.resolvePath("work", repo))) lab.cwd = lab.resolvePath("work", repo);
    return lab;
  }
}
