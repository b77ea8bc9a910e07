import { buildResultAction } from "../../lab/gateway/script.ts";
import { hasAll } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

const REVIEW_TEMPLATE_ID = "thermo-nuclear-code-quality-review";

export default defineScenario({
  proves: "The thermo review answers on a PR with its attribution, and the agent really received the template",
  usesAgentCli: true,
  async run({ lab, runtime, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [focus, reviewSummary, finding, rule] = [
      createUniqueValue("focus"),
      createUniqueValue("verdict"),
      createUniqueValue("finding"),
      createUniqueValue("rule"),
    ];
    const pr = (await lab.createRepo()).openPull();
    const review = buildResultAction({ decision: "changes_requested", summary: reviewSummary, findings: [finding] });
    await lab.gateway.addRules({ when: focus, steps: [review] });

    beginAction("a reviewer is subscribed with the thermo template");
    const showOutput = await lab.runGitmoot("agent", "template", "show", REVIEW_TEMPLATE_ID);
    assertMatches(
      "the template forbids changes",
      showOutput,
      hasAll(`id: ${REVIEW_TEMPLATE_ID}`, "default role: reviewer", "mutation: false"),
    );
    await lab.runGitmoot("agent", "subscribe", "thermo", "--runtime", runtime, "--template", REVIEW_TEMPLATE_ID);
    await lab.startDaemon();

    beginAction("a teammate asks it for a review");
    pr.addComment(`/gitmoot thermo review ${focus}`);
    const attribution = ["> Agent: `thermo`", `> Runtime: \`${runtime}\``, `> Template: \`${REVIEW_TEMPLATE_ID}\``];
    const [, result] = await waitUntil("it is acknowledged and answered", () => pr.listReplies(), { length: 2 });
    assertMatches(
      "the answer is attributed",
      result,
      hasAll(...attribution, "`changes_requested`", reviewSummary, finding),
    );
    const paragraphs = showOutput.split("\n\n").slice(1);
    assertMatches("the template has text", paragraphs.length > 2, true);
    assertMatches("the model received all of it", await lab.gateway.listRequests(focus), [
      { prompt: hasAll(...paragraphs) },
    ]);

    beginAction("a template of the user's own is added and used");
    const file = lab.writeFile(
      "own.md",
      `---\nid: own\nname: Own\ndescription: Mine\ncapabilities: [ask]\n---\nObey ${rule}.\n`,
    );
    await lab.runGitmoot("agent", "template", "add", "own", "--file", file);
    await lab.runGitmoot("agent", "subscribe", "mine", "--runtime", runtime, "--template", "own");
    await lab.runGitmoot("agent", "ask", "mine", "Hello");
    assertMatches("the model received that too", await lab.gateway.listRequests(`Obey ${rule}.`), { length: 1 });
  },
});
