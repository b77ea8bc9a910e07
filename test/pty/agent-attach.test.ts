import { expect, test } from "bun:test";
import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { getCliSearchPath } from "../support/clis.ts";
import { createTestLab } from "../support/lab.ts";
import { createSessionHandle } from "./support.ts";

const createAnswerRule = (when: string) => ({
  when,
  steps: [buildResultAction({ decision: "approved", summary: `about ${when}` })],
});

async function createAgentLab() {
  const lab = await createTestLab({ path: [getCliSearchPath()] });
  await lab.createRepo();
  await (await lab.useGateway()).addRules(createAnswerRule("first-job"), createAnswerRule("second-job"));
  await lab.startDaemon();
  const enqueueAsk = async (text: string) => {
    await lab.runGitmoot("agent", "ask", "helper", text, "--background");
    return (await lab.listJobs()).find(({ state }) => state === "queued" || state === "running").id;
  };
  return {
    lab,
    enqueueAsk,
    attachAgent: async () => createSessionHandle(lab, await lab.runGitmoot("agent", "attach", "helper", "-d")),
  };
}

test("a job waits while a user is attached to the agent's conversation, and then sees the user's messages", async () => {
  const { lab, enqueueAsk, attachAgent } = await createAgentLab();
  await using _ = lab;
  await lab.runGitmoot("agent", "start", "helper", "--runtime", "claude");
  const session = await attachAgent();
  expect((await attachAgent()).id).toBe(session.id);
  // The new runner acquires the lock.
  await session.run("restart", "-d");
  await session.run("send", "a word from a person", "--enter", "--wait");
  expect(await session.getInfo()).toMatchObject({ agent: "helper", title: "helper" });
  expect(lab.readFile(`/proc/${(await session.getInfo()).pid}/environ`)).not.toContain("GH_TOKEN");

  await lab.gateway.addRules({
    when: "first-job",
    steps: [{ ...createAnswerRule("first-job").steps[0], hold: "job" }],
  });
  const job = await enqueueAsk("first-job");
  await lab.waitUntil("the job to wait", async () => (await lab.listEventKinds(job)).includes("runtime_lock_wait"));
  expect(await lab.gateway.listRequests("first-job")).toEqual([]);
  await session.run("kill");
  const [request] = await lab.waitUntil("the job to run", async () => {
    const requests = await lab.gateway.listRequests("first-job");
    return requests.length > 0 && requests;
  });
  expect(request.text).toContain("a word from a person");

  expect(await lab.tryGitmoot("agent", "attach", "helper", "-d")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is in use"),
  });
  expect((await session.attempt("resume", "-d")).stderr).toContain("is in use");
  await lab.gateway.release("job");
  expect(await lab.waitForJob(job)).toBe("succeeded");
  expect((await attachAgent()).id).toBe(session.id);
});

test.each(["claude", "codex", "kimi", "pi"])(
  "%s: a user can attach to a conversation that a job started in a worktree",
  async (runtime) => {
    const { lab, enqueueAsk, attachAgent } = await createAgentLab();
    await using _ = lab;
    await lab.runGitmoot("agent", "subscribe", "helper", "--runtime", runtime);
    expect((await lab.tryGitmoot("agent", "attach", "helper")).stderr).toContain("has no conversation yet");
    expect(await lab.waitForJob(await enqueueAsk("first-job"))).toBe("succeeded");
    const session = await attachAgent();
    await session.run("send", "a word from a person", "--enter", "--wait");
    expect((await lab.gateway.listRequests("a word from a person"))[0].text).toContain("first-job");
    await session.run("restart", "-d");
    await session.run("send", "one more", "--enter", "--wait");
    expect((await lab.gateway.listRequests("one more"))[0].text).toMatch(/first-job[\s\S]*a word from a person/);
  },
);
