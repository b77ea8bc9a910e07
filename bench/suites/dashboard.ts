import type { Browser, Page } from "playwright-core";
import { createApiClient } from "../../src/lab/api.ts";
import type { Lab } from "../../src/lab/lab.ts";
import { createTestLab } from "../../test/support/lab.ts";
import { launchBrowser, openDashboard } from "../../test/web/browser.ts";
import { startRun } from "../../test/web/fixture.ts";
import { waitForRunEnd, writeDefinition } from "../../test/workflows/support.ts";
import { type Figure, getResidentMiB, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";
import { enqueueAskJobs, populateStore, SUCCESS_SCRIPT, waitUntilIdle } from "../jobs.ts";

type ReportFigure = (figure: Figure) => void;
type InstrumentedWindow = Window & { waitForPaint(selector: string): Promise<number>; longestTaskMs: number };

const createDurationFigure = (name: string, value: number, max?: number): Figure => ({
  name,
  value,
  unit: "ms",
  goal: max ? { max } : undefined,
});

/** Runs before the page's scripts. `waitForPaint` resolves to the time of the first frame that matches `selector`. */
function instrumentPage(): void {
  const instrumented = window as unknown as InstrumentedWindow;
  instrumented.waitForPaint = (selector) =>
    new Promise((resolve) => {
      const pollSelector = (): unknown =>
        document.querySelector(selector)
          ? setTimeout(() => resolve(performance.now()))
          : requestAnimationFrame(pollSelector);
      requestAnimationFrame(pollSelector);
    });
  instrumented.longestTaskMs = 0;
  new PerformanceObserver((list) => {
    instrumented.longestTaskMs = Math.max(
      instrumented.longestTaskMs,
      ...list.getEntries().map(({ duration }) => duration),
    );
  }).observe({ entryTypes: ["longtask"] });
  Object.assign(instrumented, { firstPaint: instrumented.waitForPaint(".row, .node, .log") });
}

async function openInstrumentedPage(browser: Browser, lab: Lab): Promise<Page> {
  const { page } = await openDashboard(browser, lab, "none");
  await page.addInitScript(instrumentPage);
  return page;
}

async function measureFirstPaintMs(page: Page, path: string): Promise<number> {
  await page.goto("about:blank");
  await page.goto(path, { waitUntil: "commit" });
  return page.evaluate(() => (window as unknown as { firstPaint: Promise<number> }).firstPaint);
}

/** Returns the duration of the longest main-thread task during `operation`, or 0 if all were under 50 ms. */
async function measureLongestTaskMs(page: Page, operation: () => Promise<unknown>): Promise<number> {
  await page.evaluate(() => Object.assign(window, { longestTaskMs: 0 }) && null);
  await operation();
  return page.evaluate(() => (window as unknown as InstrumentedWindow).longestTaskMs);
}

/** Measures the first paint in a new browser profile that has just signed in to a new daemon. */
async function measureFirstVisitMs(browser: Browser, lab: Lab): Promise<number> {
  await lab.runGitmoot("daemon", "stop");
  await lab.startDaemon();
  const page = await openInstrumentedPage(browser, lab);
  return measureFirstPaintMs(page, "/").finally(() => page.context().close());
}

async function measureListPages(reportFigure: ReportFigure, page: Page, lab: Lab): Promise<void> {
  for (const [name, path] of [
    ["Home", "/"],
    ["Jobs of one repository", "/jobs?repo=acme/app"],
  ] as const) {
    reportFigure(
      createDurationFigure(`${name}: first paint`, await sampleMedian(7, () => measureFirstPaintMs(page, path)), 200),
    );
  }
  await page.goto("about:blank");
  const api = await createApiClient(lab);
  for (const route of [
    "activity",
    "totals",
    "jobs",
    "jobs?state=succeeded",
    "jobs?repo=acme/app",
    "jobs?repo=acme/app&state=failed",
  ]) {
    reportFigure(
      createDurationFigure(`GET ${route}`, await sampleMedian(15, () => measureDurationMs(() => api(route)))),
    );
  }
}

async function measureStateChange(reportFigure: ReportFigure, page: Page, lab: Lab): Promise<void> {
  const api = await createApiClient(lab);
  const latencyMs = await sampleMedian(9, async () => {
    const latch = await lab.createLatch();
    writeDefinition(lab, "one", { steps: { work: { run: latch.wait } } });
    const id = await startRun(lab, "one");
    await measureFirstPaintMs(page, `/runs/${id}`);
    await Promise.all([
      page.waitForSelector(".node[data-state=running]"),
      lab.waitUntil("the step", latch.countWaiters),
    ]);
    const paintPromise = page.evaluate(
      async () =>
        performance.timeOrigin +
        (await (window as unknown as InstrumentedWindow).waitForPaint(".node[data-state=succeeded]")),
    );
    latch.open();
    const paintedAtMs = await paintPromise;
    const { steps } = await api<{ steps: [{ ended_at: string }] }>(`runs/${id}`);
    return paintedAtMs - Date.parse(steps[0].ended_at);
  });
  reportFigure(createDurationFigure("From a change of state to the frame that shows it", latencyMs, 100));
}

async function measureLargeGraph(reportFigure: ReportFigure, page: Page, lab: Lab): Promise<void> {
  const latch = await lab.createLatch();
  const buildStep = (i: number): object =>
    i < 10 ? { run: latch.wait } : { run: "true", needs: [`s${i - 10}`, `s${i - (i % 10) - 10 + ((i + 3) % 10)}`] };
  writeDefinition(lab, "big", {
    steps: Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`s${i}`, buildStep(i)])),
  });
  const id = await startRun(lab, "big");
  reportFigure(
    createDurationFigure(
      "200 nodes and 380 arrows: first paint",
      await sampleMedian(3, () => measureFirstPaintMs(page, `/runs/${id}`)),
    ),
  );
  const longestTaskMs = await measureLongestTaskMs(page, async () => {
    latch.open();
    await page.waitForSelector(".pill[data-state=completed]");
  });
  reportFigure(createDurationFigure("200 nodes: the page's longest task while they all run", longestTaskMs, 100));
  const panelOpenMs = await sampleMedian(7, (runIndex) =>
    page.evaluate(
      async (node) => {
        const start = performance.now();
        document.querySelector<HTMLElement>(`[data-node=${node}]`)?.click();
        return (await (window as unknown as InstrumentedWindow).waitForPaint(`#task-${node} .panel-foot`)) - start;
      },
      `s${runIndex * 20}`,
    ),
  );
  reportFigure(createDurationFigure("200 nodes: from a click to its panel", panelOpenMs, 100));
}

async function measureLargeLog(reportFigure: ReportFigure, page: Page, lab: Lab): Promise<void> {
  const latch = await lab.createLatch();
  const outputScript =
    "for i in $(seq 20); do yes 'a line of the log, fifty bytes long with its end.' | head -n 50000; sleep 0.1; done";
  writeDefinition(lab, "loud", {
    steps: { work: { run: `echo ready; ${latch.wait}; ${outputScript}; echo the last line` } },
  });
  const id = await startRun(lab, "loud");
  const waitForLastLine = (): Promise<unknown> =>
    page.waitForFunction(() => document.querySelector(".log")?.textContent?.endsWith("the last line\n"));
  await page.goto(`/runs/${id}`);
  await page.waitForSelector(".log");
  const longestTaskMs = await measureLongestTaskMs(page, async () => {
    latch.open();
    await waitForLastLine();
  });
  reportFigure(createDurationFigure("A 50 MB log: the page's longest task while it is written", longestTaskMs, 100));
  await waitForRunEnd(lab, id);
  const loadDurationMs = await sampleMedian(3, async () => {
    await measureFirstPaintMs(page, `/runs/${id}`);
    return page.evaluate(() => (window as unknown as InstrumentedWindow).waitForPaint(".log"));
  });
  reportFigure(createDurationFigure("A 50 MB log: from the page's load to its last line", loadDurationMs));
}

async function measureJobThroughput(reportFigure: ReportFigure, page: Page, lab: Lab): Promise<void> {
  const JOB_COUNT = 1000;
  const measureJobsPerSecond = async (): Promise<number> => {
    await enqueueAskJobs(lab, "quick", JOB_COUNT);
    return (
      (1000 * JOB_COUNT) / (await measureDurationMs(() => lab.startDaemon().then(() => waitUntilIdle(lab, true, 20))))
    );
  };
  await page.goto("about:blank");
  const rateWithoutPage = await sampleMedian(1, measureJobsPerSecond);
  await measureFirstPaintMs(page, "/");
  const baseline = { label: "with none open", value: rateWithoutPage };
  reportFigure({
    name: "Jobs run with Home open on the same machine",
    value: await measureJobsPerSecond(),
    unit: "/s",
    goal: { min: rateWithoutPage * 0.75 },
    baseline,
  });
}

export default {
  description: "The dashboard in headless Chromium, over a store of 100,000 jobs and 1,000,000 events.",
  async run(reportFigure) {
    await using browser = await launchBrowser();
    await using lab = await createTestLab();
    lab.updateConfig({ daemon: { poll: "2s" } });
    await lab.createRepo();
    await lab.subscribeAgent("quick", SUCCESS_SCRIPT);
    await lab.runGitmoot("agent", "ask", "quick", "go");
    populateStore(lab);
    const pid = await lab.startDaemon();
    reportFigure({
      name: "The daemon's memory before any visit",
      value: await getResidentMiB(pid),
      unit: "MiB",
      goal: { max: 50 },
    });
    reportFigure(
      createDurationFigure(
        "Home: first paint, on a daemon's first visit",
        await sampleMedian(9, () => measureFirstVisitMs(browser, lab)),
        200,
      ),
    );
    const page = await openInstrumentedPage(browser, lab);
    for (const measure of [
      measureListPages,
      measureStateChange,
      measureLargeGraph,
      measureLargeLog,
      measureJobThroughput,
    ])
      await measure(reportFigure, page, lab);
  },
} satisfies Suite;
