import { expect, test } from "bun:test";
import { getCliSearchPath } from "../support/clis.ts";
import { createTestLab } from "../support/lab.ts";
import { startTestSession } from "./support.ts";

const PROMPTS = ["give the price in $", "open C:\\", "write to @", "read @READ", "list ./", "# issue #", "stop !"];

test.each(["claude", "codex", "kimi", "pi"])(
  "%s: a prompt arrives as typed, and its echo is not output",
  async (cli) => {
    await using lab = await createTestLab({ path: [getCliSearchPath()] });
    await lab.createRepo();
    await lab.useGateway();
    await lab.gateway.addRules({ when: "reply with", steps: [{ say: "FINISHED", hold: "reply" }] });
    const session = await startTestSession(lab, [cli], ["--trust"]);
    for (const prompt of PROMPTS) {
      await session.run("send", prompt, "--enter", "--wait");
      const lines = (await lab.gateway.listRequests()).flatMap((request) => request.prompt.split("\n"));
      expect(lines).toContain(prompt);
    }
    await session.run("send", "reply with FINISHED", "--enter");
    await lab.waitUntil("the request", async () => (await lab.gateway.listRequests("reply with")).length);
    expect((await session.attempt("wait", "--for-text", "FINISHED", "--timeout", "300ms")).code).toBe(1);
    await lab.gateway.release("reply");
    await session.run("wait", "--for-text", "FINISHED");
  },
);
