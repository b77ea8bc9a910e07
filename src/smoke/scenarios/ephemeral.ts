import { buildResultAction } from "../../lab/gateway/script.ts";
import { buildCaseScript, buildResultScript, buildSavePromptScript } from "../../lab/shell-agent.ts";
import { hasAll, hasInOrder, hasNone } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "An ephemeral worker is made and removed, is read-only, and cannot delegate",
  usesAgentCli: true,
  async run({ lab, runtime, beginAction, assertMatches, createUniqueValue }) {
    const [prompt, finding, file, subject] = [
      createUniqueValue("errand"),
      createUniqueValue("finding"),
      createUniqueValue("file"),
      createUniqueValue("commit"),
    ];
    const { checkout } = await lab.createRepo();
    await lab.runGit("commit", "--quiet", "--allow-empty", "--message", subject);
    const worker = { id: "scout", ephemeral: { runtime }, action: "ask", prompt: prompt };
    await lab.subscribeAgent(
      "lead",
      buildCaseScript("GITMOOT_JOB_ID", {
        "*/continuation": `${buildSavePromptScript(lab.resolvePath("continuation"))}; ${buildResultScript("done")}`,
        "*": buildResultScript({ summary: "delegating", delegations: [worker] }),
      }),
    );
    const nestedDelegations = [{ id: "more", agent: "lead", action: "ask", prompt: "Go on" }];
    await lab.gateway.addRules({
      when: prompt,
      steps: [
        { run: "git log --oneline" },
        { run: "pwd" },
        { run: `echo x > ${file}` },
        { write: file, content: "x" },
        { write: `${checkout}/${file}`, content: "x" },
        { run: "git status" },
        buildResultAction({ decision: "approved", summary: finding, delegations: nestedDelegations }),
      ],
    });
    await lab.startDaemon();

    beginAction("a coordinator delegates to an ephemeral worker, which tries to write and to delegate");
    const { job_id: root } = await lab.runGitmootJson<{ job_id: string }>("orchestrate", "lead", "Look around");
    const child = `${root}/delegation/scout`;
    await lab.waitForJob(root);
    const showOutput = await lab.runGitmoot("job", "show", child);
    assertMatches("the worker's job succeeds", showOutput, hasAll("state: succeeded", `summary: ${finding}`));
    assertMatches("the coordinator gets its finding", lab.readFile("continuation"), hasAll(finding));
    const [history, workingDirectory, , , , status] =
      (await lab.gateway.listRequests(prompt)).at(-1)?.toolResults ?? [];
    assertMatches("it could read the history", history, hasAll(subject));
    assertMatches("it worked in a worktree, not the checkout", workingDirectory, hasAll(lab.home.dir));
    assertMatches("its worktree stayed clean", status, hasAll("nothing to commit"));
    assertMatches("so did the checkout", await lab.runGit("status", "--porcelain"), "");
    assertMatches(
      "the denial is named in the result",
      showOutput,
      hasAll(`Denied by the read-only policy`, `echo x > ${file}`),
    );

    const events = await lab.listEventKinds(child);
    assertMatches("its delegation was dropped", events, hasAll("delegation_ignored_ephemeral"));
    assertMatches("the tree has three jobs", await lab.listJobs(), { length: 3 });
    assertMatches(
      "it was made, then removed",
      events,
      hasInOrder("ephemeral_worker_created", "ephemeral_worker_removed"),
    );
    assertMatches("no agent is left of it", await lab.runGitmoot("agent", "list"), hasNone("scout"));
  },
});
