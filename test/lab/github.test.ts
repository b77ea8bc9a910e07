import { expect, test } from "bun:test";
import { createTestLab, OWNER, TEAMMATE } from "../support/lab.ts";
import { findOperation, operationIds, validateRequest, validateResponse } from "../support/openapi.ts";

// Every test lab validates its responses against GitHub's OpenAPI description on teardown.
async function createFixture() {
  const lab = await createTestLab();
  const repo = await lab.createRepo("acme/app", { files: { "a.txt": "one\n" } });
  async function callApi(line: string, body?: object, headers = {}, signal?: AbortSignal) {
    const [method, path] = line.split(" ");
    const response = await fetch(new URL(path, `${lab.github.url}/repos/acme/app/`), {
      method,
      signal,
      body: body && JSON.stringify(body),
      redirect: "manual",
      headers: { authorization: `Bearer ${lab.env.GH_TOKEN}`, ...headers },
    });
    const text = await response.text();
    return { status: response.status, getHeader: (name) => response.headers.get(name), json: text && JSON.parse(text) };
  }
  return { lab, github: lab.github, repo, callApi, [Symbol.asyncDispose]: () => lab.destroy() };
}

test("every operation returns a response that matches the OpenAPI description", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull();
  fixture.repo.openIssue();
  fixture.repo.openPull({ fork: "stranger", draft: true });
  fixture.repo.commit({ "b.txt": "b" }, { branch: "topic/x" });
  const comment = pr.addComment("hello");
  pr.addComment("from a deleted account", null);
  pr.addComment("beep", "github-actions[bot]");
  const inline = pr.addInlineComment("here", { path: "a.txt", line: 1 });
  pr.addReview("APPROVED");
  pr.setCheck("build", "in_progress");
  pr.setCheck("lint", "success");
  pr.addWorkflowRun("ci", "in_progress", { jobs: { unit: "queued" } });
  pr.addWorkflowRun("docs", "action_required");
  pr.setDraft(false);
  const ruleSettings = { branch: "topic/x", requiredChecks: ["ci"], approvalCount: 1, requiresSignatures: true };
  fixture.repo.addBranchRule({ ...ruleSettings, hasMergeQueue: true });
  fixture.repo.addBranchRule({ ...ruleSettings, isClassic: true });
  const body = { body: "text" };
  const calls = [
    ...["/user", "/repos/ACME/App", "collaborators/teammate/permission", "issues", "issues/2", "issues/comments"],
    ...["issues/1/comments", `issues/comments/${comment.id}`, "pulls", "pulls/1", "pulls/3", "pulls/1/reviews"],
    ...["pulls/1/comments", "pulls/comments", `commits/${pr.getHeadSha()}/check-runs`],
    ...[`actions/runs?head_sha=${pr.getHeadSha()}`, "issues/1/events", "rules/branches/topic%2Fx"],
    ...["branches/main", "branches/topic%2Fx", "branches/topic%2Fx/protection"],
  ].map((path) => [`GET ${path}`]);
  calls.push(
    ["POST issues/1/comments", body],
    [`PATCH issues/comments/${comment.id}`, body],
    [`POST pulls/1/comments/${inline.id}/replies`, body],
    [`POST statuses/${pr.getHeadSha()}`, { state: "success" }],
    [`GET commits/${pr.getHeadSha()}/status`],
    ["POST pulls", { title: "T", head: "topic/x", base: "main" }],
    ["PATCH pulls/4", { title: "U" }],
    ["PUT pulls/1/merge", { merge_method: "squash" }],
    ["GET pulls/1"],
    ["GET contents/a.txt"],
    ["DELETE git/refs/heads/topic/x"],
  );
  for (const [line, sent] of calls) expect((await fixture.callApi(line, sent)).status, line).toBeWithin(200, 300);
  const bottomPull = fixture.repo.openPull();
  fixture.repo.createStack(bottomPull, fixture.repo.openPull({ base: bottomPull.data.branch }));
  expect((await fixture.callApi("GET stacks/1")).json.pull_requests).toHaveLength(2);
  expect((await fixture.callApi("GET pulls/6")).json.stack).toMatchObject({ position: 2, base: { ref: "main" } });
  expect((await fixture.callApi("PUT pulls/6/merge", {})).status).toBe(405);
  const startMerge = (number) => fixture.callApi(`PUT pulls/${number}/merge-async`, { merge_method: "squash" });
  const { json: acceptedMerge } = await startMerge(6);
  expect([(await startMerge(6)).status, (await startMerge(3)).status]).toEqual([409, 400]);
  for (const status of ["pending", "merged"])
    expect((await fixture.callApi(`GET pulls/6/merge-async/${acceptedMerge.details.uuid}`)).json.status).toBe(status);
  expect((await startMerge(5)).json.status).toBe("merged");
  expect(new Set(fixture.github.requests.map((request) => findOperation(request).operationId))).toEqual(
    new Set(operationIds),
  );
  expect(fixture.github.requests.flatMap(validateResponse)).toEqual([]);
  expect(fixture.github.requests.flatMap(validateRequest)).toEqual([]);
});

test("the validator detects invalid requests and responses", async () => {
  await using fixture = await createFixture();
  fixture.repo.openPull();
  await fixture.callApi("GET issues/comments?sort=newest&perpage=5");
  await fixture.callApi("PUT pulls/1/merge", { merge_method: "fast", head: "x" });
  await fixture.callApi("GET nothing");
  await fixture.callApi("GET pulls/1");
  const [query, body, unknown, pull] = fixture.github.requests;
  expect(validateRequest(query).join()).toMatch(/sort must be equal.*unknown parameter perpage/);
  expect(validateRequest(body).join()).toMatch(/merge_method must be equal.*unknown field head/);
  expect(validateRequest(unknown)).toHaveLength(1);
  const responseBody = { ...pull.responseBody, merged: undefined, created_at: new Date().toISOString() };
  expect(validateResponse({ ...pull, responseBody: responseBody }).join()).toMatch(/'merged'.*created_at must match/);
});

test("lists paginate with Link, and a 304 uses no quota and does not reveal a new page", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull();
  for (const text of ["a", "b"]) pr.addComment(text);
  const first = await fixture.callApi("GET issues/comments?per_page=2");
  expect(first.getHeader("link")).toBeNull();
  pr.addComment("c");
  const secondResponse = await fixture.callApi("GET issues/comments?per_page=2", undefined, {
    "if-none-match": first.getHeader("etag"),
  });
  expect([
    secondResponse.status,
    fixture.github.countChargedRequests(),
    secondResponse.getHeader("x-ratelimit-remaining"),
  ]).toEqual([304, 1, "4999"]);
  const next = /<([^>]+)>; rel="next"/.exec(
    (await fixture.callApi("GET issues/comments?per_page=2")).getHeader("link"),
  )[1];
  expect((await fixture.callApi(`GET ${next}`)).json).toMatchObject([{ body: "c" }]);
});

test("since filters by update time, on GitHub's clock", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull();
  const [edited] = [pr.addComment("old"), pr.addComment("older")];
  fixture.github.clockOffsetMs = 3_600_000;
  const since = fixture.github.now();
  fixture.repo.editComment(edited, "edited");
  const response = await fixture.callApi(`GET issues/comments?since=${since}`);
  expect(response.json).toMatchObject([{ body: "edited" }]);
  expect(Date.parse(response.getHeader("date"))).toBeGreaterThanOrEqual(Date.parse(since));
});

test("tokens, roles and privacy determine access", async () => {
  await using fixture = await createFixture();
  fixture.repo.openPull();
  fixture.repo.setRole("Keeper", "maintain");
  const getPermission = async (user) => (await fixture.callApi(`GET collaborators/${user}/permission`)).json.permission;
  expect(await Promise.all([OWNER, TEAMMATE, "keeper", "x"].map(getPermission))).toEqual([
    "admin",
    "write",
    "write",
    "read",
  ]);
  const outsiderHeaders = { authorization: `token ${fixture.github.getToken("stranger")}` };
  expect((await fixture.callApi("GET pulls", undefined, { authorization: "token wrong" })).status).toBe(401);
  expect((await fixture.callApi("PUT pulls/1/merge", {}, outsiderHeaders)).status).toBe(403);
  fixture.repo.data.private = true;
  expect((await fixture.callApi("GET pulls", undefined, outsiderHeaders)).status).toBe(404);
});

test("a PR's head follows pushes, and stays when its branch is deleted", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull({ branch: "topic" });
  await fixture.lab.runGit("pull", "origin", "topic");
  await fixture.lab.runGit("commit", "--allow-empty", "-m", "More");
  await fixture.lab.runGit("push", "origin", "HEAD:topic");
  const sha = await fixture.lab.runGit("rev-parse", "HEAD");
  expect(await fixture.lab.runGit("ls-remote", "origin", pr.ref)).toStartWith(sha);
  expect((await fixture.callApi("GET pulls?head=acme:topic")).json).toMatchObject([{ head: { sha } }]);
  await fixture.lab.runGit("push", "origin", ":topic");
  expect((await fixture.callApi("GET pulls/1")).json).toMatchObject({ state: "closed", merged: false, head: { sha } });
  expect(await fixture.lab.runGit("ls-remote", "origin", pr.ref)).toStartWith(sha);
});

test("a fork's commits exist only under refs/pull", async () => {
  await using fixture = await createFixture();
  const sha = fixture.repo.openPull({ fork: "stranger" }).push({ 'odd "name".txt': "x" });
  expect([...fixture.repo.bare.listRefs()].filter(([, tip]) => tip === sha)).toEqual([["refs/pull/1/head", sha]]);
  const { head, base } = (await fixture.callApi("GET pulls/1")).json;
  expect([head.repo.full_name, head.repo.id === base.repo.id]).toEqual(["stranger/app", false]);
});

test.each([
  ["merge", false, 4],
  ["merge", true, 5],
  ["squash", false, 2],
  ["squash", true, 3],
  ["rebase", false, 3],
  ["rebase", true, 4],
])("a %s (base moved: %p) leaves %d commits", async (method, moved, commits) => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull({ files: { "b.txt": "b" } });
  const sha = pr.push({ "c.txt": "c" });
  if (moved) fixture.repo.commit({ "a.txt": "two\n" });
  const { json } = await fixture.callApi("PUT pulls/1/merge", { sha, merge_method: method });
  expect(fixture.repo.bare.resolve("main")).toBe(json.sha);
  expect(fixture.repo.bare.runGit("rev-list", "--count", "main")).toBe(String(commits));
  expect(fixture.repo.bare.runGit("show", "main:a.txt", "main:b.txt", "main:c.txt")).toBe(
    `${moved ? "two" : "one"}\nbc`,
  );
  expect((await fixture.callApi("GET pulls/1")).json).toMatchObject({ state: "closed", merged: true, head: { sha } });
});

test("a draft, a stale SHA, a disabled method and a conflict each prevent a merge", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull({ draft: true, files: { "a.txt": "mine\n" } });
  const tryMerge = async (body) => (await fixture.callApi("PUT pulls/1/merge", body)).status;
  const sha = pr.getHeadSha();
  expect(await tryMerge({ sha })).toBe(405);
  const query =
    "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
  await fixture.callApi("POST /graphql", {
    query,
    variables: { id: (await fixture.callApi("GET pulls/1")).json.node_id },
  });
  expect(pr.data.draft).toBe(false);
  pr.push({ "b.txt": "b" });
  expect(await tryMerge({ sha })).toBe(409);
  fixture.repo.data.mergeMethods = ["merge"];
  expect(await tryMerge({ merge_method: "squash" })).toBe(405);
  const base = fixture.repo.commit({ "a.txt": "theirs\n" });
  expect((await fixture.callApi("GET pulls/1")).json).toMatchObject({ mergeable: false, mergeable_state: "dirty" });
  expect([await tryMerge({}), fixture.repo.bare.resolve("main")]).toEqual([405, base]);
});

test("a second PR for a branch, and one with no commits, are rejected", async () => {
  await using fixture = await createFixture();
  fixture.repo.openPull({ branch: "topic" });
  fixture.repo.bare.runGit("branch", "same", "main");
  const getErrorMessage = async (head) =>
    (await fixture.callApi("POST pulls", { title: "T", head, base: "main" })).json.errors[0].message;
  expect(await getErrorMessage("topic")).toStartWith("A pull request already exists");
  expect(await getErrorMessage("same")).toStartWith("No commits between");
});

test("the combined status is pending without statuses, and uses the newest of each context", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull();
  const getCombinedStatus = async () => (await fixture.callApi(`GET commits/${pr.getHeadSha()}/status`)).json;
  expect(await getCombinedStatus()).toMatchObject({ state: "pending", total_count: 0 });
  pr.setStatus("ci", "failure");
  pr.setStatus("ci", "success");
  expect(await getCombinedStatus()).toMatchObject({ state: "success", total_count: 1 });
});

test("a renamed repo redirects reads with 301 and writes with 307", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull();
  fixture.repo.rename("acme/new");
  const moved = await fixture.callApi("POST issues/1/comments", { body: "x" });
  expect([(await fixture.callApi("GET pulls")).status, moved.status, pr.listReplies()]).toEqual([301, 307, []]);
  await fixture.callApi(`POST ${moved.getHeader("location")}`, { body: "x" });
  expect(pr.listReplies()).toEqual(["x"]);
  expect(await fixture.lab.runGit("ls-remote", fixture.repo.url, "main")).toBe(
    await fixture.lab.runGit("ls-remote", "origin", "main"),
  );
});

test("faults return an error, hang, or drop the response to an applied write", async () => {
  await using fixture = await createFixture();
  const pr = fixture.repo.openPull();
  const postComment = (body, signal?) => fixture.callApi("POST issues/1/comments", { body }, {}, signal);
  fixture.github.injectFault({ match: /^POST/, status: 429, headers: { "retry-after": "60" } });
  expect((await fixture.callApi("GET pulls")).status).toBe(200);
  expect((await postComment("refused")).getHeader("retry-after")).toBe("60");
  fixture.github.injectFault({ status: 502, afterWrite: true });
  expect((await postComment("taken")).status).toBe(502);
  fixture.github.injectFault({ drop: true });
  expect(await postComment("dropped").catch(() => "no reply")).toBe("no reply");
  const controller = new AbortController();
  fixture.github.injectFault({ hang: true, before: () => controller.abort() });
  expect(await postComment("hung", controller.signal).catch(() => "no reply")).toBe("no reply");
  expect(pr.listReplies()).toEqual(["taken", "dropped"]);
  fixture.github.quota.remaining = 0;
  const limited = await postComment("over the limit");
  expect([limited.status, limited.getHeader("x-ratelimit-remaining")]).toEqual([403, "0"]);
});
