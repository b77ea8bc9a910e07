import { buildCaseScript, buildResultScript, buildSavePromptScript } from "../../lab/shell-agent.ts";
import { hasAll, hasNone } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

const createDelegation = (id: string, overrides = {}): object => ({
  id,
  agent: "worker",
  action: "ask",
  prompt: `Do ${id}`,
  ...overrides,
});
const printDelegations = (...delegations: object[]): string =>
  buildResultScript({ summary: "delegating", delegations });

export default defineScenario({
  proves: "Children, a dependent and one continuation; the depth cap; what may not fan out",
  usesAgentCli: false,
  async run({ lab, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [quick, slow, joined] = [createUniqueValue("quick"), createUniqueValue("slow"), createUniqueValue("joined")];
    const [goal, finalAnswer] = [createUniqueValue("goal"), createUniqueValue("verdict")];
    await lab.createRepo();
    const latch = await lab.createLatch();
    const worker = buildCaseScript("GITMOOT_JOB_ID", {
      "*/slow": `${latch.wait}; ${buildResultScript(slow)}`,
      "*/join": `${buildSavePromptScript(lab.resolvePath("join"))}; ${buildResultScript(joined)}`,
      "*": buildResultScript(quick),
    });
    const lead = buildCaseScript("GITMOOT_JOB_ID", {
      "*/continuation": `${buildSavePromptScript(lab.resolvePath("continuation"))}; ${buildResultScript(finalAnswer)}`,
      "*": printDelegations(
        createDelegation("quick"),
        createDelegation("slow"),
        createDelegation("join", { deps: ["quick", "slow"] }),
      ),
    });
    await lab.subscribeAgent("worker", worker);
    await lab.subscribeAgent("lead", lead);
    await lab.subscribeAgent("endless", printDelegations(createDelegation("again")));
    await lab.subscribeAgent("hasty", printDelegations(createDelegation("look", { action: "review" })));
    await lab.startDaemon();
    const startOrchestration = async (agent: string): Promise<string> =>
      (await lab.runGitmootJson<{ job_id: string }>("orchestrate", agent, goal)).job_id;

    beginAction("the coordinator is asked in the foreground");
    await lab.runGitmoot("agent", "ask", "lead", "just think");
    assertMatches("nothing fans out", await lab.listJobs(), [{ agent: "lead", state: "succeeded" }]);

    beginAction("it orchestrates two children and a dependent, and one child is held back");
    const root = await startOrchestration("lead");
    const expectChildState = (id: string, state: string): object => ({ id: `${root}/delegation/${id}`, state });
    await waitUntil("the held child starts", latch.countArrivals, 1);
    assertMatches("the other ends", await lab.waitForJob(`${root}/delegation/quick`), "succeeded");
    const waiting = await lab.listJobs();
    assertMatches(
      "the dependent waits",
      waiting,
      hasAll(expectChildState("slow", "running"), expectChildState("join", "queued")),
    );
    assertMatches("there is no continuation yet", waiting, hasNone({ id: `${root}/continuation` }));

    beginAction("the held child is let go");
    latch.open();
    assertMatches(
      "the tree ends with the continuation's answer",
      await lab.runGitmoot("job", "watch", root),
      hasAll(finalAnswer),
    );
    assertMatches("the dependent was given both results", lab.readFile("join"), hasAll(quick, slow));
    assertMatches(
      "the continuation got the goal and all three",
      lab.readFile("continuation"),
      hasAll(goal, quick, slow, joined),
    );
    const enqueued = (await lab.listEventKinds(root)).filter((kind) => kind.endsWith("_enqueued"));
    const children = Array(3).fill("delegation_enqueued");
    assertMatches("there was one continuation", enqueued, [...children, "delegation_continuation_enqueued"]);

    beginAction("a coordinator delegates for ever");
    const endlessRootId = await startOrchestration("endless");
    await lab.waitForJob(endlessRootId);
    const deepest = endlessRootId + "/continuation".repeat(8);
    const rounds = (await lab.listJobs()).filter(({ id }) => id.startsWith(endlessRootId) && id.endsWith("/again"));
    assertMatches("it gets eight rounds", rounds.length, 8);
    assertMatches("the depth cap stops it", await lab.listEventKinds(deepest), hasAll("delegation_depth_exceeded"));

    beginAction("a coordinator delegates a review, with no PR");
    const reviewRootId = await startOrchestration("hasty");
    assertMatches("the coordinator is blocked", await lab.waitForJob(reviewRootId), "blocked");
    const review = await lab.runGitmoot("job", "show", `${reviewRootId}/delegation/look`);
    assertMatches("the review has failed, and says why", review, hasAll("state: failed", "has no head SHA"));
  },
});
