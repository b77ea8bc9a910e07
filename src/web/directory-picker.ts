// Path completion and the native directory chooser, for selecting a local repository in the dashboard.
import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { execProcess, findExecutable } from "../platform/exec.ts";
import { expandHome, getUserHome } from "../platform/user-home.ts";

const MAX_MATCHES = 50;
const DIALOG_TITLE = "Open a git repository";

/** Expands `~` in `input`. Rejects a relative path, because the user does not know the daemon's working directory. */
export function resolveAbsolutePath(input: string): string {
  const path = expandHome(existsSync(input) ? input : input.trim(), process.env);
  if (isAbsolute(path)) return path;
  throw new GitmootError(`"${input}" is not a git repository's full path`, "start the path with / or ~/");
}

export interface DirectoryMatch {
  path: string;
  /** Whether `path` is the root of a git checkout. */
  git: boolean;
}

/** Returns up to `MAX_MATCHES` directories that complete the partial path `input`. */
export async function completePath(input: string): Promise<DirectoryMatch[]> {
  const path = expandHome(/^~?$/.test(input.trim()) ? "~/" : input.trimStart(), process.env);
  const basenameIndex = path.lastIndexOf("/") + 1;
  const [parent, prefix] = [path.slice(0, basenameIndex), path.slice(basenameIndex).toLowerCase()];
  const entries = isAbsolute(parent) ? await readdir(parent, { withFileTypes: true }).catch(() => []) : [];
  const candidates = entries
    .filter((entry) => entry.isDirectory() || entry.isSymbolicLink())
    .filter(({ name }) => name.toLowerCase().startsWith(prefix) && (prefix !== "" || !name.startsWith(".")))
    .map(({ name }) => join(parent, name));
  const matches: DirectoryMatch[] = [];
  for (const directory of candidates.sort()) {
    if (!(await stat(directory).catch(() => undefined))?.isDirectory()) continue;
    if (matches.push({ path: directory, git: existsSync(join(directory, ".git")) }) === MAX_MATCHES) break;
  }
  return matches;
}

/** Returns the argv that opens the native directory chooser, or undefined if there is no display or no chooser. */
export function findChooserCommand(): string[] | undefined {
  if (process.platform === "darwin") {
    const script = `POSIX path of (choose folder with prompt "${DIALOG_TITLE}")`;
    return process.env.SSH_CONNECTION ? undefined : ["osascript", "-e", "activate", "-e", script];
  }
  if (!process.env.DISPLAY && !process.env.WAYLAND_DISPLAY) return undefined;
  const choosers = [
    ["zenity", "--file-selection", "--directory", `--title=${DIALOG_TITLE}`],
    ["kdialog", "--getexistingdirectory", getUserHome(), "--title", DIALOG_TITLE],
  ];
  return choosers.find(([program = ""]) => findExecutable(program));
}

let pendingDialog: Promise<string | null> | undefined;

/** Resolves to the selected path, or null if the user closed the dialog. Concurrent calls share one dialog. */
export function chooseDirectory(): Promise<string | null> {
  const argv = findChooserCommand();
  if (!argv) throw new GitmootError("the daemon has no display for a directory chooser", "type the path instead");
  pendingDialog ??= execProcess(argv, { timeoutMs: 10 * 60_000 })
    .then(({ code, stdout }) => (code === 0 && stdout.replace(/\n$/, "")) || null)
    .finally(() => {
      pendingDialog = undefined;
    });
  return pendingDialog;
}
