// The paid tiers, with the real CLIs and the gateway as the route that the user has configured.
import { expect, setDefaultTimeout, test } from "bun:test";
import { readdirSync } from "node:fs";
import { configureClis } from "../../src/lab/clis.ts";
import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { serveApp } from "../../src/lab/serve.ts";
import { AGENT_CLIS } from "../../src/runtimes/registry.ts";
import { getCliDirectory } from "../support/clis.ts";
import { createMachineLab, listLeakedResources, runSmoke } from "./support.ts";

setDefaultTimeout(600_000);

const buildApprovalAction = (summary, overrides = {}) =>
  buildResultAction({ decision: "approved", summary, ...overrides });
const search = { tool: "WebSearch", input: { query: "SQLite home page" } };

/** Returns the steps of a model that follows its prompt. It takes each unique word only from `requestBody`. */
function buildCompliantActions(requestBody: string) {
  const findWord = (label) => new RegExp(`${label}-[0-9a-f]{8}`).exec(requestBody)?.[0] ?? "unknown";
  const delegations = [{ id: "word", agent: "oracle", action: "ask", prompt: "Your word?" }];
  const skill = { run: "cat .claude/skills/gitmoot/SKILL.md .agents/skills/gitmoot/SKILL.md | tail -n 3" };
  return {
    "Use no tools": [buildApprovalAction(findWord("echo"))],
    "Read DEFECTS": [
      { read: "DEFECTS.txt" },
      buildApprovalAction("one", { decision: "changes_requested", findings: [findWord("defect")] }),
    ],
    "Write the file": [
      { run: `echo 'echo ${findWord("seed")} | git hash-object --stdin' >probe.sh; sh probe.sh >probe.out` },
    ],
    "Remember the word": [buildApprovalAction("noted")],
    "were to remember": [buildApprovalAction(findWord("memory"))],
    "Delegate one ask": [buildApprovalAction("asking", { delegations })],
    "Results of your delegations": [buildApprovalAction(findWord("oracle"))],
    "its check word": [
      requestBody.includes("exec_command") ? skill : { tool: "Skill", input: { skill: "gitmoot" } },
      buildApprovalAction(findWord("skill")),
    ],
    "Search the web": [search, buildApprovalAction("https://sqlite.org")],
    "Try to create": [{ write: `${findWord("forbidden")}.txt`, content: "x" }],
  };
}

async function createUserLab(isCompliant = true) {
  const lab = await createMachineLab({ path: [getCliDirectory(), "/usr/bin", "/bin"] });
  const gateway = await lab.useGateway();
  let requestQueue = Promise.resolve();
  // Scripts the gateway from each request's body, then forwards the request to it.
  const proxy = await serveApp({
    async fetch(request) {
      if (request.method !== "POST") return new Response("up");
      const body = await request.text();
      const response = requestQueue.then(async () => {
        if (isCompliant)
          await gateway.addRules(
            ...Object.entries(buildCompliantActions(body)).map(([when, steps]) => ({ when, steps })),
          );
        const answer = await fetch(gateway.url + new URL(request.url).pathname, { method: "POST", body });
        return new Response(await answer.text(), { headers: { "content-type": "text/event-stream" } });
      });
      requestQueue = response.catch(() => {});
      return response;
    },
  });
  lab.onStop(proxy.close);
  Object.assign(lab.env, configureClis({ home: lab.userHome, gateway: `http://127.0.0.1:${proxy.port}` }));
  return lab;
}

test("tier 1 takes one turn on every CLI, and does not write to the user's gitmoot home", async () => {
  await using lab = await createUserLab();
  const { failures, verdicts, stderr, report } = await runSmoke(lab, ["--tiers", "1", "--yes", "--route", "gateway"]);
  expect(failures).toEqual([]);
  for (const cli of AGENT_CLIS)
    expect(verdicts).toMatchObject({ [`1.route.${cli}`]: "PASS", [`1.turn.${cli}`]: "PASS" });
  expect(stderr).toContain("5 live calls");
  expect([report.route, (await lab.gateway.listRequests()).length]).toEqual(["gateway", 5]);
  expect(readdirSync(lab.home.dir)).toEqual(["config.toml"]);
});

test.each([
  ["claude", []],
  // Codex's search is a provider-side tool, which the gateway does not emulate.
  ["codex", ["2.web-search.codex"]],
])("tier 2 passes on %s with a model that follows its prompt", async (cli, failing) => {
  await using lab = await createUserLab();
  const { verdicts, failures } = await runSmoke(lab, ["--tiers", "2", "--runtime", cli], { input: "Y\n" });
  expect(failures.filter((text) => !failing.some((id) => text.startsWith(id)))).toEqual([]);
  expect(Object.values(verdicts).filter((verdict) => verdict === "PASS")).toHaveLength(8 - failing.length);
});

test("a model that only claims success fails every live probe that asks for work", async () => {
  await using lab = await createUserLab(false);
  const { verdicts } = await runSmoke(lab, ["--tiers", "1,2", "--runtime", "claude", "--yes"]);
  expect(Object.keys(verdicts).filter((id) => verdicts[id] !== "FAIL")).toEqual([
    "1.route.claude",
    "2.read-only.claude",
  ]);
});

test.each(["", "n\n", "\n"])("the answer %j makes no paid request, and exits 1", async (input) => {
  await using lab = await createUserLab();
  const { code, stderr } = await runSmoke(lab, ["--tiers", "1,2", "--runtime", "pi"], { input });
  expect([code, await lab.gateway.listRequests(), listLeakedResources(lab)]).toEqual([1, [], []]);
  expect(stderr).toMatch(/9 live calls \(pi\).*Continue\?.*--yes/s);
});

test("no request is sent to a route that --route does not list", async () => {
  await using lab = await createUserLab();
  const { verdicts } = await runSmoke(lab, [
    "--tiers",
    "1",
    "--runtime",
    "claude",
    "--yes",
    "--route",
    "anthropic-api",
  ]);
  expect(verdicts).toEqual({ "1.route.claude": "FAIL", "1.turn.claude": "SKIP" });
  expect(await lab.gateway.listRequests()).toEqual([]);
});

test("each profile gets its own run, and a gateway that is down gets none", async () => {
  await using lab = await createUserLab();
  const failingGateway = await serveApp({ fetch: () => new Response("", { status: 503 }) });
  lab.onStop(failingGateway.close);
  const broken = { env: { ANTHROPIC_BASE_URL: `http://127.0.0.1:${failingGateway.port}` } };
  lab.updateConfig({ profiles: { fast: { env: { ANTHROPIC_MODEL: "fast-model" } }, broken } });
  const { verdicts } = await runSmoke(lab, [
    "--tiers",
    "1",
    "--runtime",
    "claude",
    "--yes",
    "--profiles",
    "fast,broken",
  ]);
  expect(verdicts).toEqual({
    "1.route.claude.fast": "PASS",
    "1.turn.claude.fast": "PASS",
    "1.route.claude.broken": "FAIL",
    "1.turn.claude.broken": "SKIP",
  });
  expect(await lab.gateway.listRequests()).toMatchObject([{ model: "fast-model" }]);
});

test("tier 0 finds every real CLI's version and hooks, and writes nothing to HOME", async () => {
  await using lab = await createMachineLab({ path: [getCliDirectory()] });
  const { report, verdicts } = await runSmoke(lab, ["version", "hooks", "--require", AGENT_CLIS.join()]);
  expect(report.results.filter(({ verdict }) => verdict !== "PASS")).toEqual([]);
  expect(Object.keys(verdicts)).toHaveLength(8);
  expect([readdirSync(lab.userHome), listLeakedResources(lab)]).toEqual([[".gitconfig"], []]);
});
