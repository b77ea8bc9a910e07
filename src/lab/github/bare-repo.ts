import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { GitmootError } from "../../platform/errors.ts";
import type { Env } from "../../platform/exec.ts";
import type { MergeMethod } from "./state.ts";

/** File contents by path; null deletes the file. Content that starts with `#!` is made executable. */
export type Files = Record<string, string | null>;

const IDENTITY = "GitHub <noreply@github.invalid>";

function formatDataCommand(text: string): string {
  return `data ${Buffer.byteLength(text)}\n${text}\n`;
}

function formatFileChange([path, content]: [string, string | null]): string {
  const quoted = `"${path.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  if (content === null) return `D ${quoted}\n`;
  return `M ${content.startsWith("#!") ? 100755 : 100644} inline ${quoted}\n${formatDataCommand(content)}`;
}

/** The bare git repository of a fake repo. Calls are synchronous, so each API request is atomic. */
export class BareRepo {
  constructor(
    readonly dir: string,
    private readonly env: Env,
  ) {}

  private tryGit(cwd: string, args: string[], input?: string): { ok: boolean; text: string } {
    const { status, stdout, stderr, error } = spawnSync("git", args, {
      cwd,
      env: this.env,
      input,
      encoding: "utf8",
      maxBuffer: 1 << 30,
    });
    return status === 0 ? { ok: true, text: stdout.trimEnd() } : { ok: false, text: error?.message ?? stderr.trim() };
  }

  private runGitOrThrow(cwd: string, args: string[], input?: string): string {
    const { ok, text } = this.tryGit(cwd, args, input);
    if (!ok) throw new GitmootError(`git ${args.join(" ")} failed in ${cwd}: ${text}`);
    return text;
  }

  /** Returns stdout without trailing whitespace. Throws on failure. */
  runGit(...args: string[]): string {
    return this.runGitOrThrow(this.dir, args);
  }

  init(branch: string): void {
    mkdirSync(this.dir, { recursive: true });
    this.runGit("init", "--quiet", "--bare", "--template=", `--initial-branch=${branch}`);
  }

  /** Returns the SHA of every ref, keyed by full ref name. */
  listRefs(): Map<string, string> {
    const lines = this.runGit("for-each-ref", "--format=%(refname) %(objectname)").split("\n").filter(Boolean);
    return new Map(lines.map((line) => line.split(" ") as [string, string]));
  }

  resolve(revision: string): string | undefined {
    const { ok, text } = this.tryGit(this.dir, ["rev-parse", "--verify", "--end-of-options", `${revision}^{commit}`]);
    return ok ? text : undefined;
  }

  readFile(revision: string, path: string): string | undefined {
    const { ok, text } = this.tryGit(this.dir, ["cat-file", "blob", `${revision}:${path}`]);
    return ok ? `${text}\n` : undefined;
  }

  isAncestor(ancestor: string, descendant: string): boolean {
    return this.tryGit(this.dir, ["merge-base", "--is-ancestor", ancestor, descendant]).ok;
  }

  /** Points `ref` at a new commit on top of `parent`, and returns its SHA. */
  commit(ref: string, parent: string | undefined, files: Files, message: string): string {
    const stream = [
      `commit ${ref}\nmark :1\ncommitter ${IDENTITY} now\n${formatDataCommand(message)}`,
      parent ? `from ${parent}^0\n` : "",
      ...Object.entries(files).map(formatFileChange),
      "\nget-mark :1\n",
    ];
    return this.runGitOrThrow(this.dir, ["fast-import", "--quiet", "--force", "--date-format=now"], stream.join(""));
  }

  /** Returns the SHA that results from merging `head` into `base`, or undefined on a conflict. Updates no ref. */
  merge(base: string, head: string, method: MergeMethod, message: string): string | undefined {
    if (this.isAncestor(base, head)) {
      if (method === "rebase") return head;
      const parents = method === "merge" ? ["-p", base, "-p", head] : ["-p", base];
      return this.runGitOrThrow(this.dir, ["commit-tree", `${head}^{tree}`, ...parents], message);
    }
    // Uses a worktree, because `merge-tree --write-tree` needs git 2.38 and cannot rebase.
    const worktreeDir = mkdtempSync(`${this.dir}-merge-`);
    try {
      this.runGit("worktree", "add", "--quiet", "--detach", worktreeDir, method === "rebase" ? head : base);
      const commands = {
        merge: [["merge", "--no-ff", "-m", message, head]],
        squash: [
          ["merge", "--squash", head],
          ["commit", "--allow-empty", "-m", message],
        ],
        rebase: [["rebase", base]],
      }[method];
      return commands.every((args) => this.tryGit(worktreeDir, args).ok)
        ? this.runGitOrThrow(worktreeDir, ["rev-parse", "HEAD"])
        : undefined;
    } finally {
      rmSync(worktreeDir, { recursive: true, force: true });
      this.runGit("worktree", "prune");
    }
  }
}
