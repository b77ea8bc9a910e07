// The detached process that serves a playground's fake GitHub and model gateway.
import { closeSync, openSync, rmSync } from "node:fs";
import { GitmootError, getErrorCode } from "../../platform/errors.ts";
import { spawnDetached } from "../../platform/exec.ts";
import { writeAtomically } from "../../platform/files.ts";
import { getSocketPath } from "../../platform/home.ts";
import {
  getOwnProcessId,
  getProcessId,
  isProcessAlive,
  type ProcessId,
  terminateProcessGroup,
} from "../../platform/identity.ts";
import { buildSelfCommand } from "../../platform/self.ts";
import { configureClis } from "../clis.ts";
import { startGateway } from "../gateway/server.ts";
import { createGitHubApp } from "../github/server.ts";
import { TEAMMATE } from "../github/state.ts";
import type { Lab } from "../lab.ts";
import { serveApp } from "../serve.ts";
import type { Playground } from "./playground.ts";

const PID_FILE = "stand-ins.pid";
const LOG_FILE = "stand-ins.log";

export function getFakesProcess(lab: Lab): ProcessId | undefined {
  const id = lab.readFile(PID_FILE);
  return id && isProcessAlive(id) ? id : undefined;
}

function startOnPreferredPort<T>(port: number | undefined, start: (port: number) => Promise<T>): Promise<T> {
  return start(port ?? 0).catch((error) => (getErrorCode(error) === "EADDRINUSE" ? start(0) : Promise.reject(error)));
}

/** Never returns. */
export async function serveFakes(playground: Playground): Promise<never> {
  let lab = playground.openLab();
  const loadApp = (): ReturnType<typeof createGitHubApp> => {
    lab = playground.openLab();
    const { github } = lab;
    github.logging = false;
    github.onWrite = () => github.repos.length > 0 && playground.saveGitHub(github.state);
    return createGitHubApp(github);
  };
  let app = loadApp();
  const server = {
    fetch(request: Request, env: never): unknown {
      // The `workspace` phase adds the repo on disk after this process starts, so reload until there is one.
      if (lab.github.repos.length === 0) app = loadApp();
      return app.fetch(request, env);
    },
  };
  const { ports } = playground.readSettings();
  const github = await startOnPreferredPort(ports?.github, (port) => serveApp(server, port));
  const gateway = await startOnPreferredPort(ports?.gateway, startGateway);
  // gh requires HTTPS, except over a Unix socket.
  const socket = getSocketPath(lab.home, "github");
  rmSync(socket, { force: true });
  await serveApp(server, socket);
  lab.writeFile("home/.config/gh/config.yml", `version: "1"\nhttp_unix_socket: ${JSON.stringify(socket)}\n`);
  playground.saveSettings({ ports: { github: github.port, gateway: gateway.port } });
  writeAtomically(lab.resolvePath(PID_FILE), getOwnProcessId());
  return new Promise(() => {});
}

/** Points gitmoot, gh and the agent CLIs at the fakes. The CLIs trust only the lab's checkout. */
export function configureFakeClients(playground: Playground): void {
  const lab = playground.openLab();
  const { ports, model } = playground.readSettings();
  const clis = configureClis({
    home: lab.userHome,
    gateway: `http://127.0.0.1:${ports?.gateway}`,
    model,
    trust: [lab.cwd],
  });
  const github = { GITHUB_API_URL: `http://127.0.0.1:${ports?.github}`, GH_TOKEN: lab.github.getToken() };
  playground.saveSettings({ env: { ...clis, ...github, GH_NO_UPDATE_NOTIFIER: "1", GH_TELEMETRY: "false" } });
}

export async function startFakes(playground: Playground): Promise<void> {
  const lab = playground.openLab();
  await terminateProcessGroup(lab.readFile(PID_FILE));
  const output = openSync(lab.resolvePath(LOG_FILE), "w");
  const argv = buildSelfCommand("--home", playground.home.base, "lab", "serve", playground.name);
  const { pid } = spawnDetached(argv, { cwd: lab.dir, env: lab.env, output });
  closeSync(output);
  await lab.waitUntil("the fake GitHub and the model gateway", () => getFakesProcess(lab) || !getProcessId(pid));
  if (!getFakesProcess(lab))
    throw new GitmootError(`the fake GitHub and the model gateway did not start: ${lab.readFile(LOG_FILE).trim()}`);
}

/** Posts `body` on thread `number` as `TEAMMATE`, and returns the comment's id. */
export async function postComment(playground: Playground, number: number, body: string): Promise<number> {
  const lab = playground.openLab();
  const repo = lab.github.repos[0];
  if (!repo || !getFakesProcess(lab)) {
    throw new GitmootError(`lab ${playground.name} is not running`, `gitmoot lab up ${playground.name}`);
  }
  const response = await fetch(`${lab.env.GITHUB_API_URL}/repos/${repo.name}/issues/${number}/comments`, {
    method: "POST",
    headers: { authorization: `Bearer ${lab.github.getToken(TEAMMATE)}` },
    body: JSON.stringify({ body }),
  });
  const responseBody = (await response.json()) as { id: number; message: string; errors?: { message: string }[] };
  if (!response.ok)
    throw new GitmootError(
      `the comment on #${number} was rejected: ${responseBody.errors?.[0]?.message ?? responseBody.message}`,
    );
  return responseBody.id;
}
