// The steps of publishing can be interrupted and repeated, and the remote decides whether one has happened.
import { expect, test } from "bun:test";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { findHostProgram } from "../../src/lab/environment.ts";
import { createRepoLab, runWorkflow, writeDefinition } from "../workflows/support.ts";
import { createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "./support.ts";

const writeReceiveHook = ({ lab, repo }, script) =>
  lab.writeFile(join(repo.bare.dir, "hooks/pre-receive"), `#!/bin/sh\n${script}\n`);
const readFeatureLines = ({ repo }) =>
  repo.bare.readFile(repo.getPull(1).getHeadSha(), "feature.txt").trim().split("\n");

/** Puts a script before git on the lab's PATH. `$GIT` in `script` is the real git. */
function wrapGit(lab, script) {
  const path = lab.resolvePath("bin/git");
  rmSync(path);
  lab.writeFile(path, `#!/bin/sh\nGIT=${findHostProgram("git")}\n${script}\nexec $GIT "$@"\n`);
}

test("after a restart during a slow first push, the old push has ended before the new one starts", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  const latch = await lab.createLatch();
  writeReceiveHook(fixture, latch.wait);
  await lab.startDaemon();
  await fixture.runImplement("--background");
  await lab.waitUntil("the first push", latch.countArrivals);
  await lab.runGitmoot("daemon", "restart");
  await lab.waitUntil("the second push", () => latch.countArrivals() === 2);
  expect(latch.countWaiters()).toBe(1);
  latch.open();
  await fixture.waitForTaskState("pr_open");
  expect(readFeatureLines(fixture)).toHaveLength(1);
});

test("a push that git reports as refused has succeeded if the remote has its commit", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  const refusal = `echo ' ! [remote rejected] (reference already exists)' | tee ${lab.resolvePath("refusal")} >&2`;
  wrapGit(lab, `case " $* " in *" push "*) $GIT "$@"; ${refusal}; exit 1;; esac`);
  expect(await fixture.runImplement()).toMatchObject({ code: 0, task_state: "pr_open", pull_request: 1 });
  expect(lab.readFile("refusal")).toContain("rejected");
});

test("task retry opens the PR of a commit that reached the remote after its push had failed", async () => {
  await using fixture = await createTaskFixture();
  const { lab } = fixture;
  const hookPath = writeReceiveHook(fixture, "exit 1");
  const { code, task, branch } = await fixture.runImplement();
  expect(code).toBe(1);
  rmSync(hookPath);
  await lab.runGit(
    "-C",
    (await fixture.getLatestTask()).worktree_path,
    "push",
    "-q",
    "origin",
    `HEAD:refs/heads/${branch}`,
  );
  await lab.runGitmoot("task", "retry", task);
  expect(readFeatureLines(fixture)).toHaveLength(1);
});

test("a PR that GitHub refuses as a duplicate is the task's PR", async () => {
  await using fixture = await createTaskFixture();
  const fault = fixture.lab.github.injectFault({ match: /POST .*pulls$/, status: 422, afterWrite: true });
  expect(await fixture.runImplement()).toMatchObject({ code: 0, task_state: "pr_open", pull_request: 1 });
  expect(fault.hitCount).toBe(1);
});

/**
 * Once the agent has finished, kills the daemon at the first run of each distinct git command. The file `timings` says
 * for each kill whether git has not started, has finished, or goes on running as an orphan.
 */
const buildKillScript = (lab) => `LAB=${lab.dir}
if [ -e $LAB/finished ] && [ "$PPID" = "$(cat $LAB/daemon.pid)" ]; then
  step=$(echo "$*" | sed 's/[0-9a-f]\\{40\\}//g' | cksum | tr -d ' ')
  if mkdir $LAB/steps/$step 2>/dev/null; then
    echo "$*" >>$LAB/killed.log
    case $(sed -n "$(wc -l <$LAB/killed.log)p" $LAB/timings) in
      before) kill -9 $PPID; exit 1;;
      after) $GIT "$@"; kill -9 $PPID; exit 1;;
      *) kill -9 $PPID;;
    esac
  fi
fi`;

async function checkPublicationSurvivesKills({ hasPull, timings }) {
  await using fixture = await createTaskFixture(
    (lab) => `echo a >a; git add a; git commit -qm "Add a"; echo run >>${lab.resolvePath("finished")}; ${EDIT_SCRIPT}`,
  );
  const { lab, repo } = fixture;
  const startSha = hasPull ? repo.openPull().getHeadSha() : repo.bare.resolve("main");
  lab.writeFile(join(repo.checkout, ".git/hooks/commit-msg"), `#!/bin/sh\nprintf '\\nChecked: yes\\n' >>"$1"\n`);
  lab.writeFile("timings", `${timings.join("\n")}\n`);
  lab.writeFile("steps/.keep", "");
  await fixture.runImplement("--background", ...(hasPull ? ["--pr", "1"] : []));
  wrapGit(lab, buildKillScript(lab));
  const killDaemon = () => process.kill(Number(lab.readFile("daemon.pid")), "SIGKILL");
  const requests = hasPull ? [] : [/GET .*pulls(\?.*head=|$)/, /POST .*pulls$/];
  const faults = requests.map((match) => lab.github.injectFault({ match, before: killDaemon }));

  let isFinished = false;
  const daemonScript = `echo $$ >${lab.resolvePath("daemon.pid")}; exec gitmoot daemon run`;
  const restartLoop = (async () => {
    while (!isFinished) await lab.runCommand(["sh", "-c", daemonScript], { timeoutMs: 300_000 });
  })().catch(() => {});
  const isSettled = async () => ["pr_open", "blocked"].includes((await fixture.getLatestTask()).state);
  const countKills = () => readdirSync(lab.resolvePath("steps")).length;
  // Each kill is progress, so the lab's timeout applies to one step.
  for (let killCount = 0; !(await isSettled()); killCount = countKills())
    await lab.waitUntil("the next step", async () => countKills() > killCount || (await isSettled()));
  isFinished = true;

  expect(await fixture.getLatestTask()).toMatchObject({ state: "pr_open", pull_request: 1 });
  const log = repo.bare.runGit(
    "log",
    "--format=%s %(trailers:separator=%x20)",
    `${startSha}..${repo.getPull(1).getHeadSha()}`,
  );
  expect(log.trim().split("\n")).toEqual(["Add the feature Checked: yes", "Add a Checked: yes"]);
  expect([repo.listPulls().length, lab.readFile("finished"), readFeatureLines(fixture).length]).toEqual([
    1,
    "run\n",
    1,
  ]);
  for (const command of ["update-index", "commit", "commit-tree", "update-ref", "push", "ls-remote"])
    expect(lab.readFile("killed.log")).toContain(` ${command} `);
  expect(faults.map(({ hitCount }) => hitCount)).toEqual(requests.map(() => 1));
  await lab.stop();
  await restartLoop;
}

test.each([false, true])(
  "publishing pushes the work exactly once when it is killed at every step (existing PR: %p)",
  async (hasPull) => {
    const timings = fc.array(fc.constantFrom("before", "after", "during"), { minLength: 100, maxLength: 100 });
    const property = fc.asyncProperty(
      fc.record({ hasPull: fc.constant(hasPull), timings }),
      checkPublicationSurvivesKills,
    );
    const seed = Number(process.env.SEED ?? 1) + Number(hasPull);
    await fc.assert(property, { seed, numRuns: 1, endOnFailure: true, unbiased: true });
  },
  600_000,
);

test("if the remote has a branch named gitmoot, a task gets a free name before its agent starts", async () => {
  await using fixture = await createTaskFixture(`git branch --show-current >feature.txt; ${IMPLEMENTED_SCRIPT}`);
  const { lab, repo } = fixture;
  repo.commit({ "other.txt": "x" }, { branch: "gitmoot" });
  const { code, task, branch } = await fixture.runImplement();
  expect([code, branch, repo.getPull(1).data.branch]).toEqual([0, `gitmoot-${task}`, `gitmoot-${task}`]);
  expect(readFeatureLines(fixture)).toEqual([branch]);
  expect(await lab.runGitmoot("lock", "list")).toContain(`\t${branch}\t`);
});

test.each([
  ["topic", "topic/a"],
  ["topic/a/b", "topic"],
])("beside the remote's branch %s, --branch %s is refused before the agent starts", async (existing, requested) => {
  await using fixture = await createTaskFixture((lab) => `echo run >${lab.resolvePath("runs")}; ${EDIT_SCRIPT}`);
  fixture.repo.commit({ "other.txt": "x" }, { branch: existing });
  const { code, reason } = await fixture.runImplement("--branch", requested);
  expect([code, fixture.lab.readFile("runs")]).toEqual([1, ""]);
  expect(reason).toContain(`has a branch ${existing}`);
});

test("a run's commits get a free branch name in a checkout that has a branch named gitmoot", async () => {
  await using lab = await createRepoLab();
  await lab.runGit("branch", "gitmoot");
  const user = { run: 'git -C "$GITMOOT_CHECKOUT" commit -q --allow-empty -m mine' };
  writeDefinition(lab, "late", { steps: { a: { run: "echo a >a", commits: true }, user } });
  const { id, state, note } = await runWorkflow(lab, "--def", "late");
  expect([state, note]).toEqual(["completed", expect.stringContaining(`git merge gitmoot-${id}`)]);
  expect(await lab.runGit("show", `gitmoot-${id}:a`)).toBe("a");
});

test("implement exits 1 and keeps the work if its PR is closed while the agent works", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  await lab.subscribeAgent("builder", `${latch.wait}; ${EDIT_SCRIPT}`);
  const pr = repo.openPull();
  const headSha = pr.getHeadSha();
  const running = fixture.runImplement("--pr", "1");
  await lab.waitUntil("the agent", latch.countArrivals);
  pr.close();
  latch.open();
  const { code, stderr, job_id } = await running;
  expect([code, pr.getHeadSha()]).toEqual([1, headSha]);
  for (const text of [stderr, pr.listReplies().join()]) expect(text).toMatch(/is closed, so commit \w+ was not pushed/);
  expect(lab.readFile(join((await fixture.getLatestTask()).worktree_path, "feature.txt"))).toContain(job_id);
});

test("concurrent foreground jobs on one branch each wait for their own push", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const latch = await lab.createLatch();
  writeReceiveHook(fixture, latch.wait);
  const commands = Array.from({ length: 3 }, async () => {
    const result = await fixture.runImplement("--branch", "feature");
    return { ...result, isPushed: repo.listPulls().length > 0 && readFeatureLines(fixture).includes(result.job_id) };
  });
  const countFinishedJobs = async () => (await lab.listJobs()).filter(({ state }) => state === "succeeded").length;
  // The first push lands while the third job is starting or running.
  await lab.waitUntil("two commits and a push", async () => latch.countArrivals() && (await countFinishedJobs()) >= 2);
  latch.open();
  for (const result of await Promise.all(commands))
    expect(result).toMatchObject({ code: 0, stderr: "", pull_request: 1, isPushed: true });
  expect([repo.listPulls().length, (await fixture.getLatestTask()).state]).toEqual([1, "pr_open"]);
});

test("a push that lands after a later job has read the remote is not taken for a force-push", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  const [pushLatch, readLatch] = [await lab.createLatch(), await lab.createLatch()];
  repo.openPull();
  writeReceiveHook(fixture, pushLatch.wait);
  const first = fixture.runImplement("--pr", "1");
  await lab.waitUntil("the first push", pushLatch.countArrivals);
  wrapGit(lab, `case " $* " in *" ls-remote --symref "*) $GIT "$@"; ${readLatch.wait}; exit;; esac`);
  const second = fixture.runImplement("--pr", "1");
  await lab.waitUntil("the second job to read the remote", readLatch.countArrivals);
  pushLatch.open();
  expect(await first).toMatchObject({ code: 0 });
  readLatch.open();
  expect(await second).toMatchObject({ code: 0 });
  expect(readFeatureLines(fixture)).toHaveLength(2);
});
