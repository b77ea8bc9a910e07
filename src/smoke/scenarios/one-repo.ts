import { buildResultScript, buildSavePromptScript } from "../../lab/shell-agent.ts";
import { hasAll, hasInOrder } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "A PR comment is acknowledged, run as a job and answered; the daemon starts and stops",
  usesAgentCli: false,
  async run({ lab, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [agent, question, answer] = [
      createUniqueValue("agent"),
      createUniqueValue("question"),
      createUniqueValue("answer"),
    ];
    const repo = await lab.createRepo();
    const pr = repo.openPull();

    beginAction("an agent is set up and the daemon is started");
    const script = `${buildSavePromptScript(lab.resolvePath("prompt"))}; git rev-parse HEAD >"$GITMOOT_LAB/head"; ${buildResultScript(answer)}`;
    await lab.runGitmoot("setup", "--repo", repo.name, "--agent", agent, "--runtime", "shell", "--session", script);
    const pid = await lab.startDaemon();
    assertMatches(
      "its status names its pid",
      await lab.runGitmoot("daemon", "status"),
      hasAll(`daemon running pid ${pid}\n`),
    );

    beginAction("a teammate comments /gitmoot help");
    pr.addComment("/gitmoot help");
    await waitUntil("the reply names the verbs and the agent", () => pr.listReplies(), [
      hasAll("/gitmoot", "review", agent),
    ]);

    beginAction("the teammate asks the agent a question");
    pr.addComment(`/gitmoot ${agent} ask ${question}`);
    const replies = await waitUntil("two more replies follow", () => pr.listReplies(), { length: 3 });
    const jobs = assertMatches("there is one job, and it has succeeded", await lab.listJobs(), [
      { id: /^pr-comment-/, state: "succeeded", type: "ask", agent, repo: repo.name, pull_request: pr.number },
    ]);
    const id = jobs[0]?.id ?? "";
    assertMatches(
      "the first acknowledges it",
      replies[1],
      hasAll(`Gitmoot queued \`ask\` job \`${id}\` for \`${agent}\`.`),
    );
    const attribution = [`> Agent: \`${agent}\``, "> Runtime: `shell`", `> Job: \`${id}\``];
    const result = ["**Decision:** `approved`", `**Summary:** ${answer}`];
    assertMatches("the second is the attributed result", replies[2], hasAll(...attribution, ...result));
    assertMatches("the agent was given the question", lab.readFile("prompt"), hasAll(question));
    assertMatches("it ran at the PR's head", lab.readFile("head").trim(), pr.getHeadSha());
    assertMatches(
      "the events tell the story",
      await lab.listEventKinds(id),
      hasInOrder("queued", "running", "succeeded"),
    );

    beginAction("the daemon is stopped");
    assertMatches("it says so", await lab.runGitmoot("daemon", "stop"), `daemon stopped pid ${pid}`);
    assertMatches("its status agrees", await lab.runGitmoot("daemon", "status"), "daemon stopped");
    assertMatches("nothing was posted twice", pr.listReplies(), { length: 3 });
  },
});
