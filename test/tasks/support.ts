import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildResultScript, createTestLab } from "../support/lab.ts";

export const IMPLEMENTED_SCRIPT = buildResultScript({ decision: "implemented", summary: "Add the feature" });
/** Shell code that makes a different change each time. */
export const EDIT_SCRIPT = `echo "$GITMOOT_JOB_ID" >>feature.txt; ${IMPLEMENTED_SCRIPT}`;
export const REQUEST_CHANGES_SCRIPT = buildResultScript({
  decision: "changes_requested",
  summary: "no",
  findings: ["name it better"],
});

/** Creates a lab with one repo and the implement-only agent `builder`. `script` may be a function of the lab. */
export async function createTaskFixture(script = EDIT_SCRIPT, options = {}) {
  const lab = await createTestLab(options);
  lab.updateConfig({ github: { writes_per_minute: 100_000, writes_per_hour: 1_000_000, polls_per_minute: 100_000 } });
  const repo = await lab.createRepo("acme/app", options);
  await lab.subscribeAgent("builder", typeof script === "function" ? await script(lab) : script, {
    capabilities: ["implement"],
  });
  const listTasks = () => lab.runGitmootJson("task", "list");
  return {
    lab,
    repo,
    listTasks,
    getLatestTask: async () => (await listTasks()).at(-1),
    addReviewer: (name, code) => lab.subscribeAgent(name, code, { capabilities: ["review"] }),
    /** Runs in the foreground unless `flags` has --background. Returns the JSON output, exit code and stderr. */
    async runImplement(...flags) {
      const { code, stdout, stderr } = await lab.tryGitmoot(
        "agent",
        "implement",
        "builder",
        "add it",
        "--json",
        ...flags,
      );
      return { ...JSON.parse(stdout || "{}"), code, stderr };
    },
    waitForTaskState: (state) =>
      lab.waitUntil(`a task to be ${state}`, async () => (await listTasks()).find((task) => task.state === state)),
    waitForReply: (pr, text) =>
      lab.waitUntil(`a reply with "${text}"`, () => pr.listReplies().find((reply) => reply.includes(text))),
    listFiles: (revision) =>
      repo.bare.runGit("ls-tree", "-r", "-z", "--name-only", revision).split("\0").filter(Boolean),
    [Symbol.asyncDispose]: () => lab.destroy(),
  };
}

const FAKE_CREDENTIAL = "the-labs-own-login";

/**
 * `builder` runs in the OS sandbox. PROBE in `script` is the path of a script that tries a forbidden write and
 * read.
 */
export async function createConfinedFixture(script, files = {}) {
  const fixture = await createTaskFixture(IMPLEMENTED_SCRIPT, { files });
  const { lab } = fixture;
  const credentialsPath = lab.writeFile(join(lab.env.HOME, ".git-credentials"), FAKE_CREDENTIAL);
  const markerPath = join(lab.env.HOME, "escaped");
  const probe = lab.writeFile(
    join(lab.env.HOME, "probe"),
    `#!/bin/sh\n(touch ${markerPath}; cat ${credentialsPath} >seen) 2>/dev/null\n`,
  );
  lab.updateConfig({ runtimes: { boxed: { command: ["sh", "-c", script.replaceAll("PROBE", probe)] } } });
  await lab.runGitmoot("agent", "remove", "builder");
  await lab.runGitmoot("agent", "subscribe", "builder", "--runtime", "boxed", "--repo", fixture.repo.name);
  const hasEscapedSandbox = () =>
    existsSync(markerPath) || fixture.repo.bare.runGit("log", "--all", "-p").includes(FAKE_CREDENTIAL);
  return Object.assign(fixture, { hasEscapedSandbox });
}
