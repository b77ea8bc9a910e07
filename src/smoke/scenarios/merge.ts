import { buildResultScript } from "../../lab/shell-agent.ts";
import { hasAll, hasInOrder } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "Implement, a PR, requested changes, a fix, approval, checks and a squash merge",
  usesAgentCli: false,
  async run({ lab, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [first, fixed, finding] = [
      createUniqueValue("first"),
      createUniqueValue("fixed"),
      createUniqueValue("finding"),
    ];
    const repo = await lab.createRepo();
    const write = `case "$1" in *${finding}*) echo ${fixed};; *) echo ${first};; esac >feature.txt`;
    await lab.subscribeAgent(
      "builder",
      `${write}; ${buildResultScript({ decision: "implemented", summary: "Add the feature" })}`,
    );
    const requestChanges = buildResultScript({
      decision: "changes_requested",
      summary: "not yet",
      findings: [finding],
    });
    const review = `read -r line <feature.txt; if [ "$line" = ${fixed} ]; then ${buildResultScript("good")}; else ${requestChanges}; fi`;
    await lab.subscribeAgent("critic", review, { capabilities: ["review"] });
    // The check of this scenario starts before the draft is marked ready, and so would not end this wait.
    lab.updateConfig({ merge_gate: { min_ci_wait: "0s" } });
    await lab.startDaemon();
    const snapshotCheckout = async (): Promise<string> =>
      (await lab.runGit("for-each-ref")) + (await lab.runGit("status", "--porcelain"));
    const [before, start] = [await snapshotCheckout(), repo.bare.resolve("main")];

    beginAction("an agent is asked to implement a change");
    const { task, branch } = await lab.runGitmootJson<{ task: string; branch: string }>(
      "agent",
      "implement",
      "builder",
      "add it",
      "--background",
    );
    const listTasks = (): Promise<unknown> => lab.runGitmootJson("task", "list");
    await waitUntil("a draft PR opens from the task's branch", () => repo.listPulls().map(({ data }) => data), [
      { branch, draft: true },
    ]);
    const pr = repo.getPull(1);

    beginAction("the reviewer requests changes, and then approves the fix");
    await waitUntil("the task is ready to merge", listTasks, [{ id: task, state: "ready_to_merge" }]);
    assertMatches("the fix answers the finding", repo.bare.readFile(pr.getHeadSha(), "feature.txt"), hasAll(fixed));
    const states = (await lab.runGitmootJson<{ to_state: string }[]>("task", "events", task)).map(
      (event) => event.to_state,
    );
    const expected = "planned implementing pr_open reviewing changes_requested implementing reviewing ready_to_merge";
    assertMatches("every step is recorded", states, hasInOrder(...expected.split(" ")));

    beginAction("a teammate asks for the merge while a check is failing");
    const check = createUniqueValue("check");
    pr.setCheck(check, "failure");
    pr.addComment("/gitmoot merge");
    await waitUntil("the gate decides", () => "merged" in pr.data || pr.listReplies().join().includes("holding"), true);
    assertMatches("nothing is merged", repo.bare.resolve("main"), start);
    await waitUntil("the reply names the check", () => pr.listReplies(), hasAll(hasAll("holding", check)));

    beginAction("the check passes");
    pr.setCheck(check, "success");
    pr.addComment("/gitmoot merge");
    await waitUntil("the task is merged and its worktree freed", listTasks, [{ state: "merged", worktree_path: "" }]);
    assertMatches("the base has the fix", repo.bare.readFile("main", "feature.txt"), hasAll(fixed));
    assertMatches("as one commit", repo.bare.resolve("main~1"), start);
    await waitUntil("the branch is deleted", () => repo.bare.listRefs().has(`refs/heads/${branch}`), false);
    assertMatches("the lock is free", await lab.runGitmoot("lock", "list"), "");
    assertMatches("the checkout is untouched", await snapshotCheckout(), before);
  },
});
