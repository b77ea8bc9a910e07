import { buildResultAction } from "../../lab/gateway/script.ts";
import { hasAll, hasInOrder, hasNone } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves: "Asks to one conversation take turns; managed instances work side by side; agent gc",
  usesAgentCli: true,
  async run({ lab, runtime, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const { gateway } = lab;
    await lab.createRepo();
    /** Enqueues an ask whose model response is blocked until `gateway.release(question)`. */
    async function enqueueAsk(agent: string): Promise<{ id: string; question: string; answer: string }> {
      const [question, answer] = [createUniqueValue("question"), createUniqueValue("answer")];
      await gateway.addRules({
        when: question,
        steps: [{ ...buildResultAction({ decision: "approved", summary: answer }), hold: question }],
      });
      const { job_id: id } = await lab.runGitmootJson<{ job_id: string }>(
        "agent",
        "ask",
        agent,
        question,
        "--background",
      );
      return { id, question, answer };
    }
    const blockedRequests = [{ state: "held" }];

    beginAction("two asks go to one conversation, and the first is held at the model");
    await lab.runGitmoot("agent", "start", "solo", "--runtime", runtime, "--start-daemon");
    const first = await enqueueAsk("solo");
    await waitUntil("the first reaches the model", () => gateway.listRequests(first.question), blockedRequests);
    const second = await enqueueAsk("solo");
    const events = await waitUntil(
      "the second is looked at",
      () => lab.listEventKinds(second.id),
      hasAll(/^(runtime_|running)/),
    );
    assertMatches("it records that it waits", events, hasAll("runtime_lock_wait"));
    assertMatches("it stays queued", await lab.listJobs(), hasAll({ id: second.id, state: "queued" }));
    assertMatches("the model has not heard of it", await gateway.listRequests(second.question), []);

    beginAction("the model answers");
    await Promise.all([first, second].map(({ question }) => gateway.release(question)));
    assertMatches(
      "both succeed",
      [await lab.waitForJob(first.id), await lab.waitForJob(second.id)],
      ["succeeded", "succeeded"],
    );
    const expectedLockEvents = hasInOrder("runtime_lock_wait", "runtime_lock_acquired", "runtime_lock_released");
    await waitUntil(
      "the second waited, took the lock and gave it back",
      () => lab.listEventKinds(second.id),
      expectedLockEvents,
    );
    assertMatches("the first never waited", await lab.listEventKinds(first.id), hasNone("runtime_lock_wait"));

    beginAction("two asks go to a type with two instances");
    await lab.runGitmoot("agent", "type", "set", "pool", "--runtime", runtime, "--max-background", "2");
    const pooled = [await enqueueAsk("pool"), await enqueueAsk("pool")];
    const listPooledRequests = (): Promise<unknown> =>
      Promise.all(pooled.map(({ question }) => gateway.listRequests(question)));
    await waitUntil("both are at the model at once", listPooledRequests, [blockedRequests, blockedRequests]);
    await Promise.all(pooled.map(({ question }) => gateway.release(question)));
    for (const { id, answer } of pooled)
      assertMatches("each gets its own answer", await lab.runGitmoot("job", "watch", id), hasAll(answer));
    for (const { id } of pooled)
      await waitUntil("each instance is freed", () => lab.listEventKinds(id), hasAll("runtime_lock_released"));

    beginAction("idle instances are collected");
    assertMatches("none has expired yet", await lab.runGitmoot("agent", "gc"), "removed 0 expired agent instances");
    await lab.runGitmoot("daemon", "stop");
    await lab.runGitmoot("agent", "type", "set", "pool", "--idle-timeout", "1ms");
    assertMatches(
      "with a short timeout, both go",
      await lab.runGitmoot("agent", "gc"),
      "removed 2 expired agent instances",
    );
  },
});
