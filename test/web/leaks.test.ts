// Tests that requests leak no files or streams in the daemon, and that exports leak no secrets.
import { expect, test } from "bun:test";
import { readdirSync, readlinkSync } from "node:fs";
import { createRepoLab, waitForRunEnd, writeDefinition } from "../workflows/support.ts";
import { startRun } from "./fixture.ts";

async function createFixture(definition) {
  const lab = await createRepoLab();
  const pid = await lab.startDaemon();
  writeDefinition(lab, "one", definition);
  const id = await startRun(lab, "one");
  await waitForRunEnd(lab, id);
  const { url } = await lab.runGitmootJson("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  const sendRequest = (route, init = {}) => fetch(`${url}/api/v1/${route}`, { headers, ...init });
  return { lab, pid, id, sendRequest, [Symbol.asyncDispose]: () => lab[Symbol.asyncDispose]() };
}

const MINIMAL_DEFINITION = { steps: { work: { run: "true" } } };

function listOpenFiles(pid) {
  return readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      return [];
    }
  });
}

test.if(process.platform === "linux")("an artifact is closed after a HEAD request or an aborted download", async () => {
  const run = `printf '%08000000d' 0 >"$GITMOOT_ARTIFACTS/big.txt"`;
  await using fixture = await createFixture({ steps: { work: { run, artifacts: ["big.txt"] } } });
  const route = `runs/${fixture.id}/steps/work/artifacts/big.txt`;
  expect((await fixture.sendRequest(route, { method: "HEAD" })).status).toBe(200);
  const controller = new AbortController();
  await fixture.sendRequest(route, { signal: controller.signal });
  controller.abort();
  expect((await (await fixture.sendRequest(route)).text()).length).toBe(8_000_000);
  await fixture.lab.waitUntil(
    "the artifact to be closed",
    () => !listOpenFiles(fixture.pid).some((path) => path.endsWith("big.txt")),
  );
});

test("an event stream closes when its token is rotated", async () => {
  await using fixture = await createFixture(MINIMAL_DEFINITION);
  const stream = await fixture.sendRequest("stream");
  await fixture.lab.runGitmoot("daemon", "token", "--rotate");
  expect(await stream.text()).toContain("event: jobs");
});

test("an export redacts a secret that is a number, nested, or spread over a diff's lines", async () => {
  const outputs = { db: { password: "nested-and-echoed" }, api_keys: ["first-of-a-list"] };
  const run = `printf '%s\\n' "$KEY" >key.txt; echo "pin $PIN"; echo '${JSON.stringify(outputs)}'`;
  await using fixture = await createFixture({
    params: {
      PIN_SECRET: { type: "int", default: 90817263 },
      SHORT_SECRET: { type: "int", default: 7319046 },
      SIGNING_KEY: { type: "text", default: "upper-half-of-it\nlower-half-of-it" },
    },
    steps: {
      work: { run, commits: true, inputs: { KEY: "params.SIGNING_KEY", PIN: "params.PIN_SECRET" } },
      tell: { needs: ["work"], run: "echo used nested-and-echoed" },
    },
  });
  const page = await (await fixture.sendRequest(`graphs/${fixture.id}/export`)).text();
  expect(page).toContain("key.txt");
  expect(page).toContain('"input_tokens":0');
  const secrets = ["90817263", "7319046", "upper-half", "lower-half", "nested-and-echoed", "first-of-a-list"];
  expect(secrets.filter((secret) => page.includes(secret))).toEqual([]);
});
