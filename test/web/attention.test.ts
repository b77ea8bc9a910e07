import { expect } from "bun:test";
import { enqueueAsk } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT } from "../tasks/support.ts";
import { openDashboard } from "./browser.ts";
import { createBrowserTest } from "./suite.ts";

const test = createBrowserTest();

test("a blocked task offers to retry the agent or to push, and a blocked tree is listed as blocked", async (browser) => {
  await using fixture = await createTaskFixture("echo half >half.txt; echo the model crashed >&2; exit 3");
  const { lab, repo } = fixture;
  for (const title of ["Add CSV export", "Add a health check"])
    await lab.tryGitmoot("agent", "implement", "builder", title);
  await lab.subscribeAgent("builder", EDIT_SCRIPT, { capabilities: ["implement"] });
  const delegations = [{ id: "profile", agent: "child", action: "ask", prompt: "Profile the checkout" }];
  const askOnly = { capabilities: ["ask"] };
  await lab.subscribeAgent("lead", buildResultScript({ summary: "split", delegations }), askOnly);
  await lab.subscribeAgent("child", "echo the profiler crashed >&2; exit 3", askOnly);
  const { page, problems } = await openDashboard(browser, lab);
  const tree = await enqueueAsk(lab, "lead", "Find out why checkout is slow");
  await lab.waitForJob(tree);
  const getAttentionRow = (title) => page.locator(".needs .row", { hasText: title });

  await getAttentionRow("Find out why").getByText("the profiler crashed").waitFor();
  expect(await page.locator(".needs .row").count()).toBe(3);
  await getAttentionRow("Add CSV export").getByRole("button", { name: "Push as it stands" }).click();
  await lab.waitUntil("the first PR", () => repo.listPulls().length === 1);
  await getAttentionRow("Add a health check").getByRole("button", { name: "Retry the agent" }).click();
  await lab.waitUntil("the second PR", () => repo.listPulls().length === 2);
  expect([1, 2].map((number) => fixture.listFiles(repo.getPull(number).getHeadSha()))).toEqual([
    ["README.md", "half.txt"],
    ["README.md", "feature.txt", "half.txt"],
  ]);

  await page.goto("/jobs?state=blocked");
  expect(await page.locator(".row .state-word").textContent()).toBe("Blocked");
  await page.goto("/");
  await getAttentionRow("Find out why").getByRole("button", { name: "Cancel" }).click();
  await page.getByText("Nothing needs you").waitFor();
  expect(problems).toEqual([]);
});
