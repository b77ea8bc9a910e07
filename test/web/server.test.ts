// Tests the daemon's TCP listener through the compiled binary.
import { expect, test } from "bun:test";
import { once } from "node:events";
import { statSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { WebSocket } from "ws";
import { startListening } from "../../src/lab/serve.ts";
import { createTestLab } from "../support/lab.ts";

const getDaemonPort = async (lab) => Number(new URL((await lab.runGitmootJson("daemon", "status")).url).port);

async function findFreePort() {
  const { port, close } = await startListening(createServer());
  close();
  return port;
}

test("the port comes from the flag, then the variable, then the config, and a running daemon rebinds", async () => {
  await using lab = await createTestLab();
  await lab.startDaemon();
  const assignedPort = await getDaemonPort(lab);
  expect(await lab.runGitmoot("daemon", "status")).toContain(`listening on http://127.0.0.1:${assignedPort}`);
  await lab.runGitmoot("daemon", "restart");
  expect(await getDaemonPort(lab)).toBe(assignedPort);

  const fromVariable = await findFreePort();
  lab.env.GITMOOT_DAEMON_PORT = String(fromVariable);
  await lab.runGitmoot("daemon", "restart");
  expect(await getDaemonPort(lab)).toBe(fromVariable);

  const occupied = await startListening(createServer());
  lab.onStop(occupied.close);
  const expectedFailure = {
    code: 1,
    stderr: expect.stringContaining(`cannot listen on port ${occupied.port}: it is in use`),
  };
  expect(await lab.tryGitmoot("daemon", "start", "--port", String(occupied.port))).toMatchObject(expectedFailure);
  expect(await getDaemonPort(lab)).toBe(fromVariable);

  const fromFlag = await findFreePort();
  await lab.startDaemon("--port", String(fromFlag));
  expect((await fetch(`http://127.0.0.1:${fromFlag}/`)).status).toBe(401);
  await lab.runGitmoot("daemon", "restart");
  expect(await getDaemonPort(lab)).toBe(fromFlag);

  await lab.runGitmoot("daemon", "stop");
  expect(await lab.tryGitmoot("daemon", "start", "--port", String(occupied.port))).toMatchObject(expectedFailure);
  lab.env.GITMOOT_DAEMON_PORT = "http";
  expect((await lab.tryGitmoot("daemon", "start")).stderr).toContain('GITMOOT_DAEMON_PORT "http" is not a port');
});

test("a WebSocket upgrade requires the token and the daemon's Host and Origin", async () => {
  await using lab = await createTestLab();
  await lab.startDaemon();
  const [port, token] = [await getDaemonPort(lab), await lab.runGitmoot("daemon", "token")];
  const id = await lab.runGitmoot("session", "start", "-d", "--", "sh");
  const canConnect = (headers) =>
    new Promise((resolve) => {
      const ws = new WebSocket(`ws://127.0.0.1:${port}/api/v1/sessions/${id}/ws`, { headers });
      ws.on("error", () => resolve(false)).on("message", () => {
        resolve(true);
        ws.close();
      });
    });
  const authorization = `Bearer ${token}`;
  expect(await canConnect({ authorization })).toBe(true);
  expect(await canConnect({})).toBe(false);
  expect(await canConnect({ authorization, origin: "http://localhost:1" })).toBe(false);
  expect(await canConnect({ authorization, host: `rebound.example:${port}` })).toBe(false);

  const openSocket = new WebSocket(`ws://127.0.0.1:${port}/api/v1/sessions/${id}/ws`, { headers: { authorization } });
  await once(openSocket, "message");
  await lab.runGitmoot("daemon", "token", "--rotate");
  await lab.waitUntil("the old token's terminal to close", () => openSocket.readyState === WebSocket.CLOSED);
});

test("the browser is opened through a private file, with no secret in its arguments", async () => {
  await using lab = await createTestLab();
  lab.env.BROWSER = lab.writeFile("bin/browser", `#!/bin/sh\necho "$@" >${lab.resolvePath("opened")}\n`);
  const link = await lab.runGitmoot("dashboard");
  const file = (await lab.waitUntil("the browser", () => lab.readFile("opened"))).trim();
  expect(lab.readFile(file)).toContain(`url=${link}`);
  for (const path of [file, join(lab.home.dir, "run/api-token")]) expect(statSync(path).mode & 0o777).toBe(0o600);
  expect((await fetch(link)).status).toBe(200);

  const token = await lab.runGitmoot("daemon", "token");
  expect(link + lab.readDaemonLog()).not.toContain(token);
  expect(await lab.runGitmoot("daemon", "token", "--rotate")).not.toBe(token);
});
