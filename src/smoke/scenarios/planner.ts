import { buildResultAction } from "../../lab/gateway/script.ts";
import { buildResultScript, buildSavePromptScript } from "../../lab/shell-agent.ts";
import { hasAll, hasInOrder } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "The planner's template; a local ask; implement mints a task from the plan; a PR ask",
  usesAgentCli: true,
  async run({ lab, runtime, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [goal, plan, built] = [createUniqueValue("goal"), createUniqueValue("plan"), createUniqueValue("built")];
    const [question, answer] = [createUniqueValue("question"), createUniqueValue("answer")];
    const repo = await lab.createRepo();
    await lab.gateway.addRules(
      {
        when: goal,
        steps: [buildResultAction({ decision: "approved", summary: "one task", artifact_body: `Task 1: ${plan}` })],
      },
      { when: question, steps: [buildResultAction({ decision: "approved", summary: answer })] },
    );

    beginAction("an agent is subscribed with the planner template");
    const metadata = hasAll("id: planner", "default role: planner", "default capabilities: ask", "mutation: true");
    assertMatches("the template is built in", await lab.runGitmoot("agent", "template", "show", "planner"), metadata);
    await lab.runGitmoot(
      "agent",
      "subscribe",
      "planner",
      "--runtime",
      runtime,
      "--template",
      "planner",
      "--repo",
      repo.name,
    );

    beginAction("it is asked for a plan from the command line");
    const askOutput = await lab.runGitmootJson<{ job_id: string }>("agent", "ask", "planner", `plan ${goal}`);
    assertMatches("the plan comes back", askOutput, { state: "succeeded", result: { artifact_body: hasAll(plan) } });
    const showOutput = await lab.runGitmoot("job", "show", askOutput.job_id);
    assertMatches(
      "the job is local and has the template",
      showOutput,
      hasAll('"sender": "local"', '"template_id": "planner"'),
    );

    beginAction("another agent is asked to implement the plan's first task");
    const done = buildResultScript({ decision: "implemented", summary: "Do the first task" });
    await lab.subscribeAgent(
      "builder",
      `${buildSavePromptScript(lab.resolvePath("prompt"))}; echo ${built} >built.txt; ${done}`,
    );
    const { task } = await lab.runGitmootJson<{ task: string }>(
      "agent",
      "implement",
      "builder",
      "implement the first task",
    );
    assertMatches("it is given the plan", lab.readFile("prompt"), hasAll(plan));
    const expectedTask = { id: /^adhoc-[0-9a-f]{8}$/, branch: `gitmoot/${task}`, state: "pr_open" };
    assertMatches("a task is minted", await lab.runGitmootJson("task", "list"), [expectedTask]);
    assertMatches("its branch holds the work", repo.bare.readFile(`gitmoot/${task}`, "built.txt"), hasAll(built));
    const events = (await lab.runGitmoot("task", "events", task)).split("\n").map((line) => line.split("\t")[4]);
    assertMatches("its events are recorded", events, hasInOrder("planned", "implementing", "pr_open"));

    beginAction("a teammate asks the planner on that PR");
    await lab.startDaemon();
    const pr = repo.getPull(1);
    pr.addComment(`/gitmoot planner ask ${question}`);
    await waitUntil(
      "the answer names the template",
      () => pr.listReplies(),
      hasAll(hasAll(answer, "> Template: `planner`")),
    );
  },
});
