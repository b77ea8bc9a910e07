// The injectable faults. Each has ended, or has a bounded effect, when its promise resolves.
import { renameSync, rmSync } from "node:fs";
import { listLabPids, signalProcess } from "../../src/lab/processes.ts";
import { getProcessId } from "../../src/platform/identity.ts";
import { openRawStore } from "../support/store.ts";
import { canFillDisk, canMoveClock } from "./fixture.ts";

export async function killDaemon(fixture) {
  fixture.daemon.kill("SIGKILL");
  await fixture.daemon.exited;
  fixture.startDaemon();
}

export function setClock({ lab }, offset) {
  renameSync(lab.writeFile("clock.new", offset), lab.resolvePath("clock"));
}

const anyRequest = /^(GET|POST) \/repos/;
const anyWrite = /^POST /;
const createGitHubFault =
  (...faults) =>
  ({ lab }, pickRandom) =>
    lab.github.injectFault({ match: pickRandom([anyRequest, anyWrite]), ...pickRandom(faults) });

export const FAULTS = {
  "GitHub 500": createGitHubFault({ status: 500, times: 2 }, { status: 502, afterWrite: true, match: anyWrite }),
  "GitHub 403 or 429": createGitHubFault(...[403, 429].map((status) => ({ status, headers: { "retry-after": "1" } }))),
  "GitHub hangs": createGitHubFault({ hang: true }),
  "GitHub drops the reply": createGitHubFault({ drop: true, match: anyWrite }),

  "agent killed"({ lab }, pickRandom) {
    const labPids = new Set(listLabPids(lab.dir));
    const wrappers = lab
      .readFile("ledger")
      .split("\n")
      .slice(-8)
      .map((line) => Number.parseInt(line, 10));
    const targetPid = pickRandom(wrappers.filter((pid) => labPids.has(pid)));
    // Kills the process group, or only the wrapper, which leaves its agent running.
    if (targetPid) signalProcess(pickRandom([targetPid, -targetPid]), "SIGKILL");
  },

  async "runner killed"({ lab }) {
    const id = await lab.runGitmoot("session", "start", "-d", "--", "sh", "-c", "echo alive; sleep 600");
    await lab.runGitmoot("session", "wait", id, "--for-text", "alive");
    const { pid } = (await lab.runGitmootJson("session", "list")).find((session) => session.id === id);
    const runner = Number(await lab.runCommandOrThrow(["ps", "-o", "ppid=", "-p", String(pid)]));
    signalProcess(runner, "SIGKILL");
    await lab.waitUntil("the runner to die", () => !getProcessId(runner));
    await lab.runGitmoot("session", "dismiss", id);
  },

  async "write lock held"({ lab }, pickRandom) {
    using db = openRawStore(lab);
    db.exec("begin immediate");
    await Bun.sleep(pickRandom([50, 300, 2200]));
    db.exec("rollback");
  },

  ...(canFillDisk && {
    async "disk full"({ lab }, pickRandom) {
      const filler = `${lab.home.base}/filler`;
      await lab.runCommand([
        "sh",
        "-c",
        `fallocate -l $(df --output=avail -B1 ${lab.home.base} | tail -1) ${filler}; cat /dev/zero >>${filler}`,
      ]);
      await Bun.sleep(pickRandom([30, 300]));
      rmSync(filler);
    },
  }),

  ...(canMoveClock && {
    "clock jumps": (fixture, pickRandom) => setClock(fixture, pickRandom(["+0", "+1h", "-1h", "+3d", "-3d"])),
  }),
};
