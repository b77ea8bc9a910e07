import { type ApiClient, createApiClient } from "../../lab/api.ts";
import { buildResultAction, type ModelAction } from "../../lab/gateway/script.ts";
import { type Expected, hasAll, hasNone } from "../matchers.ts";
import { defineScenario, type ScenarioContext } from "../scenario.ts";

interface WorkflowRun {
  id: string;
  state: string;
  dir: string;
  steps: { id: string; state: string }[];
}

interface WorkflowContext extends ScenarioContext {
  api: ApiClient;
  /** Starts a built-in on the runtime under test, and returns the run's id. */
  startRun(def: string, params?: object): Promise<string>;
  /** Waits until run `id` ends, then asserts that it matches `expected`. */
  assertRunEnds(name: string, id: string, expected: Expected): Promise<WorkflowRun>;
}

const buildOutputsAction = (outputs: object, summary = "done"): ModelAction =>
  buildResultAction({ decision: "approved", summary, outputs });
const createRandomNumber = (): number => 1000 + Math.floor(Math.random() * 9000);

async function checkRefusals({ lab, api, beginAction, assertMatches }: WorkflowContext): Promise<void> {
  beginAction("a repo and a plain folder are opened");
  assertMatches("the repo offers the built-ins with their params", await api("repos/open", { path: lab.cwd }), {
    ok: true,
    clean: true,
    defs: hasAll(
      { name: "arith", workflow: true, params: hasAll({ name: "A", type: "int", default: 2, required: false }) },
      { name: "research", workflow: false, params: [{ name: "CITY", required: true }] },
    ),
  });
  assertMatches("the folder is refused", await api("repos/open", { path: lab.userHome }), {
    ok: false,
    error: /not a git repository/,
  });

  beginAction("runs are started without a param, and with uncommitted changes");
  lab.writeFile(`${lab.cwd}/draft.txt`, "not yet\n");
  const requestStart = (def: string): Promise<unknown> => api("jobs/start", { repo: lab.cwd, def });
  assertMatches("the missing param is named", await requestStart("research"), { status: 400, error: /CITY/ });
  assertMatches("the changes are refused", await requestStart("add"), { status: 409, error: /uncommitted changes/ });
  assertMatches("nothing was created", await lab.listJobs(), []);
  await lab.runGit("clean", "--force");
}

async function checkFanOutAndFanIn({
  lab,
  api,
  startRun,
  assertRunEnds,
  beginAction,
  assertMatches,
  waitUntil,
  createUniqueValue,
}: WorkflowContext): Promise<void> {
  const [A, X, summary] = [createRandomNumber(), createRandomNumber(), createUniqueValue("summary")];
  const [adding, multiplying, joining] = [`A = ${A}`, `X = ${X}`, `SUM = ${A + 3}`];
  await lab.gateway.addRules(
    { when: adding, steps: [{ ...buildOutputsAction({ sum: A + 3 }), hold: "arith" }] },
    { when: multiplying, steps: [{ ...buildOutputsAction({ product: X * 5 }), hold: "arith" }] },
    { when: joining, steps: [buildResultAction({ decision: "failed", summary: "not today" })] },
  );

  beginAction("arith is started");
  const first = await startRun("arith", { A, X });
  const getProgress = async (): Promise<WorkflowRun & { requestCount: number }> => ({
    requestCount: (await lab.gateway.listRequests()).length,
    ...(await api<WorkflowRun>(`runs/${first}`)),
  });
  // Also stops waiting if a step fails immediately, so that the report shows the cause.
  const activeRun = await waitUntil(
    "both agents ask the model",
    getProgress,
    (run: WorkflowRun & { requestCount: number }) =>
      run.requestCount > 1 || run.steps.some(({ state }) => /failed|blocked/.test(state)),
  );
  assertMatches("add and multiply run side by side, and summarize waits for both", activeRun, {
    state: "running",
    steps: [{ state: "running" }, { state: "running" }, { state: "queued", why: /add, multiply/ }],
  });
  assertMatches("a second run is refused", await api("jobs/start", { repo: lab.cwd, def: "add" }), {
    status: 409,
    error: /already running in this repository/,
  });
  await lab.gateway.release("arith");
  await assertRunEnds("a failed step fails the run", first, { state: "failed" });

  beginAction("the remainder is restarted");
  // The artifact's path contains the new run's id, so the model blocks on a read until the rule below is registered.
  const blockingRead = { read: `${lab.cwd}/README.md`, hold: "resumed" };
  await lab.gateway.addRules({ when: joining, steps: [blockingRead] });
  const { session: runId } = await api<{ session: string }>("jobs/restart", { session: first, mode: "resume" });
  const { dir } = await api<WorkflowRun>(`runs/${runId}`);
  const artifact = `${dir}/summarize/summary.txt`;
  await lab.gateway.addRules({
    when: joining,
    steps: [blockingRead, { write: artifact, content: summary }, buildOutputsAction({ summary })],
  });
  await lab.gateway.release("resumed");
  const note = `restored from ${first}`;
  await assertRunEnds("the finished steps are restored, and the last one joins them", runId, {
    state: "completed",
    steps: [{ outputs: { sum: A + 3 }, note }, { outputs: { product: X * 5 }, note }, { outputs: { summary } }],
  });
  assertMatches("add was not asked again", await lab.gateway.listRequests(adding), [{}]);
  assertMatches(
    "summarize got both results",
    await lab.gateway.listRequests(joining),
    hasAll({ prompt: hasAll(`PRODUCT = ${X * 5}`) }),
  );
  assertMatches("a read-only step wrote its artifact", lab.readFile(artifact), hasAll(summary));
  assertMatches("outputs are saved in the run's folder", JSON.parse(lab.readFile(`${dir}/add.json`)), { sum: A + 3 });
  assertMatches("the repo is still clean", await lab.runGit("status", "--porcelain"), "");
}

async function checkCommitsAndConditions({
  lab,
  runtime,
  startRun,
  assertRunEnds,
  beginAction,
  assertMatches,
  createUniqueValue,
}: WorkflowContext): Promise<void> {
  const [NAME, FOCUS, finding] = [createUniqueValue("name"), createUniqueValue("focus"), createUniqueValue("finding")];
  const done = buildResultAction({ decision: "implemented", summary: `Greet ${NAME}` });
  await lab.gateway.addRules(
    { when: "Scaffold a greeting", steps: [{ write: "test_greet.py", content: `# ${NAME}\n` }, done] },
    { when: "Implement `greet", steps: [{ read: "test_greet.py" }, { write: "greet.py", content: "pass\n" }, done] },
    { when: "Write PR-DESCRIPTION.md", steps: [{ write: "PR-DESCRIPTION.md", content: `# ${NAME}\n` }, done] },
    { when: FOCUS, steps: [buildResultAction({ decision: "approved", summary: finding })] },
  );

  beginAction("greet is run from the command line");
  const greeted = await lab.runGitmootJson("run", "--def", "greet", "--param", `NAME=${NAME}`, "--runtime", runtime);
  assertMatches("it completes", greeted, { state: "completed" });
  const readBack = await lab.gateway.listRequests("Implement `greet");
  assertMatches("a step sees the commit before it", readBack, hasAll({ toolResults: hasAll(hasAll(NAME)) }));
  assertMatches("the branch gains three commits", await lab.runGit("rev-list", "--count", "origin/main..main"), "3");
  assertMatches("their files are in the checkout", lab.readFile(`${lab.cwd}/PR-DESCRIPTION.md`), hasAll(NAME));
  assertMatches(
    "nothing was pushed",
    await lab.runGit("ls-remote", "origin"),
    hasNone(await lab.runGit("rev-parse", "HEAD")),
  );

  beginAction("code-review runs on those commits, and then on an empty one");
  await assertRunEnds("an open gate lets the review run", await startRun("code-review", { FOCUS }), {
    steps: [{ outputs: { ok: true } }, { state: "succeeded", summary: finding }],
  });
  await lab.runGit("checkout", "--quiet", "-b", "empty", "origin/main");
  await lab.runGit("commit", "--quiet", "--allow-empty", "--message", "Change nothing");
  await assertRunEnds("a shut gate skips it, and says why", await startRun("code-review"), {
    state: "completed",
    steps: [{ outputs: { ok: false } }, { state: "skipped", why: /probe\.ok/ }],
  });
}

async function checkStopAndRestart({
  lab,
  api,
  startRun,
  assertRunEnds,
  beginAction,
  assertMatches,
  waitUntil,
  createUniqueValue,
}: WorkflowContext): Promise<void> {
  const [CITY, hike] = [createUniqueValue("city"), createUniqueValue("hike")];
  await lab.gateway.addRules({ when: CITY, steps: [{ ...buildOutputsAction({ hikes: [hike] }), hold: CITY }] });

  beginAction("research is stopped while its agent works");
  const runId = await startRun("research", { CITY });
  await waitUntil("the model is asked", () => lab.gateway.listRequests(CITY), hasAll({ state: "held" }));
  await api("jobs/stop", { session: runId });
  await lab.gateway.release(CITY);
  await assertRunEnds("the run and its step are cancelled", runId, {
    state: "cancelled",
    steps: [{ state: "cancelled" }],
  });

  beginAction("it is restarted");
  assertMatches("a flat run cannot be resumed", await api("jobs/restart", { session: runId, mode: "resume" }), {
    status: 400,
    error: /flat routes restart from scratch/,
  });
  const restarted = await api<{ session: string }>("jobs/restart", { session: runId, mode: "scratch" });
  await assertRunEnds("from scratch it keeps its params", restarted.session, {
    steps: [{ outputs: { hikes: [hike] } }],
  });
}

async function checkOtherBuiltIns({
  lab,
  runtime,
  startRun,
  assertRunEnds,
  beginAction,
  createUniqueValue,
}: WorkflowContext): Promise<void> {
  const [fruit, vegetable, ready, B] = [
    createUniqueValue("fruit"),
    createUniqueValue("vegetable"),
    createUniqueValue("ready"),
    createRandomNumber(),
  ];
  await lab.gateway.addRules(
    { when: `${fruit}, ${vegetable}`, steps: [buildOutputsAction({ fruits: [fruit], vegetables: [vegetable] })] },
    { when: `LIST = ["${fruit}"]`, steps: [buildOutputsAction({ sorted: [fruit] })] },
    { when: `LIST = ["${vegetable}"]`, steps: [buildOutputsAction({ sorted: [vegetable] })] },
    { when: `B = ${B}`, steps: [buildOutputsAction({ sum: B + 2 })] },
    { when: `Runtime: ${runtime}\nVersion: `, steps: [buildOutputsAction({}, ready)] },
  );

  beginAction("fruits, add and doctor are run");
  await assertRunEnds("each list reaches its own step", await startRun("fruits", { WORDS: `${fruit}, ${vegetable}` }), {
    steps: [{ id: "categorize" }, { outputs: { sorted: [fruit] } }, { outputs: { sorted: [vegetable] } }],
  });
  const added = { outputs: { sum: B + 2 } };
  await assertRunEnds("each route does the task", await startRun("add", { B }), { steps: [added, added] });
  await assertRunEnds("the runtime confirms after its preflight", await startRun("doctor"), {
    steps: [{ id: runtime, summary: ready }],
  });
}

export default defineScenario({
  proves:
    "The built-in workflows: refusals, fan-out and fan-in, a gate, an artifact, commits, stop, resume and restart",
  usesAgentCli: true,
  realCliTimeoutMs: 360_000,
  async run(context) {
    const { lab, runtime, assertMatches, waitUntil } = context;
    await lab.createRepo();
    await lab.startDaemon();
    const api = await createApiClient(lab);
    const workflowContext: WorkflowContext = {
      ...context,
      api,
      async startRun(def, params) {
        const response = await api<{ session: string }>("jobs/start", { repo: lab.cwd, def, params, runtime });
        return assertMatches(`${def} is accepted`, response, { ok: true }).session;
      },
      async assertRunEnds(name, id, expected) {
        const run = await waitUntil("the run ends", () => api<WorkflowRun>(`runs/${id}`), {
          state: hasNone("running"),
        });
        return assertMatches(name, run, expected);
      },
    };
    for (const runCheck of [
      checkRefusals,
      checkFanOutAndFanIn,
      checkCommitsAndConditions,
      checkStopAndRestart,
      checkOtherBuiltIns,
    ])
      await runCheck(workflowContext);
  },
});
