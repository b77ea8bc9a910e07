import { expect, test } from "bun:test";
import { createLabWithAgents, enqueueAsk, showJob } from "../support/jobs.ts";
import { buildResultScript, buildSavePromptScript } from "../support/lab.ts";
import { createRepoLab, runWorkflow, writeDefinition } from "../workflows/support.ts";

const STORE_QUESTION = { id: "db", prompt: "Which store?", choices: ["Postgres", "SQLite"] };
const NAME_QUESTION = { id: "name", prompt: "Which name?" };
const buildQuestionScript = (...questions) =>
  buildResultScript({ decision: "blocked", summary: "unsure", human_questions: questions });

test.each([
  [[STORE_QUESTION], ["answer", "postgres"], "Postgres", { db: "Postgres" }],
  [[STORE_QUESTION], ["continue"], "", { db: "" }],
  [
    [STORE_QUESTION, NAME_QUESTION],
    ["answer", "name: $(a) 'b'", "db: SQLite"],
    "$(a) 'b'",
    { db: "SQLite", name: "$(a) 'b'" },
  ],
])("a run step gets its answers in variables (%#)", async (questions, resumeArgs, lastAnswer, answersById) => {
  await using lab = await createRepoLab();
  const saveScript = `printf '%s\\n' "$GITMOOT_ANSWER" "$GITMOOT_ANSWERS" >${lab.resolvePath("answers")}`;
  const run = `if [ -n "$GITMOOT_ANSWERS" ]; then ${saveScript}; else ${buildQuestionScript(...questions)}; fi`;
  writeDefinition(lab, "ask", { steps: { a: { run } } });
  const { id } = await runWorkflow(lab, "--def", "ask");
  await lab.runGitmoot("job", "resume", `${id}/a`, ...resumeArgs);
  expect((await runWorkflow(lab, "--resume", id)).state).toBe("completed");
  expect(lab.readFile("answers")).toBe(`${lastAnswer}\n${JSON.stringify(answersById)}\n`);
});

test("the CLI, the API and comments refuse an answer that is blank, missing or not a choice", async () => {
  await using lab = await createLabWithAgents({
    a: (lab) =>
      `case "$1" in *"The answer"*) ${buildSavePromptScript(lab.resolvePath("prompt"))}; ${buildResultScript("thanks")};; *) ${buildQuestionScript(STORE_QUESTION, NAME_QUESTION)};; esac`,
  });
  const pr = lab.github.repos[0].openPull();
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a", "go", "--pr", "1");
  await lab.waitForJob(id);
  const { url } = await lab.runGitmootJson("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  for (const [text, problem] of [
    ["db: MySQL\nname: x", "is not a choice of question db"],
    ["db: SQLite\nname:  ", "question name of job"],
    ["SQLite", "question db of job"],
  ]) {
    const { code, stderr } = await lab.tryGitmoot("job", "resume", id, "answer", text);
    expect([code, stderr]).toEqual([2, expect.stringContaining(problem)]);
    const body = JSON.stringify({ choice: "answer", text });
    const response = await fetch(`${url}/api/v1/jobs/${id}/resume`, { method: "POST", headers, body });
    expect([response.status, await response.text()]).toEqual([400, expect.stringContaining(problem)]);
    pr.addComment(`/gitmoot resume ${id} answer ${text}`);
    await lab.waitUntil("the refusal", () => pr.listReplies().some((reply) => reply.includes(problem)));
  }
  expect((await showJob(lab, id)).job).toMatchObject({ state: "blocked", attempt: 1 });

  pr.addComment(`/gitmoot resume ${id} answer db: sqlite\nname: the db: main`);
  await lab.waitUntil("the second attempt", () => lab.readFile("prompt"));
  expect(lab.readFile("prompt")).toContain(
    "Which store?\n\nThe answer: SQLite\n\nYou asked (name): Which name?\n\nThe answer: the db: main",
  );
});

test("retry, cancel and resume in the wrong state name the next step", async () => {
  await using lab = await createLabWithAgents({
    ok: buildResultScript("fine"),
    bad: "exit 1",
  });
  const runAsk = async (agent) =>
    JSON.parse((await lab.tryGitmoot("agent", "ask", agent, "go", "--json")).stdout).job_id;
  const [succeeded, failed, queued] = [await runAsk("ok"), await runAsk("bad"), await enqueueAsk(lab, "ok")];
  writeDefinition(lab, "chain", {
    steps: { a: { run: "exit 1" }, b: { needs: "a", run: ":" }, c: { needs: "b", run: ":" } },
  });
  const { id: runId } = await runWorkflow(lab, "--def", "chain");
  for (const [args, nextStep] of [
    [["retry", succeeded], `gitmoot job show ${succeeded}`],
    [["cancel", succeeded], "queue a new job"],
    [["retry", queued], `gitmoot job watch ${queued}`],
    [["resume", queued, "continue"], `gitmoot job cancel ${queued}`],
    [["cancel", failed], `gitmoot job retry ${failed}`],
    [["resume", failed, "retry"], `gitmoot job retry ${failed}`],
    [["retry", `${runId}/c`], `gitmoot job retry ${runId}/a`],
  ]) {
    const { code, stderr } = await lab.tryGitmoot("job", ...args);
    expect([code, stderr]).toEqual([1, expect.stringContaining(nextStep)]);
  }
});
