import { getModelFlag } from "../../lab/clis.ts";
import { buildResultAction } from "../../lab/gateway/script.ts";
import { hasAll } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "A conversation is opened, listed and resumed by a PR job; --start-daemon; --model arrives",
  usesAgentCli: true,
  async run({ lab, runtime, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [agent, model, greeting] = [
      createUniqueValue("agent"),
      createUniqueValue("model"),
      createUniqueValue("greeting"),
    ];
    const [question, answer] = [createUniqueValue("question"), createUniqueValue("answer")];
    const repo = await lab.createRepo();
    const pr = repo.openPull();
    const gateway = await lab.useGateway({ models: [model] });
    await gateway.addRules(
      { when: agent, steps: [{ say: greeting }] },
      { when: question, steps: [{ run: "git log -1" }, buildResultAction({ decision: "approved", summary: answer })] },
    );

    beginAction("an agent is started with a template, a model and the daemon");
    const flags = [
      "--runtime",
      runtime,
      "--template",
      "planner",
      "--model",
      getModelFlag(runtime, model),
      "--start-daemon",
    ];
    const started = await lab.runGitmoot("agent", "start", agent, ...flags);
    assertMatches(
      "it says so",
      started,
      hasAll(`started ${agent} (${runtime}) for ${repo.name}`, `invoke: /gitmoot ${agent}`),
    );
    const conversation = assertMatches(
      "it names the conversation",
      /^session: (.*)/m.exec(started)?.[1] ?? "",
      /^[\w-]{20,}$/,
    );
    assertMatches("the agent is listed with it", await lab.runGitmoot("agent", "list"), hasAll(agent, conversation));
    assertMatches("the daemon runs", await lab.runGitmoot("daemon", "status"), hasAll("daemon running"));
    assertMatches("the agent is healthy", await lab.runGitmoot("agent", "doctor", agent), `agent ${agent} ok`);
    assertMatches("one turn was taken, with that model", await gateway.listRequests(), [{ model }]);
    assertMatches("the name cannot be taken twice", await lab.tryGitmoot("agent", "start", agent, ...flags), {
      code: 1,
    });

    beginAction("a teammate asks it a question on a PR");
    pr.addComment(`/gitmoot ${agent} ask ${question}`);
    const [, result] = await waitUntil("it is acknowledged and answered", () => pr.listReplies(), { length: 2 });
    assertMatches(
      "the answer is the model's",
      result,
      hasAll(answer, `> Runtime: \`${runtime}\``, "> Template: `planner`"),
    );
    const request = (await gateway.listRequests(question)).at(-1);
    assertMatches("the model is the same", request?.model, model);
    assertMatches("the conversation was resumed: its first reply came back", request?.text, hasAll(greeting));
    assertMatches("it ran at the PR's head, not where the conversation began", request?.toolResults, [
      hasAll(pr.getHeadSha()),
    ]);
    const [job] = await lab.listJobs();
    assertMatches(
      "the job held its lock",
      await lab.runGitmoot("job", "events", job?.id ?? ""),
      hasAll(`runtime:${runtime}:${conversation}`),
    );
  },
});
