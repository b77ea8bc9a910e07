import { join } from "node:path";
import { stringify } from "yaml";
import { createTestLab, type Lab } from "../support/lab.ts";

/** Creates a lab whose `cwd` is an unregistered git repository with one commit and no remote. */
export async function createRepoLab(options?: Parameters<typeof createTestLab>[0]) {
  const lab = await createTestLab(options);
  lab.writeFile("work/app/README.md", "# app\n");
  lab.cwd = lab.resolvePath("work/app");
  await lab.runGit("init", "--quiet", "--initial-branch=main");
  await commitAll(lab, "Start");
  return lab;
}

export async function commitAll(lab: Lab, message: string) {
  await lab.runGit("add", "--all");
  await lab.runGit("commit", "--quiet", "-m", message);
}

/** Writes `definition` to the gitmoot home, and returns the file's path. */
export function writeDefinition(lab: Lab, name: string, definition: object | string) {
  const text = typeof definition === "string" ? definition : stringify(definition);
  return lab.writeFile(join(lab.home.dir, "workflows", `${name}.yaml`), text);
}

/** Runs `gitmoot run --json`, and returns its output with the steps indexed by id, even on a nonzero exit code. */
export async function runWorkflow(lab: Lab, ...args: string[]) {
  const { code, stdout, stderr } = await lab.tryGitmoot("run", ...args, "--json");
  if (!stdout) throw new Error(stderr);
  return { code, stderr, ...indexSteps(JSON.parse(stdout)) };
}

function indexSteps(view) {
  const states = Object.fromEntries(view.steps.map(({ id, state }) => [id, state]));
  return { ...view, states, step: Object.fromEntries(view.steps.map((step) => [step.id, step])) };
}

export const showRun = async (lab: Lab, id: string) => indexSteps(await lab.runGitmootJson("workflow", "show", id));

export const waitForRunEnd = (lab: Lab, id: string) =>
  lab.waitUntil(`the end of ${id}`, async () => {
    const view = await showRun(lab, id);
    return view.state !== "running" && view;
  });
