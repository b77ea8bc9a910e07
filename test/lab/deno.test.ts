import { expect, test } from "bun:test";
import { onDeno } from "../support/binary.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";

test("on Deno, a comment whose HTTP response is lost is not posted twice", async () => {
  await using lab = await createTestLab({ command: onDeno });
  const pr = (await lab.createRepo()).openPull();
  await lab.subscribeAgent("helper", buildResultScript("all good"));
  await lab.startDaemon();
  const fault = lab.github.injectFault({ match: /^POST/, drop: true });
  pr.addComment("/gitmoot helper ask why?");
  await lab.waitUntil("the answer", () => pr.listReplies().some((text) => text.includes("all good")));
  expect([fault.hitCount, pr.listReplies().length]).toEqual([1, 2]);
});

test("on Deno, an agent does not inherit the daemon's socket", async () => {
  await using lab = await createTestLab({ command: onDeno });
  await lab.createRepo();
  await lab.subscribeAgent("helper", `ls -l /proc/$$/fd >${lab.resolvePath("files")}; ${buildResultScript("listed")}`);
  await lab.startDaemon();
  await lab.waitForJob((await lab.runGitmootJson("agent", "ask", "helper", "list", "--background")).job_id);
  expect(lab.readFile("files")).toContain(".prompt");
  expect(lab.readFile("files")).not.toContain("socket:");
});
