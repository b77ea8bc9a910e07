import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { parse, stringify } from "smol-toml";
import { GitmootError } from "../platform/errors.ts";
import { type Env, type ExecOptions, type ExecResult, execProcess, quoteShellWord } from "../platform/exec.ts";
import { readTail, readText, writeAtomically } from "../platform/files.ts";
import type { Home } from "../platform/home.ts";
import { buildSelfCommand } from "../platform/self.ts";
import type { Action } from "../platform/vocabulary.ts";
import { pollUntil } from "../platform/wait.ts";
import { type CliOptions, configureClis } from "./clis.ts";
import { buildLabEnv, bypassProxy, initLabDirectory, installProgram, writeFile } from "./environment.ts";
import { type Gateway, startGateway } from "./gateway/server.ts";
import type { Files } from "./github/bare-repo.ts";
import { FakeGitHub } from "./github/github.ts";
import type { HostedRepo } from "./github/repo.ts";
import { createGitHubApp } from "./github/server.ts";
import type { GitHubState } from "./github/state.ts";
import { createLatch, type Latch } from "./latch.ts";
import { getLabHome, killLabProcesses } from "./processes.ts";
import { serveApp } from "./serve.ts";

export interface LabOptions {
  /** The argv that runs gitmoot; this same executable by default. */
  command?: readonly string[];
  /** The parent of the lab's directory; the system's temporary directory by default. */
  parent?: string;
  /** Directories for PATH, after the lab's own `bin`, which contains only sh, git and gitmoot. */
  path?: readonly string[];
  /** Overrides variables of the lab's environment. */
  env?: Env;
  /** The timeout of each command or wait; 60,000 by default. */
  timeoutMs?: number;
  /** The saved state of the fake GitHub. */
  github?: GitHubState;
}

export interface CommandRecord {
  command: string;
  output: string;
}

/** A repo on the fake GitHub, plus the path of the user's clone. */
export type LabRepo = HostedRepo & { checkout: string };

/** A row of `job list --json`. */
export interface ListedJob {
  id: string;
  state: string;
  type: string;
  agent: string;
  repo: string;
  pull_request: number;
  [field: string]: unknown;
}

/** An isolated environment with its own HOME, gitmoot home and fake GitHub. Start one with `Lab.create`. */
export class Lab {
  /** The complete environment of the lab's processes. Callers may mutate it. */
  readonly env: Env;
  /** `$HOME` */
  readonly userHome: string;
  /** gitmoot's home, which `$GITMOOT_HOME` selects. It is not under `$HOME`. */
  readonly home: Home;
  readonly command: readonly string[];
  readonly github: FakeGitHub;
  /** Every command that was run, with its output. */
  readonly commandLog: CommandRecord[] = [];
  /** The default working directory of commands: the first repo's checkout once there is one. */
  cwd: string;
  private readonly timeoutMs: number;
  private readonly stopCallbacks: (() => unknown)[] = [];
  private stopped = false;
  private modelGateway: Gateway | undefined;

  constructor(
    readonly dir: string,
    options: LabOptions = {},
  ) {
    bypassProxy();
    this.env = { ...buildLabEnv(dir, options.path), ...options.env };
    this.userHome = join(dir, "home");
    this.home = getLabHome(dir);
    this.command = options.command ?? buildSelfCommand();
    this.timeoutMs = options.timeoutMs ?? 60_000;
    this.cwd = join(dir, "work");
    const identity = { GIT_AUTHOR_NAME: "GitHub", GIT_COMMITTER_NAME: "GitHub", EMAIL: "noreply@github.invalid" };
    this.github = new FakeGitHub(
      join(dir, "github"),
      { ...buildLabEnv(dir), HOME: join(dir, "github"), ...identity },
      options.github,
    );
  }

  /** By default the daemon uses a free port and polls every 100 ms, unthrottled; see `updateConfig`. */
  static async create(options: LabOptions = {}): Promise<Lab> {
    const lab = new Lab(realpathSync(mkdtempSync(join(options.parent ?? tmpdir(), "gm-lab-"))), options);
    try {
      initLabDirectory(lab.dir, lab.command);
      const unthrottled = { polls_per_minute: 100_000, writes_per_minute: 100_000, writes_per_hour: 6_000_000 };
      lab.updateConfig({ daemon: { port: 0, poll: "100ms" }, github: unthrottled });
      const server = await serveApp(createGitHubApp(lab.github));
      lab.onStop(server.close);
      lab.github.url = `http://127.0.0.1:${server.port}`;
      Object.assign(lab.env, { GITHUB_API_URL: lab.github.url, GH_TOKEN: lab.github.getToken(), ...options.env });
      return lab;
    } catch (error) {
      await lab.destroy();
      throw error;
    }
  }

  /** Resolves `parts` against the lab's directory. */
  resolvePath(...parts: string[]): string {
    return resolve(this.dir, ...parts);
  }

  /** Writes a file, creating its directories, and returns its path. `content` starting with `#!` is executable. */
  writeFile(path: string, content: string): string {
    return writeFile(this.resolvePath(path), content);
  }

  /** Returns the text of the file at `path`, or "" if it does not exist. */
  readFile(path: string): string {
    return readText(this.resolvePath(path)) ?? "";
  }

  /** Adds `name` to the lab's PATH: a symlink if `target` is a path, or a wrapper script if it is an argv. */
  installProgram(name: string, target: string | readonly string[]): void {
    installProgram(this.dir, name, target);
  }

  /** Merges keys into the sections of config.toml. */
  updateConfig(sections: Record<string, Record<string, unknown>>): void {
    const config = parse(this.readFile(this.home.config));
    for (const [name, keys] of Object.entries(sections))
      config[name] = Object.assign(config[name] ?? {}, keys) as never;
    writeAtomically(this.home.config, `${stringify(config)}\n`);
  }

  /** Runs `argv`. A non-zero exit code is returned, not thrown. `options.env` overrides the lab's variables. */
  async runCommand(argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    this.assertRunning();
    const env = Object.fromEntries(
      Object.entries({ ...this.env, ...options.env }).filter(([, value]) => value !== undefined),
    );
    const [program = "", ...args] = argv;
    const entry = { command: argv.map(quoteShellWord).join(" "), output: "(still running)" };
    this.commandLog.push(entry);
    const resolvedArgv = [...(program === "gitmoot" ? this.command : [program]), ...args];
    const result = await execProcess(resolvedArgv, { cwd: this.cwd, timeoutMs: this.timeoutMs, ...options, env });
    entry.output = `${result.stdout}${result.stderr}${result.code === 0 ? "" : `[exit ${result.code}]\n`}`;
    return result;
  }

  /** Returns stdout without the last newline. Throws, with the output, unless the program exits 0. */
  async runCommandOrThrow(argv: readonly string[], options?: ExecOptions): Promise<string> {
    const { code, stdout, stderr } = await this.runCommand(argv, options);
    if (code === 0) return stdout.replace(/\n$/, "");
    const failure = code < 0 ? "was killed or timed out" : `exited with ${code}`;
    throw new GitmootError(`\`${argv.map(quoteShellWord).join(" ")}\` ${failure}:\n${stderr}${stdout}`.trim());
  }

  /** Runs gitmoot and returns its stdout. Throws unless it exits 0. */
  runGitmoot(...args: string[]): Promise<string> {
    return this.runCommandOrThrow(["gitmoot", ...args]);
  }

  /** Runs gitmoot. A non-zero exit code is returned, not thrown. */
  tryGitmoot(...args: string[]): Promise<ExecResult> {
    return this.runCommand(["gitmoot", ...args]);
  }

  /** Runs gitmoot with `--json` and parses its stdout. */
  async runGitmootJson<T = Record<string, unknown>>(...args: string[]): Promise<T> {
    return JSON.parse(await this.runGitmoot(...args, "--json"));
  }

  /** Runs git in `cwd`; pass `-C DIR` for another directory. Throws unless it exits 0. */
  runGit(...args: string[]): Promise<string> {
    return this.runCommandOrThrow(["git", ...args]);
  }

  /** Creates a repo with one commit on the fake GitHub, and clones it. Does not register it with gitmoot. */
  async createRepo(name = "acme/app", options: { files?: Files; branch?: string } = {}): Promise<LabRepo> {
    const { files = { "README.md": `# ${basename(name)}\n` }, branch = "main" } = options;
    const repo = this.github.createRepo(name, branch);
    repo.bare.commit(`refs/heads/${branch}`, undefined, files, "Start the project");
    const checkout = this.resolvePath("work", name);
    if (this.github.repos.length === 1) this.cwd = checkout;
    await this.runCommandOrThrow(["git", "clone", "--quiet", "--template=", repo.url, checkout], { cwd: this.dir });
    return Object.assign(repo, { checkout });
  }

  /**
   * Subscribes a shell agent from each repo's checkout, which also registers the repo. Build `script` with the
   * functions in shell-agent.ts. By default the agent has every repo of the lab and every capability.
   */
  async subscribeAgent(
    name: string,
    script: string,
    options: { repos?: LabRepo[]; capabilities?: Action[]; flags?: string[] } = {},
  ): Promise<void> {
    const { repos = this.github.repos as LabRepo[], capabilities = [], flags = [] } = options;
    const argv = ["gitmoot", "agent", "subscribe", name, "--runtime", "shell", "--session", script, ...flags];
    for (const capability of capabilities) argv.push("--capability", capability);
    for (const repo of repos) {
      argv.push("--repo", repo.name);
      await this.runCommandOrThrow(argv, { cwd: repo.checkout });
    }
  }

  /** Starts the daemon, and returns its pid. */
  async startDaemon(...flags: string[]): Promise<number> {
    return Number(/pid (\d+)/.exec(await this.runGitmoot("daemon", "start", ...flags))?.[1]);
  }

  listJobs(): Promise<ListedJob[]> {
    return this.runGitmootJson("job", "list");
  }

  /** Returns the kinds of the events of `job`, oldest first. */
  async listEventKinds(job: string): Promise<string[]> {
    return (await this.runGitmoot("job", "events", job)).split("\n").map((line) => line.split("\t")[0] ?? "");
  }

  /** Waits until `job`, which must exist, has ended, and returns its state. */
  async waitForJob(job: string): Promise<string> {
    return [...(await this.runGitmoot("job", "watch", job)).matchAll(/^state: (\w+)$/gm)].at(-1)?.[1] ?? "";
  }

  /** Starts the model gateway, once, and points every agent CLI at it. Call it again to change their settings. */
  async useGateway(options: Omit<CliOptions, "home" | "gateway"> = {}): Promise<Gateway> {
    if (!this.modelGateway) {
      this.modelGateway = await startGateway();
      this.onStop(this.modelGateway.close);
    }
    Object.assign(this.env, configureClis({ ...options, home: this.userHome, gateway: this.modelGateway.url }));
    return this.modelGateway;
  }

  /** Installs the agent stub as `claude`, before any real one on PATH. */
  useStub(): void {
    this.installProgram("claude", [...this.command, "stub-agent", "--"]);
  }

  /** The scripted model. Smoke starts it for a scenario with `agent: true`; a test calls `useGateway`. */
  get gateway(): Gateway {
    if (!this.modelGateway) throw new GitmootError("this lab has no model gateway", "call useGateway first");
    return this.modelGateway;
  }

  async createLatch(): Promise<Latch> {
    const latch = await createLatch();
    this.onStop(latch.close);
    return latch;
  }

  /** Polls until `probe` returns a truthy value, and returns it. `description` appears in the timeout error. */
  async waitUntil<T>(description: string, probe: () => T | Promise<T>): Promise<NonNullable<T>> {
    const value = await pollUntil(() => this.assertRunning() ?? probe(), { timeoutMs: this.timeoutMs });
    if (value) return value;
    throw new GitmootError(`timed out waiting for ${description}\n${this.readDaemonLog()}`.trim());
  }

  /** Returns the tail of the daemon's log. */
  readDaemonLog(): string {
    return readTail(join(this.home.dir, "logs/daemon.log"), 8000);
  }

  private assertRunning(): undefined {
    if (this.stopped) throw new GitmootError(`lab ${this.dir} has been stopped`);
  }

  onStop(close: () => unknown): void {
    this.stopCallbacks.push(close);
  }

  /** Kills the lab's processes, including detached ones, and closes its servers. Keeps its directory. */
  async stop(): Promise<void> {
    this.stopped = true;
    await killLabProcesses(this.dir);
    await Promise.all(this.stopCallbacks.splice(0).map(async (close) => close()));
  }

  async destroy(): Promise<void> {
    try {
      await this.stop();
    } finally {
      rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }
}
