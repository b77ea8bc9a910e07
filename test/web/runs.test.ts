// Starting and monitoring runs, in a real browser.
import { expect } from "bun:test";
import { pathToFileURL } from "node:url";
import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { onDeno } from "../support/binary.ts";
import { killAndWait } from "../support/jobs.ts";
import { buildResultScript } from "../support/lab.ts";
import { createRepoLab, showRun, waitForRunEnd, writeDefinition } from "../workflows/support.ts";
import { openDashboard } from "./browser.ts";
import { startRun } from "./fixture.ts";
import { createBrowserTest } from "./suite.ts";

const test = createBrowserTest();

const waitForNodeState = (page, node, state) =>
  page.waitForSelector(`.node[data-node="${node}"][data-state="${state}"]`);
const waitForRunState = (page, state) => page.waitForSelector(`.pill[data-state="${state}"]`);
const getRunId = (page) => new URL(page.url()).pathname.split("/")[2];
const listControlIds = (page) => page.$$eval("[id^=session-]", (buttons) => buttons.map(({ id }) => id).sort());
const describeFocusedElement = (page) =>
  page.evaluate(() => `${document.activeElement.closest("details")?.id} ${document.activeElement.tagName}`);
const listOpenPanels = (page) => page.$$eval("details.step[open]", (panels) => panels.map(({ id }) => id));
const getNodePositions = (page) =>
  page.$$eval(".node", (nodes) =>
    nodes.map((node) => node.getBoundingClientRect()).map(({ x, y }) => [x + scrollX, y + scrollY]),
  );

test("a new user starts arith, watches it fan out and join, restarts what failed and reads summary.txt", async (browser) => {
  await using lab = await createRepoLab();
  const gateway = await lab.useGateway();
  lab.useStub();
  const buildOutputsAction = (outputs) => buildResultAction({ decision: "approved", summary: "done", outputs });
  await gateway.addRules(
    { when: "A = 2", steps: [{ ...buildOutputsAction({ sum: 5 }), hold: "both" }] },
    { when: "X = 4", steps: [{ ...buildOutputsAction({ product: 20 }), hold: "both" }] },
    { when: "SUM = 5", steps: [buildResultAction({ decision: "failed", summary: "not today" })] },
  );
  const { page, problems } = await openDashboard(browser, lab);
  const path = page.getByLabel("Repository path");
  await path.fill(lab.userHome);
  await path.press("Enter");
  await page.getByText("not a git repository").waitFor();
  expect(page.url()).not.toContain("login");

  await path.fill(lab.cwd.slice(0, -1));
  await page.getByRole("option", { name: lab.cwd }).click();
  await page.click("[data-def=arith]");
  expect(await page.textContent("[data-def=arith]")).toContain("workflow");
  expect(await page.textContent("[data-def=add]")).not.toContain("workflow");
  expect(await page.$$eval(".fields input", (all) => all.map((input) => `${input.type} ${input.value}`))).toEqual([
    "number 2",
    "number 3",
    "number 4",
    "number 5",
  ]);
  await page.getByText("codex and kimi are not installed").waitFor();
  expect(await page.inputValue("#worker")).toContain("claude");
  await page.getByRole("button", { name: "Start run" }).click();

  await Promise.all([
    waitForNodeState(page, "add", "running"),
    waitForNodeState(page, "multiply", "running"),
    waitForNodeState(page, "summarize", "queued"),
  ]);
  const [first, before] = [getRunId(page), await getNodePositions(page)];
  expect(before[0][0]).toBe(before[1][0]);
  expect(before[0][1]).toBeLessThan(before[1][1]);
  expect(await page.textContent("#task-summarize")).toMatch(
    /step 3\/3 · needs add, multiply.*waiting for add, multiply/,
  );
  expect(await listControlIds(page)).toEqual(["session-stop"]);
  await gateway.release("both");
  await waitForRunState(page, "failed");
  expect(await getNodePositions(page)).toEqual(before);
  expect(await listControlIds(page)).toEqual(["session-restart-scratch", "session-resume"]);

  // The artifact's path contains the new run's id, so the fake model blocks until the test has that id.
  const blockingRead = { read: `${lab.cwd}/README.md`, hold: "known" };
  await gateway.addRules({ when: "SUM = 5", steps: [blockingRead] });
  await page.click("#session-resume");
  await page.locator("#task-add").getByText(`restored from ${first}`).waitFor();
  const write = { write: `${(await showRun(lab, getRunId(page))).dir}/summarize/summary.txt`, content: "5 and 20" };
  await gateway.addRules({ when: "SUM = 5", steps: [blockingRead, write, buildOutputsAction({ summary: "ok" })] });
  await gateway.release("known");
  await waitForRunState(page, "completed");
  await page.click("[data-node=summarize]");
  expect(await page.getByRole("group", { name: "summary.txt" }).textContent()).toBe("5 and 20");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download" }).click(),
  ]);
  expect([download.suggestedFilename(), await Bun.file(await download.path()).text()]).toEqual([
    "summary.txt",
    "5 and 20",
  ]);
  expect(problems).toEqual([]);
});

test("the form sends typed values, and shows the error of a rejected start", async (browser) => {
  await using lab = await createRepoLab();
  const params = {
    N: { type: "int" },
    ON: { type: "bool", default: true },
    PICK: { type: "enum", choices: ["a", "b"] },
    NOTE: { type: "text", default: "hi" },
  };
  writeDefinition(lab, "typed", { params, steps: { only: { run: "true" } } });
  const { page } = await openDashboard(browser, lab);
  await page.goto(`/?repo=${lab.cwd}&def=typed`);
  await page.fill("#param-N", "-7");
  await page.uncheck("#param-ON");
  await page.selectOption("#param-PICK", "b");
  await page.fill("#param-NOTE", "two\nlines $(x)");
  lab.writeFile(`${lab.cwd}/draft`, "");
  await page.click("text=Start run");
  await page.getByRole("alert").getByText("uncommitted changes").waitFor();
  await lab.runGit("clean", "--force");
  await page.click("text=Start run");
  await waitForRunState(page, "completed");
  expect((await showRun(lab, getRunId(page))).params).toEqual({ N: -7, ON: false, PICK: "b", NOTE: "two\nlines $(x)" });
});

async function startBlockedRun(options?) {
  const lab = await createRepoLab(options);
  const latch = await lab.createLatch();
  writeDefinition(lab, "held", {
    steps: {
      probe: {
        run: buildResultScript({ summary: "looked", outputs: { word: "hush-hush" } }),
        output: { word: { type: "string" } },
      },
      slow: { needs: ["probe"], run: `echo first words; ${latch.wait}; echo last words` },
      gated: { needs: ["probe"], when: { "probe.word": "sesame" }, run: "true" },
      last: { needs: ["slow"], run: "true" },
    },
  });
  await lab.startDaemon();
  return { lab, latch, id: await startRun(lab, "held"), [Symbol.asyncDispose]: () => lab.destroy() };
}

test("keyboard and history navigation open panels, and data updates never move the focus", async (browser) => {
  await using fixture = await startBlockedRun();
  const { page, problems } = await openDashboard(browser, fixture.lab, fixture.id);
  await waitForNodeState(page, "gated", "skipped");
  const tooltip = await page.getAttribute("[data-node=gated] .gate", "title");
  expect([tooltip.includes("probe.word"), /sesame|hush/.test(tooltip)]).toEqual([true, false]);

  await page.getByRole("region", { name: "Job dependency graph" }).focus();
  const focusOrder = [];
  for (let i = 0; i < 4; i++) {
    await page.keyboard.press("Tab");
    focusOrder.push(await page.evaluate(() => document.activeElement.dataset.node));
  }
  expect(focusOrder).toEqual(["probe", "slow", "gated", "last"]);
  const expectOpenPanel = async (id) => {
    await page.waitForSelector(`#task-${id}[open] > summary:focus`);
    expect([new URL(page.url()).hash, await listOpenPanels(page)]).toEqual([`#task-${id}`, [`task-${id}`]]);
  };
  await page.keyboard.press("Enter");
  await expectOpenPanel("last");
  await page.click("[data-node=slow]");
  await expectOpenPanel("slow");
  await page.goBack();
  await expectOpenPanel("last");
  await page.goForward();
  await expectOpenPanel("slow");
  await page.reload();
  await expectOpenPanel("slow");

  await page.locator(".log").getByText("first words").waitFor();
  await page.focus("#task-probe > summary");
  fixture.latch.open();
  await page.locator(".log").getByText("first words last words").waitFor();
  await waitForRunState(page, "completed");
  expect(await describeFocusedElement(page)).toBe("task-probe SUMMARY");
  expect(problems).toEqual([]);
});

test("a run can be stopped and restarted, and the page and the run survive a daemon crash", async (browser) => {
  await using fixture = await startBlockedRun();
  const { page } = await openDashboard(browser, fixture.lab, fixture.id);
  await waitForNodeState(page, "slow", "running");
  await page.click("#session-stop");
  await Promise.all([waitForRunState(page, "cancelled"), waitForNodeState(page, "last", "cancelled")]);
  await page.click("#session-restart-scratch");
  await waitForNodeState(page, "slow", "running");
  expect(getRunId(page)).not.toBe(fixture.id);
  await page.evaluate(() => Object.assign(window, { neverReloaded: true }));

  await killAndWait(fixture.lab, (await fixture.lab.runGitmootJson("daemon", "status")).pid);
  await page.getByText("Reconnecting").waitFor();
  fixture.latch.open();
  await fixture.lab.startDaemon();
  await waitForRunState(page, "completed");
  await page.getByText("Live", { exact: true }).waitFor();
  expect(await page.evaluate(() => window.neverReloaded)).toBe(true);

  await fixture.lab.runGitmoot("daemon", "token", "--rotate");
  await page.getByRole("link", { name: "Jobs" }).click();
  await page.getByText("This browser is signed out").waitFor();
});

test("a step whose process was killed shows as stalled until recovery fails it", async (browser) => {
  await using lab = await createRepoLab();
  const latch = await lab.createLatch();
  writeDefinition(lab, "lost", { steps: { work: { run: `echo $PPID >${lab.resolvePath("leader")}; ${latch.wait}` } } });
  const { page } = await openDashboard(browser, lab);
  const owner = Bun.spawn([...lab.command, "run", "--def", "lost"], {
    cwd: lab.cwd,
    env: lab.env,
    stdout: "ignore",
    stderr: "ignore",
  });
  await page.getByRole("link", { name: "lost › work" }).click();
  await lab.waitUntil("the step", () => latch.countWaiters());
  // While the owner process is alive but suspended, no other process may set the step's outcome.
  owner.kill("SIGSTOP");
  process.kill(-Number(lab.readFile("leader")), "SIGKILL");
  await waitForNodeState(page, "work", "stalled");
  owner.kill("SIGCONT");
  await waitForNodeState(page, "work", "failed");
  await owner.exited;
});

test("markup in agent output is escaped, on the page and in a redacted export that works offline", async (browser) => {
  await using lab = await createRepoLab();
  const markup = `</script><!--<img src=x onerror="window.hacked=1"><b id=injected>bold</b>`;
  const secrets = [`ghp_${"a".repeat(36)}`, "open-sesame-twice", await lab.runGitmoot("daemon", "token")];
  const text = lab.writeFile("text", `${markup} ${secrets.join(" ")}\n`);
  const result = buildResultScript({ summary: markup, findings: [markup, { markup }], outputs: { note: markup } });
  writeDefinition(lab, "loud", {
    params: { NAME: { type: "string", default: markup }, API_KEY: { type: "string", default: secrets[1] } },
    steps: {
      write: {
        commits: true,
        artifacts: ["page.html"],
        output: { note: { type: "string" } },
        run: `tee PR-DESCRIPTION.md "$GITMOOT_ARTIFACTS/page.html" <${text}; ${result}`,
      },
    },
  });
  await lab.startDaemon();
  const id = await startRun(lab, "loud");
  expect((await waitForRunEnd(lab, id)).state).toBe("completed");
  const { page, problems } = await openDashboard(browser, lab, id);
  async function expectMarkupEscaped() {
    for (const part of ["Result", "Findings", "Artifacts", "Description", "Commits", "Output"]) {
      await page.locator(`[data-part=${part}]`).getByText(markup).first().waitFor();
    }
    expect(await page.evaluate(() => [window.hacked, document.querySelector("#injected, img")])).toEqual([
      undefined,
      null,
    ]);
  }
  await expectMarkupEscaped();

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("text=Export")]);
  await download.saveAs(lab.resolvePath("export.html"));
  expect(secrets.filter((secret) => lab.readFile("export.html").includes(secret))).toEqual([]);
  await lab.runGitmoot("daemon", "stop");
  await page.goto(pathToFileURL(lab.resolvePath("export.html")).href);
  await expectMarkupEscaped();
  await page.click("[data-node=write]");
  expect([await page.textContent(".log"), await page.locator("button").count()]).toEqual([
    expect.stringContaining("[REDACTED]"),
    0,
  ]);
  expect(problems).toEqual([]);
});

test("from source on Deno, the run page and the terminal update live", async (browser) => {
  await using fixture = await startBlockedRun({ command: onDeno });
  const { page, problems } = await openDashboard(browser, fixture.lab, fixture.id);
  await waitForNodeState(page, "slow", "running");
  fixture.latch.open();
  await waitForRunState(page, "completed");
  await page.goto(
    `/sessions/${await fixture.lab.runGitmoot("session", "start", "-d", "--", "sh", "-c", "echo ready; sh")}`,
  );
  await page.locator(".xterm-rows").getByText("ready").waitFor();
  await page.keyboard.type("echo $((6 * 7))x\n");
  await page.locator(".xterm-rows").getByText("42x").waitFor();
  expect(problems).toEqual([]);
});
