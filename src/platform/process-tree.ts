// Finds and terminates all descendants of a process, including those that left its group or session and were orphaned.
//
// Descendants inherit a random tag. On Linux it is the soft value of RLIMIT_LOCKS, which the kernel does not enforce.
// Unlike the environment, a limit survives `env -i` and a server that overwrites its process title, and it is readable
// for a process such as ssh-agent that disables tracing. A subreaper would cost one more process for each job, and a
// cgroup needs privileges. The tag is also an environment variable, for systems that do not report the limit.
import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import {
  formatProcessId,
  getPid,
  isFromThisBoot,
  isProcessAlive,
  type ProcessId,
  readProcessStatus,
  signalGroup,
  signalPid,
} from "./identity.ts";
import { estimateForkCount, listProcessesSince, type ProcessEntry, readProcFile } from "./process-table.ts";
import { pollUntil } from "./wait.ts";

const TAG_VARIABLE = "GITMOOT_PROCESS_TREE";
/** The tag of a service, such as the daemon, that is independent of the tree in which it was started. */
const DETACHED_TAG = String(10 ** 15);
const TERMINATION_GRACE_MS = 5000;

/** Returns a random tag of 16 digits. */
export function generateTreeTag(): string {
  return String(10 ** 15 + 1 + Math.floor(Math.random() * 7 * 10 ** 15));
}

/** Returns shell code that tags the shell, and so every process that it starts. */
export function buildTagScript(tag: string): string {
  // The option for RLIMIT_LOCKS is -w in dash and -x in bash.
  const setLimit = process.platform === "linux" ? `{ ulimit -S -w ${tag} || ulimit -S -x ${tag}; } 2>/dev/null; ` : "";
  return `${setLimit}export ${TAG_VARIABLE}=${tag}`;
}

/** Returns the argv that executes `argv` with `tag`. */
export function buildTaggedCommand(tag: string, argv: readonly string[]): string[] {
  return ["/bin/sh", "-c", `${buildTagScript(tag)}; exec "$@"`, "gitmoot", ...argv];
}

function readLimitTag(pid: number): string | undefined {
  return /^Max file locks +(\d{16}) /m.exec(readProcFile(`${pid}/limits`))?.[1];
}

function readTag({ pid, readEnvironment }: ProcessEntry): string | undefined {
  const prefix = `${TAG_VARIABLE}=`;
  return (
    readLimitTag(pid) ??
    readEnvironment()
      .findLast((entry) => entry.startsWith(prefix))
      ?.slice(prefix.length)
  );
}

let cachedOwnTag: string | undefined;

/** Returns the argv that executes `argv` outside the tree to which this process belongs, if there is one. */
export function buildDetachedCommand(argv: readonly string[]): readonly string[] {
  cachedOwnTag ??= readLimitTag(process.pid) ?? process.env[TAG_VARIABLE] ?? DETACHED_TAG;
  return cachedOwnTag === DETACHED_TAG ? argv : buildTaggedCommand(DETACHED_TAG, argv);
}

export interface ProcessTreeId {
  root: ProcessId;
  /** Without a tag, an orphan is found only while it stays in the session of `root`. */
  tag?: string | undefined;
}

/**
 * A process and its descendants.
 *
 * @example
 * const tag = generateTreeTag();
 * const { pid } = spawnDetached(buildTaggedCommand(tag, argv), options);
 * await ProcessTree.fromChild(pid, tag)?.terminate();
 */
export class ProcessTree {
  readonly id: ProcessTreeId;
  /** Only known if this process started `root`. */
  private readonly forkCountAtStart: number | undefined;
  /** False if `root` exited at an unknown time: its pid may since have become the id of an unrelated session. */
  private readonly ownsSession: boolean;
  /** Every member seen so far. One that was found through its parent stays a member after that parent exits. */
  private readonly knownMembers: Set<ProcessId>;

  constructor(id: ProcessTreeId, forkCountAtStart?: number) {
    this.id = id;
    this.forkCountAtStart = forkCountAtStart;
    this.ownsSession = forkCountAtStart !== undefined || id.tag === undefined || isProcessAlive(id.root);
    this.knownMembers = new Set([id.root]);
  }

  /** Call it before the exit of the child `pid` is reported, and for a child with a `tag`, directly after its spawn. */
  static fromChild(pid: number, tag?: string): ProcessTree | undefined {
    const status = readProcessStatus(pid);
    return (
      status && new ProcessTree({ root: formatProcessId(pid, status), tag }, tag ? estimateForkCount() : undefined)
    );
  }

  /** Sends SIGTERM to every member, and SIGKILL after `graceMs`. Resolves when all have exited. */
  async terminate(graceMs = TERMINATION_GRACE_MS): Promise<void> {
    if (!isFromThisBoot(this.id.root)) return;
    const killAtMs = performance.now() + graceMs;
    const signalledIds = new Set<ProcessId>();
    await pollUntil(async () => {
      const members = await this.listMembers();
      const isGraceOver = performance.now() >= killAtMs;
      // A child that a member starts after SIGTERM is part of its cleanup, so it is left to run while its parent lives.
      const isCleanup = ({ parentPid }: ProcessEntry): boolean =>
        members.some(({ id, pid }) => pid === parentPid && signalledIds.has(id));
      const targets = members.filter((member) => isGraceOver || !(signalledIds.has(member.id) || isCleanup(member)));
      this.signalMembers(targets, isGraceOver ? "SIGKILL" : "SIGTERM", isGraceOver || signalledIds.size === 0);
      for (const { id } of targets) signalledIds.add(id);
      return members.length === 0;
    });
  }

  /** With `includesGroup`, the root's process group gets one signal, which also reaches a child forked after the scan. */
  private signalMembers(members: ProcessEntry[], signal: NodeJS.Signals, includesGroup: boolean): void {
    const rootPid = getPid(this.id.root);
    const isInRootGroup = ({ groupId }: ProcessEntry): boolean =>
      includesGroup && this.ownsSession && groupId === rootPid;
    if (members.some(isInRootGroup)) signalGroup(rootPid, signal);
    for (const member of members)
      if (!isInRootGroup(member) && isProcessAlive(member.id)) signalPid(member.pid, signal);
  }

  /** Omits this process, and those that it may not signal, such as a command under sudo. */
  private async listMembers(): Promise<ProcessEntry[]> {
    const { root, tag } = this.id;
    const rootPid = getPid(root);
    const entries = await listProcessesSince(root, this.forkCountAtStart);
    // A pid is not reused while a session has it as its id, so another process with it means that the session is gone.
    const hasSession = this.ownsSession && !entries.some(({ id, pid }) => pid === rootPid && id !== root);
    const childrenByPid = Map.groupBy(entries, ({ parentPid }) => parentPid);
    // Skips the reads for other jobs' processes. An init process, however, also adopts this tree's orphans.
    const siblings = new Set(process.pid === 1 ? [] : childrenByPid.get(process.pid));
    for (const { pid } of siblings) for (const child of childrenByPid.get(pid) ?? []) siblings.add(child);
    const members = new Set(
      entries.filter(
        (entry) =>
          this.knownMembers.has(entry.id) ||
          (hasSession && entry.sessionId === rootPid) ||
          (tag !== undefined && !siblings.has(entry) && readTag(entry) === tag),
      ),
    );
    // The loop also visits the members that it adds.
    for (const { id, pid } of members) {
      this.knownMembers.add(id);
      for (const child of childrenByPid.get(pid) ?? [])
        if (child.sessionId !== child.pid || readTag(child) !== DETACHED_TAG) members.add(child);
    }
    return [...members].filter(({ pid }) => pid !== process.pid && signalPid(pid, 0));
  }
}

/** Appends the id of `tree` to the file `path`. */
export function recordProcessTree(path: string, { id }: ProcessTree): void {
  appendFileSync(path, `${id.root} ${id.tag}\n`);
}

/** Terminates the trees that `recordProcessTree` has appended to `path`, and removes that file. */
export async function terminateRecordedTrees(path: string): Promise<void> {
  if (!existsSync(path)) return;
  const records = [...readFileSync(path, "utf8").matchAll(/^(\S+) (\d+)\n/gm)];
  await Promise.all(records.map(([, root = "", tag]) => new ProcessTree({ root, tag }).terminate()));
  rmSync(path, { force: true });
}
