// The real CLIs, with the errors that their providers send.
import { expect, test } from "bun:test";
import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { buildCommentJson } from "../../src/lab/github/json.ts";
import published from "../fixtures/github-events.json";
import { getCliSearchPath } from "../support/clis.ts";
import { enqueueAsk, showJob } from "../support/jobs.ts";
import { createTestLab } from "../support/lab.ts";

const HOUR_MS = 3_600_000;
const APPROVAL = buildResultAction({ decision: "approved", summary: "answered" });

async function createLab(runtime, env = {}) {
  const lab = await createTestLab({ path: [getCliSearchPath()], env });
  await lab.useGateway();
  const repo = await lab.createRepo();
  for (const name of ["a", "b"]) await lab.runGitmoot("agent", "subscribe", name, "--runtime", runtime);
  return Object.assign(lab, { repo });
}

/** Claude Code reads the subscription headers only with a subscription's token. */
async function createClaudeSubscriptionLab() {
  const lab = await createLab("claude");
  Object.assign(lab.env, { ANTHROPIC_AUTH_TOKEN: undefined, CLAUDE_CODE_OAUTH_TOKEN: "made-up-token" });
  return lab;
}

const buildClaudeLimit = (type, resetsAt) => ({
  error: 429,
  headers: {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-representative-claim": type,
    "anthropic-ratelimit-unified-reset": String(resetsAt / 1000),
  },
});
const buildCodexLimit = (resetsAt, headers = {}) => ({
  error: 429,
  headers,
  fields: { type: "usage_limit_reached", plan_type: "pro", resets_at: resetsAt / 1000 },
});
const getFutureTime = (delayMs) => Math.ceil((Date.now() + delayMs) / 1000) * 1000;
const countRequests = async (lab, text) => (await lab.gateway.listRequests(text)).length;

/** Returns the job once it has been deferred or has ended. */
const waitForDeferralOrEnd = (lab, id) =>
  lab.waitUntil("a deferral or the job's end", async () => {
    const { job } = await showJob(lab, id);
    return (job.why?.startsWith("deferred") || !["queued", "running"].includes(job.state)) && job;
  });

test("claude: jobs on a login wait for its limit to reset, and then run", async () => {
  await using lab = await createClaudeSubscriptionLab();
  const resetsAt = getFutureTime(50 * HOUR_MS);
  await lab.gateway.addRules({ when: "first-job", steps: [buildClaudeLimit("seven_day", resetsAt)] });
  await lab.startDaemon();
  const pr = lab.repo.openPull();
  pr.addComment("/gitmoot a ask first-job");
  const firstId = await lab.waitUntil("the job", async () => (await lab.listJobs())[0]?.id);
  const expectedTime = `until ${new Date(resetsAt).toISOString()}`;
  expect((await waitForDeferralOrEnd(lab, firstId)).why).toContain(expectedTime);
  await lab.waitUntil("the notice", () => pr.listReplies().some((reply) => reply.includes(expectedTime)));

  await lab.runGitmoot("daemon", "restart");
  const secondId = await enqueueAsk(lab, "b", "second-job", "--model", "another");
  expect((await waitForDeferralOrEnd(lab, secondId)).why).toContain(expectedTime);
  expect([await countRequests(lab, "first-job"), await countRequests(lab, "second-job")]).toEqual([1, 0]);

  // Another login is not limited.
  const env = { CLAUDE_CODE_OAUTH_TOKEN: "another-made-up-token" };
  await lab.runCommandOrThrow(["gitmoot", "agent", "ask", "b", "third-job"], { env });

  await lab.gateway.addRules({ when: "first-job", steps: [APPROVAL] });
  await lab.runGitmoot("job", "retry", secondId);
  expect([await lab.waitForJob(firstId), await lab.waitForJob(secondId)]).toEqual(["succeeded", "succeeded"]);
});

test("claude: a foreground job says that it waits, and runs at the reset time", async () => {
  await using lab = await createClaudeSubscriptionLab();
  const resetsAt = getFutureTime(8000);
  await lab.gateway.addRules({ when: "question", once: true, steps: [buildClaudeLimit("five_hour", resetsAt)] });
  const { code, stderr } = await lab.tryGitmoot("agent", "ask", "a", "question");
  expect([code, stderr]).toEqual([0, expect.stringContaining("deferred for")]);
  expect(Date.now()).toBeGreaterThan(resetsAt);
  expect(await countRequests(lab, "question")).toBe(2);
});

test("claude: under gitmoot ci, a distant reset blocks the job instead of occupying the runner", async () => {
  await using lab = await createClaudeSubscriptionLab();
  lab.repo.commit({ ".github/gitmoot.toml": '[agents.helper]\nruntime = "claude"\n' });
  const resetsAt = getFutureTime(2 * HOUR_MS);
  await lab.gateway.addRules({ when: "question", steps: [buildClaudeLimit("five_hour", resetsAt)] });
  const pr = lab.repo.openPull();
  const event = structuredClone(published.events.issue_comment);
  Object.assign(event.comment, buildCommentJson(lab.repo, pr.addComment("/gitmoot helper ask question")));
  Object.assign(event.repository, { full_name: lab.repo.name, clone_url: lab.repo.url });
  const env = { GITHUB_EVENT_PATH: lab.writeFile("event.json", JSON.stringify(event)), RUNNER_TEMP: lab.dir };
  expect((await lab.runCommand(["gitmoot", "ci"], { env })).code).toBe(1);
  expect(pr.listReplies().at(-1)).toContain(`request it again after ${new Date(resetsAt).toISOString()}`);
});

test("claude: the limit of one model does not hold jobs on another", async () => {
  await using lab = await createClaudeSubscriptionLab();
  const limit = buildClaudeLimit("seven_day_opus", getFutureTime(50 * HOUR_MS));
  await lab.gateway.addRules({ when: "first-job", steps: [limit] });
  await lab.startDaemon();
  await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "a", "first-job", "--model", "opus"));
  expect((await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "b", "go", "--model", "opus"))).why).toMatch(
    /Opus limit/,
  );
  expect(await lab.waitForJob(await enqueueAsk(lab, "b", "go", "--model", "sonnet"))).toBe("succeeded");
});

test.each([0.1, 75])("codex: a limit that resets in %d hours is read in the local time zone", async (hourCount) => {
  await using lab = await createLab("codex", { TZ: "Asia/Kolkata" });
  const resetsAt = getFutureTime(hourCount * HOUR_MS);
  await lab.gateway.addRules({ when: "first-job", steps: [buildCodexLimit(resetsAt)] });
  await lab.startDaemon();
  const endOfMinute = new Date(resetsAt - (resetsAt % 60_000) + 60_000).toISOString();
  expect((await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "a", "first-job"))).why).toContain(endOfMinute);
  expect((await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "b", "second-job"))).why).toContain(endOfMinute);
  expect(await countRequests(lab, "second-job")).toBe(0);
});

test("codex: a model at capacity defers the job, and missing credits or a spend cap block it", async () => {
  await using lab = await createLab("codex");
  const buildWorkspaceLimit = (type) =>
    buildCodexLimit(getFutureTime(HOUR_MS), { "x-codex-rate-limit-reached-type": type });
  const errors = {
    "case-capacity": { error: 503, fields: { code: "server_is_overloaded" } },
    "case-credits": buildWorkspaceLimit("workspace_owner_credits_depleted"),
    "case-cap": buildWorkspaceLimit("workspace_member_usage_limit_reached"),
    "case-quota": { error: 429, fields: { type: "insufficient_quota" } },
  };
  await lab.startDaemon();
  const jobs = [];
  for (const [name, error] of Object.entries(errors)) {
    await lab.gateway.addRules({ when: `${name}.`, steps: [error] });
    jobs.push(await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "a", `${name}.`)));
  }
  expect(jobs).toMatchObject([
    { state: "queued", why: expect.stringMatching(/^deferred.*at capacity/) },
    { state: "blocked", why: expect.stringMatching(/out of credits.*add credits.*retry/) },
    { state: "blocked", why: expect.stringMatching(/your spend cap.*raise the spend cap.*retry/) },
    { state: "blocked", why: expect.stringMatching(/Quota exceeded.*add credits/) },
  ]);
});

test("codex: it may fall back to HTTPS after its last WebSocket retry", async () => {
  await using lab = await createLab("codex");
  // The gateway refuses WebSockets.
  const config = "home/.codex/config.toml";
  lab.writeFile(config, lab.readFile(config).replace("wire_api", "supports_websockets = true\nwire_api"));
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  expect((await waitForDeferralOrEnd(lab, id)).state).toBe("succeeded");
  expect((await lab.runGitmoot("job", "logs", id)).match(/url: ws:/g).length).toBeGreaterThanOrEqual(4);
});

test("claude: it may wait out a 429 that asks for more than 20 seconds", async () => {
  await using lab = await createLab("claude");
  await lab.gateway.addRules({
    when: "question",
    once: true,
    steps: [{ error: 429, headers: { "retry-after": "21" } }],
  });
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a", "question");
  expect((await waitForDeferralOrEnd(lab, id)).state).toBe("succeeded");
  expect(await countRequests(lab, "question")).toBe(2);
});

test("a CLI keeps its retries once the model has responded, and a very long delay becomes a deferral", async () => {
  await using lab = await createLab("claude");
  const formatRetry = (attempt, retry_delay_ms = 1) =>
    JSON.stringify({
      type: "system",
      subtype: "api_retry",
      attempt,
      retry_delay_ms,
      error_status: 429,
      error: "rate_limit",
    });
  const formatMessage = (text) => JSON.stringify({ type: "assistant", message: { content: [{ type: "text", text }] } });
  const installClaude = (lines, command) => {
    const output = lab.writeFile("claude-output", `${lines.join("\n")}\n`);
    lab.writeFile("bin/claude", `#!/bin/sh\ncat ${output}\n${command}\n`);
  };
  await lab.startDaemon();
  const retries = Array.from({ length: 10 }, (_, index) => formatRetry(index + 1));
  installClaude([formatMessage("working"), ...retries], `sleep 1; echo '${formatMessage(APPROVAL.say)}'`);
  expect((await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "a"))).state).toBe("succeeded");
  installClaude([formatRetry(1, 2 * HOUR_MS)], "exec sleep 600");
  expect((await waitForDeferralOrEnd(lab, await enqueueAsk(lab, "a"))).why).toMatch(/^deferred for 1h59m/);
});

test.if(process.platform === "linux")(
  "where AppArmor forbids user namespaces, doctor and jobs name the fix",
  async () => {
    await using lab = await createLab("codex");
    const denial = "bwrap: setting up uid map: Permission denied";
    const passThrough = 'case "$1" in --help | --version) exec /usr/bin/bwrap "$@" ;; esac';
    lab.writeFile("bin/bwrap", `#!/bin/sh\n${passThrough}\necho "${denial}" >&2; exit 1\n`);
    await lab.runGitmoot("agent", "subscribe", "p", "--runtime", "pi");
    const fix = "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";
    expect((await lab.tryGitmoot("doctor")).stdout).toContain(fix);
    for (const agent of ["a", "p"]) {
      const { stdout } = await lab.tryGitmoot("agent", "ask", agent, "question");
      for (const text of ["state: blocked", denial, fix]) expect(stdout).toContain(text);
    }
  },
);
