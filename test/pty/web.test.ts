import { expect, test } from "bun:test";
import { once } from "node:events";
import { connect } from "node:net";
import { WebSocketServer } from "ws";
import { watchSessions } from "../../src/pty/client/watch.ts";
import { relaySession } from "../../src/web/session-relay.ts";
import { createSessionRoutes } from "../../src/web/session-routes.ts";
import { createTestLab, type Lab } from "../support/lab.ts";
import { startTestSession } from "./support.ts";

async function connectViewer(lab: Lab, id: string) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  lab.onStop(() => server.close());
  server.on("connection", (ws) => relaySession(lab.home, id, ws));
  await once(server, "listening");
  const ws = new WebSocket(`ws://127.0.0.1:${server.address().port}`);
  const received = { text: "", messages: [] };
  ws.onmessage = ({ data }) => {
    if (typeof data === "string") received.messages.push(JSON.parse(data));
    else received.text += data.toString();
  };
  const closed = once(ws, "close").then(([event]) => event.code);
  await once(ws, "open");
  return { ws, received, closed };
}

test("a WebSocket client receives the screen, sends input and resizes, and receives the exit code", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, [
    "sh",
    "-c",
    "echo before; read a; read b; stty size; echo $a$b; exit 4",
  ]);
  await session.run("wait", "--for-text", "before");
  const { ws, received, closed } = await connectViewer(lab, session.id);
  ws.send("not json");
  ws.send(JSON.stringify({ type: "resize", cols: 70, rows: 99999 }));
  ws.send(JSON.stringify({ type: "input", data: "é\r" }));
  ws.send(Buffer.from("binary\r"));
  expect(await closed).toBe(1000);
  expect(received.text).toMatch(/^before[\s\S]*1000 70\r\nébinary/);
  expect(received.messages.map(({ type }) => type).sort()).toEqual(["error", "exit", "size", "size", "snapshot"]);

  const lateViewer = await connectViewer(lab, session.id);
  await lateViewer.closed;
  expect(lateViewer.received.text).toContain("ébinary");
  expect(lateViewer.received.messages.at(-1)).toEqual({ type: "exit", code: 4 });
  expect(await (await connectViewer(lab, "nothing")).closed).toBe(4404);
});

test("the routes list, read, kill and dismiss", async () => {
  await using lab = await createTestLab();
  const { id, run } = await startTestSession(lab, ["sh", "-c", "seq 1 3; cat"]);
  await run("wait", "--for-text", "3");
  const app = createSessionRoutes(lab.home);
  const postAction = (verb: string) => app.request(`/${id}/${verb}`, { method: "POST" });
  expect(await (await app.request("/")).json()).toMatchObject({ sessions: [{ id, alive: true }] });
  expect(await (await app.request(`/${id}/tail?lines=2`)).text()).toBe("2\n3\n");
  expect((await app.request(`/${id}/tail?lines=-1`)).status).toBe(400);
  expect(await (await app.request(`/${id}/cast`)).text()).toStartWith('{"version":2');
  expect((await postAction("dismiss")).status).toBe(409);
  expect(await (await postAction("kill")).json()).toMatchObject({ ok: true, session: { alive: false } });
  expect((await postAction("dismiss")).status).toBe(200);
  expect((await app.request(`/${id}`)).status).toBe(404);
});

test("a watcher is notified of a new session, and of a killed runner", async () => {
  await using lab = await createTestLab();
  let changes = 0;
  lab.onStop(watchSessions(lab.home, () => changes++));
  const session = await startTestSession(lab, ["cat"]);
  await lab.waitUntil("a change", () => changes > 0);
  process.kill(session.getRunnerPid(), "SIGKILL");
  const record = `${lab.home.dir}/sessions/${session.id}.json`;
  expect(await lab.waitUntil("the end to be recorded", () => lab.readFile(record).includes('"exited"'))).toBe(true);
});

test("through the daemon, a viewer that stops reading does not block the session, and receives the current screen", async () => {
  await using lab = await createTestLab();
  const session = await startTestSession(lab, [
    "sh",
    "-c",
    "echo ready; read x; seq -f %079.0f 1 1000000; echo flood over; cat",
  ]);
  await lab.startDaemon();
  const { host, port } = new URL((await lab.runGitmootJson("daemon", "status")).url);
  const headers = { Host: host, Upgrade: "websocket", Connection: "Upgrade", "Sec-WebSocket-Version": 13 };
  const authHeaders = {
    "Sec-WebSocket-Key": btoa("sixteen byte key"),
    Authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}`,
  };
  const headerLines = Object.entries({ ...headers, ...authHeaders }).map(([name, value]) => `${name}: ${value}\r\n`);
  // A raw TCP socket, because a WebSocket client cannot be paused.
  const socket = connect(Number(port), "127.0.0.1").on("error", () => {});
  let [received, recent] = [0, ""];
  socket.on("data", (bytes) => {
    received += bytes.length;
    recent = (recent + bytes.toString("latin1")).slice(-10_000);
  });
  socket.write(`GET /api/v1/sessions/${session.id}/ws HTTP/1.1\r\n${headerLines.join("")}\r\n`);
  await lab.waitUntil("the screen", () => recent.includes("ready"));
  socket.pause();
  await session.run("send", "--enter");
  await session.run("wait", "--for-text", "flood over");
  socket.resume();
  await lab.waitUntil("the last screen", () => recent.includes("flood over"));
  expect(recent).toContain('{"type":"snapshot"}');
  expect(received).toBeLessThan(40_000_000);
  socket.destroy();
});
