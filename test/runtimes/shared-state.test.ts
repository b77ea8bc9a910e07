// State that a CLI shares between jobs, and with the user.
import { expect, test } from "bun:test";
import { getCliDirectory, getCliSearchPath } from "../support/clis.ts";
import { enqueueAsk } from "../support/jobs.ts";
import { createTestLab } from "../support/lab.ts";

test("pi: two sandboxed jobs refresh their login once", async () => {
  await using lab = await createTestLab({ path: [getCliSearchPath()] });
  await lab.useGateway();
  await lab.createRepo();
  const requestPaths = [];
  const refreshResponse = Promise.withResolvers();
  await using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    async fetch({ url }) {
      const { pathname } = new URL(url);
      requestPaths.push(pathname);
      if (pathname === "/refresh") await refreshResponse.promise;
      return new Response();
    },
  });
  const models = JSON.parse(lab.readFile("home/.pi/agent/models.json")).providers.lab;
  lab.writeFile("home/.pi/agent/models.json", JSON.stringify({ providers: { lab: { ...models, apiKey: undefined } } }));
  // Runs in the sandbox, and reports whether the lock that pi is about to take is held.
  lab.writeFile(
    "bin/pi",
    `#!/bin/sh
    [ -e "$(realpath ~/.pi/agent/auth.json).lock" ] && state=locked || state=unlocked
    curl -s "${server.url}$state"
    exec ${getCliDirectory()}/pi "$@"`,
  );
  lab.writeFile(
    "home/.pi/agent/extensions/login.js",
    `export default (pi) => {
      const refreshToken = async () => {
        await fetch("${server.url}refresh");
        return { access: "new-access", refresh: "new-refresh", expires: 4e12 };
      };
      pi.registerProvider("lab", { oauth: { name: "lab", login: refreshToken, refreshToken, getApiKey: (login) => login.access } });
    };`,
  );
  const login = { type: "oauth", access: "old-access", refresh: "old-refresh", expires: 1 };
  lab.writeFile("home/.pi/agent/auth.json", JSON.stringify({ lab: login }));
  for (const name of ["a", "b"]) await lab.runGitmoot("agent", "subscribe", name, "--runtime", "pi");
  await lab.startDaemon();
  const ids = [await enqueueAsk(lab, "a")];
  await lab.waitUntil("the first refresh", () => requestPaths.includes("/refresh"));
  ids.push(await enqueueAsk(lab, "b"));
  await lab.waitUntil("the second pi", () => requestPaths.length > 2);
  refreshResponse.resolve();
  for (const id of ids) expect(await lab.waitForJob(id)).toBe("succeeded");
  expect(requestPaths).toEqual(["/unlocked", "/refresh", "/locked"]);
  expect((await lab.gateway.listRequests()).map(({ key }) => key)).toEqual(["new-access", "new-access"]);
  expect(lab.readFile("home/.pi/agent/auth.json")).toContain("new-refresh");
});

test("codex: after a PR job, `codex resume` opens the agent's thread in the checkout", async () => {
  await using lab = await createTestLab({ path: [getCliSearchPath()] });
  const repo = await lab.createRepo();
  await lab.useGateway({ trust: [repo.checkout] });
  await lab.runGitmoot("agent", "start", "t", "--runtime", "codex", "--start-daemon");
  const [{ session }] = await lab.runGitmootJson("agent", "list");
  const pr = repo.openPull();
  pr.addComment("/gitmoot t ask question");
  await lab.waitUntil("the answer", () => pr.listReplies().some((reply) => reply.includes("Decision")));

  const runTmux = (...args) => lab.runCommandOrThrow(["tmux", "-S", lab.resolvePath("tmux.sock"), ...args]);
  await lab.gateway.addRules({ when: "by-hand", steps: [{ run: "pwd" }, { say: "back" }] });
  await runTmux("new-session", "-d", "-x", "250", "-y", "50", "codex", "resume", "--no-daemon", session, "by-hand");
  const output = await lab.waitUntil("the output of pwd, or the choice between two directories", async () => {
    const screen = await runTmux("capture-pane", "-p");
    return /session directory/i.test(screen)
      ? screen
      : (await lab.gateway.listRequests("by-hand")).at(-1)?.toolResults[0];
  });
  expect(output).not.toContain(lab.home.dir);
  expect(output).toContain(repo.checkout);
});
