import { notifyDaemon } from "../app/daemon-client.ts";
import type { Repo } from "../db/schema/agents.ts";
import { openStore, type Store } from "../db/store.ts";
import type { ForgeContext } from "../forge/forge.ts";
import { deriveLocation, ensureLocation, findLocation, formatLocation } from "../forge/locations.ts";
import type { Home } from "../platform/home.ts";
import { registerRepo, resolveRepoArgument } from "../repos/registration.ts";
import { listRepos, removeRepo, setRepoEnabled } from "../repos/registry.ts";
import { type Command, defineCommand, defineCommandGroup, jsonFlag } from "./define.ts";
import { pathFlag } from "./flags.ts";
import { formatTimeAgo, printJson, printLines, printTable } from "./output.ts";

const repoArg = {
  type: "positional",
  required: false,
  description: "owner/repo or host/owner/repo; by default the current directory's origin",
} as const;

async function openRepoContext(home: Home): Promise<ForgeContext> {
  return (await import("../app/forge-context.ts")).openForgeContext(home);
}

/** Returns `host/owner/repo`, or null if the repo is on no forge or its remote cannot be read. */
async function resolveRemoteName(store: Store, name: string): Promise<string | null> {
  const location = findLocation(store, name) ?? (await deriveLocation(store, name));
  return location ? formatLocation(location) : null;
}

async function serializeRepo(store: Store, { name, path, enabled, registeredAt }: Repo): Promise<object> {
  const remote = await resolveRemoteName(store, name);
  return { repo: name, path, enabled, registered_at: new Date(registeredAt).toISOString(), remote };
}

function createRepoUpdateCommand(
  verb: string,
  description: string,
  applyUpdate: (store: Store, name: string) => Repo,
): Command {
  return defineCommand({
    description,
    examples: [`gitmoot repo ${verb} acme/app`],
    args: { repo: repoArg },
    async run(args, home) {
      const ctx = await openRepoContext(home);
      const name = await resolveRepoArgument(ctx, args.repo);
      // The pending writes of a removed repo still need its host.
      await ensureLocation(ctx, name);
      printLines(`${verb}d ${applyUpdate(ctx, name).name}`);
      await notifyDaemon(home);
    },
  });
}

export default defineCommandGroup("The watched repos", {
  list: defineCommand({
    description: "List the repos",
    examples: ["gitmoot repo list"],
    args: { json: jsonFlag },
    async run({ json }, home) {
      const store = openStore(home);
      const repos = listRepos(store);
      if (json) return printJson(await Promise.all(repos.map((repo) => serializeRepo(store, repo))));
      printTable(
        await Promise.all(repos.map(async (repo) => ({ ...repo, remote: await resolveRemoteName(store, repo.name) }))),
        [
          { header: "REPO", getCell: ({ name }) => name },
          { header: "STATE", getCell: ({ enabled }) => (enabled ? "enabled" : "disabled") },
          { header: "CHECKOUT", getCell: ({ path }) => path },
          { header: "REMOTE", getCell: ({ remote }) => remote ?? "none", terminalOnly: true },
          { header: "ADDED", getCell: ({ registeredAt }) => formatTimeAgo(registeredAt), terminalOnly: true },
        ],
        "No repos yet. Run gitmoot setup in a checkout.",
      );
    },
  }),
  add: defineCommand({
    description: "Watch a repo, or point it at another checkout",
    examples: ["gitmoot repo add", "gitmoot repo add acme/app --path ~/src/app"],
    args: { repo: repoArg, path: pathFlag, json: jsonFlag },
    async run(args, home) {
      const ctx = await openRepoContext(home);
      const added = await registerRepo(ctx, args.repo, args.path ?? ".");
      if (args.json) printJson(await serializeRepo(ctx, added));
      else printLines(`registered ${added.name} at ${added.path}`);
      await notifyDaemon(home);
    },
  }),
  enable: createRepoUpdateCommand("enable", "Serve a repo again", (store, name) => setRepoEnabled(store, name, true)),
  disable: createRepoUpdateCommand("disable", "Stop reading a repo's comments and starting its jobs", (store, name) =>
    setRepoEnabled(store, name, false),
  ),
  remove: createRepoUpdateCommand("remove", "Forget a repo; its jobs and the checkout stay", removeRepo),
});
