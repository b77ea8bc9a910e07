import { join } from "node:path";
import { findExecutable, spawnDetached } from "../platform/exec.ts";
import { writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";

function findBrowserLauncher(): string | undefined {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  if (BROWSER) return findExecutable(BROWSER);
  if (process.platform === "darwin") return findExecutable("open");
  return DISPLAY || WAYLAND_DISPLAY ? findExecutable("xdg-open") : undefined;
}

/**
 * Opens the secret `link` in the user's browser. Returns false if there is no browser. Other users can read a
 * process's arguments, so the browser receives the path of a private file that redirects to `link`.
 */
export function openInBrowser(home: Home, link: string): boolean {
  const program = findBrowserLauncher();
  if (!program) return false;
  const file = join(ensureStateDirectory(home, "run"), "dashboard.html");
  const target = link.replaceAll("&", "&amp;");
  writeAtomically(file, `<!doctype html><title>gitmoot</title><meta http-equiv="refresh" content="0;url=${target}">\n`);
  spawnDetached([program, file], { cwd: home.dir, env: process.env });
  return true;
}
