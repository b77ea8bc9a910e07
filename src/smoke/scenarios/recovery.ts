import { signalProcess } from "../../lab/processes.ts";
import { buildResultScript } from "../../lab/shell-agent.ts";
import { hasAll, hasInOrder } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "Retry, cancel and their refusals; branch locks; kill -9 of the daemon loses nothing",
  usesAgentCli: false,
  async run({ lab, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [errorText, retryAnswer, adoptedAnswer] = [
      createUniqueValue("fault"),
      createUniqueValue("mended"),
      createUniqueValue("survived"),
    ];
    const repo = await lab.createRepo();
    const pr = repo.openPull();
    const [cancelLatch, restartLatch] = [await lab.createLatch(), await lab.createLatch()];
    await lab.subscribeAgent(
      "flaky",
      `[ -e "$GITMOOT_LAB/mended" ] || { echo ${errorText} >&2; exit 3; }; ${buildResultScript(retryAnswer)}`,
    );
    await lab.subscribeAgent("stuck", cancelLatch.wait);
    await lab.subscribeAgent(
      "steady",
      `echo run >>"$GITMOOT_LAB/runs"; ${restartLatch.wait}; ${buildResultScript(adoptedAnswer)}`,
    );
    const pid = await lab.startDaemon();
    const enqueueAsk = async (agent: string): Promise<string> =>
      (await lab.runGitmootJson<{ job_id: string }>("agent", "ask", agent, "go", "--background")).job_id;

    beginAction("a job's command fails");
    const flaky = await enqueueAsk("flaky");
    assertMatches(
      "the job fails with its stderr",
      await lab.runGitmoot("job", "watch", flaky),
      hasAll("state: failed", errorText),
    );

    beginAction("the fault is mended and the job retried");
    lab.writeFile("mended", "");
    await lab.runGitmoot("job", "retry", flaky);
    assertMatches(
      "it succeeds under the same id",
      await lab.runGitmoot("job", "watch", flaky),
      hasAll("state: succeeded", retryAnswer),
    );
    assertMatches(
      "both attempts are kept",
      await lab.listEventKinds(flaky),
      hasInOrder("failed", "retry_queued", "succeeded"),
    );
    for (const verb of ["retry", "cancel"]) {
      const refusal = { code: 1, stderr: hasAll("succeeded") };
      assertMatches(`${verb} refuses a job that succeeded`, await lab.tryGitmoot("job", verb, flaky), refusal);
    }

    beginAction("a running job is cancelled");
    const blockedJobId = await enqueueAsk("stuck");
    await waitUntil("its agent has started", cancelLatch.countArrivals, 1);
    assertMatches("retry refuses it while it runs", await lab.tryGitmoot("job", "retry", blockedJobId), { code: 1 });
    await lab.runGitmoot("job", "cancel", blockedJobId);
    assertMatches("it is cancelled", await lab.waitForJob(blockedJobId), "cancelled");
    await waitUntil("its agent is ended", cancelLatch.countWaiters, 0);

    beginAction("an implement job is cancelled, and its agent still owns the branch");
    const branch = createUniqueValue("branch");
    const implement = ["implement", "stuck", "go", "--branch", branch, "--background"];
    await lab.runGitmoot("job", "cancel", (await lab.runGitmootJson<{ job_id: string }>("agent", ...implement)).job_id);
    assertMatches(
      "the lock is listed",
      await lab.runGitmoot("lock", "list"),
      hasAll(`${repo.name}\t${branch}\tstuck\t`, " old"),
    );
    assertMatches(
      "show names its owner",
      await lab.runGitmoot("lock", "show", repo.name, branch),
      hasAll("owner: stuck", "acquired"),
    );
    const locked = { code: 1, stderr: hasAll("stuck") };
    assertMatches(
      "another agent is refused",
      await lab.tryGitmoot("agent", "implement", "flaky", "go", "--branch", branch),
      locked,
    );
    assertMatches(
      "so is a wrong owner's release",
      await lab.tryGitmoot("lock", "release", repo.name, branch, "--owner", "flaky"),
      locked,
    );
    await lab.runGitmoot("lock", "release", repo.name, branch, "--owner", "stuck");
    assertMatches("its owner's release frees it", await lab.runGitmoot("lock", "list"), "");
    assertMatches(
      "and is recorded",
      await lab.runGitmoot("events", "--repo", repo.name),
      hasAll(`lock\t${branch}\tstuck\treleased`),
    );

    beginAction("the daemon is killed with -9 while a PR's job runs, and a comment arrives while it is down");
    pr.addComment("/gitmoot steady ask carry on");
    await waitUntil("the agent has started", restartLatch.countArrivals, 1);
    const running = (await lab.listJobs()).find(({ agent }) => agent === "steady")?.id ?? "";
    await waitUntil("the job is acknowledged", () => pr.listReplies(), [hasAll(running)]);
    signalProcess(pid, "SIGKILL");
    await waitUntil("the daemon is gone", () => lab.tryGitmoot("daemon", "status"), { stdout: "daemon stopped\n" });
    pr.addComment("/gitmoot flaky ask are you there?");

    beginAction("a new daemon starts");
    await lab.startDaemon();
    await waitUntil("the comment that waited is answered", () => pr.listReplies(), hasAll(hasAll(retryAnswer)));
    assertMatches("the running job is adopted", await lab.listJobs(), hasAll({ id: running, state: "running" }));

    beginAction("the agent finishes");
    restartLatch.open();
    assertMatches("the job succeeds", await lab.waitForJob(running), "succeeded");
    const replies = await waitUntil("its result is posted", () => pr.listReplies(), hasAll(hasAll(adoptedAnswer)));
    assertMatches("each comment has one acknowledgement and one result", replies, { length: 4 });
    assertMatches("the agent ran only once", lab.readFile("runs"), "run\n");
  },
});
