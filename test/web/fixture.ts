// A fixture that has data for every part of the dashboard.
import { createApiClient } from "../../src/lab/api.ts";
import { enqueueAsk } from "../support/jobs.ts";
import { buildCaseScript, buildResultScript, createTestLab, type Lab } from "../support/lab.ts";
import { waitForRunEnd, writeDefinition } from "../workflows/support.ts";

const TEST_NAMES = [
  "parses a cart",
  "totals a cart",
  "applies a coupon once",
  "refunds in part",
  "retries a declined card",
];
const buildPrintCommand = (...lines: string[]) => `printf '%s\\n' ${lines.map((line) => `'${line}'`).join(" ")}`;

export async function startRun(lab: Lab, def: string, overrides: object = {}) {
  const response = await (await createApiClient(lab))("jobs/start", { repo: lab.cwd, def, ...overrides });
  if (!response.ok) throw new Error(String(response.error));
  return response.session as string;
}

function createReleaseDefinition(testCommand: string) {
  return {
    description: "Plan a release, check it three ways and write its notes",
    params: {
      VERSION: { type: "string", default: "2.4.0", description: "The version to release" },
      CHANNEL: { type: "enum", choices: ["stable", "beta"], default: "beta" },
      DRY_RUN: { type: "bool", default: true, description: "Publish nothing" },
    },
    steps: {
      plan: { agent: "planner", prompt: "Plan the release.", output: { schema_changed: { type: "bool" } } },
      review: { agent: "reviewer", needs: ["plan"], prompt: "Review everything since the last tag." },
      test: {
        needs: ["plan"],
        run: `${buildPrintCommand("$ npm test", ...TEST_NAMES.map((name) => `  ✓ ${name}`))}; ${testCommand}`,
      },
      migrate: { needs: ["plan"], when: { "plan.schema_changed": true }, run: "true" },
      changelog: {
        needs: ["review"],
        commits: true,
        artifacts: ["notes.txt"],
        run: `${buildPrintCommand("# Release 2.4.0", "", "Coupons apply once, and declined cards are retried.")} | tee PR-DESCRIPTION.md >"$GITMOOT_ARTIFACTS/notes.txt"; echo "# Shop $GITMOOT_JOB_ID" >README.md`,
      },
      publish: { needs: ["changelog", "test"], run: "true" },
    },
  };
}

export async function createPopulatedFixture() {
  const lab = await createTestLab();
  const [repo] = [await lab.createRepo("acme/shop"), await lab.createRepo("acme/billing")];
  lab.updateConfig({ daemon: { workers: 8 } });
  const latch = await lab.createLatch();
  const createAskDelegation = (id: string, agent: string, prompt: string, deps?: string[]) => ({
    id,
    agent,
    action: "ask",
    prompt,
    deps,
  });
  const delegations = [
    createAskDelegation("read-logs", "reviewer", "Read last week's payment logs"),
    createAskDelegation("profile", "profiler", "Profile the checkout endpoint under load"),
    createAskDelegation("verify", "reviewer", "Check the profile against the logs", ["read-logs", "profile"]),
  ];
  const question = {
    id: "db",
    prompt: "Should old invoices move too, or only new ones?",
    choices: ["All", "Only new"],
  };
  const agents = {
    planner: buildResultScript({
      summary: "14 commits since 2.3.1, and no change to the schema.",
      outputs: { schema_changed: false },
    }),
    reviewer: buildResultScript({
      summary: "Safe to release. Two small things could follow later.",
      findings: ["cart.ts:88 rounds before it sums", "The retry delay is not configurable"],
      tests_run: ["npm test"],
    }),
    profiler: `${buildPrintCommand("Warming up…", "p50 41 ms, p99 980 ms")}; ${latch.wait}; ${buildResultScript("One slow query")}`,
    lead: buildCaseScript("GITMOOT_JOB_ID", {
      "*/continuation": buildResultScript("Add an index"),
      "*": buildResultScript({ summary: "Split in three", delegations }),
    }),
    architect: `case "$1" in *"The answer"*) ${buildResultScript("Thanks")};; *) ${buildResultScript({ decision: "blocked", summary: "One decision is yours", human_questions: [question] })};; esac`,
    deployer: buildResultScript({ decision: "blocked", summary: "The staging credentials have expired" }),
  };
  for (const [name, script] of Object.entries(agents)) await lab.subscribeAgent(name, script);
  await lab.startDaemon();

  const startRelease = (testCommand: string) =>
    writeDefinition(lab, "release", createReleaseDefinition(testCommand)) && startRun(lab, "release");
  const completed = await startRelease(buildPrintCommand("5 passed"));
  await waitForRunEnd(lab, completed);
  const failed = await startRelease(`echo '  ✗ charges a saved card: expected 4200, got 4199' >&2; exit 1`);
  await waitForRunEnd(lab, failed);
  const running = await startRelease(latch.wait);
  const tree = await enqueueAsk(lab, "lead", "Find out why checkout is slow on Mondays");
  const asking = await enqueueAsk(
    lab,
    "architect",
    "Plan the move of invoices to their own service",
    "--repo",
    "acme/billing",
  );
  const blocked = await enqueueAsk(lab, "deployer", "Check that staging matches main");
  const session = await lab.runGitmoot("session", "start", "-d", "--", "sh");
  await lab.waitUntil("two agents to block on the latch", () => latch.countWaiters() === 2);
  await Promise.all([lab.waitForJob(blocked), lab.waitForJob(`${running}/changelog`)]);
  return { lab, repo, latch, completed, failed, running, tree, asking, blocked, session };
}
