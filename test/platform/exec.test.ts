import { expect, test } from "bun:test";
import { execProcess } from "../../src/platform/exec.ts";
import { createTestLab } from "../support/lab.ts";

test("the timeout applies even if a grandchild process, such as git's ssh, keeps the output pipes open", async () => {
  await using lab = await createTestLab();
  expect((await execProcess(["sh", "-c", "sleep 600 & wait"], { env: lab.env, timeoutMs: 500 })).code).toBe(-1);
}, 20_000);
