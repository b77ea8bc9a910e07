import { sendDaemonRequest } from "../app/daemon-client.ts";
import type { Home } from "../platform/home.ts";
import { isSameName } from "../platform/text.ts";
import { isUnregisteredRepo } from "../platform/vocabulary.ts";
import { printWarning, warnDaemonNotRunning } from "./output.ts";

const CHECK_INTERVAL_MS = 1000;

/**
 * Warns, once for each outage, while this command waits for work that no daemon will do. `findWaitingRepo` returns the
 * work's repo, or undefined if the work needs no daemon now.
 */
export async function monitorDaemon(
  home: Home,
  subject: "job" | "run",
  findWaitingRepo: () => string | undefined,
): Promise<void> {
  let hasWarned = false;
  async function checkDaemon(): Promise<void> {
    const repo = findWaitingRepo();
    const daemon = repo === undefined ? undefined : await sendDaemonRequest(home, { op: "status" });
    const servedRepo = daemon?.flags.repo;
    const isServed = !repo || (daemon && (!servedRepo || isSameName(servedRepo, repo) || isUnregisteredRepo(repo)));
    if (!isServed && !hasWarned) {
      if (daemon) printWarning(`no daemon serves this ${subject}: the running one serves only ${servedRepo}`);
      else warnDaemonNotRunning(subject);
    }
    hasWarned = !isServed;
  }
  await checkDaemon();
  // A daemon that is stopping or busy may not respond, and the next check sees the result.
  setInterval(() => checkDaemon().catch(() => {}), CHECK_INTERVAL_MS).unref();
}
