// A playground's initial content: a repo, an open PR and two agents.
import { rmSync } from "node:fs";
import { basename } from "node:path";
import { GitmootError } from "../../platform/errors.ts";
import { execProcess } from "../../platform/exec.ts";
import { getModelFlag } from "../clis.ts";
import type { Files } from "../github/bare-repo.ts";
import type { Lab } from "../lab.ts";
import { HELPER_SCRIPT, LEAD_SCRIPT } from "./agents.ts";
import type { Playground } from "./playground.ts";

const SAMPLE_FILES: Files = {
  "README.md": "# greeter\n\nA tiny project to try gitmoot on. Test it with `sh test.sh`.\n",
  "greet.sh": '#!/bin/sh\necho "Hello, world"\n',
  "test.sh": '#!/bin/sh\n[ "$(sh greet.sh)" = "Hello, world" ] && echo ok\n',
};
// biome-ignore lint/suspicious/noTemplateCurlyInString: it is shell code
const SAMPLE_CHANGE: Files = { "greet.sh": '#!/bin/sh\necho "Hello, ${1:-world}"\n' };

/** Clones `source` with the user's git config, which a private URL needs, and removes the clone's remote. */
async function copySourceRepo(lab: Lab, source: string): Promise<void> {
  const name = `lab/${basename(source.replace(/(\/?\.git)?\/*$/, "")).replace(/[^\w-]/g, "-") || "project"}`;
  const dir = lab.resolvePath("github", `${name}.git`);
  const argv = ["git", "clone", "--quiet", "--bare", "--no-hardlinks", "--template=", "--", source, dir];
  const { code, stderr } = await execProcess(argv);
  if (code !== 0) throw new GitmootError(`cannot clone --repo: ${stderr.trim()}`, "check the path or URL");
  await lab.runGit("-C", dir, "config", "--remove-section", `remote.${await lab.runGit("-C", dir, "remote")}`);
  const head = await lab.runCommand(["git", "-C", dir, "rev-parse", "--abbrev-ref", "HEAD"]);
  if (head.code !== 0 || head.stdout === "HEAD\n") {
    throw new GitmootError("the --repo has no commit on a current branch", "commit or check out a branch there");
  }
  const repo = lab.github.createRepo(name, head.stdout.trim());
  await lab.runGit("clone", "--quiet", "--template=", repo.url, lab.resolvePath("work", name));
  repo.openPull({ title: "A change to try gitmoot on", branch: "lab-change" });
}

async function seedRepo(playground: Playground): Promise<void> {
  const lab = playground.openLab();
  const { source } = playground.readSettings();
  // Removes the leftovers of an interrupted run.
  for (const directory of ["github/lab", "work/lab"])
    rmSync(lab.resolvePath(directory), { recursive: true, force: true });
  if (source) await copySourceRepo(lab, source);
  else {
    const repo = await lab.createRepo("lab/greeter", { files: SAMPLE_FILES });
    repo.openPull({ title: "Greet people by name", branch: "greet-by-name", files: SAMPLE_CHANGE });
  }
  // Adds a successful check for the merge gate to evaluate.
  lab.github.repos[0]?.getPull(1).setCheck("test", "success");
  playground.saveGitHub(lab.github.state);
}

/** Idempotent: an existing workspace is kept, with any changes in it. */
export async function createWorkspace(playground: Playground): Promise<void> {
  if (playground.openLab().github.repos.length === 0) await seedRepo(playground);
  const lab = playground.openLab();
  const cli = playground.getCli();
  const { model } = playground.readSettings();
  const subscribeAgent = (name: string, ...flags: string[]): Promise<string> =>
    lab.runGitmoot("agent", "subscribe", name, "--repo", lab.env.GH_REPO ?? "", ...flags);
  if (cli) await subscribeAgent("helper", "--runtime", cli, ...(model ? ["--model", getModelFlag(cli, model)] : []));
  else await subscribeAgent("helper", "--runtime", "shell", "--session", HELPER_SCRIPT);
  await subscribeAgent("lead", "--runtime", "shell", "--session", LEAD_SCRIPT, "--capability", "ask");
}
