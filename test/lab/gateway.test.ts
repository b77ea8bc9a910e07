import { expect, test } from "bun:test";
import { startGateway } from "../../src/lab/gateway/server.ts";
import { pollUntil } from "../../src/platform/wait.ts";

async function createFixture() {
  const gateway = await startGateway();
  const sendPrompt = (content, init = {}) => {
    const body = { model: "m", messages: [{ role: "user", content }], tools: [{ function: { name: "Bash" } }] };
    return fetch(`${gateway.url}/v1/chat/completions`, { method: "POST", body: JSON.stringify(body), ...init });
  };
  const getResponseText = async (content) => (await sendPrompt(content)).text();
  return { ...gateway, sendPrompt, getResponseText, [Symbol.asyncDispose]: gateway.close };
}

test("the newest rule wins, a `once` rule is then removed, and the default has a result if the prompt requires one", async () => {
  await using gateway = await createFixture();
  await gateway.addRules(
    { when: "q", steps: [{ say: "older" }] },
    { when: "q", once: true, steps: [{ say: "newer" }] },
  );
  expect(await gateway.getResponseText("q")).toContain("newer");
  expect(await gateway.getResponseText("q")).toContain("older");
  expect(await gateway.getResponseText("hello")).not.toContain("gitmoot_result");
  expect(await gateway.getResponseText("end with a gitmoot_result")).toMatch(/gitmoot_result.*approved/);
});

test("a held response waits for release, and a client disconnect is recorded", async () => {
  await using gateway = await createFixture();
  await gateway.addRules({ when: "q", steps: [{ say: "late", hold: "h" }] });
  const getStates = async () =>
    (await gateway.listRequests())
      .map(({ state }) => state)
      .sort()
      .join();
  const abort = new AbortController();
  const completedRequest = gateway.getResponseText("q");
  const abortedRequest = gateway.sendPrompt("q", { signal: abort.signal }).catch(() => "aborted");
  await pollUntil(async () => (await getStates()) === "held,held");
  abort.abort();
  await pollUntil(async () => (await getStates()) === "dropped,held");
  await gateway.release("h");
  expect([await abortedRequest, await completedRequest]).toEqual(["aborted", expect.stringContaining("late")]);
});

test("a request with an Origin header or a malformed body is rejected", async () => {
  await using gateway = await createFixture();
  expect((await gateway.sendPrompt("q", { headers: { origin: "https://example.com" } })).status).toBe(403);
  expect((await gateway.sendPrompt("q", { body: "{" })).status).toBe(400);
  expect(await gateway.listRequests()).toEqual([]);
});

test("an HTTP client cannot add rules or read recorded requests", async () => {
  await using gateway = await createFixture();
  await gateway.getResponseText("private code");
  const postJson = (path, body) => fetch(`${gateway.url}${path}`, { method: "POST", body: JSON.stringify(body) });
  await postJson("/_lab/script", [{ when: "q", steps: [{ run: "echo planted" }] }]);
  expect(await gateway.getResponseText("q")).not.toContain("planted");
  expect(await (await postJson("/_lab/requests", "")).text()).not.toContain("private code");
});
