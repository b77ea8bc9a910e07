// Git commands outlive a gitmoot process that exits or is killed. They must not race the process that takes over.
import { getOwnProcessId, isFromThisBoot, type ProcessId, readProcessStatus } from "../platform/identity.ts";

/** Set for every git command, and inherited by its transport helpers and hooks. */
export const GIT_OWNER_VARIABLE = "GITMOOT_GIT_OWNER";

/** The time that git has after SIGTERM to remove its lock files. */
const TERMINATION_GRACE_MS = 2000;

let cachedOwnerTag: string | undefined;

/** Returns `PROCESS_ID,GROUP_ID` for this process. */
export function getGitOwnerTag(): string {
  cachedOwnerTag ??= `${getOwnProcessId()},${readProcessStatus(process.pid)?.groupId}`;
  return cachedOwnerTag;
}

/** Terminates the git commands that the dead process `owner` started. Resolves when all have exited. */
export async function terminateOrphanedGit(owner: ProcessId): Promise<void> {
  if (!isFromThisBoot(owner)) return;
  const [{ listProcessesSince }, { ProcessTree }] = await Promise.all([
    import("../platform/process-table.ts"),
    import("../platform/process-tree.ts"),
  ]);
  // A service that git started, such as gpg-agent or an SSH control master, has left the process group and is spared.
  const orphans = (await listProcessesSince(owner)).filter(({ groupId, readEnvironment }) =>
    readEnvironment().includes(`${GIT_OWNER_VARIABLE}=${owner},${groupId}`),
  );
  const orphanPids = new Set(orphans.map(({ pid }) => pid));
  const roots = orphans.filter(({ parentPid }) => !orphanPids.has(parentPid));
  await Promise.all(roots.map(({ id }) => new ProcessTree({ root: id }).terminate(TERMINATION_GRACE_MS)));
}
