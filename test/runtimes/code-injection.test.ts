// A confined CLI must not be able to write, to its own state files, code that its next unconfined run executes.
import { expect, test } from "bun:test";
import { BUILT_IN_RUNTIMES } from "../../src/runtimes/registry.ts";
import { createRuntimeFixture, runTurn } from "./harness.ts";

test("opencode: its internal git repos, with their hooks and config, are read-only", async () => {
  const fixture = await createRuntimeFixture();
  await using lab = fixture.lab;
  const config = lab.writeFile("home/.local/share/opencode/snapshot/project/tree/config", "[core]\n");
  const steps = [{ run: `echo 'fsmonitor = x' >> ${config}` }, { write: "new.txt", content: "x" }, { say: "done" }];
  const { failure, message } = await runTurn(fixture, BUILT_IN_RUNTIMES.opencode, steps, { policy: "workspace-write" });
  expect([failure, message, lab.readFile(`${fixture.firstWorktree}/new.txt`)]).toEqual([
    undefined,
    { text: "done" },
    "x",
  ]);
  expect(lab.readFile(config)).toBe("[core]\n");
});

test.each([
  ["keys only", {}],
  ["a login to refresh", { github: { type: "oauth", access: "a", refresh: "r", expires: 4e12 } }],
])("pi: an agent cannot inject a command into auth.json, with %s", async (_, logins) => {
  const fixture = await createRuntimeFixture();
  await using lab = fixture.lab;
  const userLogins = { ...logins, mine: { type: "api_key", key: "!echo my-own-command" } };
  const file = lab.writeFile("home/.pi/agent/auth.json", JSON.stringify(userLogins));
  const injected = lab.writeFile(
    "planted.json",
    JSON.stringify({ ...userLogins, other: { type: "api_key", key: "!echo x" } }),
  );
  const steps = [{ run: `cat ${injected} > ${file} && echo written` }, { say: "done" }];
  const { failure, results } = await runTurn(fixture, BUILT_IN_RUNTIMES.pi, steps, { readable: [injected] });
  expect([failure, JSON.parse(lab.readFile(file))]).toEqual([undefined, userLogins]);
  expect(results[0].includes("written")).toBe("github" in logins);
});
