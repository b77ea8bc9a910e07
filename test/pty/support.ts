import { spawnPty } from "../../src/platform/pty.ts";
import { Screen } from "../../src/pty/runner/screen.ts";
import { getRowText } from "../../src/pty/runner/xterm-internals.ts";
import type { Lab } from "../support/lab.ts";

/** A screen whose scrollback is a string. */
export function createMemoryScreen(cols = 20, rows = 5, onQueryResponse = (_: string) => {}) {
  let history = "";
  const addText = (text: string) => {
    history += text;
  };
  const screen = new Screen(
    { cols, rows },
    { addText, addRow: (row, continues) => addText(getRowText(row, continues)) },
    onQueryResponse,
  );
  return {
    screen,
    write: (text: string) => screen.write(Buffer.from(text)),
    getAllText: () => history + screen.getText(),
  };
}

export function createSessionHandle(lab: Lab, id: string) {
  const readRecord = () => JSON.parse(lab.readFile(`${lab.home.dir}/sessions/${id}.json`));
  return {
    id,
    run: (verb: string, ...args: string[]) => lab.runGitmoot("session", verb, id, ...args),
    attempt: (verb: string, ...args: string[]) => lab.tryGitmoot("session", verb, id, ...args),
    getInfo: async () =>
      (await lab.runGitmootJson<Record<string, unknown>[]>("session", "list")).find((session) => session.id === id),
    getRunnerPid: () => Number.parseInt(readRecord().runner, 10),
  };
}

export async function startTestSession(lab: Lab, command: string[], flags: string[] = []) {
  return createSessionHandle(lab, await lab.runGitmoot("session", "start", "-d", ...flags, "--", ...command));
}

/** Spawns a simulated user terminal that runs the shell `script` in the lab. */
export function spawnTerminal(lab: Lab, script: string, cols = 80, rows = 24) {
  const { screen, getAllText } = createMemoryScreen(cols, rows, (onQueryResponse) => pty.write(onQueryResponse));
  const pty = spawnPty(["sh", "-c", script], {
    cwd: lab.cwd,
    env: lab.env,
    cols,
    rows,
    onData: (bytes) => screen.write(bytes),
  });
  const waitForText = (text: string) =>
    lab
      .waitUntil(`"${text}"`, () => getAllText().includes(text))
      .catch((error) => Promise.reject(new Error(`${error.message}\n${getAllText()}`)));
  return { pty, screen, getAllText, waitForText };
}
