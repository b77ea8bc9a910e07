import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { GitmootError, getErrorCode } from "./errors.ts";
import {
  buildDetachedCommand,
  buildTaggedCommand,
  generateTreeTag,
  ProcessTree,
  recordProcessTree,
} from "./process-tree.ts";

export type Env = Record<string, string | undefined>;

export interface ExecOptions {
  cwd?: string;
  /** The complete environment. Defaults to `process.env`. */
  env?: Env;
  input?: string;
  /** The process and its descendants are terminated after this time. */
  timeoutMs?: number;
  /** Aborting it terminates the process and its descendants, and makes the call throw its reason. */
  signal?: AbortSignal | undefined;
  /** For a user's command, such as a hook: its descendants, even orphaned ones, are also terminated when it exits. */
  ownsDescendants?: boolean | undefined;
  /** With `ownsDescendants`, the file to which the process tree is appended, for `terminateRecordedTrees`. */
  recordPath?: string | undefined;
}

export interface ExecResult {
  /** The exit code, or -1 after a timeout or if a signal terminated the process. */
  code: number;
  stdout: string;
  stderr: string;
}

/** The time that a program has after SIGTERM. Git needs it to remove its lock files. */
const TERMINATION_GRACE_MS = 1000;
/** The maximum wait for the end of the output of a terminated program, whose pipes an orphan may keep open. */
const OUTPUT_TIMEOUT_MS = 1000;

interface ChildProcess {
  pid: number;
  /** Resolves to the exit code, or to -1 after a signal. */
  exited: Promise<number>;
  /** Resolves to stdout and stderr once both are closed. */
  output: Promise<string[]>;
}

// node:child_process loads the whole stream library, which costs Bun a third of a command's start-up.
function spawnWithBun(argv: readonly string[], { cwd, env, input }: ExecOptions): ChildProcess {
  const stdin = input ? Buffer.from(input) : "ignore";
  const child = Bun.spawn([...argv], { cwd, env: env ?? process.env, stdin, stderr: "pipe" });
  return {
    pid: child.pid,
    exited: child.exited.then(() => child.exitCode ?? -1),
    output: Promise.all([new Response(child.stdout).text(), new Response(child.stderr).text()]),
  };
}

async function spawnWithNode([file = "", ...args]: readonly string[], options: ExecOptions): Promise<ChildProcess> {
  const { text: readStream } = process.getBuiltinModule("node:stream/consumers");
  const child = process
    .getBuiltinModule("node:child_process")
    .spawn(file, args, { cwd: options.cwd, env: options.env });
  const { pid } = child;
  if (pid === undefined) throw await new Promise((resolveError) => child.on("error", resolveError));
  // A program may exit without reading its input.
  child.stdin.on("error", () => {}).end(options.input);
  return {
    pid,
    exited: new Promise((resolveCode) => child.on("exit", (code) => resolveCode(code ?? -1))),
    output: Promise.all([readStream(child.stdout), readStream(child.stderr)]),
  };
}

async function spawnChild(argv: readonly string[], options: ExecOptions): Promise<ChildProcess> {
  try {
    return await (typeof Bun === "undefined" ? spawnWithNode(argv, options) : spawnWithBun(argv, options));
  } catch (error) {
    if (getErrorCode(error) !== "ENOENT") throw error;
    if (options.cwd && !statSync(options.cwd, { throwIfNoEntry: false })) {
      throw new GitmootError(`working directory ${options.cwd} does not exist`);
    }
    throw new GitmootError(`${argv[0]} was not found`, "install it, or add its directory to PATH");
  }
}

/** Resolves to the value of `promise`, or to undefined once `timeoutMs` has passed or `signal` has aborted. */
function waitUnlessInterrupted<T>(promise: Promise<T>, { timeoutMs, signal }: ExecOptions): Promise<T | undefined> {
  const { promise: interrupted, resolve: resolveInterrupted } = Promise.withResolvers<undefined>();
  const interruptWait = (): void => resolveInterrupted(undefined);
  const timer = timeoutMs ? setTimeout(interruptWait, timeoutMs) : undefined;
  if (signal?.aborted) interruptWait();
  signal?.addEventListener("abort", interruptWait);
  return Promise.race([promise, interrupted]).finally(() => {
    clearTimeout(timer);
    signal?.removeEventListener("abort", interruptWait);
  });
}

/** Runs a program until it exits, and collects its output. Throws only if it cannot be spawned or is aborted. */
export async function execProcess(argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
  const { signal, recordPath } = options;
  signal?.throwIfAborted();
  const tag = options.ownsDescendants ? generateTreeTag() : undefined;
  const child = await spawnChild(tag ? buildTaggedCommand(tag, argv) : argv, options);
  const tree = tag ? ProcessTree.fromChild(child.pid, tag) : undefined;
  let hasExited = false;
  const completion = child.exited.then(async (code) => {
    hasExited = true;
    await tree?.terminate(TERMINATION_GRACE_MS);
    if (code !== -1) await child.output;
    return code;
  });
  if (tree && recordPath) recordProcessTree(recordPath, tree);
  const code = await waitUnlessInterrupted(completion, options);
  if (code === undefined) {
    // The pid of a child is not reused before its exit is reported.
    const remainingTree = tree ?? (hasExited ? undefined : ProcessTree.fromChild(child.pid));
    await remainingTree?.terminate(TERMINATION_GRACE_MS);
    signal?.throwIfAborted();
  }
  const [stdout = "", stderr = ""] =
    (await waitUnlessInterrupted(child.output, { timeoutMs: OUTPUT_TIMEOUT_MS })) ?? [];
  return { code: code ?? -1, stdout, stderr };
}

export interface DetachedProcess {
  pid: number;
  /** Awaiting this does not keep the event loop alive. */
  exited: Promise<void>;
}

/** Starts a program in its own session, so that it outlives this process and any job to which this process belongs. */
export function spawnDetached(
  command: readonly string[],
  options: { cwd: string; env: Env; output?: number },
): DetachedProcess {
  const argv = buildDetachedCommand(command);
  const { cwd, env, output = "ignore" } = options;
  if (typeof Bun !== "undefined") {
    const child = Bun.spawn([...argv], { cwd, env, detached: true, stdio: ["ignore", output, output] });
    child.unref();
    return { pid: child.pid, exited: child.exited.then(() => {}) };
  }
  const [file = "", ...args] = argv;
  const { spawn } = process.getBuiltinModule("node:child_process");
  const child = spawn(file, args, { cwd, env, detached: true, stdio: ["ignore", output, output] });
  const exited = new Promise<void>((resolveExited) =>
    child.on("exit", () => resolveExited()).on("error", () => resolveExited()),
  );
  if (child.pid === undefined) throw new GitmootError(`cannot start ${file} in ${cwd}`);
  child.unref();
  return { pid: child.pid, exited };
}

/** Returns the absolute path of the executable `name`, searching `env.PATH` as a shell does. */
export function findExecutable(name: string, env: Env = process.env): string | undefined {
  const directories = name.includes("/") ? ["."] : (env.PATH ?? "").split(delimiter).filter(Boolean);
  return directories
    .map((directory) => resolve(directory, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

/** Quotes `text` as a single literal shell word. */
export function quoteShellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
