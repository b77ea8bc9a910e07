// The job graph on a real store. The tests supply every agent's result.
import { describe, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import * as fc from "fast-check";
import { listEvents } from "../../src/app/views/jobs.ts";
import { attempts, jobs } from "../../src/db/schema/jobs.ts";
import { endAttempt, getTransitionForResult } from "../../src/engine/attempt/attempt.ts";
import { cancelJob, killTree, resumeJob, retryJob } from "../../src/engine/graph/control.ts";
import { enqueueJob } from "../../src/engine/graph/enqueue.ts";
import { findJob, getJob, listChildJobs, listDependencies, listTreeJobs } from "../../src/engine/graph/queries.ts";
import { getWaitReason } from "../../src/engine/graph/wait-condition.ts";
import { claimJobs } from "../../src/engine/scheduler/claim.ts";
import { processDueJobs } from "../../src/engine/scheduler/timers.ts";
import { GitmootError } from "../../src/platform/errors.ts";
import { createTempContext } from "../support/store.ts";

const createDelegation = (id, overrides = {}) => ({ id, agent: "b", action: "ask", prompt: `do ${id}`, ...overrides });

function createJobTree(ctx, root = "P") {
  const running = new Map();
  enqueueJob(ctx, {
    source: { kind: "cli" },
    id: root,
    type: "ask",
    agent: "a",
    assignee: { kind: "agent" },
    sender: "local",
    repo: "acme/app",
    instructions: "goal",
  });
  const getFullId = (id) => (id.startsWith(root) ? id : `${root}/delegation/${id}`);
  const claimReadyJobs = (maxCount = 100) => {
    const claims = claimJobs(ctx, { owner: null, repo: null }, maxCount);
    for (const claimed of claims) running.set(claimed.job.id, claimed);
    return claims;
  };
  return {
    running,
    claimReadyJobs,
    endJob(id, decision = "approved", overrides = {}) {
      if (!running.has(getFullId(id))) claimReadyJobs();
      endAttempt(ctx, running.get(getFullId(id)), getTransitionForResult(ctx, { decision, summary: id, ...overrides }));
      running.delete(getFullId(id));
    },
    delegate(id, ...delegations) {
      this.endJob(id, "approved", { delegations });
    },
    getJob: (id) => findJob(ctx, getFullId(id)),
    listEventKinds: (id = root) => listEvents(ctx, { job: getFullId(id) }).map(({ kind }) => kind),
  };
}

describe("delegation", () => {
  test("a dependent waits for its deps' whole subtrees, and one continuation follows", () => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate("P", createDelegation("z", { deps: ["x", "y"] }), createDelegation("x"), createDelegation("y"));
    expect(getWaitReason(ctx, tree.getJob("z"))).toBe("waiting for x, y");
    tree.endJob("x");
    tree.delegate("y", createDelegation("deep"));
    tree.endJob("y/delegation/deep");
    expect(tree.getJob("z").waitCondition).toBe("needs");
    tree.endJob("y/continuation");
    expect(tree.listEventKinds().filter((kind) => kind === "delegation_enqueued")).toHaveLength(3);
    tree.endJob("z");
    expect(tree.getJob("P").outcome).toBeNull();
    tree.endJob("P/continuation", "changes_requested");
    expect(tree.getJob("P")).toMatchObject({ outcome: "succeeded", outcomeJob: "P/continuation" });
  });

  test("block_parent skips dependents and enqueues no continuation, until the child is retried", () => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate(
      "P",
      createDelegation("x"),
      createDelegation("y", { deps: ["x"] }),
      createDelegation("z", { deps: ["y"] }),
    );
    tree.endJob("x", "failed");
    expect([tree.getJob("y").state, tree.getJob("z").state, tree.getJob("P").outcome]).toEqual([
      "skipped",
      "skipped",
      "blocked",
    ]);
    expect(tree.listEventKinds().filter((kind) => kind === "delegation_blocked")).toHaveLength(1);
    expect(tree.getJob("P/continuation")).toBeUndefined();
    retryJob(ctx, "P/delegation/x", "test");
    for (const id of ["x", "y", "z", "P/continuation"]) tree.endJob(id);
    expect(tree.getJob("P").outcome).toBe("succeeded");
  });

  test.each(["continue", "escalate"])(
    "%s enqueues the coordinator's continuation, after which a retry is refused",
    (failure_policy) => {
      using ctx = createTempContext();
      const tree = createJobTree(ctx);
      tree.delegate("P", createDelegation("x", { failure_policy }), createDelegation("y", { deps: ["x"] }));
      tree.endJob("x", "failed");
      expect(tree.getJob("y").state).toBe("skipped");
      expect(tree.getJob("P/continuation").instructions.includes("Decide whether")).toBe(failure_policy === "escalate");
      expect(() => retryJob(ctx, "P/delegation/x", "test")).toThrow("has already used the outcome");
    },
  );

  test.each([
    ["retry", { x: "queued", y: "queued", outcome: null }],
    ["continue", { x: "failed", y: "skipped", outcome: null, continuation: "queued" }],
    ["abort", { x: "failed", y: "cancelled", outcome: "cancelled" }],
    ["ttl", { x: "failed", y: "cancelled", outcome: "cancelled" }],
  ])("escalate_human pauses until %s", (choice, expected) => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate(
      "P",
      createDelegation("x", { failure_policy: "escalate_human" }),
      createDelegation("y", { deps: ["x"] }),
    );
    tree.endJob("x", "failed");
    expect(tree.claimReadyJobs()).toEqual([]);
    if (choice === "ttl") {
      ctx.db.run("update jobs set due_at = 1 where pause is not null");
      expect(processDueJobs(ctx)).toBeUndefined();
    } else resumeJob(ctx, "P", choice, "test");
    const actual = { x: tree.getJob("x").state, y: tree.getJob("y").state, outcome: tree.getJob("P").outcome };
    expect({ ...actual, continuation: tree.getJob("P/continuation")?.state }).toEqual(expected);
  });

  test("retry gives that many extra attempts", () => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate("P", createDelegation("x", { retry: 2 }));
    for (let i = 0; i < 3; i++) tree.endJob("x", "failed");
    expect([tree.getJob("x").attempt, tree.getJob("P").outcome]).toEqual([3, "blocked"]);
  });

  test.each([
    [{ synthesis_rule: "vote" }, true],
    [{ synthesis_rule: "quorum", quorum: 2 }, true],
    [{ synthesis_rule: "quorum", quorum: 1 }, false],
  ])("with one of two approving, %j fails the vote: %p", (rule, isVoteFailed) => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate("P", createDelegation("x", rule), createDelegation("y", rule));
    tree.endJob("x");
    tree.endJob("y", "changes_requested");
    expect(tree.listEventKinds().includes("delegation_vote_failed")).toBe(isVoteFailed);
    const problems = ctx.features.flatMap(
      (feature) => feature.validateResult?.(ctx, tree.getJob("P/continuation"), { decision: "approved" }, {}) ?? [],
    );
    expect(problems.length > 0).toBe(isVoteFailed);
  });

  test("a failed verification replans twice, and then enqueues a final continuation", () => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    let id = "P";
    for (const event of ["delegation_verify_replan", "delegation_verify_replan", "delegation_verify_exhausted"]) {
      tree.delegate(id, createDelegation("check", { synthesis_rule: "verify" }));
      tree.endJob(`${id}/delegation/check`, "failed");
      expect(tree.listEventKinds(id)).toContain(event);
      id += "/continuation";
    }
    tree.delegate(id, createDelegation("more"));
    expect(tree.listEventKinds(id)).toContain("delegation_ignored_final");
    expect(tree.listEventKinds("P/continuation")).toContain("delegation_loop_warning");
  });

  test("siblings with one fingerprint run once, and deps point to the one that runs", () => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate(
      "P",
      createDelegation("x", { fingerprint: "f" }),
      createDelegation("y", { fingerprint: "f" }),
      createDelegation("z", { deps: ["y"] }),
    );
    expect(tree.getJob("y")).toBeUndefined();
    expect(listDependencies(ctx, tree.getJob("z")).map(({ id }) => id)).toEqual(["P/delegation/x"]);
  });

  test.each([
    [{ agent: "ghost" }, "agent ghost not found"],
    [{ agent: undefined, ephemeral: { runtime: "nope" } }, "unknown runtime"],
    [
      { agent: undefined, ephemeral: { runtime: "claude", autonomy_policy: "danger-full-access" } },
      "above the coordinator's own",
    ],
  ])("an unroutable target %j dispatches nothing", (target, cause) => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    tree.delegate("P", createDelegation("fine"), createDelegation("x", target));
    expect(tree.getJob("fine")).toBeUndefined();
    expect(tree.listEventKinds()).toContain("delegation_preflight_failed");
    expect(tree.getJob("P/continuation").instructions).toContain(cause);
    expect(tree.getJob("P/continuation").instructions).toContain("The valid agents are: a (");
  });

  const createDelegations = (count) => Array.from({ length: count }, (_, i) => createDelegation(`c${i}`));
  test.each([
    ["width", 17, () => {}],
    ["depth", 1, (ctx) => ctx.db.update(jobs).set({ depth: 8 }).run()],
    [
      "walltime",
      1,
      (ctx) =>
        ctx.db
          .update(attempts)
          .set({ startedAt: Date.now() - 7_300_000 })
          .run(),
    ],
    ["cost", 1, (ctx) => ctx.db.update(attempts).set({ inputTokens: 60, outputTokens: 40 }).run()],
    ["cost", 1, (ctx) => ctx.db.update(attempts).set({ costUsd: 0.6 }).run()],
  ])("the %s limit queues one last continuation", (limit, count, arrange) => {
    using ctx = createTempContext();
    writeFileSync(ctx.home.config, "[orchestrate]\nmax_delegation_token_budget = 100\nmax_delegation_cost_usd = 0.5\n");
    const tree = createJobTree(ctx);
    tree.claimReadyJobs();
    arrange(ctx);
    tree.delegate("P", ...createDelegations(count));
    expect(tree.listEventKinds()).toContain(`delegation_${limit}_exceeded`);
    tree.delegate("P/continuation", createDelegation("more"));
    expect(listTreeJobs(ctx, "P").map(({ outcome }) => outcome)).toEqual(["succeeded", "succeeded"]);
  });

  test("a tree stops growing at 64 jobs", () => {
    using ctx = createTempContext();
    const tree = createJobTree(ctx);
    let id = "P";
    for (; !tree.getJob(id).round?.last; id += "/continuation") {
      tree.delegate(id, ...createDelegations(16));
      for (const { id: childId } of listChildJobs(ctx, tree.getJob(id))) tree.endJob(childId);
    }
    expect(listTreeJobs(ctx, "P")).toHaveLength(53);
    expect(tree.listEventKinds(tree.getJob(id).parentId)).toContain("delegation_budget_exceeded");
  });
});

const delegationSet = fc
  .array(
    fc.record({
      failure_policy: fc.constantFrom("block_parent", "continue", "escalate", "escalate_human"),
      synthesis_rule: fc.constantFrom("summary", "summary", "vote", "verify"),
      retry: fc.nat(1),
      deps: fc.subarray([0, 1, 2]),
    }),
    { minLength: 1, maxLength: 4 },
  )
  .map((set) =>
    set.map((item, i) =>
      createDelegation(`c${i}`, { ...item, deps: item.deps.filter((dep) => dep < i).map((dep) => `c${dep}`) }),
    ),
  );

const operationArbitrary = fc.tuple(
  fc.constantFrom(
    "approved",
    "approved",
    "delegate",
    "delegate",
    "failed",
    "blocked",
    "changes_requested",
    "question",
    "cancel",
    "retry",
    "retry",
    "resume",
    "kill",
  ),
  fc.nat(),
  delegationSet,
  fc.constantFrom("retry", "continue", "abort", "answer"),
);

/** Returns the state that `events` lead to, in a model that has only the legal transitions. */
function replayEvents(events) {
  const allowedTransitions = {
    queued: { running: "running", blocked: "blocked", cancelled: "cancelled", skipped: "skipped" },
    running: { succeeded: "succeeded", failed: "failed", blocked: "blocked", cancelled: "cancelled" },
    succeeded: {},
    failed: { retry_queued: "queued" },
    blocked: { retry_queued: "queued", cancelled: "cancelled" },
    cancelled: { retry_queued: "queued" },
    skipped: { retry_queued: "queued" },
  };
  return events
    .slice(1)
    .filter(({ kind }) => kind in allowedTransitions || kind === "retry_queued")
    .reduce((state, { kind }) => allowedTransitions[state][kind], "queued");
}

test("for any results and user operations, transitions are legal, dependencies are respected and every tree settles", async () => {
  using ctx = createTempContext();
  let count = 0;
  const property = fc.property(
    delegationSet,
    fc.array(operationArbitrary, { maxLength: 40, size: "max" }),
    (first, script) => {
      const root = `P${count++}`;
      const tree = createJobTree(ctx, root);
      const pickElement = (list, n) => list[n % list.length];
      const startReadyJobs = () => {
        for (const { job } of tree.claimReadyJobs(3 - tree.running.size)) {
          for (const need of listDependencies(ctx, job))
            expect(need.outcome).toMatch(need.until === "success" ? /succeeded/ : /./);
        }
      };
      tree.delegate(root, ...first);
      for (const [operation, n, set, choice] of script) {
        startReadyJobs();
        const all = listTreeJobs(ctx, root);
        const worker = pickElement([...tree.running.keys()], n);
        try {
          if (operation === "cancel") cancelJob(ctx, pickElement(all, n).id, "test");
          else if (operation === "retry") retryJob(ctx, pickElement(all, n).id, "test");
          else if (operation === "resume") resumeJob(ctx, pickElement(all, n).id, choice, "test", "text");
          else if (operation === "kill") n % 4 || killTree(ctx, root, "test");
          else if (worker && operation === "delegate") tree.delegate(worker, ...set);
          else if (worker && operation === "question")
            tree.endJob(worker, "blocked", { human_questions: [{ id: "q", prompt: "?" }] });
          else if (worker) tree.endJob(worker, operation);
        } catch (error) {
          if (!(error instanceof GitmootError)) throw error;
        }
        // A settled tree has nothing left to run.
        if (getJob(ctx, root).outcome) expect(listTreeJobs(ctx, root).filter(({ outcome }) => !outcome)).toEqual([]);
      }
      for (let busy = true; busy;) {
        startReadyJobs();
        const paused = listTreeJobs(ctx, root).find(({ pause }) => pause);
        busy = tree.running.size > 0 || Boolean(paused);
        if (paused) resumeJob(ctx, paused.id, "continue", "test");
        for (const id of [...tree.running.keys()]) tree.endJob(id);
      }
      for (const job of listTreeJobs(ctx, root)) {
        expect(`${job.id} ${job.outcome}`).not.toEndWith("null");
        expect(replayEvents(listEvents(ctx, { job: job.id }))).toBe(job.state);
        expect(tree.listEventKinds(job.id).filter((kind) => kind === "running")).toHaveLength(job.attempt);
        expect(
          tree.listEventKinds(job.id).filter((kind) => kind === "delegation_continuation_enqueued").length,
        ).toBeLessThan(2);
      }
    },
  );
  await fc.assert(property, { seed: Number(process.env.SEED ?? 20270102), numRuns: Number(process.env.RUNS ?? 150) });
});
