// A seeded, bounded run of PR commands under injected faults, and the invariants to check afterwards.
import * as fc from "fast-check";
import { listLabPids } from "../../src/lab/processes.ts";
import { pollUntil } from "../../src/platform/wait.ts";
import { openRawStore } from "../support/store.ts";
import { FAULTS, killDaemon, setClock } from "./faults.ts";
import { AGENTS, createFaultFixture } from "./fixture.ts";

async function injectFaults(fixture, { seed, commands, kills }) {
  const numbers = await fc.sample(fc.noBias(fc.nat()), { seed, numRuns: (commands + kills) * 20 });
  const pickRandom = (list) => list[numbers.pop() % list.length];
  const names = Object.keys(FAULTS);
  const sent = [];
  const faultCounts = {};
  for (let round = 0; round < kills; round++) {
    while (sent.length < (commands * (round + 1)) / kills) {
      const command = { pull: pickRandom(fixture.pulls), text: `command ${sent.length}` };
      command.pull.addComment(`/gitmoot ${pickRandom(AGENTS)} ask ${command.text}`);
      sent.push(command);
    }
    // The sleeps randomize the timing; no invariant depends on their length.
    await Bun.sleep(pickRandom([0, 50, 200, 400]));
    // The first rounds use each fault once, so that a short run covers all of them.
    const name = names[round] ?? pickRandom(names);
    faultCounts[name] = (faultCounts[name] ?? 0) + 1;
    await FAULTS[name](fixture, pickRandom);
    await Bun.sleep(pickRandom([0, 10, 40, 90, 200, 500]));
    await killDaemon(fixture);
  }
  setClock(fixture, "+0");
  return { sent, faultCounts };
}

const UNFINISHED_QUERY = `select 'job ' || id || ' is ' || state || ' ' || coalesce(hold, '') as description from jobs where outcome is null
  union all select 'attempt of ' || job_id from attempts where owner is not null
  union all select 'write ' || key from outbox where state = 'pending'`;

function checkInvariants({ lab, daemon }, db, sent) {
  const violations = [];
  const expectOne = (description, found) => found.length === 1 || violations.push(`${found.length} × ${description}`);
  const queryAll = (query) => db.prepare(query).all();
  const jobs = queryAll("select * from jobs");
  for (const { pull, text } of sent) {
    const commandJobs = jobs.filter(({ instructions }) => instructions === text);
    expectOne(`job for ${text}`, commandJobs);
    expectOne(
      `acknowledgement of ${text}`,
      pull.listReplies().filter((reply) => reply.includes(`job \`${commandJobs[0]?.id}\` for`)),
    );
    expectOne(
      `result of ${text}`,
      pull.listReplies().filter((reply) => reply.includes(`> Job: \`${commandJobs[0]?.id}\``)),
    );
  }
  const turns = lab.readFile("ledger").trim().split("\n");
  for (const [turn, runs] of Map.groupBy(turns, (line) => line.split(" ")[1])) expectOne(`run of ${turn}`, runs);
  // A job may fail only for a reason that an injected fault causes.
  const allowedFailures = /process died|exited with|timed out|No space left|git \w+ failed: .*writ|no valid result/;
  for (const { id, state, reason } of jobs) {
    if (!/succeeded|skipped/.test(state) && !allowedFailures.test(reason)) violations.push(`${id} ${state}: ${reason}`);
  }
  const onDisk = [...new Bun.Glob("clones/*/trees/*").scanSync({ cwd: lab.home.dir, onlyFiles: false })];
  const idle = queryAll("select name from worktrees where attempt_id is null").map(({ name }) => name);
  const leaks = {
    "two turns at once in the conversation of": lab.readFile("overlaps").split("\n").filter(Boolean),
    "leaked lock": queryAll("select key from locks").map(({ key }) => key),
    "leaked worktree": onDisk.filter((path) => !idle.includes(path.split("/").at(-1))),
    "leaked process": listLabPids(lab.dir).filter((pid) => pid !== daemon.pid),
    "damaged store": queryAll("pragma integrity_check").flatMap(({ integrity_check }) =>
      integrity_check === "ok" ? [] : integrity_check,
    ),
  };
  for (const [description, found] of Object.entries(leaks))
    violations.push(...found.map((item) => `${description} ${item}`));
  return { violations, jobs: jobs.length, succeeded: jobs.filter(({ state }) => state === "succeeded").length };
}

export async function runFaultInjection(options) {
  await using fixture = await createFaultFixture();
  const { lab } = fixture;
  fixture.startDaemon();
  const { sent, faultCounts } = await injectFaults(fixture, options);
  using db = openRawStore(lab);
  const rootJobCount = db.prepare("select count(*) as n from jobs where parent_id is null");
  const unfinished = db.prepare(UNFINISHED_QUERY);
  await lab
    .waitUntil("everything to settle", () => rootJobCount.get().n >= sent.length && !unfinished.get())
    .catch((error) => {
      const waiting = unfinished
        .all()
        .slice(0, 10)
        .map(({ description }) => description);
      throw new Error(
        `${error.message}\n${rootJobCount.get().n} of ${sent.length} commands taken\n${waiting.join("\n")}`,
      );
    });
  // A git process of a killed daemon may still be running. One that outlasts this timeout is a leak.
  await pollUntil(() => listLabPids(lab.dir).length <= 1, { timeoutMs: 20_000 });
  return { ...checkInvariants(fixture, db, sent), faultCounts };
}
