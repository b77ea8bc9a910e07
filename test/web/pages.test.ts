// The home page, sessions and accessibility, in a real browser.
import { expect } from "bun:test";
import axe from "axe-core";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { openDashboard } from "./browser.ts";
import { createPopulatedFixture } from "./fixture.ts";
import { createBrowserTest } from "./suite.ts";

const test = createBrowserTest();

const getCard = (page, name) => page.getByRole("region", { name, exact: true });

async function findViolations(page) {
  await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading"));
  await page.evaluate(axe.source);
  const axeViolations = await page.evaluate(async () => (await window.axe.run()).violations);
  const hasHorizontalOverflow = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
  const problems = axeViolations.flatMap(({ id, nodes }) =>
    nodes.map(({ target, failureSummary }) => `${id} at ${target}: ${failureSummary}`),
  );
  return [...problems, ...(hasHorizontalOverflow ? ["the page overflows horizontally"] : [])].map(
    (problem) => `${page.url()} ${problem}`,
  );
}

test("every page passes the accessibility check: light on a desktop, dark on a phone", async (browser) => {
  const fixture = await createPopulatedFixture();
  await using lab = fixture.lab;
  const runs = [
    `${fixture.completed}#task-changelog`,
    fixture.failed,
    `${fixture.running}#task-test`,
    fixture.tree,
    fixture.asking,
    "unknown",
  ];
  const paths = [
    `/?repo=${lab.cwd}`,
    "/runs",
    "/jobs",
    "/tasks",
    "/agents",
    "/sessions",
    `/sessions/${fixture.session}`,
    ...runs.map((id) => `/runs/${id}`),
  ];
  for (const options of [{ colorScheme: "light" }, { colorScheme: "dark", viewport: { width: 360, height: 740 } }]) {
    const { page, problems } = await openDashboard(browser, lab, undefined, options);
    for (const path of paths) {
      await page.goto(path);
      if (path.includes("repo=")) await page.waitForSelector(".start-form");
      problems.push(...(await findViolations(page)));
    }
    await page.context().clearCookies();
    await page.goto("/");
    expect([...problems, ...(await findViolations(page))]).toEqual([]);
  }

  // 200% zoom halves the window's size in CSS pixels.
  for (const width of [360, 640]) {
    const { page } = await openDashboard(browser, lab, fixture.running, {
      viewport: { width, height: 430 },
      deviceScaleFactor: 2,
    });
    await page.waitForSelector(".node");
    const unobscuredCount = await getCard(page, "Job dependency graph").evaluate(
      (region) =>
        [...region.querySelectorAll(".node")].filter((node) => {
          node.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
          const { left, right, top, bottom } = node.getBoundingClientRect();
          return [
            [left + 6, top + 6],
            [right - 6, bottom - 6],
          ].every(([x, y]) => node.contains(document.elementFromPoint(x, y)));
        }).length,
    );
    expect(unobscuredCount).toBe(6);
    const getMotionState = () =>
      page.evaluate(() => [
        document.getAnimations().length > 0,
        getComputedStyle(document.documentElement).scrollBehavior,
      ]);
    expect(await getMotionState()).toEqual([true, "smooth"]);
    await page.emulateMedia({ reducedMotion: "reduce" });
    expect(await getMotionState()).toEqual([false, "auto"]);
  }
});

test("the home page has buttons for each waiting job, and the run page shows new delegations", async (browser) => {
  const fixture = await createPopulatedFixture();
  await using lab = fixture.lab;
  const { page, problems } = await openDashboard(browser, lab);
  const attentionCard = getCard(page, "Needs you");
  await getCard(page, "Running").getByText("Profile the checkout").waitFor();
  await getCard(page, "Usage")
    .getByRole("img", { name: /Attempts by day\. \w/ })
    .waitFor();

  await attentionCard.getByRole("button", { name: "Only new" }).click();
  await attentionCard.getByRole("button", { name: "Answer" }).click();
  await getCard(page, "Recently ended").getByText("Plan the move").waitFor();
  expect((await lab.runGitmootJson("job", "show", fixture.asking)).payload.result.summary).toBe("Thanks");
  await attentionCard.getByRole("button", { name: "Retry" }).click();
  await lab.waitUntil(
    "the second attempt",
    async () => (await lab.runGitmootJson("job", "show", fixture.blocked)).job.attempt === 2,
  );
  await attentionCard.getByRole("button", { name: "Cancel" }).click();
  await page.getByText("Nothing needs you").waitFor();

  await getCard(page, "Jobs by repository").getByRole("link", { name: "acme/shop" }).click();
  await page.getByRole("link", { name: "Running", exact: true }).click();
  await page.waitForFunction(() => document.querySelectorAll(".row").length === 2);
  await page.getByRole("link", { name: "Profile the checkout" }).click();
  await page.locator(".log").getByText("p99 980 ms").waitFor();
  expect(page.url()).toEndWith(`/runs/${fixture.tree}#task-${fixture.tree}/delegation/profile`);
  fixture.latch.open();
  await page.waitForSelector(".pill[data-state=completed]");
  expect(await page.locator(".node-label").allTextContents()).toEqual([
    "ask",
    "read-logs",
    "profile",
    "verify",
    "continuation",
  ]);
  expect(problems).toEqual([]);
});

test("a blocked merge can be requested from the home page", async (browser) => {
  await using lab = await createTestLab();
  lab.updateConfig({ merge_gate: { auto_merge: true, min_ci_wait: "0s" } });
  const repo = await lab.createRepo();
  await lab.subscribeAgent(
    "builder",
    `echo new >feature.txt; ${buildResultScript({ decision: "implemented", summary: "Add it" })}`,
    {
      capabilities: ["implement"],
    },
  );
  await lab.subscribeAgent("critic", buildResultScript("fine"), { capabilities: ["review"] });
  const { page, problems } = await openDashboard(browser, lab);
  await lab.runGitmoot("agent", "implement", "builder", "Add a feature", "--ready", "--background");
  const attentionCard = getCard(page, "Needs you");
  await attentionCard.getByText("no checks have run").waitFor();
  expect(await attentionCard.getByRole("link", { name: "View PR" }).getAttribute("href")).toEndWith("/acme/app/pull/1");
  expect(await findViolations(page)).toEqual([]);
  await attentionCard.getByRole("button", { name: "Merge" }).click();
  await attentionCard.getByRole("button", { name: /Merge \w{7}\?/ }).click();
  await page.getByRole("link", { name: "Tasks" }).click();
  await getCard(page, "Ended").getByText("Merged").waitFor();
  expect([repo.getPull(1).data.state, problems]).toEqual(["closed", []]);
});

test("a terminal accepts input, resizes, survives a daemon restart, and is killed, replayed and resumed", async (browser) => {
  await using lab = await createTestLab();
  const { page, problems } = await openDashboard(browser, lab);
  const listLoadedScripts = () =>
    page.evaluate(() =>
      performance.getEntriesByType("resource").flatMap(({ name }) => /(\w+)-\w+\.js$/.exec(name)?.[1] ?? []),
    );
  await page.getByRole("link", { name: "Sessions" }).click();
  await page.getByText("No sessions yet").waitFor();
  expect(await listLoadedScripts()).toEqual(["main"]);
  const id = await lab.runGitmoot("session", "start", "-d", "--", "sh", "-c", "echo ready; sh");
  await page.click(`a[href="/sessions/${id}"]`);
  const waitForTerminalText = (text) => page.locator(".xterm-rows").getByText(text).first().waitFor();
  await waitForTerminalText("ready");
  await page.keyboard.type("echo é$((6 * 7))\n");
  await waitForTerminalText("é42");

  const getColumnCount = async () => (await lab.runGitmootJson("session", "list"))[0].cols;
  await lab.waitUntil("the window's size", async () => (await getColumnCount()) > 100);
  await page.setViewportSize({ width: 600, height: 700 });
  await lab.waitUntil("the smaller size", async () => (await getColumnCount()) < 80);

  const reconnected = page.waitForEvent("websocket", (ws) =>
    Promise.race([ws.waitForEvent("framereceived"), ws.waitForEvent("close").then(() => false)]).catch(() => false),
  );
  await lab.runGitmoot("daemon", "restart");
  await reconnected;
  await page.keyboard.type("echo back$((1 + 1))\n");
  await waitForTerminalText("back2");
  await page.keyboard.press("Shift+F6");
  expect(await page.evaluate(() => document.activeElement.tagName)).toBe("MAIN");

  await page.getByRole("button", { name: "Kill" }).click();
  await page.waitForSelector(".pill[data-state=exited]");
  await page.getByRole("button", { name: "Replay" }).click();
  await page.locator(".ap-player").getByText("back2").first().waitFor();
  await page.getByRole("button", { name: "Resume", exact: true }).click();
  await page.getByRole("button", { name: "Kill" }).waitFor();
  await waitForTerminalText("ready");
  await page.keyboard.type("echo again$((1 + 2))\n");
  await waitForTerminalText("again3");
  expect(problems).toEqual([]);
});

test("a session that is waiting for input is listed under Needs you", async (browser) => {
  await using lab = await createTestLab();
  await lab.createRepo();
  await lab.useGateway();
  lab.installProgram("claude", [...lab.command, "stub-tui", "--"]);
  const { page } = await openDashboard(browser, lab);
  await lab.runGitmoot("session", "start", "-d", "--", "claude");
  await getCard(page, "Needs you").getByRole("link", { name: "Answer its prompt" }).click();
  await page.locator(".xterm-rows").getByText(/trust/).first().waitFor();
  expect(await page.textContent(".pill")).toBe("Needs input");
});
