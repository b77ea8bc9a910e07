// Tests the routes and their access checks in process, without listening on a port.
import { expect, setSystemTime, test } from "bun:test";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { eq } from "drizzle-orm";
import * as fc from "fast-check";
import { attempts } from "../../src/db/schema/jobs.ts";
import { getAttemptDirectory, getProcessFiles } from "../../src/engine/attempt/paths.ts";
import { enqueueJob } from "../../src/engine/graph/enqueue.ts";
import { createAccessControl } from "../../src/web/access.ts";
import { createApp } from "../../src/web/app.ts";
import {
  COOKIE_LIFETIME_MS,
  createLoginLink,
  getApiToken,
  LOGIN_LINK_LIFETIME_MS,
  rotateToken,
} from "../../src/web/token.ts";
import { readOutputChunk } from "../../src/web/views/output.ts";
import { createTotalsReader } from "../../src/web/views/totals.ts";
import { root } from "../support/binary.ts";
import { createTempContext } from "../support/store.ts";

const BASE_URL = "http://127.0.0.1:7391";

function createFixture() {
  const ctx = createTempContext();
  const app = createApp(ctx, createAccessControl(ctx.home, 7391));
  const bearer = { authorization: `Bearer ${getApiToken(ctx.home)}` };
  const sendRequest = (path, headers = {}, init = {}) =>
    app.request(new URL(path, BASE_URL), { ...init, headers: { host: "127.0.0.1:7391", ...headers } });
  const callApi = async (route, body?) => {
    const response = await sendRequest(`/api/v1/${route}`, bearer, body === undefined ? {} : { method: "POST", body });
    return { status: response.status, ...(await response.json()) };
  };
  const createLink = (pid = process.pid) => createLoginLink(ctx.home, { pid, url: BASE_URL }, "/");
  async function signIn() {
    const response = await sendRequest(createLink());
    const key = /name="gitmoot-key" content="([^"]+)"/.exec(await response.text())[1];
    return { cookie: response.headers.get("set-cookie").split(";")[0], "x-gitmoot-key": key };
  }
  return { ctx, app, sendRequest, callApi, bearer, createLink, signIn, [Symbol.dispose]: ctx[Symbol.dispose] };
}

const addJob = (ctx, id, overrides = {}) =>
  enqueueJob(ctx, {
    source: { kind: "cli" },
    id,
    type: "ask",
    agent: "a",
    assignee: { kind: "agent" },
    sender: "local",
    repo: "acme/app",
    instructions: `do ${id}`,
    ...overrides,
  });

const addAttempt = (ctx, overrides = {}) =>
  ctx.db
    .insert(attempts)
    .values({ jobId: crypto.randomUUID(), number: 1, startedAt: Date.now(), owner: "me", ...overrides })
    .returning()
    .get();

test("every route rejects a request without the token, and one from another host or origin", async () => {
  using fixture = createFixture();
  const routes = fixture.app.routes.filter(({ method }) => method !== "ALL");
  expect(routes.length).toBeGreaterThan(30);
  for (const { method, path } of routes) {
    const getStatus = async (headers) =>
      (await fixture.sendRequest(path.replace(/:\w+|\*/g, "x"), headers, { method })).status;
    const statuses = [
      await getStatus({}),
      await getStatus({ authorization: `${fixture.bearer.authorization}0` }),
      await getStatus({ ...fixture.bearer, host: "rebound.example:7391" }),
      await getStatus({ ...fixture.bearer, host: "127.0.0.1:7392" }),
      await getStatus({ ...fixture.bearer, origin: "http://127.0.0.1:3000" }),
      await getStatus({ ...fixture.bearer, origin: "null" }),
    ];
    expect([method, path, ...statuses]).toEqual([method, path, 401, 401, 403, 403, 403, 403]);
  }
  const local = { ...fixture.bearer, host: "LOCALHOST:7391", origin: "http://localhost:7391" };
  expect((await fixture.sendRequest("/api/v1/jobs", local)).status).toBe(200);
  expect((await fixture.sendRequest("/%61pi/v1/jobs")).status).toBe(401);
  expect((await fixture.sendRequest(`/api/v1/jobs?key=${getApiToken(fixture.ctx.home)}`)).status).toBe(401);
});

test("every route is documented", async () => {
  using fixture = createFixture();
  const page = (await Bun.file(`${root}/docs/http-api.md`).text()).replace(/\b(ID|STEP|NAME)\b/g, ":");
  const routes = fixture.app.routes.filter(({ path }) => /^\/api\/v1\/\w/.test(path));
  const names = routes.map(({ method, path }) => `${method} ${path.slice("/api/v1/".length).replace(/:\w+/g, ":")}`);
  expect(names.filter((name) => !page.includes(`\`${name}\``) && !page.includes(`\`${name}?`))).toEqual([]);
});

test("a cookie, which other local servers can see, gets no data without its own key", async () => {
  using fixture = createFixture();
  const [ownHeaders, otherHeaders] = [await fixture.signIn(), await fixture.signIn()];
  const getStatus = async (headers) => (await fixture.sendRequest("/api/v1/jobs", headers)).status;
  expect(await getStatus(ownHeaders)).toBe(200);
  expect(await getStatus({ cookie: ownHeaders.cookie })).toBe(401);
  expect(await getStatus({ ...ownHeaders, cookie: "" })).toBe(401);
  expect(await getStatus({ ...ownHeaders, cookie: otherHeaders.cookie })).toBe(401);
  expect(await getStatus({ authorization: `Bearer ${ownHeaders.cookie.split("=")[1]}` })).toBe(401);

  const page = await fixture.sendRequest("/runs/x", { cookie: ownHeaders.cookie });
  expect([page.status, page.headers.get("content-security-policy")]).toEqual([
    200,
    expect.stringContaining("default-src 'none'"),
  ]);
  expect(await page.text()).not.toContain("gitmoot-key");
  expect((await fixture.sendRequest(`/?login=${ownHeaders.cookie.split("=")[1]}`)).status).toBe(401);
  rotateToken(fixture.ctx.home);
  expect([await getStatus(ownHeaders), await getStatus(fixture.bearer)]).toEqual([401, 401]);
});

test("a login link is single-use and valid only for its daemon, and both the link and the cookie expire", async () => {
  using fixture = createFixture();
  const [link, unusedLink, signedInHeaders] = [fixture.createLink(), fixture.createLink(), await fixture.signIn()];
  expect(link).not.toContain(getApiToken(fixture.ctx.home));
  expect((await fixture.sendRequest(link)).headers.get("set-cookie")).toMatch(/HttpOnly; SameSite=Lax/);
  const secondResponse = await fixture.sendRequest(link);
  expect([secondResponse.status, await secondResponse.text()]).toEqual([401, expect.stringContaining("has been used")]);
  expect((await fixture.sendRequest(fixture.createLink(1))).status).toBe(401);
  try {
    setSystemTime(Date.now() + LOGIN_LINK_LIFETIME_MS + 1);
    expect([
      (await fixture.sendRequest(unusedLink)).status,
      (await fixture.sendRequest("/api/v1/jobs", signedInHeaders)).status,
    ]).toEqual([401, 200]);
    setSystemTime(Date.now() + COOKIE_LIFETIME_MS);
    expect((await fixture.sendRequest("/api/v1/jobs", signedInHeaders)).status).toBe(401);
  } finally {
    setSystemTime();
  }
});

test("invalid requests get an error status and a specific message", async () => {
  using fixture = createFixture();
  addJob(fixture.ctx, "one");
  const infiniteBody = new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(65_536)) });
  const cases = [
    ["jobs/start", "x".repeat(2 ** 20 + 1), 413, /1 MiB/],
    ["jobs/start", infiniteBody, 413, /1 MiB/],
    ["jobs/one/resume", "{nope", 400, /not JSON/],
    ["jobs/one/resume", "[]", 400, /must be an object/],
    ["jobs/one/resume", '\ufeff{"choice":"later"}\r\n', 400, /choice: must be one of retry/],
    ["jobs/one/resume", '{"choice":"Retry"}', 409, /does not wait for a person/],
    ["jobs/one/retry", "", 409, /is queued/],
    ["jobs/two/cancel", "", 404, /job two not found/],
    ["jobs?limit=0", undefined, 400, /limit: must be a whole number from 1 to 500/],
    ["jobs?state=happy", undefined, 400, /state: must be one of/],
    ["jobs/one/output?cursor=-5", undefined, 400, /cursor/],
    ["graphs/two", undefined, 404, /no run or job two/],
    ["runs/r/steps/s/artifacts/..%2F..%2Fapi-token", undefined, 404, /no step s/],
    ["tasks/t", undefined, 404, /not found/],
    ["nothing", undefined, 404, /no route/],
  ];
  for (const [route, body, status, error] of cases) {
    expect(await fixture.callApi(route, body)).toEqual({ ok: false, status, error: expect.stringMatching(error) });
  }
});

test("jobs are paginated and filtered by repo and state, and an id may contain slashes", async () => {
  using fixture = createFixture();
  for (const id of ["a", "b", "c"]) addJob(fixture.ctx, id);
  addJob(fixture.ctx, "a/delegation/x", { rootId: "a", parentId: "a", kind: "delegation", repo: "acme/other" });
  const getJobIds = ({ jobs }) => jobs.map(({ id }) => id);
  const first = await fixture.callApi("jobs?limit=2&repo=ACME/app");
  const second = await fixture.callApi(`jobs?limit=2&repo=acme/app&before=${first.next}`);
  expect([getJobIds(first), getJobIds(second), second.next]).toEqual([["c", "b"], ["a"], null]);
  expect(await fixture.callApi("jobs/a%2Fdelegation%2Fx/cancel", "")).toMatchObject({ ok: true, state: "cancelled" });
  expect(getJobIds(await fixture.callApi("jobs?state=cancelled"))).toEqual(["a/delegation/x"]);
  expect((await fixture.callApi("events?root=a&after=1")).events.map(({ kind }) => kind)).toEqual([
    "queued",
    "cancelled",
    "delegation_blocked",
  ]);
  expect(await fixture.callApi("graphs/a%2Fdelegation%2Fx")).toMatchObject({
    id: "a",
    nodes: [{ after: [] }, { label: "x", after: ["a"] }],
  });
});

test("the event stream emits an event when a job changes", async () => {
  using fixture = createFixture();
  const reader = (await fixture.sendRequest("/api/v1/stream", fixture.bearer)).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  expect((await reader.read()).value).toContain('{"last_event_id":0}');
  addJob(fixture.ctx, "one");
  expect((await reader.read()).value).toBe('event: jobs\ndata: {"last_event_id":1}\n\n');
  await reader.cancel();
});

test("cached totals equal totals computed from scratch", async () => {
  const step = fc.record({ act: fc.constantFrom("start", "use", "end", "job", "read"), n: fc.nat(40) });
  const property = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    using ctx = createTempContext();
    const readCachedTotals = createTotalsReader(ctx);
    const activeIds = [];
    for (const [i, { act, n }] of steps.entries()) {
      const updateAttempt = (id, fields) => ctx.db.update(attempts).set(fields).where(eq(attempts.id, id)).run();
      if (act === "start")
        activeIds.push(addAttempt(ctx, { startedAt: Date.now() - n * 86_400_000, outputTokens: 1 }).id);
      if (act === "use" && activeIds.length)
        updateAttempt(activeIds[n % activeIds.length], { inputTokens: n, costUsd: n / 4 });
      if (act === "end" && activeIds.length)
        updateAttempt(activeIds.splice(n % activeIds.length, 1)[0], { owner: null });
      if (act === "job") addJob(ctx, `job-${i}`, { repo: `acme/r${n % 3}` });
      if (act === "read") readCachedTotals();
    }
    expect(readCachedTotals()).toEqual(createTotalsReader(ctx)());
    expect(readCachedTotals().repos.reduce((sum, { jobs }) => sum + jobs, 0)).toBe(
      steps.filter(({ act }) => act === "job").length,
    );
    const recent = steps.filter(({ act, n }) => act === "start" && n < 29).length;
    expect(readCachedTotals().usage.reduce((sum, day) => sum + day.output_tokens, 0)).toBeGreaterThanOrEqual(recent);
  });
  await fc.assert(property, { seed: 6, numRuns: 15 });
});

function addAttemptWithOutput(ctx) {
  const attempt = addAttempt(ctx);
  mkdirSync(getAttemptDirectory(ctx.home, attempt), { recursive: true });
  return { attempt, path: getProcessFiles(getAttemptDirectory(ctx.home, attempt), 0).stdout };
}

test("chunks read during writes concatenate to the full output, at any byte boundary", async () => {
  using ctx = createTempContext();
  const text = fc.string({ unit: fc.constantFrom("a", "\n", "é", "漢", "🙂"), maxLength: 40 });
  const property = fc.property(text, fc.integer({ min: 1, max: 7 }), (expectedText, size) => {
    const { attempt, path } = addAttemptWithOutput(ctx);
    const bytes = Buffer.from(expectedText);
    let [receivedText, cursor] = ["", ""];
    for (let offset = 0; offset < bytes.length; offset += size) {
      appendFileSync(path, bytes.subarray(offset, offset + size));
      const chunk = readOutputChunk(ctx, attempt, cursor);
      [receivedText, cursor] = [receivedText + chunk.text, chunk.cursor];
    }
    expect(receivedText + readOutputChunk(ctx, { ...attempt, endedAt: 1, owner: null }, cursor).text).toBe(
      expectedText,
    );
  });
  await fc.assert(property, { seed: 6, numRuns: 50 });
});

test("only the tail of a long log is read, starting at a line boundary", () => {
  using ctx = createTempContext();
  const { attempt, path } = addAttemptWithOutput(ctx);
  writeFileSync(path, `${"a line of the log\n".repeat(200_000)}\x1b[31mthe end\x1b[0m\n`);
  const { text, skipped } = readOutputChunk(ctx, attempt);
  expect([skipped, text.length < 200_000, text.slice(0, 7), text.slice(-12)]).toEqual([
    true,
    true,
    "a line ",
    "log\nthe end\n",
  ]);
});
