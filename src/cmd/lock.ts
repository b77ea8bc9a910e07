import { notifyDaemon } from "../app/daemon-client.ts";
import { listLockEvents, listLocks } from "../app/views/tasks.ts";
import type { BranchLock } from "../db/schema/tasks.ts";
import { openStore } from "../db/store.ts";
import { getBranchLock, releaseBranchLock } from "../features/tasks/work/branch-locks.ts";
import { formatDuration, formatIsoTime } from "../platform/duration.ts";
import { createUsageError } from "../platform/errors.ts";
import { resolveRepoName } from "../repos/registry.ts";
import { defineCommand, defineCommandGroup, jsonFlag } from "./define.ts";
import { repoFilterFlag } from "./flags.ts";
import { printFields, printJson, printLines, printTable } from "./output.ts";

const lockKeyArgs = {
  repo: { type: "positional", description: "The repo, as owner/repo" },
  branch: { type: "positional", description: "The locked branch" },
} as const;

function serializeLock({ repo, branch, owner, taskId, since }: BranchLock): Record<string, string | null> {
  return { repo, branch, owner, task: taskId, acquired_at: formatIsoTime(since) };
}

const listLocksCommand = defineCommand({
  description: "List branch locks",
  examples: ["gitmoot lock list", "gitmoot lock list --repo acme/app --json"],
  args: { repo: repoFilterFlag, json: jsonFlag },
  run(args, home) {
    const store = openStore(home);
    const locks = listLocks(store, args.repo && resolveRepoName(store, args.repo));
    if (args.json) return printJson(locks.map(serializeLock));
    printTable(
      locks,
      [
        { header: "REPO", getCell: ({ repo }) => repo },
        { header: "BRANCH", getCell: ({ branch }) => branch },
        { header: "OWNER", getCell: ({ owner }) => owner },
        { header: "AGE", getCell: ({ since }) => `${formatDuration(Math.max(1000, Date.now() - since))} old` },
      ],
      "No locks.",
    );
  },
});

const showLockCommand = defineCommand({
  description: "Show a branch's lock and its history",
  examples: ["gitmoot lock show acme/app gitmoot/adhoc-3f9a1c07"],
  args: { ...lockKeyArgs, json: jsonFlag },
  run(args, home) {
    const store = openStore(home);
    const lock = getBranchLock(store, { repo: resolveRepoName(store, args.repo), branch: args.branch });
    const events = listLockEvents(store, lock).map(({ kind, owner, message, at }) => ({
      kind,
      owner,
      message,
      time: formatIsoTime(at),
    }));
    if (args.json) return printJson({ ...serializeLock(lock), events });
    printFields(serializeLock(lock));
    printLines("events:", ...events.map(({ kind, owner, message }) => [kind, owner, message].join("\t")));
  },
});

const releaseLockCommand = defineCommand({
  description: "Free a branch for another agent",
  examples: [
    "gitmoot lock release acme/app gitmoot/adhoc-3f9a1c07 --owner builder",
    "gitmoot lock release acme/app fix-login --force",
  ],
  args: {
    ...lockKeyArgs,
    owner: { type: "string", valueHint: "agent", description: "The agent that you expect to hold it" },
    force: { type: "boolean", description: "Release it whoever holds it" },
    json: jsonFlag,
  },
  async run({ repo, branch, owner, force, json }, home) {
    if (!owner && !force) throw createUsageError("the lock's owner is not specified", "pass --owner AGENT, or --force");
    const ctx = (await import("../app/context.ts")).openContext(home);
    const lock = releaseBranchLock(ctx, { repo: resolveRepoName(ctx, repo), branch }, force ? undefined : owner);
    await notifyDaemon(home);
    if (json) printJson(serializeLock(lock));
    else printLines(`released lock ${lock.repo} ${lock.branch} (${lock.owner})`);
  },
});

export default defineCommandGroup("Which agent owns which branch", {
  list: listLocksCommand,
  show: showLockCommand,
  release: releaseLockCommand,
});
