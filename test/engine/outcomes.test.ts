import { expect, test } from "bun:test";
import { sql } from "drizzle-orm";
import { buildJobCondition } from "../../src/app/views/jobs.ts";
import { jobs } from "../../src/db/schema/jobs.ts";
import { createApiClient } from "../support/api.ts";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildCaseScript, buildResultScript } from "../support/lab.ts";
import { createTempContext } from "../support/store.ts";

async function createBlockedTree(childScript) {
  const delegations = [{ id: "a", agent: "child", action: "ask", prompt: "work" }];
  const lab = await createLabWithAgents({
    child: childScript,
    lead: buildCaseScript("GITMOOT_JOB_ID", {
      "*/continuation": buildResultScript("all done"),
      "*": buildResultScript({ summary: "split", delegations }),
    }),
  });
  const callApi = await createApiClient(lab);
  const id = await enqueueAsk(lab, "lead");
  await lab.waitForJob(id);
  return { lab, callApi, id, [Symbol.asyncDispose]: () => lab.destroy() };
}

const listIds = (rows) => rows.map(({ id }) => id);

test("lists, filters, counts and job show go by the outcome of a tree whose child failed", async () => {
  await using tree = await createBlockedTree("echo out of paper >&2; exit 3");
  const { lab, callApi, id } = tree;
  expect(await lab.runGitmoot("job", "list", "--state", "blocked")).toStartWith(`${id}\tblocked\t`);
  expect(await lab.runGitmoot("job", "list", "--state", "succeeded")).toBe("");
  expect((await lab.runGitmootJson("status")).jobs_by_state).toEqual({ failed: 1, blocked: 1 });
  expect(await lab.runGitmoot("job", "show", id)).toMatch(/^outcome: blocked\noutcome_job: \S+\/a\n.*out of paper/);
  expect(await lab.runGitmoot("job", "tree", id)).toStartWith(`${id}  blocked`);
  expect(listIds((await callApi("GET", "jobs?state=blocked")).jobs)).toEqual([id]);
  expect(await callApi("GET", "activity")).toMatchObject({ waiting: [{ id }], recent: [], counts: { waiting: 1 } });

  await lab.subscribeAgent("child", buildResultScript("fine"));
  expect(await lab.runGitmoot("job", "retry", id)).toContain(`${id}/delegation/a`);
  expect(await lab.waitForJob(id)).toBe("succeeded");
  expect((await lab.runGitmootJson("status")).jobs_by_state).toEqual({ succeeded: 3 });
});

test("a tree whose child is blocked is one row under Needs you, and one cancel settles it", async () => {
  await using tree = await createBlockedTree(buildResultScript({ decision: "blocked", summary: "no login" }));
  const { lab, callApi, id } = tree;
  expect(listIds((await callApi("GET", "activity")).waiting)).toEqual([id]);
  await lab.runGitmoot("job", "cancel", id);
  expect((await callApi("GET", "activity")).waiting).toEqual([]);
  expect((await lab.runGitmootJson("status")).jobs_by_state).toEqual({ cancelled: 2 });
});

test.each([undefined, "acme/app"])("a filter by outcome searches its index (repo %s)", (repo) => {
  using ctx = createTempContext();
  const query = ctx.db
    .select({ seq: jobs.seq })
    .from(jobs)
    .where(buildJobCondition({ repo, states: ["blocked", "failed"] }));
  expect(JSON.stringify(ctx.db.all(sql`explain query plan ${query.getSQL()}`))).toMatch(
    /SEARCH jobs USING (COVERING )?INDEX jobs_outcome/,
  );
});
