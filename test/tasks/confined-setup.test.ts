import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildResultScript } from "../support/lab.ts";
import { openRawStore } from "../support/store.ts";
import { runWorkflow, writeDefinition } from "../workflows/support.ts";
import { createConfinedFixture, IMPLEMENTED_SCRIPT } from "./support.ts";

const FILES = { "install.sh": ":\n", ".gitignore": "deps\nseen\n" };
/** Like `npm ci`, runs scripts of the repo and its dependencies. Writes to `deps/where` whether it was confined. */
const SETUP_SCRIPT = `mkdir -p deps; for f in install.sh deps/*.sh; do sh $f; done 2>/dev/null
cp "$GITMOOT_CHECKOUT/README.md" deps/copied
if touch "$HOME/free" 2>/dev/null; then echo unconfined; else echo confined; fi >deps/where`;
const INSTALL_PROBE_SCRIPT = `cat PROBE >install.sh; ${IMPLEMENTED_SCRIPT}`;

/** `askReader` runs a confined, read-only agent, which returns the output of `script`. */
async function createSetupFixture(builder, { script = "cat deps/where", ...settings } = {}) {
  const fixture = await createConfinedFixture(builder, { "README.md": "app\n", ...FILES });
  const { lab, repo } = fixture;
  const answerScript = `printf '{"gitmoot_result":{"decision":"approved","summary":"%s"}}' "$(${script})"`;
  lab.updateConfig({
    runtimes: { reads: { command: ["sh", "-c", answerScript] } },
    repos: { "acme/app": { setup: SETUP_SCRIPT, ...settings } },
  });
  await lab.runGitmoot(
    "agent",
    "subscribe",
    "reader",
    "--runtime",
    "reads",
    "--repo",
    repo.name,
    "--capability",
    "ask",
  );
  const askReader = async (pr) =>
    (await lab.runGitmootJson("agent", "ask", "reader", "look", "--pr", `${pr}`)).result.summary;
  return Object.assign(fixture, { askReader });
}

test("setup is confined on an agent's commit, and unconfined on a person's", async () => {
  await using fixture = await createSetupFixture(INSTALL_PROBE_SCRIPT, {
    script: "cat deps/where deps/copied | xargs",
  });
  const { task } = await fixture.runImplement();
  expect(fixture.lab.readFile(join((await fixture.getLatestTask()).worktree_path, "deps/where"))).toBe("unconfined\n");
  expect(await fixture.askReader(1)).toBe("confined app");
  await fixture.lab.runGitmoot("task", "dismiss", task);
  expect(await fixture.askReader(fixture.repo.openPull().number)).toBe("unconfined app");
  expect(await fixture.askReader(1)).toBe("confined app");
  expect(fixture.hasEscapedSandbox()).toBe(false);
});

test("confine_setup = false lets setup run the agent's code unconfined", async () => {
  await using fixture = await createSetupFixture(INSTALL_PROBE_SCRIPT, { confine_setup: false });
  await fixture.runImplement();
  expect(await fixture.askReader(1)).toBe("unconfined");
  expect(fixture.hasEscapedSandbox()).toBe(true);
});

test("work that was never committed confines the next setup in the task's worktree", async () => {
  await using fixture = await createSetupFixture(`cat PROBE >install.sh; ${buildResultScript("not sure")}`);
  const { task } = await fixture.runImplement();
  fixture.lab.updateConfig({ repos: { "acme/app": { setup: `${SETUP_SCRIPT}\n:` } } });
  await fixture.runImplement("--task", task);
  expect(fixture.lab.readFile(join((await fixture.getLatestTask()).worktree_path, "deps/where"))).toBe("confined\n");
  expect(fixture.hasEscapedSandbox()).toBe(false);
});

test("ignored files that an agent left in the pool are removed before an unconfined setup", async () => {
  await using fixture = await createSetupFixture(`cat PROBE >deps/planted.sh; ${buildResultScript("done")}`);
  await fixture.lab.runGitmoot("agent", "subscribe", "builder", "--policy", "workspace-write");
  await fixture.lab.runGitmoot("agent", "ask", "builder", "go", "--pr", `${fixture.repo.openPull().number}`);
  expect(await fixture.askReader(fixture.repo.openPull().number)).toBe("unconfined");
  expect(fixture.hasEscapedSandbox()).toBe(false);
});

test("a confined setup that fails is reported to the agent, which still runs", async () => {
  const script = "grep -o 'failed: exit status 3: no such package'";
  await using fixture = await createSetupFixture(
    `echo 'echo no such package >&2; exit 3' >install.sh; ${IMPLEMENTED_SCRIPT}`,
    {
      script,
      setup: "sh install.sh",
    },
  );
  await fixture.runImplement();
  expect(await fixture.askReader(1)).toBe("failed: exit status 3: no such package");
  const ask = (await fixture.lab.listJobs()).find(({ type }) => type === "ask");
  expect(await fixture.lab.listEventKinds(ask.id)).toContain("setup_failed");
});

test("in a run, only the steps that need an agent's commit get a confined setup", async () => {
  await using fixture = await createSetupFixture(INSTALL_PROBE_SCRIPT);
  const look = { agent: "reader", prompt: "look" };
  const write = { agent: "builder", prompt: "write", commits: true };
  writeDefinition(fixture.lab, "flow", { steps: { write, after: { ...look, needs: ["write"] }, beside: look } });
  const { step: stepResults } = await runWorkflow(fixture.lab, "flow");
  expect([stepResults.after.summary, stepResults.beside.summary]).toEqual(["confined", "unconfined"]);
  expect(fixture.hasEscapedSandbox()).toBe(false);
});

test("a confined setup that hangs leaves the agent half of the job timeout", async () => {
  await using fixture = await createSetupFixture(`echo 'sleep 600' >install.sh; ${IMPLEMENTED_SCRIPT}`, {
    script: "grep -o 'timed out after 6s'",
  });
  await fixture.runImplement();
  fixture.lab.updateConfig({ daemon: { job_timeout_default: "12s" } });
  expect(await fixture.askReader(1)).toBe("timed out after 6s");
});

test("cancelling a job in its confined setup records no failure of the setup", async () => {
  await using fixture = await createSetupFixture(
    `echo 'touch deps/started; sleep 600' >install.sh; ${IMPLEMENTED_SCRIPT}`,
  );
  const { task } = await fixture.runImplement();
  await fixture.lab.startDaemon();
  const { job_id: id } = await fixture.runImplement("--task", task, "--background");
  const started = join((await fixture.getLatestTask()).worktree_path, "deps/started");
  await fixture.lab.waitUntil("the setup", () => existsSync(started));
  await fixture.lab.runGitmoot("job", "cancel", id);
  await fixture.lab.waitUntil("the attempt to end", () => {
    using db = openRawStore(fixture.lab);
    return !db.prepare("select 1 from attempts where owner is not null").get();
  });
  expect(await fixture.lab.listEventKinds(id)).not.toContain("setup_failed");
});

test.each(["--base", "--branch"])(
  "a task that builds on an agent's commits with %s gets a confined setup",
  async (flag) => {
    await using fixture = await createSetupFixture(`date +%N >>log; ${INSTALL_PROBE_SCRIPT}`);
    await fixture.runImplement();
    const { id, branch } = await fixture.getLatestTask();
    if (flag === "--branch") await fixture.lab.runGitmoot("task", "dismiss", id);
    const { task } = await fixture.runImplement(flag, branch);
    const { worktree_path } = (await fixture.listTasks()).find((candidate) => candidate.id === task);
    expect([task === id, fixture.lab.readFile(join(worktree_path, "deps/where"))]).toEqual([false, "confined\n"]);
    expect(fixture.hasEscapedSandbox()).toBe(false);
  },
);

test("an agent's commit in the checkout confines a run's setup until the default branch has it", async () => {
  await using fixture = await createSetupFixture(`echo true >install.sh; ${IMPLEMENTED_SCRIPT}`);
  const { lab } = fixture;
  await fixture.runImplement();
  await lab.runGit("fetch", "-q");
  await lab.runGit("merge", "-q", `origin/${(await fixture.getLatestTask()).branch}`);
  writeDefinition(lab, "flow", { steps: { look: { agent: "reader", prompt: "look" } } });
  expect((await runWorkflow(lab, "flow")).step.look.summary).toBe("confined");
  await lab.runGit("commit", "-q", "--allow-empty", "-m", "More");
  await lab.runGit("push", "-q");
  expect((await runWorkflow(lab, "flow")).step.look.summary).toBe("unconfined");
});

test("files that setup changes are not saved as the agent's changes", async () => {
  await using fixture = await createSetupFixture(IMPLEMENTED_SCRIPT, {
    setup: "echo hunter2 | tee .env >README.md",
    script: "cat .env",
  });
  expect(await fixture.askReader(fixture.repo.openPull().number)).toBe("hunter2");
  expect(await fixture.lab.listEventKinds((await fixture.lab.listJobs())[0].id)).not.toContain("changes_saved");
});
