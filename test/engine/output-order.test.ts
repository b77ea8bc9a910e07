import { expect, test } from "bun:test";
import { createApiClient } from "../../src/lab/api.ts";
import { createLabWithAgents, enqueueAsk, showJob } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { createRepoLab, runWorkflow, writeDefinition } from "../workflows/support.ts";

const WARNINGS_SCRIPT = "seq -f 'warning %g' 3000";
const FAILING_SCRIPT = `${WARNINGS_SCRIPT} >&2; echo the error; exit 1`;

async function readDisplayedOutputs(lab, id) {
  const api = await createApiClient(lab);
  const { text } = await api(`jobs/${encodeURIComponent(id)}/output`);
  return [await lab.runGitmoot("job", "logs", id), text.trim()];
}

test("a step's error on stdout is shown after its 3,000 warnings on stderr", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "build", { steps: { a: { run: FAILING_SCRIPT } } });
  const { stdout, stderr } = await lab.tryGitmoot("run", "--def", "build");
  expect(stdout + stderr).toContain("the error");
  await lab.startDaemon();
  const { id } = (await lab.listJobs()).find((job) => job.id.endsWith("/a"));
  for (const text of [(await showJob(lab, id)).job.reason, ...(await readDisplayedOutputs(lab, id))])
    expect(text).toEndWith("warning 3000\nthe error");
});

test("bulk output on stdout does not displace an earlier error on stderr from the failure reason", async () => {
  await using lab = await createRepoLab();
  writeDefinition(lab, "build", { steps: { a: { run: `echo the error >&2; ${WARNINGS_SCRIPT}; exit 1` } } });
  const { id } = await runWorkflow(lab, "--def", "build");
  const { reason } = (await showJob(lab, `${id}/a`)).job;
  expect(reason).toContain("the error");
  expect(reason).toContain("warning 3000");
});

test.each(["setup", "a runtime defined in config"])("the failure reason of %s includes stdout", async (kind) => {
  await using lab = await createLabWithAgents({ a: buildResultScript("done") });
  if (kind === "setup") lab.updateConfig({ repos: { "acme/app": { setup: FAILING_SCRIPT } } });
  else {
    lab.updateConfig({ runtimes: { boxed: { command: ["sh", "-c", FAILING_SCRIPT] } } });
    await lab.runGitmoot("agent", "remove", "a");
    await lab.runGitmoot("agent", "subscribe", "a", "--runtime", "boxed", "--repo", "acme/app");
  }
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  expect(await lab.waitForJob(id)).toBe("failed");
  expect((await showJob(lab, id)).job.reason).toContain("warning 3000\nthe error");
});

test("alternating output keeps its order, and only stdout holds the result", async () => {
  const lineCount = 6;
  // The agent prints a line once the supervisor has recorded the previous switch, so the test does not depend on timing.
  const script = `for line in $(seq ${lineCount}); do echo "line $line" >&$((2 - line % 2))
      until [ $line = 1 ] || [ "$(wc -l <"\${GITMOOT_PROMPT_FILE%prompt}out.order")" = $((line - 1)) ] || [ $((tries += 1)) -gt 300 ]
      do sleep 0.01; done 2>/dev/null
    done; ${buildResultScript("from stdout")}; ${buildResultScript("from stderr")} >&2`;
  await using lab = await createLabWithAgents({ a: script });
  await lab.startDaemon();
  const id = await enqueueAsk(lab, "a");
  expect(await lab.runGitmoot("job", "watch", id)).toContain("summary: from stdout");
  for (const text of await readDisplayedOutputs(lab, id))
    expect(text.match(/line \d/g)).toEqual(Array.from({ length: lineCount }, (_, index) => `line ${index + 1}`));
});
